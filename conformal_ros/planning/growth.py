"""Shapes that hold an agent's whole body, for planners that know one shape for each object.

Such a planner puts the shape on each pose of the most probable path. Each side moves out by

    margin = how far the agent's regions reach beyond the pose + swing of the body

The regions are the top mode's, and the one for setting off. The swing is as far, either way,
as a turn at the track's present rate would take the body.
"""

import math

import numpy as np

from conformal_ros.core.data.frame import YAW, Frame, T, X, Y
from conformal_ros.core.data.regions import Answer
from conformal_ros.core.model.resampling import Paths, paths_of, rank_paths
from conformal_ros.jit import Array, Record, inlined, kernel, outlined
from conformal_ros.messages.autoware import Objects, decode_objects, footprint_of
from conformal_ros.messages.autoware_edits import with_objects, with_shapes
from conformal_ros.messages.cdr import wire_of
from conformal_ros.messages.geometry import Placement
from conformal_ros.planning.bodies import MOST_SIDES, SIDE, body_reach, find_sides, write_corners
from conformal_ros.planning.support import region_axes, region_reach, turn

Pose = tuple[float, float, float, float]  # t, x, y, yaw
_LAG = 1.0  # seconds by which a track's mean velocity trails its last
_TIGHTEST_TURN = 5.0  # metres of radius, so that noise does not swing an agent that stands
_MOST_SWING = 0.7  # radians, since few turns last for the whole of a long lead

# An object that is grown, and what comes of that.
_GROWN = np.dtype(
    [
        ("row", "i8"),  # among the message's objects
        ("tubes", "i8", (2,)),  # the range of its tubes
        ("yaw_rate", "f8"),  # rad/s
        ("size", "f8", (2,)),  # of the box on its pose
        ("corners", "i8"),  # how many its polygon has, or 0 for a box
    ]
)


class Grower:
    """Grows the Autoware objects of one topic, and adds those that are carried on."""

    def __init__(self) -> None:
        self._earlier: tuple[Objects, Array] | None = None  # before growing; and their frame's pose

    def grow(self, raw: bytes, placement: Placement, frame: Frame, answer: Answer) -> bytes:
        """`answer` is what the engine of the top modes has made of the message."""
        objects, tubes = decode_objects(raw, lambda *_: placement, horizon=0.0), answer.tubes
        (tops,), (placed,) = (
            (tubes["mode"][:, 0] == 0).nonzero(),
            answer.predictions["modes"].nonzero(),
        )
        grown = np.zeros(len(tops), _GROWN)
        grown["tubes"] = np.column_stack([tops, np.append(tops, len(tubes))[1:]])
        present, carried = grown[: len(placed)], grown[len(placed) :]
        present["row"], present["yaw_rate"] = placed, _yaw_rates(answer.predictions)[placed]
        if len(carried):
            earlier, then = self._earlier or (objects, placement.pose)
            row_of = {key.tobytes(): row for row, key in enumerate(earlier.frame.agents["id"])}
            starts = tubes[tops[len(placed) :], 0]
            rows = np.array([row_of.get(key.tobytes(), -1) for key in starts["id"]])
            places, found = starts["x"] + 1j * starts["y"], rows >= 0
            carried["row"] = len(objects.parts) + found.cumsum() - 1
            raw = with_objects(objects, placement.pose, earlier, then, rows[found], places[found])
            objects = decode_objects(raw, lambda *_: placement)
            frame, grown = objects.frame, np.append(present, carried[found])
        if answer.state == "answered":
            self._earlier = objects, placement.pose

        corners, sides = np.empty((len(grown), MOST_SIDES), complex), np.empty(MOST_SIDES, SIDE)
        message, paths = np.frombuffer(raw, np.uint8), paths_of(frame)
        _grow(message, objects.parts, frame.agents, paths, tubes, sides, grown, corners)
        polygons = {
            grown["row"][i]: corners[i, : grown["corners"][i]]
            for i in grown["corners"].nonzero()[0]
        }
        return with_shapes(objects, grown["row"], grown["size"], polygons)


def _yaw_rates(predictions: Array) -> Array:
    """The mean velocity is drawn towards the last one, so it turns at Im(last / mean) / _LAG."""
    last, mean = (predictions[f"{v}_vx"] + 1j * predictions[f"{v}_vy"] for v in ("last", "mean"))
    with np.errstate(all="ignore"):
        rates, most = (last / mean).imag / _LAG, abs(mean) / _TIGHTEST_TURN
        return np.nan_to_num(rates.clip(-most, most)).astype(float)  # type: ignore[no-any-return]


@kernel
def _grow(
    raw: Array,
    parts: Array,
    agents: Array,
    given: Paths,
    tubes: Array,
    scratch: Array,
    grown: Array,
    corners: Array,
) -> None:
    for i, thing in enumerate(grown):
        agent, theirs = agents[thing.row], tubes[thing.tubes[0] : thing.tubes[1]]
        footprint = wire_of(raw).f32[footprint_of(parts[thing.row])]
        if math.isnan(agent.yaw):  # with no orientation, a polygon counts as its box
            footprint = footprint[:0]
        sides = scratch[: find_sides(footprint, scratch if len(footprint) else scratch[:4])]
        foreseen = _hold_regions(agent, given, theirs, sides)

        # The poses already turn the shape by as much as the path foresees.
        swing = thing.yaw_rate * theirs[0, -1].t
        swing -= min(max(swing, min(foreseen, 0.0)), max(foreseen, 0.0))
        swing = min(abs(swing), _MOST_SWING)
        left = complex(math.cos(swing), math.sin(swing))
        for side in sides:
            reach = -math.inf
            for rotation in (1 + 0j, left, left.conjugate()):  # either way, as a box does
                reach = max(reach, body_reach(footprint, theirs[0, 0], side.normal * rotation))
            side.distance += reach

        count = write_corners(sides, corners[i])
        thing.corners = count if len(footprint) else 0
        for corner in corners[i, :count]:
            thing.size[0] = max(thing.size[0], 2 * abs(corner.real))
            thing.size[1] = max(thing.size[1], 2 * abs(corner.imag))


@inlined
def _hold_regions(agent: Record, given: Paths, tubes: Array, sides: Array) -> float:
    """Move `sides` out to hold the regions from the top path's poses. Returns those poses' turn."""
    pose, yaw = (0.0, tubes[0, 0].x, tubes[0, 0].y, agent.yaw), agent.yaw
    if rank_paths(agent, given, True):
        path = given.paths[given.ranked[0]]
        for point in given.points[path.first_point : path.first_point + path.points]:
            before, pose = pose, (point[T], point[X], point[Y], point[YAW])
            _hold_along(tubes, before, pose, sides)
            if (before[T] + pose[T]) / 2 <= tubes[0, -1].t:
                yaw = pose[YAW]
    # Where the path ends, or if there is none, the shape stays.
    _hold_along(tubes, pose, (math.inf, pose[X], pose[Y], pose[YAW]), sides)
    return 0.0 if math.isnan(yaw - agent.yaw) else turn(agent.yaw, yaw)


@outlined
def _hold_along(tubes: Array, a: Pose, b: Pose, sides: Array) -> None:
    """Cover the time between two poses. Within a step both move linearly, so its ends suffice."""
    for i in range(len(tubes)):
        for step in range(1, tubes.shape[1]):
            before, after = tubes[i, step - 1], tubes[i, step]
            start, end = max(a[T], before.t), min(b[T], after.t)
            if start < end:
                for t in (start, end):
                    u, v = (t - before.t) / (after.t - before.t), (t - a[T]) / (b[T] - a[T])
                    dx = before.x + u * (after.x - before.x) - a[X] - v * (b[X] - a[X])
                    dy = before.y + u * (after.y - before.y) - a[Y] - v * (b[Y] - a[Y])
                    _hold(after, dx, dy, a[YAW], sides)
                    if b[YAW] != a[YAW]:
                        _hold(after, dx, dy, b[YAW], sides)


@inlined
def _hold(row: Record, dx: float, dy: float, yaw: float, sides: Array) -> None:
    """Move `sides` out to hold a region whose centre is dx, dy from a pose."""
    facing, axes = complex(math.cos(yaw), math.sin(yaw)), region_axes(row)
    for side in sides:
        ux, uy = (side.normal * facing).real, (side.normal * facing).imag
        reach = ux * dx + uy * dy + region_reach(axes, row.shape, ux, uy)
        if math.isnan(yaw):  # the side could face any way
            reach = math.hypot(dx, dy) + math.hypot(row.half_length, row.half_width)
        side.distance = max(side.distance, reach)

"""Shapes that hold an agent's whole body, for planners that know one shape for each object.

Such a planner puts the shape on each pose of the most probable path. Each side moves out by

    margin = how far the agent's regions reach beyond the pose + swing of the body

The regions are the top mode's, and the one for setting off. The swing is as far, either way,
as a turn at the track's present rate would take the body.
"""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.frame import YAW, Frame, T, X, Y
from conformal_ros.core.data.regions import Answer
from conformal_ros.core.model.resampling import Paths, paths_of, rank_paths
from conformal_ros.jit import Array, Record, inlined, kernel, outlined
from conformal_ros.messages.autoware import decode_objects
from conformal_ros.messages.autoware_edits import (
    offsets_of,
    with_boxes,
    with_objects,
    with_polygons,
)
from conformal_ros.messages.cdr import wire_of
from conformal_ros.messages.geometry import Placement
from conformal_ros.planning.bodies import (
    MOST_SIDES,
    SIDE,
    body_reach,
    find_sides,
    footprint_at,
    write_corners,
)
from conformal_ros.planning.support import region_axes, region_reach, turn

Pose = tuple[float, float, float, float]  # t, x, y, yaw
_LAG = 1.0  # seconds by which a track's mean velocity trails its last
_TIGHTEST_TURN = 5.0  # metres of radius, so that noise does not swing an agent that stands
_MOST_SWING = 0.7  # radians, since few turns last for the whole of a long lead


class _Objects(NamedTuple):
    agents: Array  # (n,) AGENT
    shapes: Array  # (n,) the offset of each shape in the message
    yaw_rates: Array  # (n,) rad/s
    first_tubes: Array  # (n + 1,) agent i has the tubes from first_tubes[i] to first_tubes[i + 1]


class _Grown(NamedTuple):
    sizes: Array  # (n, 2) of the box on the pose
    corners: Array  # (n, MOST_SIDES) complex, in the frame of the pose
    counts: Array  # (n,) of a polygon's corners, or 0 for a box


class Grower:
    """Grows the Autoware objects of one topic, and adds those that are carried on."""

    def __init__(self) -> None:
        self._earlier: tuple[bytes, Placement] | None = None  # the last objects, before growing

    def grow(self, raw: bytes, placement: Placement, frame: Frame, answer: Answer) -> bytes:
        """`answer` is what the engine of the top modes has made of the message."""
        tubes, placed = answer.tubes, answer.predictions["modes"] > 0
        yaw_rates, is_top = _yaw_rates(answer.predictions)[placed], tubes["mode"][:, 0] == 0
        if len(carried := np.flatnonzero(is_top)[len(yaw_rates) :]):
            earlier = self._earlier or (raw, placement)
            raw, found = with_objects(raw, placement, *earlier, tubes[carried, 0])
            frame, _ = decode_objects(raw, lambda *_: placement)
            kept = np.append(np.ones(len(yaw_rates), bool), found)[np.cumsum(is_top) - 1]
            tubes, is_top = tubes.compress(kept, axis=0), is_top[kept]
            placed = np.append(placed, found[found])
            yaw_rates = np.append(yaw_rates, np.zeros(found.sum()))
        if answer.state == "answered":
            self._earlier = raw, placement

        offsets, count = offsets_of(raw)[placed], len(yaw_rates)
        first_tubes = np.append(np.flatnonzero(is_top), len(tubes))
        objects = _Objects(
            frame.agents.compress(placed), offsets[:, 2].copy(), yaw_rates, first_tubes
        )
        corners = np.empty((count, MOST_SIDES), complex)
        grown = _Grown(np.zeros((count, 2)), corners, np.zeros(count, np.int64))
        sides = np.empty(MOST_SIDES, SIDE)
        _grow(np.frombuffer(raw, np.uint8), objects, paths_of(frame), tubes, sides, grown)

        (polygons,) = grown.counts.nonzero()
        raw = with_boxes(raw, offsets, grown.sizes, frame.stamp)
        return with_polygons(
            raw, offsets[polygons], [corners[i, : grown.counts[i]] for i in polygons]
        )


def _yaw_rates(predictions: Array) -> Array:
    """The mean velocity is drawn towards the last one, so it turns at Im(last / mean) / _LAG."""
    last, mean = (predictions[f"{v}_vx"] + 1j * predictions[f"{v}_vy"] for v in ("last", "mean"))
    with np.errstate(all="ignore"):
        rates, most = (last / mean).imag / _LAG, abs(mean) / _TIGHTEST_TURN
        return np.nan_to_num(rates.clip(-most, most)).astype(float)  # type: ignore[no-any-return]


@kernel
def _grow(
    raw: Array, objects: _Objects, given: Paths, tubes: Array, scratch: Array, grown: _Grown
) -> None:
    wire = wire_of(raw)
    for i in range(len(objects.agents)):
        agent, (start, end) = objects.agents[i], footprint_at(wire, objects.shapes[i])
        theirs = tubes[objects.first_tubes[i] : objects.first_tubes[i + 1]]
        # With no orientation, a polygon counts as its box.
        footprint = wire.f32[start : start if math.isnan(agent.yaw) else end]
        sides = scratch[: find_sides(footprint, scratch if len(footprint) else scratch[:4])]
        foreseen = _hold_regions(agent, given, theirs, sides)

        # The poses already turn the shape by as much as the path foresees.
        swing = objects.yaw_rates[i] * theirs[0, -1].t
        swing -= min(max(swing, min(foreseen, 0.0)), max(foreseen, 0.0))
        swing = min(abs(swing), _MOST_SWING)
        left = complex(math.cos(swing), math.sin(swing))
        for side in sides:
            reach = -math.inf
            for rotation in (1 + 0j, left, left.conjugate()):  # either way, as a box does
                reach = max(reach, body_reach(footprint, theirs[0, 0], side.normal * rotation))
            side.distance += reach

        count = write_corners(sides, grown.corners[i])
        grown.counts[i] = count if len(footprint) else 0
        for corner in grown.corners[i, :count]:
            grown.sizes[i, 0] = max(grown.sizes[i, 0], 2 * abs(corner.real))
            grown.sizes[i, 1] = max(grown.sizes[i, 1], 2 * abs(corner.imag))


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

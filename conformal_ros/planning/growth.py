"""Shapes that hold an agent's whole body, for planners that know one shape for each object.

Such a planner puts the shape on each pose of the most probable path. At each end and side,

    margin = offset of the region from the pose + factor × reach of the region + swing of the body

where the swing is that of a turn which goes on at its present rate, and `BodyCalibration` learns
the factor.
"""

import math

import numpy as np

from conformal_ros.core.data.frame import YAW, Frame, T, X, Y
from conformal_ros.core.data.records import FALLBACK
from conformal_ros.core.data.regions import Regions
from conformal_ros.core.engine import Engine
from conformal_ros.core.model.resampling import Paths, paths_of, rank_paths
from conformal_ros.jit import Array, Record, inlined, kernel
from conformal_ros.messages.autoware import decode_objects
from conformal_ros.messages.autoware_edits import (
    offsets_of,
    with_boxes,
    with_objects,
    with_polygons,
)
from conformal_ros.messages.geometry import Placement
from conformal_ros.planning.bodies import corners, fit_polygons, overhang
from conformal_ros.planning.body_calibration import SIGHTING, BodyCalibration
from conformal_ros.planning.support import region_axes, region_reach, turn

Pose = tuple[float, float, float, float]  # t, x, y, yaw
_MOST_SWING = 0.7  # radians; a faster turn is usually a tracker's jump


class Grower:
    """Grows the Autoware objects of one topic, and adds those that are carried on.

    The `engine` is that of the top modes.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._earlier: tuple[bytes, Placement] | None = None  # the last objects, before growing
        self.calibration = BodyCalibration(len(engine.calibration.groups.records))

    def grow(
        self, raw: bytes, placement: Placement, frame: Frame, regions: Regions, trusted: bool
    ) -> bytes:
        """`regions` are what the engine has just made of the message."""
        tubes, placed = regions.tubes, self._engine.predictions["modes"] > 0
        predictions = self._engine.predictions.compress(placed)
        own, carried = tubes[: len(predictions)], tubes[len(predictions) :]
        if len(carried):
            raw, found = with_objects(
                raw, placement, *(self._earlier or (raw, placement)), carried[:, 0]
            )
            frame, _ = decode_objects(raw, lambda *_: placement)
            tubes = tubes.compress(np.append(np.ones(len(own), bool), found), axis=0)
            placed = np.append(placed, found[found])
        agents, offsets = frame.agents.compress(placed), offsets_of(raw)[placed]
        sightings = _sightings(raw, offsets, agents, tubes[:, 0], predictions)
        self.calibration.follow(frame, sightings, np.arange(len(tubes)) >= len(own))

        # The fallback bound is physical, so it is neither scaled nor learned from.
        calibrated = (tubes["status"] != FALLBACK).all(axis=1)
        factors = np.where(calibrated[:, None], self.calibration.factors(sightings), 1.0)
        shapes = _grown(agents, paths_of(frame), tubes, sightings, factors)
        if trusted:
            self._earlier = raw, placement
            judged = calibrated & sightings["observed"] & ~np.isnan(shapes["yaw"]).any(axis=1)
            self.calibration.learn(frame, sightings, shapes, judged, self._engine.settings)

        outline, fitted = corners(shapes[:, 0]), shapes["fitted"][:, 0]
        sizes = 2 * abs(np.stack([outline.real, outline.imag], axis=1)).max(axis=2)
        raw = with_boxes(raw, offsets, sizes, frame.stamp)
        return with_polygons(raw, offsets[fitted], outline[fitted])


def _sightings(raw: bytes, offsets: Array, agents: Array, now: Array, predictions: Array) -> Array:
    """`now` is each agent's first row. Those that are carried on come last, with no prediction."""
    sightings = np.zeros(len(agents), SIGHTING)
    sightings["id"], sightings["alpha"] = np.frombuffer(now["id"].tobytes(), "V16"), now["alpha"]
    sightings["group"][: len(predictions)] = predictions["group"]
    sightings["observed"][: len(predictions)] = predictions["learnable"]
    bodies = sightings["body"].copy()
    bodies["place"], bodies["yaw"] = now["x"] + 1j * now["y"], agents["yaw"]
    bodies["half"] = np.column_stack([now["body_length"], now["body_width"]]) / 2
    fit_polygons(np.frombuffer(raw, np.uint8), offsets[:, 2].copy(), bodies)
    sightings["body"] = bodies
    return sightings


def _grown(agents: Array, given: Paths, tubes: Array, sightings: Array, factors: Array) -> Array:
    """Each agent's grown shape on its top path at the times of its tube, (agents, times) BODY."""
    bodies, margins = sightings["body"], np.zeros((len(tubes), 2))
    shapes = np.repeat(bodies[:, None], tubes.shape[1], axis=1)
    _hold_regions(agents, given, tubes, factors, shapes, margins)

    # The poses already turn the shape by as much as the path foresees.
    foreseen = np.nan_to_num(turn(bodies["yaw"], shapes["yaw"][:, -1]))
    ahead = sightings["mean_yaw_rate"] * tubes["t"][:, -1]
    swing = ahead - ahead.clip(np.minimum(foreseen, 0), np.maximum(foreseen, 0))
    swung = bodies.copy()
    swung["yaw"] += swing.clip(-_MOST_SWING, _MOST_SWING)
    shapes["half"] += (margins + np.fmax(overhang(bodies, swung), 0))[:, None]
    return shapes


@kernel
def _hold_regions(
    agents: Array, given: Paths, tubes: Array, factors: Array, shapes: Array, margins: Array
) -> None:
    """Put `shapes` on the top paths, and find the `margins` that hold the scaled regions."""
    for i in range(len(agents)):
        tube = tubes[i]
        pose = (0.0, tube[0].x, tube[0].y, agents[i].yaw)
        if rank_paths(agents[i], given, True):
            path = given.paths[given.ranked[0]]
            for point in given.points[path.first_point : path.first_point + path.points]:
                before, pose = pose, (point[T], point[X], point[Y], point[YAW])
                _hold_along(tube, before, pose, factors[i], shapes[i], margins[i])
        # Where the path ends, or if there is none, the shape stays.
        end = (math.inf, pose[X], pose[Y], pose[YAW])
        _hold_along(tube, pose, end, factors[i], shapes[i], margins[i])


@inlined
def _hold_along(tube: Array, a: Pose, b: Pose, factor: Array, shapes: Array, margin: Array) -> None:
    """Cover the time between two poses. Within a step both move linearly, so its ends suffice."""
    for step in range(1, len(tube)):
        before, after, shape = tube[step - 1], tube[step], shapes[step]
        start, end = max(a[T], before.t), min(b[T], after.t)
        if start < end:
            for t in (start, end):
                u, v = (t - before.t) / (after.t - before.t), (t - a[T]) / (b[T] - a[T])
                x, y = a[X] + v * (b[X] - a[X]), a[Y] + v * (b[Y] - a[Y])
                dx = before.x + u * (after.x - before.x) - x
                dy = before.y + u * (after.y - before.y) - y
                _hold(after, dx, dy, a[YAW] + shape.slant, factor, margin)
                _hold(after, dx, dy, b[YAW] + shape.slant, factor, margin)
                # The last to be written is at the step's own time.
                shape.place, shape.yaw = complex(x, y), a[YAW] if v < 0.5 else b[YAW]


@inlined
def _hold(row: Record, dx: float, dy: float, yaw: float, factor: Array, margin: Array) -> None:
    """Widen `margin`, on axes at `yaw`, to hold a region whose centre is dx, dy from a pose."""
    if math.isnan(yaw):  # such a shape cannot be judged, so it holds the whole region
        reach = math.hypot(dx, dy) + math.hypot(row.half_length, row.half_width)
        margin[0], margin[1] = max(margin[0], reach), max(margin[1], reach)
        return
    cos, sin, axes = math.cos(yaw), math.sin(yaw), region_axes(row)
    along = abs(cos * dx + sin * dy) + factor[0] * region_reach(axes, row.shape, cos, sin)
    across = abs(cos * dy - sin * dx) + factor[1] * region_reach(axes, row.shape, -sin, cos)
    margin[0], margin[1] = max(margin[0], along), max(margin[1], across)

"""Boxes that hold an agent's body anywhere in its region, for planners that know only boxes.

Such a planner puts the object's box on each pose of its most probable path.
"""

import math

import numpy as np

from conformal_ros.core.data.frame import YAW, Frame, T, X, Y
from conformal_ros.core.data.regions import Regions
from conformal_ros.core.engine import Engine
from conformal_ros.core.model.resampling import Paths, paths_of, rank_paths
from conformal_ros.jit import Array, Record, inlined, kernel
from conformal_ros.messages.autoware import decode_objects
from conformal_ros.messages.autoware_edits import with_boxes, with_objects
from conformal_ros.messages.geometry import Placement
from conformal_ros.planning.support import region_axes, region_reach

Pose = tuple[float, float, float, float]  # t, x, y, yaw


class Grower:
    """Grows the Autoware objects of one topic, and adds those that are carried on."""

    def __init__(self) -> None:
        self._earlier: tuple[bytes, Placement] | None = None  # the last objects, before growing

    def grow(
        self,
        raw: bytes,
        placement: Placement,
        frame: Frame,
        engine: Engine,
        regions: Regions,
        trusted: bool,
    ) -> bytes:
        """`regions` are what the `engine` of the top modes has just made of the message."""
        tubes, placed = regions.tubes, engine.predictions["modes"] > 0
        own, carried = np.split(tubes, [np.count_nonzero(placed)])
        if len(carried):
            raw, found = with_objects(
                raw, placement, *(self._earlier or (raw, placement)), carried[:, 0]
            )
            frame, _ = decode_objects(raw, lambda *_: placement)
            tubes = np.concatenate([own, carried[found]], dtype=tubes.dtype)
            placed = np.append(placed, found[found])
        if trusted:
            self._earlier = raw, placement
        return with_boxes(raw, _grown_sizes(frame, tubes, placed), frame.stamp)


def _grown_sizes(frame: Frame, tubes: Array, placed: Array) -> Array:
    """The length and width of each agent's box, (agents, 2); NaN where it is not `placed`.

    `tubes` has one for each placed agent, which ends at the lead time that the boxes hold to.
    """
    sizes, found = np.full((len(placed), 2), np.nan), np.zeros((len(tubes), 2))
    _grow(frame.agents[placed], paths_of(frame), tubes, found)
    sizes[placed] = found
    return sizes


@kernel
def _grow(agents: Array, given: Paths, tubes: Array, sizes: Array) -> None:
    for i in range(len(agents)):
        tube, margin = tubes[i], sizes[i]
        pose = (0.0, tube[0].x, tube[0].y, agents[i].yaw)
        if rank_paths(agents[i], given, True):
            path = given.paths[given.ranked[0]]
            for point in given.points[path.first_point : path.first_point + path.points]:
                before, pose = pose, (point[T], point[X], point[Y], point[YAW])
                _hold_along(tube, before, pose, margin)
        # Where the path ends, or if there is none, the box stays.
        _hold_along(tube, pose, (math.inf, pose[X], pose[Y], pose[YAW]), margin)
        margin[0] = tube[0].body_length + 2 * margin[0]
        margin[1] = tube[0].body_width + 2 * margin[1]


@inlined
def _hold_along(tube: Array, a: Pose, b: Pose, margin: Array) -> None:
    """Cover the time between two poses. Within a step both move linearly, so its ends suffice."""
    for step in range(1, len(tube)):
        before, after = tube[step - 1], tube[step]
        start, end = max(a[T], before.t), min(b[T], after.t)
        if start < end:
            for t in (start, end):
                u, v = (t - before.t) / (after.t - before.t), (t - a[T]) / (b[T] - a[T])
                dx = before.x + u * (after.x - before.x) - a[X] - v * (b[X] - a[X])
                dy = before.y + u * (after.y - before.y) - a[Y] - v * (b[Y] - a[Y])
                _hold(after, dx, dy, a[YAW], margin)
                _hold(after, dx, dy, b[YAW], margin)


@inlined
def _hold(row: Record, dx: float, dy: float, yaw: float, margin: Array) -> None:
    """Widen `margin` to hold a region whose centre is dx, dy from a pose."""
    if math.isnan(yaw):
        reach = math.hypot(dx, dy) + math.hypot(row.half_length, row.half_width)
        margin[0], margin[1] = max(margin[0], reach), max(margin[1], reach)
        return
    cos, sin, axes = math.cos(yaw), math.sin(yaw), region_axes(row)
    along = abs(cos * dx + sin * dy) + region_reach(axes, row.shape, cos, sin)
    across = abs(cos * dy - sin * dx) + region_reach(axes, row.shape, -sin, cos)
    margin[0], margin[1] = max(margin[0], along), max(margin[1], across)

"""From each agent's paths, as the predictor timed them, to region centres on our time grid."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.frame import (
    MAX_COORDINATE,
    MAX_MODES,
    YAW,
    Frame,
    T,
    X,
    Y,
    is_angle,
    is_place,
)
from conformal_ros.core.data.geometry import direction
from conformal_ros.core.data.method import lead_of
from conformal_ros.core.data.records import PLACED, SETTING_OFF, Batch, Room, blank, region_of
from conformal_ros.core.model.predictor import MAX_SPEED, NO_COURSE, course_of
from conformal_ros.core.model.setting_off import STANDING, may_set_off
from conformal_ros.jit import Array, Arrays, Record, inlined, kernel, outlined

_CREEP = 0.1  # m/s: a slower path has no direction
_MIN_INTERVAL = 1e-6  # seconds between the points of a path
NO_SPREAD = np.zeros((0, 0))


class Paths(NamedTuple):
    paths: Array  # (paths,) PATH
    points: Array  # (points, 4)
    spread: Array  # (points, 3) covariance or (points, 4) quantiles; (0, 0) if the scale has none
    ranked: Array  # (MAX_MODES,) scratch: one agent's usable paths, most probable first


def paths_of(frame: Frame, spread: Array = NO_SPREAD) -> Paths:
    return Paths(frame.paths, frame.points, spread, np.empty(MAX_MODES, np.int64))


def resample(
    agents: Array, tracked: Array, given: Paths, motions: Array, method: Record, room: Room
) -> tuple[Batch, int]:
    """Each agent as PLACED, with the centres and axes of its regions, which go into `room`.

    With `motions`, the engine predicts for agents that have no path. Also returns how many agents
    have neither a path nor a position at the stamp.
    """
    placed = blank(len(tracked), PLACED)
    lost = _resample((agents, tracked, placed), given, motions, method, room)
    return Batch(placed, room[0]), lost


@kernel
def _resample(records: Arrays, given: Paths, motions: Array, method: Record, room: Room) -> int:
    (agents, matched, placed), (ring, first) = records, room
    batch, stride, guessed = Batch(placed, ring), 0, 0
    for agent in agents:
        stride += _most_modes(agent, method) + may_set_off(agent, method)
    for i in range(len(agents)):
        agent, tracked, prediction = agents[i], matched[i], batch.predictions[i]
        first += may_set_off(agent, method)  # room for the mode SETTING_OFF, before mode 0
        prediction.first_region, prediction.stride = first, stride
        first += _most_modes(agent, method)
        course = course_of(tracked, motions) if len(motions) else NO_COURSE
        _resample_agent(agent, tracked, course, given, method, prediction, batch)
        top = region_of(batch, prediction, 0, 0)
        predicted = math.sqrt((top.x - prediction.x) ** 2 + (top.y - prediction.y) ** 2)
        # The predicted speed counts too, so that a foreseen start is moving.
        prediction.speed = max(_reported_speed(agent), predicted / method.step)
        sets_off = may_set_off(agent, method) and prediction.modes and prediction.speed < STANDING
        prediction.first_mode = SETTING_OFF if sets_off else 0
        guessed += prediction.modes > 0 and prediction.pathless and math.isnan(tracked.seen_at)
    return guessed


@inlined
def _resample_agent(
    agent: Record,
    tracked: Record,
    course: complex,
    given: Paths,
    method: Record,
    prediction: Record,
    batch: Batch,
) -> None:
    usable = rank_paths(agent, given, tracked.seen_at <= 0)
    prediction.x, prediction.y = tracked.seen_x, tracked.seen_y
    if usable and tracked.seen_at != 0:
        path = given.paths[given.ranked[0]]
        points = given.points[path.first_point : path.first_point + path.points]
        prediction.x, prediction.y = _start_of(points, tracked)
    elif tracked.seen_at < 0 and not math.isnan(tracked.mean_vx):
        prediction.x -= tracked.mean_vx * tracked.seen_at
        prediction.y -= tracked.mean_vy * tracked.seen_at
    prediction.pathless = usable == 0 and math.isnan(course.real)
    prediction.modes = 1 if method.top_mode_only else max(usable, 1)
    if not is_place(prediction.x, prediction.y):
        prediction.modes = 0
    elif not usable:
        _coast(agent, course, prediction, method, batch)
    else:
        total = 0.0
        for mode in range(usable):
            total += _weight(given.paths[given.ranked[mode]])
        for mode in range(prediction.modes):
            probability = _weight(given.paths[given.ranked[mode]]) / total if total else 1 / usable
            _follow(agent, prediction, mode, probability, given, method, batch)


@inlined
def _most_modes(agent: Record, method: Record) -> int:
    """The most modes that an agent can turn out to have."""
    return 1 if method.top_mode_only else max(agent.paths, 1)


@inlined
def rank_paths(agent: Record, given: Paths, placed: bool) -> int:
    """Fill `given.ranked`, and count the usable paths. Each is cut where it stops being finite.

    A single point is a path only for an agent that is `placed` by an observation.
    """
    usable = 0
    for index in range(agent.first_path, agent.first_path + agent.paths):
        path = given.paths[index]
        start, end = path.first_point, path.first_point + path.points
        points, spread = given.points[start:end], given.spread[start:end]
        finite, ordered, before = 0, True, -math.inf
        for row in range(len(points)):
            t, is_finite = points[row, T], is_place(points[row, X], points[row, Y])
            for column in range(spread.shape[1]):
                is_finite &= abs(spread[row, column]) <= MAX_COORDINATE or t <= 0
            if not is_finite:
                break
            ordered &= (before + _MIN_INTERVAL <= t) & (t <= MAX_COORDINATE)
            finite, before = row + 1, t
        path.points = finite
        if ordered and before > _MIN_INTERVAL and (path.points > 1 or placed):
            place = usable
            while place and _weight(given.paths[given.ranked[place - 1]]) < _weight(path):
                given.ranked[place] = given.ranked[place - 1]
                place -= 1
            given.ranked[place] = index
            usable += 1
    return usable


@inlined
def _reported_speed(agent: Record) -> float:
    """In m/s; 0 where the input has none."""
    speed = math.sqrt(agent.vx * agent.vx + agent.vy * agent.vy)
    return speed if speed <= MAX_SPEED else 0.0


@inlined
def _weight(path: Record) -> float:
    return path.probability if 0 < path.probability < 1e30 else 0.0


@outlined
def _start_of(points: Array, tracked: Record) -> tuple[float, float]:
    """Where an agent is at the stamp: on its path, or on the way from its last observation."""
    t, x, y, row = tracked.seen_at, tracked.seen_x, tracked.seen_y, 0
    if not t < 0 < points[0, T]:
        row = 1
        while points[row, T] < 0:
            row += 1
        t, x, y = points[row - 1, T], points[row - 1, X], points[row - 1, Y]
    u = -t / (points[row, T] - t)
    return x + u * (points[row, X] - x), y + u * (points[row, Y] - y)


@outlined
def _coast(
    agent: Record, course: complex, prediction: Record, method: Record, batch: Batch
) -> None:
    """An agent with no path keeps its course or its reported velocity, or stays where it is."""
    vx, vy = (agent.vx, agent.vy) if _reported_speed(agent) else (0.0, 0.0)
    if not prediction.pathless:
        vx, vy = course.real, course.imag
    speed = math.sqrt(vx * vx + vy * vy)
    oriented = speed > _CREEP
    cos, sin = (vx / speed, vy / speed) if oriented else (1.0, 0.0)
    for step in range(method.steps):
        region, lead = region_of(batch, prediction, step, 0), lead_of(method, step)
        region.x, region.y = prediction.x + vx * lead, prediction.y + vy * lead
        region.cos, region.sin, region.oriented = cos, sin, oriented
        region.body_yaw = agent.yaw if is_angle(agent.yaw) else math.atan2(sin, cos)
        region.probability = 1.0
        region.base_length = region.base_width = region.shift_x = region.shift_y = 0.0


@inlined
def _follow(
    agent: Record,
    prediction: Record,
    mode: int,
    probability: float,
    given: Paths,
    method: Record,
    batch: Batch,
) -> None:
    """Interpolate one path. Past its end, it goes on at its last velocity."""
    path = given.paths[given.ranked[mode]]
    points, row = given.points[path.first_point : path.first_point + path.points], 0
    for step in range(method.steps):
        lead = lead_of(method, step)
        row = _row_at(points, lead, row)
        a, b = points[np.uint64(max(row - 1, 0))], points[np.uint64(row)]
        t0, x0, y0 = (a[T], a[X], a[Y]) if row else (0.0, prediction.x, prediction.y)
        u = (lead - t0) / (b[T] - t0)
        region, yaw = region_of(batch, prediction, step, mode), a[YAW] if u < 0.5 else b[YAW]
        region.x, region.y = x0 + u * (b[X] - x0), y0 + u * (b[Y] - y0)
        region.body_yaw = yaw if is_angle(yaw) else math.nan
        region.probability, region.path = probability, given.ranked[mode]
        region.base_length = region.base_width = region.shift_x = region.shift_y = 0.0

    # Axes follow the path, not the quaternions, which trackers flip or leave at zero.
    x, y, cos, sin, oriented = prediction.x, prediction.y, 1.0, 0.0, False
    for step in range(method.steps):
        region = region_of(batch, prediction, step, mode)
        dx, dy, x, y = region.x - x, region.y - y, region.x, region.y
        moved = math.sqrt(dx * dx + dy * dy)
        if moved > _CREEP * method.step:
            cos, sin, oriented = dx * (1 / moved), dy * (1 / moved), True
        region.cos, region.sin, region.oriented = cos, sin, oriented
        if math.isnan(region.body_yaw):
            reported = not oriented and is_angle(agent.yaw)
            region.body_yaw = agent.yaw if reported else direction(sin, cos)


@inlined
def _row_at(points: Array, lead: float, row: int) -> int:
    """The first point from `row` on that is not before `lead`, or else the last."""
    while row < len(points) - 1 and points[np.uint64(row), T] < lead - _MIN_INTERVAL:
        row += 1
    return row


@inlined
def interpolated(given: Paths, values: Array, column: int, region: Record, lead: float) -> float:
    """A column of `given.spread` or `given.points`, on a region's path at its lead.

    Before the first predicted point and past the last, it is that point's.
    """
    path = given.paths[region.path]
    row = path.first_point + _row_at(given.points[path.first_point :][: path.points], lead, 0)
    if row == path.first_point or given.points[row - 1, T] <= 0:
        return values[row, column]  # type: ignore[no-any-return]
    start, end = given.points[row - 1, T], given.points[row, T]
    a, b = values[row - 1, column], values[row, column]
    return a + min((lead - start) / (end - start), 1.0) * (b - a)  # type: ignore[no-any-return]

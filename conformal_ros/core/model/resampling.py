"""From each agent's paths, as the predictor timed them, to region centres on our time grid."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.frame import MAX_COORDINATE, YAW, T, X, Y, is_angle, is_place
from conformal_ros.core.data.method import COVARIANCE, QUANTILES, TOP_MODE, lead_of
from conformal_ros.core.data.records import region_of
from conformal_ros.jit import Array, Record, inlined, outlined

_CREEP = 0.1  # m/s: a slower path has no direction
_MIN_SIGMA = 0.01  # metres
_MIN_INTERVAL = 1e-6  # seconds between the points of a path
_MAX_SPEED = 1e4  # m/s; a reported velocity beyond it is noise


class Paths(NamedTuple):
    paths: Array  # (paths,) PATH
    points: Array  # (points, 4)
    spread: Array  # (points, 3) covariance or (points, 4) quantiles; (0, 0) if the scale has none
    ranked: Array  # (MAX_MODES,) scratch: one agent's usable paths, most probable first


@inlined
def resample(agent: Record, given: Paths, method: Record, p: Record, regions: Array) -> None:
    """Place the centre and the axes of each of one agent's regions."""
    usable = rank_paths(agent, given, p.seen_at <= 0)
    if usable and p.seen_at != 0:
        path = given.paths[given.ranked[0]]
        p.x, p.y = _start_of(given.points[path.first_point : path.first_point + path.points], p)
    elif p.seen_at < 0 and not math.isnan(p.mean_vx):
        p.x, p.y = p.x - p.mean_vx * p.seen_at, p.y - p.mean_vy * p.seen_at
    p.pathless = usable == 0
    p.modes = 1 if method.modes == TOP_MODE else max(usable, 1)
    if not is_place(p.x, p.y):
        p.modes, p.learnable = 0, False
    elif p.pathless:
        _coast(agent, p, method, regions)
    else:
        total = 0.0
        for mode in range(usable):
            total += _weight(given.paths[given.ranked[mode]])
        for mode in range(p.modes):
            path = given.paths[given.ranked[mode]]
            probability = _weight(path) / total if total else 1 / usable
            _follow(agent, p, mode, path, probability, given, method, regions)


@inlined
def most_modes(agent: Record, method: Record) -> int:
    """The most modes that an agent can turn out to have."""
    return 1 if method.modes == TOP_MODE else max(agent.paths, 1)


@inlined
def rank_paths(agent: Record, given: Paths, placed: bool) -> int:
    """Fill `given.ranked`, and count the usable paths. One that is not finite spoils them all.

    A single point is a path only for an agent that is `placed` by an observation.
    """
    usable = 0
    for index in range(agent.first_path, agent.first_path + agent.paths):
        path = given.paths[index]
        start, end = path.first_point, path.first_point + path.points
        points, spread = given.points[start:end], given.spread[start:end]
        finite, ordered, before = True, True, -math.inf
        for row in range(len(points)):
            finite &= is_place(points[row, X], points[row, Y])
            ordered &= (before + _MIN_INTERVAL <= points[row, T]) & (
                points[row, T] <= MAX_COORDINATE
            )
            before = points[row, T]
        for row in range(len(spread)):
            for value in spread[row]:
                finite &= abs(value) <= MAX_COORDINATE or points[row, T] <= 0
        if not finite:
            return 0
        if ordered and before > _MIN_INTERVAL and (path.points > 1 or placed):
            place = usable
            while place and _weight(given.paths[given.ranked[place - 1]]) < _weight(path):
                given.ranked[place] = given.ranked[place - 1]
                place -= 1
            given.ranked[place] = index
            usable += 1
    return usable


@inlined
def reported_speed(agent: Record) -> float:
    """In m/s; 0 where the input has none."""
    speed = math.sqrt(agent.vx * agent.vx + agent.vy * agent.vy)
    return speed if speed <= _MAX_SPEED else 0.0


@inlined
def _weight(path: Record) -> float:
    return path.probability if 0 < path.probability < 1e30 else 0.0


@outlined
def _start_of(points: Array, p: Record) -> tuple[float, float]:
    """Where an agent is at the stamp: on its path, or on the way there from its last sighting."""
    t, x, y, row = p.seen_at, p.x, p.y, 0
    if not t < 0 < points[0, T]:
        row = 1
        while points[row, T] < 0:
            row += 1
        t, x, y = points[row - 1, T], points[row - 1, X], points[row - 1, Y]
    u = -t / (points[row, T] - t)
    return x + u * (points[row, X] - x), y + u * (points[row, Y] - y)


@outlined
def _coast(agent: Record, p: Record, method: Record, regions: Array) -> None:
    """An agent with no path keeps the velocity that it reported, or stays where it is."""
    speed = reported_speed(agent)
    vx, vy = (agent.vx, agent.vy) if speed else (0.0, 0.0)
    oriented = speed > _CREEP
    cos, sin = (vx / speed, vy / speed) if oriented else (1.0, 0.0)
    for step in range(method.steps):
        region, lead = region_of(regions, p, step, 0), lead_of(method, step)
        region.x, region.y = p.x + vx * lead, p.y + vy * lead
        region.cos, region.sin, region.oriented = cos, sin, oriented
        region.body_yaw = agent.yaw if is_angle(agent.yaw) else math.atan2(sin, cos)
        region.probability = 1.0
        region.base_length = region.base_width = 0.0


@inlined
def _follow(
    agent: Record,
    p: Record,
    mode: int,
    path: Record,
    probability: float,
    given: Paths,
    method: Record,
    regions: Array,
) -> None:
    """Interpolate one path. Past its end, it goes on at its last velocity."""
    first, end = path.first_point, path.first_point + path.points
    points, spread, row = given.points[first:end], given.spread[first:end], 0
    x, y, cos, sin, oriented = p.x, p.y, 1.0, 0.0, False
    for step in range(method.steps):
        lead = lead_of(method, step)
        while row < len(points) - 1 and points[np.uint64(row), T] < lead - _MIN_INTERVAL:
            row += 1
        before = max(row - 1, 0)
        a, b = points[np.uint64(before)], points[np.uint64(row)]
        t0, x0, y0 = (a[T], a[X], a[Y]) if row else (0.0, p.x, p.y)
        u = (lead - t0) / (b[T] - t0)
        region = region_of(regions, p, step, mode)
        region.x, region.y = x0 + u * (b[X] - x0), y0 + u * (b[Y] - y0)

        # Axes follow the path, not the quaternions, which trackers flip or leave at zero.
        dx, dy, x, y = region.x - x, region.y - y, region.x, region.y
        moved = math.sqrt(dx * dx + dy * dy)
        if moved > _CREEP * method.step:
            cos, sin, oriented = dx * (1 / moved), dy * (1 / moved), True
        region.cos, region.sin, region.oriented = cos, sin, oriented
        region.probability = probability
        region.base_length = region.base_width = 0.0

        yaw = a[YAW] if u < 0.5 else b[YAW]
        if not is_angle(yaw):
            yaw = agent.yaw if not oriented and is_angle(agent.yaw) else math.atan2(sin, cos)
        region.body_yaw = yaw
        if method.scale == COVARIANCE or method.scale == QUANTILES:
            _spread(region, points, spread, before, row, u, method.scale)


@outlined
def _spread(
    region: Record, points: Array, spread: Array, before: int, row: int, u: float, scale: int
) -> None:
    """Take the axes from the predictor's uncertainty, `u` of the way between two points."""
    u = min(u, 1.0)
    if before == row or points[before, T] <= 0:
        before = row  # nothing is known of the spread before the first predicted point
    a, b = spread[before], spread[row]
    if scale == COVARIANCE:
        xx, xy, yy = _mix(a, b, 0, u), _mix(a, b, 1, u), _mix(a, b, 2, u)
        middle, reach = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
        angle = math.atan2(2 * xy, xx - yy) / 2
        region.cos, region.sin = math.cos(angle), math.sin(angle)
        region.sigma_length = math.sqrt(max(middle + reach, _MIN_SIGMA**2))
        region.sigma_width = math.sqrt(max(middle - reach, _MIN_SIGMA**2))
    else:
        x_lo, x_hi = _mix(a, b, 0, u), _mix(a, b, 1, u)
        y_lo, y_hi = _mix(a, b, 2, u), _mix(a, b, 3, u)
        region.cos, region.sin = 1.0, 0.0
        region.base_length, region.base_width = (x_hi - x_lo) / 2, (y_hi - y_lo) / 2
        region.shift_x = (x_lo + x_hi) / 2 - _mix(points[before], points[row], X, u)
        region.shift_y = (y_lo + y_hi) / 2 - _mix(points[before], points[row], Y, u)


@inlined
def _mix(a: Array, b: Array, column: int, u: float) -> float:
    return a[column] + u * (b[column] - a[column])  # type: ignore[no-any-return]

"""Groups the rows of a prediction table into agents and paths, in one pass over them."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from conformal_ros.core.data.frame import PATH, YAW, T, X, Y
from conformal_ros.core.data.row_order import sorted_rows
from conformal_ros.jit import Array, kernel
from conformal_ros.jit.strided import for_any_strides

# `now` is the row nearest to the stamp, among the points.
_AGENT = np.dtype([("now", "i8"), ("first_path", "i8"), ("paths", "i8")])
_OUT_OF_ORDER = -1


class Grouped(NamedTuple):
    order: Array | None  # the row that each point came from; None if they were in order
    agents: Array  # _AGENT
    paths: Array  # PATH
    points: Array  # (rows, 4)
    farthest: float  # the largest |t|; infinite if one is NaN
    lowest: float  # the lowest probability, or 0 if none is negative


def group_rows(keys: Array, *columns: Array) -> Grouped:
    """`keys` are ids, as (rows, 2) words. The columns are mode, t, x, y, yaw and probability.

    Predictors write their rows in order, so they are sorted only if that fails.
    """
    groups = _grouped(None, keys, columns)
    if groups:
        ids = np.frombuffer(keys[groups.agents["now"]].tobytes(), "V16").tolist()
        if len(set(ids)) == len(ids):
            return groups
    columns = tuple(map(np.ascontiguousarray, columns))
    order, numbers = sorted_rows(keys, *columns[:2])
    keys = np.broadcast_to(numbers.astype(np.uint64)[:, None], keys.shape)
    groups = _grouped(order, keys, tuple(column[order] for column in columns))
    assert groups
    return groups


def _grouped(order: Array | None, keys: Array, columns: tuple[Array, ...]) -> Grouped | None:
    rows = len(keys)
    agents, paths, points = np.empty(rows, _AGENT), np.empty(rows, PATH), np.empty((rows, 4))
    numbers = [np.asarray(column, float) for column in columns]
    count, path_count, *extremes = _scanner()(keys, *numbers, order is None, agents, paths, points)
    if count == _OUT_OF_ORDER:
        return None
    return Grouped(order, agents[:count], np.copy(paths[:path_count]), points, *extremes)


@functools.cache
def _scanner() -> Any:
    inputs = np.empty((0, 2), np.uint64), *np.empty((6, 0))
    outputs = np.empty(0, _AGENT), np.empty(0, PATH), np.empty((0, 4))
    return for_any_strides(_scan, inputs, (True, *outputs))


@kernel
def _scan(
    keys: Array,
    mode: Array,
    t: Array,
    x: Array,
    y: Array,
    yaw: Array,
    probability: Array,
    check_order: bool,
    agents: Array,
    paths: Array,
    points: Array,
) -> tuple[int, int, float, float]:
    """Returns the numbers of agents and of paths, and the extremes of `Grouped`."""
    a = p = -1
    farthest = lowest = nearest = 0.0
    for row in range(len(t)):
        last = max(row - 1, 0)
        new_agent = (row == 0) | (keys[row, 0] != keys[last, 0]) | (keys[row, 1] != keys[last, 1])
        new_path = new_agent | (mode[row] != mode[last])
        rises = mode[row] > mode[last] if new_path else t[row] > t[last]
        if check_order and not (new_agent | rises):
            return _OUT_OF_ORDER, 0, 0.0, 0.0
        if new_agent:
            a, nearest = a + 1, math.nan
            agents[a].now, agents[a].first_path, agents[a].paths = row, p + 1, 0
        if new_path:
            p += 1
            agents[a].paths += 1
            paths[p].first_point, paths[p].points, paths[p].probability = row, 0, math.nan
        paths[p].points += 1
        # From the last row that gives one, since the row at the stamp may stand for all modes.
        if not math.isnan(probability[row]):
            paths[p].probability, lowest = probability[row], min(lowest, probability[row])
        distance = abs(t[row])
        if math.isnan(distance):
            farthest = math.inf
        elif not distance >= nearest:
            agents[a].now, nearest = row, distance
        farthest = distance if distance > farthest else farthest
        point = points[row]
        point[T], point[X], point[Y], point[YAW] = t[row], x[row], y[row], yaw[row]
    return a + 1, p + 1, farthest, lowest

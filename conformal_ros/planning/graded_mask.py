"""A mask with no time axis that still knows of time: a cell costs what it would on arrival."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from conformal_ros.config.settings import MAX_KEEPOUT_CELLS
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import ROW, Regions
from conformal_ros.jit import Array
from conformal_ros.planning.keepout import KEEP_OUT, Mask
from conformal_ros.planning.lanes import Ego
from conformal_ros.planning.reader import regions_at
from conformal_ros.planning.risk import risks

_TICK = 0.2  # seconds between the times that are tried
_STAY = 7  # further ticks within which it may be there, since it seldom comes at top speed


class Robot(NamedTuple):
    place: complex  # x + iy
    speed: float  # its highest
    radius: float


def graded_mask(
    tables: Sequence[Regions], now: int, robot: Robot, lead: float, resolution: float, side: int
) -> Mask:
    """Cells that the robot cannot reach within `lead` are free. None is forbidden outright.

    `now` is in nanoseconds. Past a table's horizon, its last regions apply.
    """
    size = _cell_size(robot.speed * lead, resolution)
    half, rings = _rings(robot.speed / size, lead, side)
    corner = (np.floor(np.array([robot.place.real, robot.place.imag]) / size) - half) * size
    regions = _regions_by_tick(tables, now, len(rings))
    cells = np.zeros((2 * half + 1, 2 * half + 1), np.int8)
    for tick, (rows, columns) in enumerate(rings):
        x, y = corner[0] + (columns + 0.5) * size, corner[1] + (rows + 0.5) * size
        cells[rows, columns] = _costs(regions, tick, x, y, robot.radius)
    return Mask(float(corner[0]), float(corner[1]), size, cells)


def graded_cells(
    tables: Sequence[Regions], now: int, speed: float, radius: float, lead: float, resolution: float
) -> Callable[[Array, float], Array]:
    """Single cells of `graded_mask`. They depend on how far away the robot is, and not on where.

    The result takes places, x + iy, and the seconds in which the robot could reach them.
    """
    size = _cell_size(speed * lead, resolution)
    regions = _regions_by_tick(tables, now, int(lead // _TICK) + 1)

    def cells(places: Array, arrival: float) -> Array:
        x, y = ((np.floor(axis / size) + 0.5) * size for axis in (places.real, places.imag))
        return _costs(regions, int(min(arrival, lead) // _TICK), x, y, radius)

    return cells


def _cell_size(reach: float, resolution: float) -> float:
    coarser = math.ceil(2 * reach / resolution / (MAX_KEEPOUT_CELLS - 1))
    return float(np.float32(resolution * coarser))  # as the message will carry it


def _regions_by_tick(tables: Sequence[Regions], now: int, ticks: int) -> Array:
    leads = _TICK * np.arange(ticks + _STAY)
    parts = [np.zeros((0, len(leads)), ROW)]
    for table in tables:
        if table.rows.size:
            ages = leads + (now - table.stamp) / SECOND
            parts.append(regions_at(table, ages.clip(0, table.rows["t"][-1])))
    regions = np.concatenate(parts, dtype=ROW)
    _sweep(regions)
    return regions


def _costs(regions: Array, tick: int, x: Array, y: Array, radius: float) -> Array:
    """The values of the cells around x, y, which the robot first reaches in `tick`."""
    stay, poses = np.arange(tick, tick + _STAY + 1), np.zeros((len(x), _STAY + 1, 3))
    poses[..., 0], poses[..., 1] = x[:, None], y[:, None]
    costs = risks(regions.take(stay, axis=1), poses, _TICK * stay, Ego(radius=float(radius)))
    shares: Array = np.minimum(costs / math.e, 1)  # e is the cost of a deep overlap
    return ((KEEP_OUT - 1) * shares).round().astype(np.int8)


def _sweep(regions: Array) -> None:
    """Make each body as long as its travel in a tick, so that a fast one leaves no holes."""
    travel = np.hypot(*(np.gradient(regions[axis], axis=1) for axis in "xy"))
    regions["body_length"] = np.maximum(regions["body_length"], travel)


@functools.lru_cache(4)
def _rings(speed: float, lead: float, side: int) -> tuple[int, list[tuple[Array, ...]]]:
    """The middle cell's index, and the cells first reached in each tick. `speed` is in cells."""
    half = max(math.ceil(speed * lead), side // 2)
    arrivals = np.hypot(*np.ogrid[-half : half + 1, -half : half + 1]) / speed
    ticks = np.where(arrivals <= lead, arrivals // _TICK, -1)
    return half, [np.nonzero(ticks == tick) for tick in range(int(ticks.max()) + 1)]

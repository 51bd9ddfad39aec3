"""A mask with no time axis that still knows of time: a cell costs what it would on arrival."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from conformal_ros.config.settings import MAX_KEEPOUT_CELLS
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import Regions
from conformal_ros.jit import Array
from conformal_ros.planning.contact import Table, risks
from conformal_ros.planning.keepout import KEEP_OUT, Mask
from conformal_ros.planning.lanes import Ego, poses_of

_TICK = 0.2  # seconds between the times that are tried
_FULL = math.e  # the risk for which a cell has the highest cost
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
    regions = _swept(tables, now)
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
    regions = _swept(tables, now)

    def cells(places: Array, arrival: float) -> Array:
        x, y = ((np.floor(axis / size) + 0.5) * size for axis in (places.real, places.imag))
        return _costs(regions, int(min(arrival, lead) // _TICK), x, y, radius)

    return cells


def _cell_size(reach: float, resolution: float) -> float:
    coarser = math.ceil(2 * reach / resolution / (MAX_KEEPOUT_CELLS - 1))
    return float(np.float32(resolution * coarser))  # as the message will carry it


def _swept(tables: Sequence[Regions], now: int) -> list[tuple[Array, float]]:
    """Each table's tubes and age. Bodies are as long as a tick's travel, so they leave no holes."""
    swept = []
    for table in tables:
        if len(tubes := table.tubes.copy()):
            speeds = np.hypot(np.diff(tubes["x"]), np.diff(tubes["y"])) / tubes[0, 1]["t"]
            tubes["body_length"][:, 1:] = np.maximum(tubes["body_length"][:, 1:], speeds * _TICK)
            swept.append((tubes, (now - table.stamp) / SECOND))
    return swept


def _costs(swept: list[tuple[Array, float]], tick: int, x: Array, y: Array, radius: float) -> Array:
    """The values of the cells around x, y, which the robot first reaches in `tick`."""
    ahead, poses = _TICK * np.arange(tick, tick + _STAY + 1), np.zeros((len(x), _STAY + 1, 3))
    poses[..., 0], poses[..., 1], ego = x[:, None], y[:, None], Ego(radius=float(radius))
    tables = [Table(tubes, age + ahead) for tubes, age in swept]
    costs = risks(tables, poses_of(poses, ego), ahead, ego)
    shares: Array = np.minimum(costs / _FULL, 1)
    return ((KEEP_OUT - 1) * shares).round().astype(np.int8)


@functools.lru_cache(4)
def _rings(speed: float, lead: float, side: int) -> tuple[int, list[tuple[Array, ...]]]:
    """The middle cell's index, and the cells first reached in each tick. `speed` is in cells."""
    half = max(math.ceil(speed * lead), side // 2)
    arrivals = np.hypot(*np.ogrid[-half : half + 1, -half : half + 1]) / speed
    ticks = np.where(arrivals <= lead, arrivals // _TICK, -1)
    return half, [np.nonzero(ticks == tick) for tick in range(int(ticks.max()) + 1)]

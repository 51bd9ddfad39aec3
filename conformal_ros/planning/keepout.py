"""A mask of every cell that a body may touch up to a lead time, for Nav2's keepout filter.

On each new mask, that filter redraws as many cells of the costmap as the mask has, from the
costmap's own corner. So no mask has fewer than `side` cells a side, however little it holds.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from conformal_ros.config.settings import MAX_KEEPOUT_CELLS, Settings
from conformal_ros.core.data.regions import Regions
from conformal_ros.jit import Array, Record, inlined, kernel
from conformal_ros.planning.support import (
    body_of,
    box_reach,
    region_axes,
    region_reach,
    turn,
)

KEEP_OUT = 100
_AROUND = np.exp(2j * np.pi * np.arange(32) / 32)
_EDGES = len(_AROUND) + 6


class Mask(NamedTuple):
    x: float  # the corner of cell [0, 0]
    y: float
    resolution: float
    cells: Array  # (rows along y, columns along x) int8


def mask_radius(settings: Settings) -> float:
    """The metres by which either mask is grown.

    Nav2 reads the mask at the centre of the costmap cell that the robot's centre is in, which is up
    to half a diagonal away.
    """
    return settings.robot_radius + settings.keepout_resolution / math.sqrt(2)


def blocked_mask(side: int) -> Mask:
    """Everything forbidden, as far as UTM coordinates go: what to say when nothing is known."""
    return Mask(-1e7, -1e7, 2e7 / side, np.full((side, side), KEEP_OUT, np.int8))


def keepout_mask(
    tables: Sequence[Regions], lead: float, resolution: float, side: int, margin: float = 0.0
) -> Mask:
    """Sweep regions and bodies from step to step, and mark each cell within `margin` metres."""
    sweeps = [
        table.tubes[:, table.tubes["t"][0] <= lead + 1e-5] for table in tables if table.rows.size
    ]
    if not sweeps:
        return Mask(0.0, 0.0, resolution, np.zeros((side, side), np.int8))
    tubes = np.ascontiguousarray(np.concatenate(sweeps, dtype=sweeps[0].dtype))
    reach = np.hypot(tubes["half_length"], tubes["half_width"]).max(axis=1, keepdims=True)
    reach += np.hypot(tubes["body_length"], tubes["body_width"])[:, :1] / 2 + margin
    low = np.array([(tubes[axis] - reach).min() for axis in "xy"])
    high = np.array([(tubes[axis] + reach).max() for axis in "xy"])

    coarser = math.ceil((high - low).max() / resolution / (MAX_KEEPOUT_CELLS - 3))
    size = float(np.float32(resolution * coarser))  # as the message will carry it
    corner = (np.floor(low / size) - 1) * size  # on a lattice, so that cells do not shimmer
    columns, rows = np.maximum(np.ceil((high - corner) / size).astype(int) + 1, side)
    mask = Mask(float(corner[0]), float(corner[1]), size, np.zeros((rows, columns), np.int8))
    _draw(tubes, float(margin), mask, np.empty((_EDGES, 3)))
    return mask


@kernel
def _draw(tubes: Array, margin: float, mask: Mask, edges: Array) -> None:
    for i in range(len(tubes)):
        for step in range(1, tubes.shape[1]):
            low, high = _enclose(tubes[i, step - 1], tubes[i, step], margin, mask, edges)
            for row in range(max(math.ceil(low), 0), min(math.floor(high) + 1, len(mask.cells))):
                first, last = 0.0, mask.cells.shape[1] - 1.0
                for e in range(_EDGES):
                    ux, room = edges[e, 0], edges[e, 2] - edges[e, 1] * row
                    if ux > 1e-9:
                        last = min(last, room / ux)
                    elif ux < -1e-9:
                        first = max(first, room / ux)
                for column in range(math.ceil(first), math.floor(last) + 1):
                    mask.cells[row, column] = KEEP_OUT


@inlined
def _enclose(
    start: Record, end: Record, margin: float, mask: Mask, edges: Array
) -> tuple[float, float]:
    """Half planes ux * column + uy * row <= limit that hold every cell within `margin` of a sweep.

    Returns the range of rows.
    """
    axes, turned = region_axes(end), turn(start.body_yaw, end.body_yaw)
    body, rounding = body_of(end, end.body_yaw - turned / 2)
    swing = rounding + math.hypot(body[2], body[3]) * abs(turned) / 2
    travel = complex(end.x - start.x, end.y - start.y) / 2
    middle = complex(start.x - mask.x, start.y - mask.y) + travel
    along = travel / abs(travel) if abs(travel) > 0 else 1 + 0j
    beside = complex(-body[1], body[0])
    special = (1j, -1j, along * 1j, along * -1j, beside, -beside)  # rows, travel and body
    for e in range(_EDGES):
        u = special[e] if e < 6 else _AROUND[e - 6] * complex(axes[0], axes[1])
        ux, uy = u.real, u.imag
        reach = region_reach(axes, end.shape, ux, uy) + box_reach(body, ux, uy) + swing + margin
        reach += abs(travel.real * ux + travel.imag * uy) + middle.real * ux + middle.imag * uy
        # Cell (column, row) reaches furthest against u at one of its corners.
        edges[e, 0], edges[e, 1] = ux, uy
        edges[e, 2] = reach / mask.resolution - min(ux, 0.0) - min(uy, 0.0)
    return -edges[1, 2], edges[0, 2]

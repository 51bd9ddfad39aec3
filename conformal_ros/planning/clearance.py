"""The signed distance between the ego's body and everywhere that an agent's body may be."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.jit import Array, Record, inlined, kernel
from conformal_ros.planning.support import Box, box_of, box_reach, region_axes, region_reach

_COARSE = np.exp(2j * np.pi * np.arange(16) / 16)  # directions
_FINE = np.exp(2j * np.pi / 16 / 2.0 ** np.arange(1, 13))  # turns, each half the one before


class Ego(NamedTuple):
    """The ego's body around its position: a box, rounded outwards by `radius`. In metres."""

    length: float = 0.0
    width: float = 0.0
    radius: float = 0.0


@kernel
def least_clearances(
    regions: Array, poses: Array, ego: Ego, any_heading: bool, distance: Array, tube: Array
) -> None:
    """For `regions` (tubes, times) and ego `poses` (candidates, times, 3), fill the results."""
    for time in range(regions.shape[1]):
        for candidate in range(len(poses)):
            x, y, yaw = (
                poses[candidate, time, 0],
                poses[candidate, time, 1],
                poses[candidate, time, 2],
            )
            ours = box_of(yaw, ego.length / 2, ego.width / 2)
            least, limiting = math.inf, -1
            for i in range(len(regions)):
                row = regions[i, time]
                offset = complex(x - row.x, y - row.y)
                outer = row.half_length + row.half_width + (row.body_length + row.body_width) / 2
                if max(abs(offset.real), abs(offset.imag)) - outer - ours[2] - ours[3] < least:
                    gap = _separation(offset, row, ours, any_heading)
                    if gap < least:
                        least, limiting = gap, i
            distance[candidate, time], tube[candidate, time] = least - ego.radius, limiting


@inlined
def _separation(offset: complex, row: Record, ours: Box, any_heading: bool) -> float:
    """The widest gap over directions.

    When boxes and discs overlap, it lies at the normal of an edge. When they do not, it has a
    single peak, which halving the turn closes in on.
    """
    axes = region_axes(row)
    body, rounding = box_of(row.body_yaw, row.body_length / 2, row.body_width / 2), 0.0
    if any_heading:
        body, rounding = (1.0, 0.0, 0.0, 0.0), math.hypot(body[2], body[3])
    shapes = axes, body, ours
    best, widest = 1 + 0j, -math.inf
    for u in _COARSE:
        best, widest = _wider(best, widest, u, offset, shapes, row.shape)
    for box in shapes:
        u = complex(box[0], box[1])
        for _ in range(4):
            u *= 1j
            best, widest = _wider(best, widest, u, offset, shapes, row.shape)
    for step in _FINE:
        centre = best
        best, widest = _wider(best, widest, centre * step, offset, shapes, row.shape)
        best, widest = _wider(best, widest, centre * step.conjugate(), offset, shapes, row.shape)
    return widest - rounding


@inlined
def _wider(
    best: complex, widest: float, u: complex, offset: complex, shapes: tuple[Box, ...], shape: int
) -> tuple[complex, float]:
    gap = (
        offset.real * u.real + offset.imag * u.imag - region_reach(shapes[0], shape, u.real, u.imag)
    )
    gap -= box_reach(shapes[1], u.real, u.imag) + box_reach(shapes[2], u.real, u.imag)
    return (u, gap) if gap > widest else (best, widest)

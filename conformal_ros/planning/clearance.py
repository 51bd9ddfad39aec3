"""The signed distance between the ego's body and everywhere that an agent's body may be."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.jit import Array, Record, inlined, kernel
from conformal_ros.planning.support import (
    Box,
    body_of,
    box_of,
    box_reach,
    region_axes,
    region_reach,
)

_COARSE = np.exp(2j * np.pi * np.arange(16) / 16)  # directions
_FINE = np.exp(2j * np.pi / 16 / 2.0 ** np.arange(1, 13))  # turns, each half the one before
_OBSTACLE = np.dtype(
    [
        ("centre", "c16"),
        ("axes", "f8", (4,)),
        ("body", "f8", (4,)),
        ("rounding", "f8"),
        ("bound", "f8"),
        ("shape", "i8"),
    ]
)


class Ego(NamedTuple):
    """The ego's body around its position: a box, rounded outwards by `radius`. In metres."""

    length: float = 0.0
    width: float = 0.0
    radius: float = 0.0


def least_clearances(
    regions: Array, poses: Array, ego: Ego, any_heading: bool
) -> tuple[Array, Array]:
    """For `regions` (tubes, times) and the ego's `poses` (candidates, times, 3).

    Returns the clearance and the limiting tube, or -1, each (candidates, times).
    """
    distance, tube = np.empty(poses.shape[:2]), np.empty(poses.shape[:2], np.int64)
    scratch = np.zeros(len(regions), _OBSTACLE)
    _clear(regions, poses, Ego(*map(float, ego)), bool(any_heading), scratch, distance, tube)
    return distance, tube


@kernel
def _clear(
    regions: Array,
    poses: Array,
    ego: Ego,
    any_heading: bool,
    obstacles: Array,
    distance: Array,
    tube: Array,
) -> None:
    for time in range(regions.shape[1]):
        for i in range(len(regions)):
            _prepare(obstacles[i], regions[i, time], any_heading)
        for candidate in range(len(poses)):
            pose = poses[candidate, time]
            ours = box_of(pose[2], ego.length / 2, ego.width / 2)
            least, tube[candidate, time] = _nearest(obstacles, complex(pose[0], pose[1]), ours)
            distance[candidate, time] = least - ego.radius


@inlined
def _prepare(obstacle: Record, row: Record, any_heading: bool) -> None:
    axes, (body, obstacle.rounding) = region_axes(row), body_of(row, row.body_yaw, any_heading)
    obstacle.centre, obstacle.shape = complex(row.x, row.y), row.shape
    for i in range(4):
        obstacle.axes[i], obstacle.body[i] = axes[i], body[i]


@inlined
def _nearest(obstacles: Array, place: complex, ours: Box) -> tuple[float, int]:
    """The gap along the line between the centres is a lower bound that rules most obstacles out."""
    first = 0
    for i in range(len(obstacles)):
        offset = place - obstacles[i].centre
        length = math.sqrt(offset.real**2 + offset.imag**2)
        u = offset * (1 / length) if length > 0 else 1 + 0j
        obstacles[i].bound = _gap(u, offset, obstacles[i], ours)
        first = i if obstacles[i].bound < obstacles[first].bound else first
    least, limiting = math.inf, -1
    for n in range(len(obstacles)):
        i = first if n == 0 else 0 if n == first else n
        if obstacles[i].bound < least:
            gap = max(
                _widest_gap(place - obstacles[i].centre, obstacles[i], ours), obstacles[i].bound
            )
            if gap < least:
                least, limiting = gap, i
    return least, limiting


@inlined
def _widest_gap(offset: complex, obstacle: Record, ours: Box) -> float:
    """The largest gap over all directions, which is the signed distance.

    When boxes and discs overlap, it lies at the normal of an edge. When they do not, it has a
    single peak, which halving the turn closes in on.
    """
    best, widest = 1 + 0j, -math.inf
    for u in _COARSE:
        best, widest = _wider(best, widest, u, _gap(u, offset, obstacle, ours))
    for box in (_box(obstacle.axes), _box(obstacle.body), ours):
        u = complex(box[0], box[1])
        for _ in range(4):
            u *= 1j
            best, widest = _wider(best, widest, u, _gap(u, offset, obstacle, ours))
    for turn in _FINE:
        for u in (best * turn, best * turn.conjugate()):
            best, widest = _wider(best, widest, u, _gap(u, offset, obstacle, ours))
    return widest


@inlined
def _wider(best: complex, widest: float, u: complex, gap: float) -> tuple[complex, float]:
    return (u, gap) if gap > widest else (best, widest)


@inlined
def _gap(u: complex, offset: complex, obstacle: Record, ours: Box) -> float:
    """The gap between the two bodies, along the unit direction `u`."""
    reach: float = obstacle.rounding + box_reach(_box(obstacle.body), u.real, u.imag)
    reach += region_reach(_box(obstacle.axes), obstacle.shape, u.real, u.imag)
    return offset.real * u.real + offset.imag * u.imag - reach - box_reach(ours, u.real, u.imag)


@inlined
def _box(values: Array) -> Box:
    return values[0], values[1], values[2], values[3]

"""Angles, and whether a point is in a region."""

import math

import numpy as np

from conformal_ros.jit import Record, inlined

_PARTS = 1024
_ARCTAN = np.arctan(np.arange(_PARTS + 2) / _PARTS)


@inlined
def direction(y: float, x: float) -> float:
    """atan2(y, x) to within 1e-7, for a finite vector that is not zero.

    A message needs thousands of angles, and only to the precision of a float32, so this is a table.

    >>> angles = np.linspace(-3.14, 3.14, 9999)
    >>> bool(max(abs(direction(math.sin(a), math.cos(a)) - a) for a in angles) < 1e-7)
    True
    """
    steep = abs(y) > abs(x)
    place = _PARTS * ((abs(x) if steep else abs(y)) / (abs(y) if steep else abs(x)))
    below, above = _ARCTAN[np.uint32(place)], _ARCTAN[np.uint32(place) + np.uint32(1)]
    angle = below + (place - np.floor(place)) * (above - below)
    angle = math.pi / 2 - angle if steep else angle
    return math.copysign(math.pi - angle if x < 0 else angle, y)


@inlined
def length_of(vector: complex) -> float:
    """Several times quicker than `abs`, which guards against overflow."""
    return math.sqrt(vector.real * vector.real + vector.imag * vector.imag)


@inlined
def is_longer(vector: complex, length: float) -> bool:
    return vector.real * vector.real + vector.imag * vector.imag > length * length


@inlined
def along_and_across(region: Record, dx: float, dy: float) -> tuple[float, float]:
    """The distances, on a region's two axes, of an offset from its centre."""
    return abs(region.cos * dx + region.sin * dy), abs(region.cos * dy - region.sin * dx)


@inlined
def norm(u: float, v: float, box: bool) -> float:
    """The size of the unit box or disc that just reaches (u, v)."""
    return max(u, v) if box else math.sqrt(u * u + v * v)


@inlined
def holds(region: Record, dx: float, dy: float) -> bool:
    """Whether an offset from a region's centre is inside it."""
    along, across = along_and_across(region, dx, dy)
    length, width = np.float64(region.half_length), np.float64(region.half_width)
    if region.box:
        return along <= length and across <= width  # type: ignore[return-value]
    return not is_longer(complex(along * width, across * length), length * width)


@inlined
def predictor_error(region: Record) -> float:
    """Metres from the predicted point, before the centre was shifted, to where the agent went."""
    return math.sqrt(
        (region.error_x + region.shift_x) ** 2 + (region.error_y + region.shift_y) ** 2
    )

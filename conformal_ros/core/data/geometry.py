"""A quick atan2. A message needs thousands of angles, and only to the precision of a float32."""

import math

import numpy as np

from conformal_ros.jit import inlined

_PARTS = 1024
_ARCTAN = np.arctan(np.arange(_PARTS + 2) / _PARTS)
_SLOPE = np.diff(_ARCTAN)


@inlined
def direction(y: float, x: float) -> float:
    """atan2(y, x) to within 1e-7, for a finite vector that is not zero.

    >>> angles = np.linspace(-3.14, 3.14, 9999)
    >>> bool(max(abs(direction(math.sin(a), math.cos(a)) - a) for a in angles) < 1e-7)
    True
    """
    steep = abs(y) > abs(x)
    place = _PARTS * (abs(x) / abs(y) if steep else abs(y) / abs(x))
    index = np.uint32(place)
    angle = _ARCTAN[index] + (place - index) * _SLOPE[index]
    angle = math.pi / 2 - angle if steep else angle
    return math.copysign(math.pi - angle if x < 0 else angle, y)

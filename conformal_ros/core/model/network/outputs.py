"""From the network's outputs to a shift and two half axes at any lead, in metres.

Each of the four is a weighted sum of three functions of lead / horizon, so one network suits any
time grid. They multiply a physical guess, so zero outputs already give a sensible region.
"""

import math

from conformal_ros.jit import Array, inlined

SHIFT_ALONG, SHIFT_ACROSS, LENGTH, WIDTH = range(0, 12, 3)  # the first of each one's outputs
SHIFT_GAIN, AXIS_GAIN = 0.5, 0.7
FLOOR = 0.03  # metres, added to each half axis
LIMIT = 15.0  # on each sum, so that no weights make a region infinite or empty


@inlined
def basis_of(share: float) -> tuple[float, float]:
    """The two functions, besides 1, at a `share` of the horizon."""
    return math.log(share / 0.75), share - 0.75


@inlined
def weighted(outputs: Array, first: int, column: int, basis: tuple[float, float]) -> float:
    total = outputs[first, column] + basis[0] * outputs[first + 1, column]
    total += basis[1] * outputs[first + 2, column]
    return min(max(total, -LIMIT), LIMIT) if total == total else 0.0


@inlined
def growth(x: float) -> float:
    """(1 + x / 16) ** 16, which is close to exp(x) and several times quicker."""
    y = 1 + x / 16
    y *= y
    y *= y
    y *= y
    return y * y


@inlined
def fading(x: float) -> float:
    """Close to exp(−x), for any x from 0 up."""
    return growth(-min(x, 16))


@inlined
def half_axis(total: float, guess: float) -> float:
    return 2 * guess * growth(AXIS_GAIN * total) + FLOOR


@inlined
def half_axis_slope(total: float, axis: float) -> float:
    """The derivative of `half_axis` by `total`, given its value."""
    return (axis - FLOOR) * AXIS_GAIN / (1 + AXIS_GAIN * total / 16)

"""From a pass of the network to each region's direction, shift and sigma."""

import math

import numpy as np

from conformal_ros.core.data.geometry import is_longer, length_of
from conformal_ros.core.data.method import SECOND, lead_of
from conformal_ros.core.data.records import Batch, region_of
from conformal_ros.core.model.network.features import DIRECTED
from conformal_ros.core.model.network.outputs import (
    LENGTH,
    SHIFT_ACROSS,
    SHIFT_ALONG,
    SHIFT_GAIN,
    WIDTH,
    fading,
    half_axis,
    weighted,
)
from conformal_ros.core.model.setting_off import is_vehicle
from conformal_ros.jit import Array, Record, inlined, outlined

# An agent's expected size is what the network asks for, to this power. At 1 all agents would be
# held equally often, at a far larger mean area. At 0 they would all get the same size.
_TEMPER = 0.55
_RARE_TURN = 0.4  # the margin on an unlikely path at right angles, which few samples have taught
_VEERING = 0.15  # m/s, from the first step on: about a tenth of a walking pace
_FALL = 0.5  # seconds, over which an agent's size falls to the network's; it rises at once

# What the network keeps for each track.
MEMORY = np.dtype(
    [
        *((name, "f8") for name in ("length", "width")),  # of the top mode's last region, smoothed
        *((name, "i8") for name in ("stamp", "group")),  # when and in which group that was
        *((name, "i8") for name in ("judged", "wrong")),  # counts of its first steps
    ]
)


@outlined
def in_metres(
    outputs: Array, columns: int, guesses: Array, basis: Array, method: Record, metres: Array
) -> None:
    """Fill `metres[step, :, column]` with the shift and the half axes, along and across."""
    for step in range(method.steps):
        at, lead = (basis[step, 0], basis[step, 1]), lead_of(method, step)
        for axis in range(2):
            shift, size = metres[step, axis], metres[step, 2 + axis]
            shifts, sizes = (SHIFT_ACROSS, WIDTH) if axis else (SHIFT_ALONG, LENGTH)
            for c in range(columns):
                shift[c] = SHIFT_GAIN * guesses[c] * lead * weighted(outputs, shifts, c, at)
            for c in range(columns):
                size[c] = half_axis(weighted(outputs, sizes, c, at), guesses[c] * lead)


@inlined
def set_shapes(
    batch: Batch,
    prediction: Record,
    heading: complex,
    farthest: float,
    metres: Array,
    first: int,
    method: Record,
) -> float:
    """Write the network's answer into one prediction's regions. Returns the tempering factor.

    A centre is shifted by at most `farthest` m/s.
    """
    mean_area = 0.0
    for mode in range(prediction.modes):
        column, axis, before = np.uint64(first + mode), heading, complex(prediction.x, prediction.y)
        area = 0.0
        for step in range(method.steps):
            region, lead = region_of(batch, prediction, step, mode), lead_of(method, step)
            moved, before = complex(region.x, region.y) - before, complex(region.x, region.y)
            if is_longer(moved, DIRECTED * method.step):
                axis = complex(region.cos, region.sin)
            region.cos, region.sin, region.oriented = axis.real, axis.imag, True

            shift = complex(metres[step, 0, column], metres[step, 1, column]) * axis
            if is_longer(shift, farthest * lead):
                shift *= farthest * lead / length_of(shift)
            region.shift_x, region.shift_y = shift.real, shift.imag
            length, width = metres[step, 2, column], metres[step, 3, column]
            bend = abs((axis * heading.conjugate()).imag) * (prediction.speed > DIRECTED)
            doubt = 1 + _RARE_TURN * (1 - region.probability) * bend
            region.sigma_length, region.sigma_width = length * doubt, width * doubt
            area += length * width
        mean_area += area * region.probability
    return (mean_area / method.steps) ** ((_TEMPER - 1) / 2)  # type: ignore[no-any-return]


@inlined
def smoothed(
    memory: Record,
    age: float,
    prediction: Record,
    last: Record,
    factor: float,
    thresholds: Array,
    method: Record,
) -> tuple[float, float]:
    """Factors on length and width, in place of `factor`, so that a track's size does not flicker.

    `last` is its top mode's last region.
    """
    length, width = factor * last.sigma_length, factor * last.sigma_width
    if memory.stamp and age > _FALL:  # a younger track shrinks quickly, as its velocity gets known
        # A new group has another threshold, so rescale sigma to keep the size in metres.
        # Not when frozen: those scores must not depend on the thresholds.
        ratio = thresholds[memory.group, -1].value / thresholds[prediction.group, -1].value
        ratio = ratio if 0 < ratio < math.inf and not method.frozen else 1.0
        dt = (prediction.stamp - memory.stamp) / SECOND
        length = _towards(memory.length * ratio, length, dt)
        width = _towards(memory.width * ratio, width, dt)
    memory.length = length
    memory.width = width
    memory.stamp = prediction.stamp
    memory.group = prediction.group
    return length / last.sigma_length, width / last.sigma_width


@inlined
def scale_shapes(
    batch: Batch, prediction: Record, along: float, across: float, method: Record
) -> None:
    for step in range(method.steps):
        for mode in range(prediction.modes):
            region = region_of(batch, prediction, step, mode)
            length, width = region.sigma_length * along, region.sigma_width * across
            if method.disc:
                length = width = math.sqrt((length * length + width * width) / 2)
            region.sigma_length, region.sigma_width = length, width


@inlined
def least_score(prediction: Record, last: Record, method: Record) -> float:
    """People can always turn, so however straight one walks, it counts as having veered a little.

    `last` is the top mode's last region.
    """
    walks = not is_vehicle(prediction.label) and prediction.speed > DIRECTED / 2
    aside = walks * _VEERING * (method.steps - 1) * method.step
    return aside / math.sqrt(last.sigma_length * last.sigma_width)  # type: ignore[no-any-return]


@inlined
def _towards(size: float, target: float, dt: float) -> float:
    return target * max(size / target, 1.0) ** fading(max(dt, 0.0) / _FALL)  # type: ignore[no-any-return]

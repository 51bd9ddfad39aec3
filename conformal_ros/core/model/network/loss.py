"""What training minimises for one prediction, and its gradient.

    log(ground denied to a planner) + a soft hinge on log(score) + a robust term for the centre

Only the mode that the agent took enters it, so each mode is sized for the case that it is taken,
however rare that is.

The ground is each region grown by both bodies, less the bodies. That makes width dear for cars, and
stops the network from shaving centimetres off parked ones. At the hinge's weight, a share of about
`_MISS_SHARE` of an agent's predictions would miss. Calibration then sets the real level.
"""

import math

import numpy as np

from conformal_ros.core.model.network.layers import INPUTS, OUTPUTS, Workspace
from conformal_ros.core.model.network.outputs import (
    LENGTH,
    SHIFT_ACROSS,
    SHIFT_ALONG,
    SHIFT_GAIN,
    WIDTH,
    half_axis,
    half_axis_slope,
    weighted,
)
from conformal_ros.jit import Array, Record, inlined

SAMPLE_STEPS = 12  # longer grids are thinned
_MISS_SHARE, _SOFTNESS, _OUTLIER = 0.2, 0.2, 2.0

SAMPLE = np.dtype(
    [
        ("inputs", "f4", (INPUTS,)),  # not yet compressed
        ("errors", "f4", (SAMPLE_STEPS, 2)),  # of the path, along and across it
        ("leads", "f4", (SAMPLE_STEPS,)),
        ("basis", "f4", (SAMPLE_STEPS, 2)),
        ("guess", "f4"),  # m/s
        ("bodies", "f4", (2,)),  # their length and width
        ("steps", "i4"),  # with errors; 0 while it waits for its agent
        ("mirrored", "i4"),  # in a batch
        *((name, "c8") for name in ("heading", "predicted", "mean")),  # for `describe_mode`
    ]
)
# What the loss works out on its way, for each step.
TERMS = np.dtype(
    [(name, "f8") for name in ("u", "v", "length", "width", "d_length", "d_width", "squared")]
)


@inlined
def loss_of(sample: Record, work: Workspace, column: int, terms: Array, yardsticks: Array) -> float:
    """The loss of one column of outputs. Its gradient goes into `work.d_outputs`.

    Args:
        terms: (SAMPLE_STEPS,) TERMS, which this fills.
        yardsticks: TERMS with the half axes in which the centre's error is measured. They count as
            constants, or the term for the centre would reward large regions.
    """
    ground = _fill_terms(sample, work.outputs, column, terms)

    # The score is the largest of the steps', softened: (sum of score ** 8) ** (1 / 8).
    power = 0.0
    for step in range(sample.steps):
        power += terms[step].squared ** 4
    steep = power ** (1 / (8 * _SOFTNESS))
    hinge = math.tanh(_SOFTNESS * math.log1p(steep) / _OUTLIER)  # which no outlier can dominate
    d_power = 2 / _MISS_SHARE * (1 - hinge * hinge) * steep / (1 + steep) / (8 * power)

    for output in range(OUTPUTS):
        work.d_outputs[output, column] = 0
    centring = 1.0
    for step in range(sample.steps):
        basis = (sample.basis[step, 0], sample.basis[step, 1])
        term, stick = terms[step], yardsticks[step]
        d_squared = 4 * d_power * term.squared**3
        along, across = d_squared / term.length**2, d_squared / term.width**2
        d_length = (term.width + sample.bodies[1]) / ground - 2 * term.u**2 * along / term.length
        d_width = (term.length + sample.bodies[0]) / ground - 2 * term.v**2 * across / term.width
        off = (term.u / stick.length) ** 2 + (term.v / stick.width) ** 2 + 0.2
        centring *= off
        d_off, d_shift = (
            1 / (off * sample.steps),
            -2 * SHIFT_GAIN * sample.guess * sample.leads[step],
        )
        d_u = d_shift * term.u * (along + d_off / stick.length**2)
        d_v = d_shift * term.v * (across + d_off / stick.width**2)
        _add(work.d_outputs, SHIFT_ALONG, column, basis, d_u)
        _add(work.d_outputs, SHIFT_ACROSS, column, basis, d_v)
        _add(work.d_outputs, LENGTH, column, basis, d_length * term.d_length)
        _add(work.d_outputs, WIDTH, column, basis, d_width * term.d_width)
    return math.log(ground) + 2 / _MISS_SHARE * _OUTLIER * hinge + math.log(centring) / sample.steps  # type: ignore[no-any-return]


@inlined
def _fill_terms(sample: Record, outputs: Array, column: int, terms: Array) -> float:
    """Returns the ground denied, in m²."""
    ground = 0.0
    for step in range(sample.steps):
        basis = (sample.basis[step, 0], sample.basis[step, 1])
        term, error, guess = terms[step], sample.errors[step], sample.guess * sample.leads[step]
        shift = SHIFT_GAIN * guess
        term.u = error[0] - shift * weighted(outputs, SHIFT_ALONG, column, basis)
        term.v = error[1] - shift * weighted(outputs, SHIFT_ACROSS, column, basis)
        long = weighted(outputs, LENGTH, column, basis)
        wide = weighted(outputs, WIDTH, column, basis)
        term.length, term.width = half_axis(long, guess), half_axis(wide, guess)
        term.d_length = half_axis_slope(long, term.length)
        term.d_width = half_axis_slope(wide, term.width)
        term.squared = (term.u / term.length) ** 2 + (term.v / term.width) ** 2 + 1e-5
        ground += term.length * (term.width + sample.bodies[1]) + term.width * sample.bodies[0]
    return ground


@inlined
def _add(
    d_outputs: Array, first: int, column: int, basis: tuple[float, float], slope: float
) -> None:
    d_outputs[first, column] += slope
    d_outputs[first + 1, column] += slope * basis[0]
    d_outputs[first + 2, column] += slope * basis[1]

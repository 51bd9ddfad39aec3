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

from conformal_ros.core.model.network.layers import COLUMNS, INPUTS, Workspace, clear
from conformal_ros.core.model.network.outputs import (
    SHIFT_GAIN,
    half_axis,
    half_axis_slope,
    weighted,
)
from conformal_ros.jit import Array, Record, inlined, outlined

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
# What the loss works with. Each sample has a column, so that the loops over samples are vectorised.
_STEPS = SAMPLE_STEPS, COLUMNS
TERMS = np.dtype(
    [
        *((name, "f8", _STEPS) for name in ("u", "v", "squared")),  # the error, and the score
        *((name, "f8", _STEPS) for name in ("length", "width", "d_length", "d_width")),
        *((name, "f8", (4, COLUMNS)) for name in ("sums", "slopes")),  # one step's shifts and axes
        *((name, "f8", (COLUMNS,)) for name in ("ground", "power", "d_power", "centring", "steps")),
        *((name, "f8", (COLUMNS,)) for name in ("body_length", "body_width", "long", "wide")),
        *((name, "f4", _STEPS) for name in ("lead", "basis_0", "basis_1")),
        ("guess", "f4", (COLUMNS,)),
    ]
)


@inlined
def loss_of(samples: Array, work: Workspace, t: Record, yardsticks: Record) -> float:
    """The mean over the samples that have errors. The sum's gradient goes into `work.d_outputs`.

    This fills the TERMS `t`. The centre's error is measured in the half axes of the TERMS
    `yardsticks`. They count as constants, or the term for the centre would reward large regions.
    """
    columns, steps = _lay_out(samples, t)
    for step in range(steps):
        _fill_terms(work.outputs, columns, np.uint64(step), t)
    total = 0.0
    for c in range(columns):
        # The score is the largest of the steps', softened: (sum of score ** 8) ** (1 / 8).
        power = t.power[c]
        steep = power ** (1 / (8 * _SOFTNESS))
        hinge = math.tanh(_SOFTNESS * math.log1p(steep) / _OUTLIER)  # which no outlier can dominate
        t.d_power[c] = 2 / _MISS_SHARE * (1 - hinge * hinge) * steep / (1 + steep) / (8 * power)
        total += math.log(t.ground[c]) + 2 / _MISS_SHARE * _OUTLIER * hinge
    clear(work.d_outputs, columns)
    for step in range(steps):
        _add_slopes(work.d_outputs, columns, np.uint64(step), t, yardsticks)
    for c in range(columns):
        total += math.log(t.centring[c]) / t.steps[c]
    return total / columns


@inlined
def _lay_out(samples: Array, t: Record) -> tuple[int, int]:
    """Returns the number of columns, and the most steps that one has."""
    c = steps = 0
    for sample in samples:
        t.steps[c], t.guess[c] = sample.steps, sample.guess
        t.body_length[c], t.body_width[c] = sample.bodies[0], sample.bodies[1]
        t.ground[c], t.power[c], t.centring[c] = 0.0, 0.0, 1.0
        for step in range(sample.steps):
            t.u[step, c], t.v[step, c] = sample.errors[step, 0], sample.errors[step, 1]
            t.basis_0[step, c], t.basis_1[step, c] = sample.basis[step, 0], sample.basis[step, 1]
            t.lead[step, c] = sample.leads[step]
        c, steps = c + (sample.steps > 0), max(steps, sample.steps)
    return c, steps


@outlined
def _fill_terms(outputs: Array, columns: int, step: np.uint64, t: Record) -> None:
    """One step's errors from the shifted centres, its half axes, and the ground denied in m²."""
    for k in range(4):
        for c in range(columns):
            t.sums[k, c] = weighted(outputs, 3 * k, c, (t.basis_0[step, c], t.basis_1[step, c]))
    for c in range(columns):
        guess, long, wide = t.guess[c] * t.lead[step, c], t.sums[2, c], t.sums[3, c]
        u = t.u[step, c] = t.u[step, c] - SHIFT_GAIN * guess * t.sums[0, c]
        v = t.v[step, c] = t.v[step, c] - SHIFT_GAIN * guess * t.sums[1, c]
        length = t.length[step, c] = half_axis(long, guess)
        width = t.width[step, c] = half_axis(wide, guess)
        t.d_length[step, c] = half_axis_slope(long, length)
        t.d_width[step, c] = half_axis_slope(wide, width)
        squared = t.squared[step, c] = (u / length) ** 2 + (v / width) ** 2 + 1e-5
        ground = length * (width + t.body_width[c]) + width * t.body_length[c]
        t.ground[c] += ground if step < t.steps[c] else 0.0
        t.power[c] += squared**4 if step < t.steps[c] else 0.0


@outlined
def _add_slopes(d_outputs: Array, columns: int, step: np.uint64, t: Record, sticks: Record) -> None:
    for c in range(columns):  # `sticks` may be `t`, and then the next loop would not be vectorised
        t.long[c], t.wide[c] = sticks.length[step, c], sticks.width[step, c]
    for c in range(columns):
        u, v, length, width = t.u[step, c], t.v[step, c], t.length[step, c], t.width[step, c]
        d_squared = 4 * t.d_power[c] * t.squared[step, c] ** 3
        along, across = d_squared / length**2, d_squared / width**2
        d_length = (width + t.body_width[c]) / t.ground[c] - 2 * u**2 * along / length
        d_width = (length + t.body_length[c]) / t.ground[c] - 2 * v**2 * across / width
        off = (u / t.long[c]) ** 2 + (v / t.wide[c]) ** 2 + 0.2
        t.centring[c] *= off if step < t.steps[c] else 1.0
        d_off, d_shift = 1 / (off * t.steps[c]), -2 * SHIFT_GAIN * t.guess[c] * t.lead[step, c]
        t.slopes[0, c] = d_shift * u * (along + d_off / t.long[c] ** 2)
        t.slopes[1, c] = d_shift * v * (across + d_off / t.wide[c] ** 2)
        t.slopes[2, c], t.slopes[3, c] = (
            d_length * t.d_length[step, c],
            d_width * t.d_width[step, c],
        )
    for k in range(4):
        rows = d_outputs[3 * k :]
        for c in range(columns):
            slope = t.slopes[k, c] if step < t.steps[c] else 0.0
            rows[0, c] += slope
            rows[1, c] += slope * t.basis_0[step, c]
            rows[2, c] += slope * t.basis_1[step, c]

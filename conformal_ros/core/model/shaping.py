"""Where a group's regions are centred and how they are proportioned, learned from outcomes.

None of this bears on coverage, which the thresholds enforce for any shape. It only saves area.
"""

import math

import numpy as np

from conformal_ros.core.data.method import AVERAGE, DISC, LEAD, LEARNED, TUBE, lead_of
from conformal_ros.jit import Array, Record, inlined, outlined

# sigma = lead ** (_GROWTH + group.growth). Late steps hold most of the area, so slack is cheapest
# early, and the best power is below that of the error itself.
_GROWTH = 0.9
_PIVOT = 0.75  # the share of the horizon at which sigma does not depend on the power
_NEAR = 1.35  # a score within this factor of the threshold is on the region's edge
_SHAPE_RATE, _SHAPE_PRIOR = 0.05, 0.2
_USUAL_ERROR, _UNKNOWN_ERROR, _ERROR_FLOOR = 0.17, 0.32, 0.05  # m/s
_OUTLIER = 2.0  # m/s: larger residuals and cues count less and less in the fit
CUES = 3

# One group at one step: the normal equations of the centre's correction, and their solution.
FIT = np.dtype(
    [
        ("gram", "f8", (CUES, CUES)),
        ("moment", "f8", (CUES,)),
        ("weights", "f8", (CUES,)),
        ("sigma", "f8"),
    ]
)


@inlined
def cues(p: Record, x: float, y: float, lead: float) -> tuple[complex, complex, complex]:
    """Velocities, as x + iy, that tell how a predicted point will be off.

    They are the predicted velocity itself (predictors overshoot), and how far the agent's last and
    mean velocities differ from it (predictors lag, or chase noise).
    """
    predicted = complex((x - p.x) / lead, (y - p.y) / lead)
    if math.isnan(p.last_vx):
        return 0.3 * predicted, 0j, 0j
    last, mean = complex(p.last_vx, p.last_vy), complex(p.mean_vx, p.mean_vy)
    return 0.3 * predicted, last - predicted, mean - predicted


@inlined
def correction(fit: Record, p: Record, top: Record, lead: float) -> complex:
    """The shift, in metres, of every mode's centre at one step."""
    a, b, c = cues(p, top.x, top.y, lead)
    shift: complex = (fit.weights[0] * a + fit.weights[1] * b + fit.weights[2] * c) * lead
    return shift


@inlined
def difficulty(recent_error: float) -> float:
    """A mild factor on sigma for agents whose predictions were lately far off."""
    error = _UNKNOWN_ERROR if math.isnan(recent_error) else min(recent_error, 1.6)
    return math.sqrt(math.sqrt((error + _ERROR_FLOOR) / (_USUAL_ERROR + _ERROR_FLOOR)))


@inlined
def mode_factor(probability: float, top_probability: float) -> float:
    """Unlikely modes get smaller regions."""
    return math.pow(max(probability / top_probability, 0.01), 0.3)


@inlined
def learn_centre(
    fit: Record, p: Record, top: Record, nearest: Record, lead: float, peak: float
) -> None:
    """Add one step to a robust least-squares fit of the nearest mode's error on the cues."""
    found = cues(p, top.x - top.shift_x, top.y - top.shift_y, lead)
    residual = complex(nearest.error_x / lead, nearest.error_y / lead)
    error = residual + complex(nearest.shift_x / lead, nearest.shift_y / lead)
    unusual = _dot(residual, residual) + _dot(found[1], found[1]) + _dot(found[2], found[2])
    weight = 1 / (1 + unusual / _OUTLIER**2)
    keep = 1 - 1 / max(5000.0, 20 * peak)
    for i in range(CUES):
        fit.moment[i] = keep * fit.moment[i] + weight * _dot(found[i], error)
        for j in range(i + 1):
            fit.gram[i, j] = keep * fit.gram[i, j] + weight * _dot(found[i], found[j])


@inlined
def learn_proportions(
    group: Record, lesson: Record, threshold: float, rate: float, method: Record
) -> None:
    """Descend the gradient of area at constant coverage.

    Area is least when agents reach the edge where the area is spent: at both axes equally, and at
    each step in proportion to its area.
    """
    if not threshold / _NEAR < lesson.score < threshold * _NEAR:
        return
    rate *= _SHAPE_RATE
    if method.shape != DISC and method.axes == 1 and method.scale in (LEARNED, LEAD):
        group.aspect += rate * (lesson.lean - _SHAPE_PRIOR * group.aspect)
        group.aspect = min(max(group.aspect, -1.5), 1.5)
    if method.scale == LEARNED and method.coverage in (TUBE, AVERAGE):
        late = math.log(lesson.step + 1) - group.mean_log_step
        group.growth += rate * (late - _SHAPE_PRIOR * group.growth)
        group.growth = min(max(group.growth, -0.6), 1.0)


@outlined
def settle_shape(group: Record, fits: Array, method: Record) -> None:
    """Bring a group's sigma and correction at each step, `fits`, up to date."""
    power = _GROWTH + group.growth if method.scale == LEARNED else 1.0
    pivot = _PIVOT * method.steps * method.step
    area = log_steps = 0.0
    for step in range(method.steps):
        fit = fits[step]
        fit.sigma = pivot * (lead_of(method, step) / pivot) ** power
        area += fit.sigma**2
        log_steps += fit.sigma**2 * math.log(step + 1)
    group.mean_log_step = log_steps / area
    group.stretch = math.exp(group.aspect)


@outlined
def solve_centre(fits: Array, peak: float) -> None:
    """Solve each step's ridge regression, by an LDL factorisation.

    Predictions in flight together are not independent, so the ridge grows with their number.
    """
    ridge = 0.01 * max(peak, 10.0)
    for fit in fits:
        gram, moment, weights = fit.gram, fit.moment, fit.weights
        d0 = gram[0, 0] + ridge
        l10, l20 = gram[1, 0] / d0, gram[2, 0] / d0
        d1 = gram[1, 1] + ridge - l10 * gram[1, 0]
        l21 = (gram[2, 1] - l20 * gram[1, 0]) / d1
        d2 = gram[2, 2] + ridge - l20 * gram[2, 0] - l21 * l21 * d1
        z1 = moment[1] - l10 * moment[0]
        weights[2] = (moment[2] - l20 * moment[0] - l21 * z1) / d2
        weights[1] = z1 / d1 - l21 * weights[2]
        weights[0] = moment[0] / d0 - l10 * weights[1] - l20 * weights[2]


@inlined
def _dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag

"""Where a predicted point will be off: a robust ridge regression for each group and step."""

import math

import numpy as np

from conformal_ros.jit import Record, inlined

FEATURES = 3
_OUTLIER = 2.0  # m/s: larger residuals and features count less and less

# The normal equations, and their solution.
FIT = np.dtype(
    [
        ("gram", "f8", (FEATURES, FEATURES)),
        ("moment", "f8", (FEATURES,)),
        ("weights", "f8", (FEATURES,)),
    ]
)


@inlined
def centre_shift(fit: Record, prediction: Record, top: Record, lead: float) -> complex:
    """The shift of every mode's centre at one step, as x + iy, given the top mode's region."""
    a, b, c = _features(prediction, top.x, top.y, lead)
    shift: complex = (fit.weights[0] * a + fit.weights[1] * b + fit.weights[2] * c) * lead
    return shift


@inlined
def add_to_fit(
    fit: Record, prediction: Record, top: Record, nearest: Record, lead: float, peak: float
) -> None:
    """Add the error of the nearest mode at one step. Old ones fade."""
    features = _features(prediction, top.x - top.shift_x, top.y - top.shift_y, lead)
    residual = complex(nearest.error_x / lead, nearest.error_y / lead)
    error = residual + complex(nearest.shift_x / lead, nearest.shift_y / lead)
    unusual = (
        _dot(residual, residual) + _dot(features[1], features[1]) + _dot(features[2], features[2])
    )
    weight = 1 / (1 + unusual / _OUTLIER**2)
    keep = 1 - 1 / max(5000.0, 20 * peak)
    for i in range(FEATURES):
        fit.moment[i] = keep * fit.moment[i] + weight * _dot(features[i], error)
        for j in range(i + 1):
            fit.gram[i, j] = keep * fit.gram[i, j] + weight * _dot(features[i], features[j])


@inlined
def solve_fit(fit: Record, peak: float) -> None:
    """Solve the ridge regression, by an LDL factorisation.

    Overlapping predictions are correlated, so the ridge grows with their peak number.
    """
    ridge, gram, moment, weights = 0.01 * max(peak, 10.0), fit.gram, fit.moment, fit.weights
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
def _features(
    prediction: Record, x: float, y: float, lead: float
) -> tuple[complex, complex, complex]:
    """Velocities, as x + iy: the predicted one (predictors overshoot), and how far the agent's
    last and mean ones differ from it (predictors lag, or chase noise).
    """
    predicted = complex((x - prediction.x) / lead, (y - prediction.y) / lead)
    if math.isnan(prediction.last_vx):
        return 0.3 * predicted, 0j, 0j
    last = complex(prediction.last_vx, prediction.last_vy)
    mean = complex(prediction.mean_vx, prediction.mean_vy)
    return 0.3 * predicted, last - predicted, mean - predicted


@inlined
def _dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag

"""Thresholds that a new score stays under with probability 1 − α."""

import math

import numpy as np
from numpy.typing import ArrayLike

from conformal_ros.core.calibration.rank import confident_rank, conformal_rank
from conformal_ros.jit import Array


def checked_alpha(alpha: float) -> float:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha is a miss rate, above 0 and below 1, not {alpha}")
    return alpha


def rank_of(n: int, alpha: float, confidence: float = 0.0) -> int:
    if not 0 <= confidence < 1:
        raise ValueError(f"confidence must be from 0 to below 1, not {confidence}")
    checked_alpha(alpha)
    return confident_rank(n, alpha, confidence) if confidence else conformal_rank(n, alpha)


def conformal_quantile(scores: ArrayLike, alpha: float, confidence: float = 0.0) -> float:
    """The ⌈(n + 1)(1 − α)⌉-th smallest score, or infinity if there are too few.

    With `confidence`, the rank rises until these very scores cover 1 − α with that probability.

    >>> conformal_quantile(range(1, 10), 0.1), conformal_quantile(range(1, 6), 0.1)
    (9.0, inf)
    """
    values = _scores(scores)
    rank = rank_of(len(values), alpha, confidence)
    return float(np.partition(values, rank - 1)[rank - 1]) if rank <= len(values) else math.inf


def weighted_quantile(
    scores: ArrayLike, weights: ArrayLike, test_weights: ArrayLike, alpha: float
) -> Array:
    """The threshold for each test point under covariate shift (Tibshirani et al. 2019).

    A weight is the test density over the calibration density at a point, up to one constant.
    The test point's own weight sits at infinity.

    >>> weighted_quantile([1, 2, 3], [1, 1, 8], [1, 10], 0.2).tolist()
    [3.0, inf]
    """
    values, mass = _scores(scores), _weights(weights)
    if mass.shape != values.shape or not mass.any():
        raise ValueError(f"{len(values)} scores need as many weights, and one above zero")
    order = np.argsort(values)
    below = np.cumsum(mass[order])
    needed = (below[-1] + _weights(test_weights)) * (1 - checked_alpha(alpha)) * (1 - 1e-12)
    thresholds: Array = np.append(values[order], math.inf)[np.searchsorted(below, needed)]
    return thresholds


def effective_sample_size(weights: ArrayLike) -> float:
    """(Σw)² / Σw²: how many equally weighted scores would be as informative."""
    mass = _weights(weights)
    return float(1 / ((mass / mass.sum()) ** 2).sum()) if mass.any() else 0.0


def _scores(scores: ArrayLike) -> Array:
    values = np.asarray(scores, float)
    if values.ndim != 1 or np.isnan(values).any():
        raise ValueError("scores must be one-dimensional and free of NaN")
    return values


def _weights(weights: ArrayLike) -> Array:
    mass = np.asarray(weights, float)
    if not (np.isfinite(mass) & (mass >= 0)).all():
        raise ValueError("weights must be finite and not negative")
    return mass

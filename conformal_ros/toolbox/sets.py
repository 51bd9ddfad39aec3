"""Adaptive prediction sets (Romano, Sesia and Candès 2020), without randomisation."""

import numpy as np
from numpy.typing import ArrayLike

from conformal_ros.jit import Array
from conformal_ros.toolbox.quantiles import conformal_quantile


def aps_scores(probabilities: ArrayLike, labels: ArrayLike) -> Array:
    """For each row of `probabilities`, the mass of its true label and of all likelier ones."""
    mass = _cumulative(probabilities)
    return mass[np.arange(len(mass)), _labels(labels, *mass.shape)]


def aps_sets(probabilities: ArrayLike, threshold: ArrayLike) -> Array:
    """Whether each label is in each row's set. The likeliest always is.

    `threshold` is a conformal quantile of `aps_scores`, or one per label from `class_thresholds`.

    >>> aps_sets([[0.2, 0.5, 0.3]], 0.85).tolist()
    [[False, True, True]]
    """
    mass = _cumulative(probabilities)
    sets: Array = mass <= np.asarray(threshold, float) + 1e-12  # for the rounding of sums
    sets[np.arange(len(mass)), np.argmax(np.asarray(probabilities), axis=1)] = True
    return sets


def class_thresholds(scores: ArrayLike, labels: ArrayLike, classes: int, alpha: float) -> Array:
    """A conformal quantile for each true label, which gives coverage within each class."""
    values = np.asarray(scores, float)
    truth = _labels(labels, len(values), classes)
    return np.array([conformal_quantile(values[truth == k], alpha) for k in range(classes)])


def _cumulative(probabilities: ArrayLike) -> Array:
    given = np.asarray(probabilities, float)
    if given.ndim != 2 or not (given >= 0).all():
        raise ValueError("probabilities must be shaped (rows, labels), and not negative or NaN")
    order = np.argsort(-given, axis=1, kind="stable")
    running = np.cumsum(np.take_along_axis(given, order, axis=1), axis=1)
    return np.take_along_axis(running, np.argsort(order, axis=1), axis=1)


def _labels(labels: ArrayLike, rows: int, classes: int) -> Array:
    truth = np.asarray(labels)
    if truth.shape != (rows,) or not np.isin(truth, np.arange(classes)).all():
        raise ValueError(f"labels must be {rows} whole numbers from 0 to {classes - 1}")
    return truth.astype(int)

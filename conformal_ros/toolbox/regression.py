"""Conformalized quantile regression (Romano, Patterson and Candès 2019)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from conformal_ros.jit import Array


class Interval(NamedTuple):
    """Closed intervals. One whose lower end is above its upper end is empty."""

    lower: Array
    upper: Array

    @property
    def width(self) -> Array:
        return np.asarray(np.maximum(self.upper - self.lower, 0.0))

    def contains(self, y: ArrayLike) -> Array:
        values = np.asarray(y)
        return np.asarray((self.lower <= values) & (values <= self.upper))


def cqr_scores(lower: ArrayLike, upper: ArrayLike, y: ArrayLike) -> Array:
    """How far outside the predicted quantiles each outcome is; negative if it is inside."""
    return np.asarray(np.maximum(np.subtract(lower, y), np.subtract(y, upper)), float)


def cqr_interval(lower: ArrayLike, upper: ArrayLike, threshold: ArrayLike) -> Interval:
    """Predicted quantiles, moved outwards by a conformal quantile of `cqr_scores`."""
    return Interval(np.subtract(lower, threshold), np.add(upper, threshold))


def pinball_loss(quantile: ArrayLike, y: ArrayLike, level: float) -> float:
    """The mean loss that the true `level`-quantile minimises."""
    excess = np.subtract(y, quantile)
    return float(np.mean(np.maximum(level * excess, (level - 1) * excess)))

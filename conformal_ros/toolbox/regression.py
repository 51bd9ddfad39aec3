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
        values, _ = _paired(y, self.lower)
        return np.asarray((self.lower <= values) & (values <= self.upper))


def cqr_scores(lower: ArrayLike, upper: ArrayLike, y: ArrayLike) -> Array:
    """How far outside the predicted quantiles each outcome is; negative if it is inside."""
    low, high, values = _paired(lower, upper, y)
    return np.asarray(np.maximum(low - values, values - high))


def cqr_interval(lower: ArrayLike, upper: ArrayLike, threshold: ArrayLike) -> Interval:
    """Predicted quantiles, moved outwards by a conformal quantile of `cqr_scores`."""
    low, high, margin = _paired(lower, upper, threshold)
    return Interval(low - margin, high + margin)


def pinball_loss(quantile: ArrayLike, y: ArrayLike, level: float) -> float:
    """The mean loss that the true `level`-quantile minimises."""
    if not 0 <= level <= 1:
        raise ValueError(f"level must be from 0 to 1, not {level}")
    excess = np.subtract(*_paired(y, quantile))
    return float(np.mean(np.maximum(level * excess, (level - 1) * excess)))


def _paired(*given: ArrayLike) -> list[Array]:
    """Refuse a column against a flat array, which numpy would pair each with each."""
    arrays = [np.asarray(array, float) for array in given]
    if np.broadcast(*arrays).size > max(array.size for array in arrays):
        raise ValueError(f"the shapes {[array.shape for array in arrays]} do not pair up")
    return arrays

"""Jackknife+, CV+ and their minmax forms (Barber, Candès, Ramdas and Tibshirani 2021)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.utils import _safe_indexing  # public, in spite of its name

from conformal_ros.jit import Array
from conformal_ros.surrogate.samples import inputs, targets
from conformal_ros.toolbox.quantiles import rank_of
from conformal_ros.toolbox.regression import Interval


def plus_interval(centres: Array, reaches: Array, alpha: float, minmax: bool) -> Interval:
    """The jackknife+ interval at each new point. Both arrays are (new points, training points).

    `centres` are the predictions of the models that each leave one training point out.
    `reaches` are the left-out points' residuals, scaled for the new point if need be.
    """
    if minmax:
        reach = _quantile(np.broadcast_to(reaches, centres.shape), alpha)
        return Interval(centres.min(axis=1) - reach, centres.max(axis=1) + reach)
    return Interval(-_quantile(reaches - centres, alpha), _quantile(centres + reaches, alpha))


def _quantile(rows: Array, alpha: float) -> Array:
    rank = rank_of(rows.shape[1], alpha)
    if rank > rows.shape[1]:
        return np.full(len(rows), np.inf)
    return np.partition(rows, rank - 1, axis=1)[:, rank - 1]


def _features(x: Any) -> Any:
    """A data frame goes to the regressor as it is, with its columns' names and types."""
    return x if hasattr(x, "columns") else inputs(x)


class JackknifePlus:
    """Intervals around any regressor that has `fit` and `predict`.

    Args:
        regressor: It is copied, never fitted itself.
        folds: With none, each point is left out alone: jackknife+. With a number: CV+.
        seed: For dealing the points into folds.
    """

    def __init__(self, regressor: Any, folds: int | None = None, seed: int = 0) -> None:
        self._regressor, self._folds, self._seed = regressor, folds, seed
        self._models: list[Any] = []

    def fit(self, x: ArrayLike, y: ArrayLike) -> "JackknifePlus":
        points = _features(x)
        values = targets(y, len(points))
        self._models = []
        self._fold_of, self._residuals = np.empty(len(points), int), np.empty(len(points))
        splits = KFold(self._folds or len(points), shuffle=True, random_state=self._seed)
        for fold, (kept, left_out) in enumerate(splits.split(points)):
            model = clone(self._regressor, safe=False)
            model.fit(_safe_indexing(points, kept), values[kept])
            predicted = np.ravel(model.predict(_safe_indexing(points, left_out)))
            self._fold_of[left_out] = fold
            self._residuals[left_out] = abs(values[left_out] - predicted)
            self._models.append(model)
        return self

    def interval(self, x: ArrayLike, alpha: float, minmax: bool = False) -> Interval:
        """At each of the points `x`, after `fit(x, y)`."""
        if not self._models:
            raise ValueError("call fit before interval")
        points = _features(x)
        by_fold = np.stack([np.ravel(model.predict(points)) for model in self._models], axis=1)
        return plus_interval(by_fold[:, self._fold_of], self._residuals, alpha, minmax)

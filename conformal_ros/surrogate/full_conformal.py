"""Full conformal ridge regression in closed form (Burnaev and Vovk 2014).

Refitting with a candidate y at the new point makes every residual affine in it. With
z = (y − prediction) / s, the new point's residual is λz and point i's is λ(cᵢ − vᵢz). So the
candidates that point i outranks form one or two intervals, and a sweep over their ends is exact.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_factor, cho_solve

from conformal_ros.jit import Array
from conformal_ros.surrogate.samples import inputs, samples
from conformal_ros.toolbox.quantiles import rank_of
from conformal_ros.toolbox.regression import Interval


def full_conformal_ridge(
    x: ArrayLike, y: ArrayLike, x_new: ArrayLike, alpha: float, penalty: float = 1.0
) -> Interval:
    """The hull of the conformal set. There is no intercept: add a constant feature for one."""
    (points, values), new = samples(x, y), inputs(x_new)
    factor = _regularised(points.T @ points, penalty)
    weights, leverage = cho_solve(factor, points.T @ values), cho_solve(factor, new.T)
    c, s = (values - points @ weights) / penalty, penalty * (1 + (new * leverage.T).sum(axis=1))
    return _hull(new @ weights, s, c, (points @ leverage).T, alpha)


def full_conformal_kernel(
    x: ArrayLike,
    y: ArrayLike,
    x_new: ArrayLike,
    alpha: float,
    kernel: Callable[[Array, Array], Array],
    penalty: float = 1.0,
) -> Interval:
    """The same for kernel ridge regression. `kernel(a, b)` gives the matrix between two sets."""
    (points, values), new = samples(x, y), inputs(x_new)
    factor, between = _regularised(kernel(points, points), penalty), kernel(new, points)
    c, v = cho_solve(factor, values), cho_solve(factor, between.T).T
    own = np.array([kernel(point, point).item() for point in new[:, None]])
    return _hull(between @ c, own + penalty - (between * v).sum(axis=1), c, v, alpha)


def _regularised(gram: Array, penalty: float) -> tuple[Array, bool]:
    if not penalty > 0:
        raise ValueError(f"the penalty must be above zero, not {penalty}")
    return cho_factor(gram + penalty * np.eye(len(gram)))  # type: ignore[no-any-return]


def _hull(prediction: Array, s: Array, c: Array, v: Array, alpha: float) -> Interval:
    needed = len(c) + 1 - rank_of(len(c), alpha)
    upper = np.array([_largest(c, row, needed) for row in v])
    lower = np.array([-_largest(-c, row, needed) for row in v])
    return Interval(prediction + s * lower, prediction + s * upper)


def _largest(c: Array, v: Array, needed: int) -> float:
    """The largest z at which |cᵢ − vᵢz| ≥ |z| for `needed` points. All of them qualify at 0."""
    if not needed:
        return np.inf
    v = np.where(abs(v) == 1, v * (1 + 1e-15), v)  # a half line, rounded outwards
    low, high = np.sort([c / (v - 1), c / (v + 1)], axis=0)
    between = abs(v) < 1  # otherwise the point qualifies outside its two roots
    far = np.full(np.count_nonzero(~between), np.inf)
    starts = np.sort(np.concatenate([low[between], -far, high[~between]]))
    ends = np.sort(np.concatenate([high[between], low[~between], far]))
    qualified = np.searchsorted(starts, ends, "right") - np.searchsorted(ends, ends, "left")
    return float(ends[qualified >= needed].max())

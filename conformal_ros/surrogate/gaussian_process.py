"""A Gaussian process with both its credibility intervals and J+GP (Jaber, Blot et al. 2025)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.linalg import cho_solve
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor

from conformal_ros.jit import Array
from conformal_ros.surrogate.jackknife import plus_interval
from conformal_ros.surrogate.samples import inputs, samples
from conformal_ros.toolbox.quantiles import checked_alpha
from conformal_ros.toolbox.regression import Interval


class GaussianCheck(NamedTuple):
    """If the Gaussian model is right, the ratio tends to 1 and the coverage to 1 − α."""

    width_ratio: float  # mean width of the conformal intervals over that of the credibility ones
    credibility_coverage: float  # of the training points, each left out in turn


class ConformalGP:
    """Scores are `|yᵢ − μ₋ᵢ(xᵢ)| / max(δ, σ₋ᵢ(xᵢ)^β)`, all from one factorisation.

    The kernel, and the normalisation of y if the process asks for it, are fitted once on all
    points and then held fixed.

    Args:
        process: It is copied. Give noise as a `WhiteKernel`, so that σ includes it.
        beta: 0 gives plain jackknife+; 1 scales fully with the process's own deviation.
        delta: A floor that keeps the scores finite.
    """

    def __init__(
        self, process: GaussianProcessRegressor, beta: float = 1.0, delta: float = 1e-6
    ) -> None:
        if not (beta >= 0 and delta > 0):
            raise ValueError("beta must not be negative, and delta must be above zero")
        self.process, self._beta, self._delta = clone(process), beta, delta

    def fit(self, x: ArrayLike, y: ArrayLike) -> "ConformalGP":
        points, values = samples(x, y)
        process = self.process.fit(points, values)
        self._unit = (values.std() or 1.0) if process.normalize_y else 1.0
        self._precision = cho_solve((process.L_, True), np.eye(len(points)))
        self._variances = 1 / np.diag(self._precision)  # of each point given the others
        self._residuals = self._unit * process.alpha_ * self._variances
        self._deviations = self._unit * np.sqrt((self._variances - process.alpha).clip(min=0))
        return self

    def predict(self, x: ArrayLike) -> tuple[Array, Array]:
        """The posterior mean and standard deviation."""
        if not hasattr(self.process, "L_"):
            raise ValueError("call fit first")
        return self.process.predict(inputs(x), return_std=True)  # type: ignore[no-any-return]

    def credibility(self, x: ArrayLike, alpha: float) -> Interval:
        """Valid only if the Gaussian model is right."""
        mean, deviation = self.predict(x)
        return Interval(mean - _z(alpha) * deviation, mean + _z(alpha) * deviation)

    def interval(self, x: ArrayLike, alpha: float, minmax: bool = False) -> Interval:
        """J+GP, or its minmax form."""
        mean, deviation = self.predict(x)
        # Leaving point i out takes back its pull on the mean, and its share of the variance.
        pull = self.process.kernel_(inputs(x), self.process.X_train_) @ self._precision
        means = mean[:, None] - pull * self._residuals
        deviations = np.sqrt(deviation[:, None] ** 2 + (self._unit * pull) ** 2 * self._variances)
        scores = abs(self._residuals) / self._scale(self._deviations)
        return plus_interval(means, scores * self._scale(deviations), alpha, minmax)

    def check_gaussian(self, x: ArrayLike, alpha: float) -> GaussianCheck:
        """Compare the two kinds of interval at the points `x`, which need no outcomes."""
        ratio = self.interval(x, alpha).width.mean() / self.credibility(x, alpha).width.mean()
        covered = abs(self._residuals) <= _z(alpha) * self._deviations
        return GaussianCheck(float(ratio), float(covered.mean()))

    def _scale(self, deviations: Array) -> Array:
        return np.asarray(np.maximum(self._delta, deviations**self._beta))


def _z(alpha: float) -> float:
    return float(stats.norm.ppf(1 - checked_alpha(alpha) / 2))

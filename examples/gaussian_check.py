"""Credibility and conformal intervals converge if the Gaussian model is right, and only then."""

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern, WhiteKernel

from conformal_ros.surrogate import ConformalGP

ASSUMED = RBF(1.0) + WhiteKernel(0.01)
TRUTHS = {
    "right": ASSUMED,
    "wrong": Matern(1.0, nu=0.5) + WhiteKernel(0.01),
}  # rougher than assumed
ALPHA = 0.1


def check(truth: str, n: int, seed: int = 0) -> tuple[float, float, float]:
    """The ratio of widths, and the coverage of credibility and of J+GP on new points."""
    random = np.random.default_rng(seed)
    x = random.uniform(0, 20, (n + 600, 1))
    y = np.linalg.cholesky(TRUTHS[truth](x)) @ random.normal(size=len(x))
    model = ConformalGP(GaussianProcessRegressor(ASSUMED, optimizer=None)).fit(x[:n], y[:n])
    return (
        model.check_gaussian(x[n:], ALPHA).width_ratio,
        model.credibility(x[n:], ALPHA).contains(y[n:]).mean(),
        model.interval(x[n:], ALPHA).contains(y[n:]).mean(),
    )


if __name__ == "__main__":
    print("model     n  width ratio  credibility   J+GP")
    for truth in TRUTHS:
        for n in (30, 100, 1000):
            print("{} {:5} {:12.2f} {:12.1%} {:6.1%}".format(truth, n, *check(truth, n)))

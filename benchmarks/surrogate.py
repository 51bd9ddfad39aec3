"""J+GP from one factorisation, against refitting the process without each point."""

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel

from benchmarks.timing import HEADER, faster, median_seconds
from conformal_ros.surrogate import ConformalGP
from conformal_ros.surrogate.jackknife import plus_interval

PROCESS = GaussianProcessRegressor(Matern(0.5, nu=2.5) + WhiteKernel(0.01), optimizer=None)


def by_refitting(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    centres, reaches = [], []
    for i in range(len(x)):
        model = clone(PROCESS).fit(np.delete(x, i, axis=0), np.delete(y, i))
        mean, deviation = model.predict(np.vstack([x[i], new]), return_std=True)
        centres.append(mean[1:])
        reaches.append(abs(y[i] - mean[0]) / deviation[0] * deviation[1:])
    return np.array(plus_interval(np.transpose(centres), np.transpose(reaches), 0.1, False))


def measure() -> list[list[str]]:
    random, results = np.random.default_rng(0), []
    x, new = random.random((500, 4)), random.random((100, 4))
    y = np.sin(5 * x).sum(axis=1) + random.normal(0, 0.1, len(x))
    ours = median_seconds(
        lambda: results.append(ConformalGP(PROCESS).fit(x, y).interval(new, 0.1)), 9
    )
    theirs = median_seconds(lambda: results.append(by_refitting(x, y, new)), 1)
    np.testing.assert_allclose(results[0], results[-1], rtol=0, atol=1e-9)
    return [HEADER, faster("J+GP, n = 500, at 100 points", ours, "refitting per point", theirs)]

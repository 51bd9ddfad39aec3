"""Regression problems, and a Gaussian process whose kernel is fixed."""

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel

FIXED = GaussianProcessRegressor(
    Matern(1.5, nu=2.5) + WhiteKernel(0.05), alpha=1e-3, optimizer=None
)


def sample(n, seed, features=2):
    random = np.random.default_rng(seed)
    x = random.uniform(-2, 2, (n, features))
    return x, np.sin(2 * x[:, 0]) + x[:, 1] + 0.3 * random.standard_t(3, n)


def noisy_line(n, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 5, (n, 1))
    return x, 2 * x[:, 0] + random.normal(0, 0.2 + x[:, 0])

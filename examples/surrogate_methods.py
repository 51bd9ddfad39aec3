"""Every interval in conformal_ros.surrogate, around one costly function.

python examples/surrogate_methods.py methods.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from conformal_ros.surrogate import (
    ConformalGP,
    Interval,
    JackknifePlus,
    full_conformal_kernel,
    full_conformal_ridge,
)

ALPHA = 0.1


def g(x: np.ndarray) -> np.ndarray:
    return 3 * x * np.sin(x) - 2 * x * np.cos(x) + x**3 / 40 - x**2 / 2 - 10 * x


def intervals(x: np.ndarray, new: np.ndarray) -> dict[str, Interval]:
    kernel, y = ConstantKernel(150.0**2) * Matern(8.0, nu=1.5), g(x)
    process = GaussianProcessRegressor(kernel, alpha=1e-6, optimizer=None)
    gp = ConformalGP(process).fit(x, y)
    jackknife, cv = JackknifePlus(process).fit(x, y), JackknifePlus(process, folds=5).fit(x, y)
    cubic, new_cubic = np.vander(x / 20, 4), np.vander(new / 20, 4)
    return {
        "credibility": gp.credibility(new, ALPHA),
        "J+GP": gp.interval(new, ALPHA),
        "J+GP minmax": gp.interval(new, ALPHA, minmax=True),
        "jackknife+": jackknife.interval(new, ALPHA),
        "jackknife-minmax": jackknife.interval(new, ALPHA, minmax=True),
        "CV+": cv.interval(new, ALPHA),
        "CV-minmax": cv.interval(new, ALPHA, minmax=True),
        "full conformal, cubic ridge": full_conformal_ridge(cubic, y, new_cubic, ALPHA, 1e-3),
        "full conformal, kernel": full_conformal_kernel(x, y, new, ALPHA, kernel, 100.0),
    }


def main(picture: str) -> None:
    x, new = np.random.default_rng(0).uniform(-20, 20, 35), np.linspace(-20, 20, 400)
    figure = Figure((11, 8), layout="constrained")
    panels = figure.subplots(3, 3, sharex=True, sharey=True).flat
    for ax, (name, interval) in zip(panels, intervals(x, new).items(), strict=True):
        ax.fill_between(new, *np.clip(interval, -1000, 1000), alpha=0.3, linewidth=0)
        ax.plot(new, g(new), "k", linewidth=0.8)
        ax.plot(x, g(x), "k.")
        ax.set(title=f"{name}: {interval.contains(g(new)).mean():.0%}", ylim=(-350, 150))
    figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "methods.png")

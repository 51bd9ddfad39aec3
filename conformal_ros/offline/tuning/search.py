"""A random design of trials, and then those that the surrogate expects most from."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from tqdm import tqdm

from conformal_ros.jit import Array
from conformal_ros.offline.tuning.space import Point, Space
from conformal_ros.offline.tuning.trials import Bench, Trial
from conformal_ros.surrogate import ConformalGP

_RANDOM_SHARE = 0.6
_BATCH = 4  # fixed, so that the result does not depend on the number of workers
_CANDIDATES = 1000
_FINALISTS = 4  # few, since each is one more chance to pass the held-out test by luck
_SAFER = 0.2  # of alpha
LEAST_COST = 0.01  # is added to each, so that the logarithm of no cost is finite


def search(space: Space, bench: Bench, count: int, seed: int, done: dict[int, Trial]) -> None:
    """Fill `done`, by trial number, so that an interrupt loses no finished trial."""
    random, tried = np.random.default_rng(seed), 0
    points, origin = space.draw(random, round(_RANDOM_SHARE * count)), "random"
    with tqdm(total=count, unit=" trials") as progress:
        while points:
            for i, trial in bench.run(points, origin):
                if trial:
                    done[tried + i] = trial
                progress.update()
            tried += len(points)
            trials, wanted = [done[i] for i in sorted(done)], min(_BATCH, count - tried)
            points = _propose(space, trials, random, wanted) if wanted and len(trials) > 1 else []
            origin = "proposed"


def best_of(trials: Sequence[Trial]) -> Trial:
    """The cheapest that keeps coverage; if none does, the nearest to keeping it."""
    return min(trials, key=lambda trial: (max(-trial.margin, 0), trial.rank))


def finalists(trials: Sequence[Trial], alpha: float) -> list[Trial]:
    """The best trial, and then each time the best of those with clearly more coverage.

    The cheapest trial tends to lie just above the target, and so to miss it on other data.
    """
    chosen: list[Trial] = []
    while trials and len(chosen) < _FINALISTS:
        chosen.append(best_of(trials))
        trials = [trial for trial in trials if trial.margin >= chosen[-1].margin + _SAFER * alpha]
    return chosen


def surrogate(x: Array, y: Array) -> ConformalGP:
    kernel = ConstantKernel() * Matern(np.ones(x.shape[1]), (0.2, 50), nu=2.5)
    process = GaussianProcessRegressor(kernel + WhiteKernel(0.05, (1e-3, 1)), normalize_y=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a parameter that does not matter
        return ConformalGP(process).fit(x, y)


def _propose(
    space: Space, trials: Sequence[Trial], random: np.random.Generator, count: int
) -> list[Point]:
    """By the expected improvement in log cost, times the chance of keeping coverage."""
    tried, candidates = [trial.point for trial in trials], space.draw(random, _CANDIDATES)
    x, new = space.coordinates(tried), space.coordinates(candidates)
    mean, spread = surrogate(x, np.log([trial.cost + LEAST_COST for trial in trials])).predict(new)
    margin, margin_spread = surrogate(x, np.array([trial.margin for trial in trials])).predict(new)
    worth, best = stats.norm.cdf(margin / margin_spread), best_of(trials)
    if best.margin >= 0:
        z = (np.log(best.cost + LEAST_COST) - mean) / spread
        worth *= spread * (z * stats.norm.cdf(z) + stats.norm.pdf(z))

    chosen: list[Point] = []
    worth *= np.array([candidate not in tried for candidate in candidates])
    while len(chosen) < count and worth.max() > 0:
        pick = int(worth.argmax())
        chosen.append(candidates[pick])
        worth *= 1 - np.exp(-((new - new[pick]) ** 2).sum(axis=1) / 0.1)  # spread the batch out
    return chosen

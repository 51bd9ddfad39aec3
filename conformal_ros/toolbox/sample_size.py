"""How much calibration is enough. All of it assumes independent scores without ties."""

from typing import Any

import numpy as np
from scipy import stats

from conformal_ros.core.calibration.rank import conformal_rank
from conformal_ros.jit import Array
from conformal_ros.toolbox.quantiles import checked_alpha, rank_of

_MOST = 2**21


def coverage_law(n: int, alpha: float, confidence: float = 0.0) -> Any:
    """The coverage that n scores give, as a scipy distribution: Beta(k, n − k + 1) at rank k."""
    rank = rank_of(n, alpha, confidence)
    if rank > n:
        raise ValueError(f"{n} scores give no finite threshold at this alpha and confidence")
    return stats.beta(rank, n - rank + 1)


def chance_within(n: int, alpha: float, tolerance: float) -> float:
    """The probability that n scores give a coverage within `tolerance` of 1 − α.

    >>> [round(chance_within(n, 0.1, 0.03), 3) for n in (10, 100, 1000)]
    [0.236, 0.69, 0.998]
    """
    return float(_chances(np.array([n]), alpha, tolerance)[0])


def scores_needed(alpha: float, tolerance: float, chance: float) -> int:
    """The n from which on `chance_within` is at least `chance`.

    The rank moves in whole steps, so the chance zigzags as n grows: a smaller n may reach it too.
    """
    if not 0 < chance < 1:
        raise ValueError(f"the chance must be above 0 and below 1, not {chance}")
    most = 64
    while most <= _MOST:
        sizes = np.arange(most)
        needed = int(sizes[_chances(sizes, alpha, tolerance) < chance].max(initial=0)) + 1
        if 2 * needed + 2 / alpha <= most:
            return needed
        most *= 2
    raise ValueError(f"a tolerance of {tolerance} needs more than a million scores")


def _chances(sizes: Array, alpha: float, tolerance: float) -> Array:
    if not tolerance > 0:
        raise ValueError(f"the tolerance must be above zero, not {tolerance}")
    checked_alpha(alpha)
    ranks = np.array([conformal_rank(n, alpha) for n in sizes.tolist()])
    law = stats.beta(ranks, np.maximum(sizes - ranks + 1, 1))
    chance = law.cdf(1 - alpha + tolerance) - law.cdf(1 - alpha - tolerance)
    return np.where(ranks > sizes, alpha <= tolerance, chance)  # an infinite threshold covers all

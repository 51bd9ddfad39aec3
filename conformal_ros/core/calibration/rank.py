"""Which of n sorted scores is the threshold."""

import math

from conformal_ros.jit import inlined, outlined


@inlined
def conformal_rank(n: int, alpha: float) -> int:
    """⌈(n + 1)(1 − α)⌉, where a rank above n means that no score is large enough.

    >>> conformal_rank(9, 0.7)  # a floating-point ceiling gives 4
    3
    """
    return n + 1 - math.floor((n + 1) * alpha * (1 + 1e-12))


@outlined
def confident_rank(n: int, alpha: float, confidence: float) -> int:
    """The lowest rank, not below the conformal one, that covers 1 − α with this probability.

    The k-th of n independent scores covers Beta(k, n − k + 1), which falls short of 1 − α
    exactly when at most n − k of the scores lie in the tail of mass α.
    """
    rank = n + 1
    log_mass = n * math.log1p(-alpha)  # of `tail` scores in the tail
    shortfall = 0.0
    for tail in range(n):
        shortfall += math.exp(log_mass)
        if shortfall > 1 - confidence:
            break
        rank = n - tail
        log_mass += math.log((n - tail) / (tail + 1) * alpha / (1 - alpha))
    return max(rank, conformal_rank(n, alpha))

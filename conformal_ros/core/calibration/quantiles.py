"""Q: the conformal quantile of a group's recent scores, or at first of a similar group's."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.core.calibration.groups import Groups, alpha_of
from conformal_ros.core.calibration.rank import confident_rank, conformal_rank
from conformal_ros.core.calibration.windows import (
    Windows,
    empty_windows,
    evict,
    push,
    select,
    window_size,
)
from conformal_ros.core.data.group_index import band_of, label_of
from conformal_ros.core.data.method import PEDESTRIAN
from conformal_ros.core.data.records import BORROWED, CALIBRATED, FALLBACK
from conformal_ros.jit import Array, Record, inlined, kernel, outlined

MIN_SCORES = 30
MIN_QUANTILE = 0.05  # so that a spell of zero errors does not shrink regions to nothing
_TAIL = 0.5  # beyond the evidence, a score that is k times rarer is taken to be k ** _TAIL larger

THRESHOLD = np.dtype(
    [
        ("value", "f8"),  # Q, which the adaptation may then change; infinite for the fallback
        ("status", "i8"),
        ("lender", "i8"),  # the group whose scores gave it, or -1
        ("usual", "f8"),  # see spread.py,
        ("usual_at", "i8"),  # and the second in which that was read
    ]
)


class Quantiles(NamedTuple):
    thresholds: Array  # (groups, thresholds of a group) THRESHOLD
    windows: Windows  # one for each threshold
    novelty: Array  # (groups,) the mean share of a score that overlaps no other of its agent's
    shares: int  # equal parts into which a group's alpha is split


def empty_quantiles(groups: int, each: int, shares: int, window: int) -> Quantiles:
    return Quantiles(
        np.zeros((groups, each), THRESHOLD),
        empty_windows(groups * each, window),
        np.ones(groups),
        shares,
    )


@kernel
def read_quantiles(quantiles: Quantiles, in_use: Array, alpha_shift: Array, method: Record) -> None:
    """Set the thresholds of the groups `in_use` to Q, at their alpha plus `alpha_shift`."""
    for g in in_use:
        for t in range(quantiles.thresholds.shape[1]):
            threshold, lender = quantiles.thresholds[g, t], g
            if not has_enough(quantiles, g, t, method):
                lender = _lender(quantiles, g, t, alpha_shift, method)
            value = (
                _quantile(quantiles, lender, t, alpha_shift, method) if lender >= 0 else math.inf
            )
            if not method.signed_scores and value > -math.inf:  # -inf is ACI's empty set, and stays
                value = max(value, MIN_QUANTILE)
            # The quantile needs about 1 / alpha futures that do not overlap. With fewer, widen it.
            lack = 1 / evidence(quantiles, max(lender, 0), t, method)
            if lack > 1 and math.isfinite(value):
                value += abs(value) * (lack**_TAIL - 1)
            threshold.value, threshold.lender = value, lender
            own = lender == g and lack <= 1
            threshold.status = FALLBACK if value == math.inf else CALIBRATED if own else BORROWED


@inlined
def add_to_window(quantiles: Quantiles, feedback: Record) -> None:
    g, window = feedback.group, window_of(quantiles, feedback.group, feedback.threshold)
    push(quantiles.windows, window, feedback.score)
    if feedback.threshold == 0:
        share = 1 / window_size(quantiles.windows, window)
        quantiles.novelty[g] += share * (feedback.novelty - quantiles.novelty[g])


@inlined
def age_window(quantiles: Quantiles, g: int, t: int, in_flight: float, method: Record) -> None:
    """Keep only as many scores as the agents now in view would give in `method.memory`.

    So evidence ages in time, and goes with a crowd that leaves. Twice what alpha needs is kept.
    """
    window = window_of(quantiles, g, t)
    size = window_size(quantiles.windows, window)
    each = 1 if method.tube or method.thresholds > 1 else method.steps  # scores of a prediction
    recent = each * in_flight * method.memory / (method.steps * method.step)
    if size > recent:
        needed = 2 * size / evidence(quantiles, g, t, method)
        evict(quantiles.windows, window, int(size - max(recent, needed, MIN_SCORES)))


@inlined
def evidence(quantiles: Quantiles, g: int, t: int, method: Record) -> float:
    """A window's scores that do not overlap, as a share of those that its alpha needs."""
    n = window_size(quantiles.windows, window_of(quantiles, g, t)) * quantiles.novelty[g]
    return (n + 1) * alpha_of(method, g) / quantiles.shares * (1 + 1e-9)  # type: ignore[no-any-return]


@inlined
def window_of(quantiles: Quantiles, g: int, t: int) -> int:
    return g * quantiles.thresholds.shape[1] + t  # type: ignore[no-any-return]


@inlined
def has_enough(quantiles: Quantiles, g: int, t: int, method: Record) -> bool:
    n = window_size(quantiles.windows, window_of(quantiles, g, t))
    return n >= MIN_SCORES and _rank(n, alpha_of(method, g) / quantiles.shares, method) <= n


@outlined
def _rank(n: int, alpha: float, method: Record) -> int:
    if method.confidence:
        return confident_rank(n, alpha, 1 - (1 - method.confidence) / method.thresholds)
    return conformal_rank(n, alpha)


@outlined
def _quantile(quantiles: Quantiles, g: int, t: int, alpha_shift: Array, method: Record) -> float:
    window = window_of(quantiles, g, t)
    alpha = alpha_of(method, g) / quantiles.shares + alpha_shift[g, t]
    return select(
        quantiles.windows, window, _rank(window_size(quantiles.windows, window), alpha, method)
    )


@outlined
def _lender(quantiles: Quantiles, g: int, t: int, alpha_shift: Array, method: Record) -> int:
    """The group to borrow from, or -1: the widest of those that are most alike.

    The same class comes before another, and the same speed before a higher one. Slower groups
    never lend, and pedestrians neither lend to other classes nor borrow from them. An agent
    with no path can borrow from those with one only if it moves, so that its velocity is known.
    """
    label, band = label_of(method, g), band_of(method.bands, g)
    lender, least_unlike, widest = -1, math.inf, -math.inf
    pathless = g % 2
    for other in range(len(quantiles.thresholds)):
        if other % 2 != pathless and not (pathless and band):
            continue
        theirs, faster = label_of(method, other), band_of(method.bands, other) - band
        unlike = 4 * faster + 2 * (theirs != label) + (other % 2 != pathless)
        if faster < 0 or (theirs == PEDESTRIAN) != (label == PEDESTRIAN) or unlike > least_unlike:
            continue
        if method.alpha[theirs] <= method.alpha[label] and has_enough(quantiles, other, t, method):
            quantile = _quantile(quantiles, other, t, alpha_shift, method)
            if quantile < math.inf and (quantile > widest or unlike < least_unlike):
                lender, least_unlike, widest = other, unlike, quantile
    return lender


@inlined
def lender_if_new(groups: Groups, g: int) -> int:
    """The group that another borrows from in its first message, or else -1.

    A scale should copy what it learned of the lender, since the threshold was measured on that.
    """
    threshold = groups.thresholds[g, 0]
    return threshold.lender if threshold.status == BORROWED and not groups.records[g].issued else -1

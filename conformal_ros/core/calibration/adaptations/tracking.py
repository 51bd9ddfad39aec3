"""`adaptation: tracking`: the threshold is Q × exp(theta), and theta += gain × (miss − alpha).

theta is the part of a change that Q has not caught up with. A group's *debt* is its misses beyond
alpha. While that is high, nothing lowers theta and nothing is forgotten, and each miss still raises
theta. So the debt is bounded for any data, unless theta reaches its limit, which is counted.
"""

import math

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.calibration.adaptations import BaseAdaptation
from conformal_ros.core.calibration.groups import Groups, alpha_of, gain_of, in_flight_of
from conformal_ros.core.calibration.quantiles import Quantiles, age_window
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.records import FALLBACK
from conformal_ros.jit import Array, Record, inlined, kernel

MAX_THETA = 3.0
# A margin, since a group's first scores are from young tracks, another group or a file. It is less
# at a small alpha, where hits would take long to wear it away.
_START = 0.4
_MARGIN = 0.2  # Q is noisy, so its rises do not lower theta below this
_LEAST_UNIT = 0.25  # what theta scales, where Q can be zero or negative

# `quantile` is Q as of the last answer, or NaN.
_LOOP = np.dtype([(name, "f8") for name in ("theta", "debt", "quantile")])


class Adaptation(BaseAdaptation):
    scores_early_exits = True

    def __init__(self, quantiles: Quantiles, settings: Settings, method: Record) -> None:
        super().__init__(quantiles, settings, method)
        self._quantiles, self._loops = quantiles, np.zeros(quantiles.thresholds.shape, _LOOP)
        self._loops["quantile"] = np.nan
        # A network keeps improving, so its window asks for too much: theta may fall to −alpha.
        self._slack = 0.1 if settings.scale == "network" else 0.0
        self.state = {"theta": self._loops["theta"]}

    def adjust(self, groups: Groups) -> None:
        _adjust(groups, self._loops, self.method)

    def learn(self, feedback: Array, groups: Groups) -> None:
        _learn(feedback, groups.records, self._quantiles, self._loops, self._slack, self.method)


@kernel
def _adjust(groups: Groups, loops: Array, method: Record) -> None:
    for g in groups.in_use:
        for t in range(loops.shape[1]):
            threshold, loop = groups.thresholds[g, t], loops[g, t]
            if threshold.status == FALLBACK:
                continue
            if math.isnan(loop.quantile):
                loop.theta = max(loop.theta, _START * min(alpha_of(method, g) / 0.1, 1.0))
            quantile = threshold.value
            unit = max(abs(quantile), _LEAST_UNIT) if method.signed_scores else quantile
            if quantile > loop.quantile and not _owes(loop, groups.records[g], method):
                caught_up = (quantile - loop.quantile) / unit  # theta falls by Q's rise
                loop.theta = max(loop.theta - caught_up, min(loop.theta, _MARGIN))
            loop.quantile = quantile
            # This is Q × exp(theta), in a form that also widens a negative Q.
            threshold.value = quantile + unit * math.expm1(loop.theta)


@kernel
def _learn(
    items: Array, groups: Array, quantiles: Quantiles, loops: Array, slack: float, method: Record
) -> None:
    for feedback in items:
        g, t = feedback.group, feedback.threshold
        group, loop = groups[g], loops[g, t]
        excess = feedback.miss - alpha_of(method, g) / method.shares * feedback.weight
        # Credit is limited too, or a calm hour would excuse a bad one.
        loop.debt = max(loop.debt + excess, min(loop.debt, -_allowance(group, method)))
        owes = _owes(loop, group, method)
        moved = loop.theta + gain_of(group, method) * (max(excess, 0.0) if owes else excess)
        loop.theta = min(max(moved, -min(alpha_of(method, g), slack)), MAX_THETA)
        group.saturated += moved > MAX_THETA
        if not (owes or math.isnan(feedback.score)):
            age_window(quantiles, g, t, group.peak, method)


@inlined
def _allowance(group: Record, method: Record) -> float:
    """The debt that a change may run up before the loop can answer: two horizons of misses.

    Once a crowd has stayed away, its debt waits for its return, and the few in view do not pay it.
    """
    away = abs(group.stamp - group.busy_at) > method.memory * SECOND
    return 2 * (group.busiest if away else in_flight_of(group))


@inlined
def _owes(loop: Record, group: Record, method: Record) -> bool:
    return loop.debt > _allowance(group, method)  # type: ignore[no-any-return]

"""`adaptation: tracking`: the threshold is Q × exp(theta), and theta += gain × (miss − alpha)."""

import math

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.calibration.adaptations import BaseAdaptation
from conformal_ros.core.calibration.groups import Groups, alpha_of, gain_of
from conformal_ros.core.data.records import FALLBACK
from conformal_ros.jit import Array, Record, kernel

MAX_THETA = 2.0  # and it is never negative: a region is never tighter than the window asks for
_HANDOVER = 0.25  # above this, theta falls by as much as Q rises


class Adaptation(BaseAdaptation):
    scores_early_exits = True

    def __init__(self, groups: Groups, settings: Settings, method: Record) -> None:
        super().__init__(groups, settings, method)
        # A group's first scores come from a few agents, so it starts with a margin, which hits
        # wear away in about five horizons.
        self._theta = np.full(
            groups.thresholds.shape, min(2.5 * (settings.alpha / settings.shares), _HANDOVER)
        )
        self._quantile_peak = np.zeros(groups.thresholds.shape)  # since theta passed _HANDOVER
        self._signed = bool(method["signed_scores"])
        # "crest" is its name in calibration files.
        self.state = {"theta": self._theta, "crest": self._quantile_peak}

    def adjust(self, groups: Groups) -> None:
        _adjust(groups.thresholds, groups.in_use, self._theta, self._quantile_peak, self._signed)

    def learn(self, feedback: Array, groups: Groups) -> None:
        _learn(feedback, groups.records, self._theta, self.method)


@kernel
def _adjust(
    thresholds: Array, in_use: Array, theta: Array, quantile_peak: Array, signed: bool
) -> None:
    for g in in_use:
        for t in range(thresholds.shape[1]):
            if thresholds[g, t].status == FALLBACK:
                continue
            quantile = thresholds[g, t].value
            unit = max(abs(quantile), 0.25) if signed else quantile
            # After errors grow, theta rises at once and Q follows. Without the handover, sizes
            # would then grow twice for the same cause.
            if theta[g, t] <= _HANDOVER:
                quantile_peak[g, t] = quantile
            elif quantile > quantile_peak[g, t]:
                theta[g, t] -= min((quantile - quantile_peak[g, t]) / unit, theta[g, t] - _HANDOVER)
                quantile_peak[g, t] = quantile
            # This is Q × exp(theta), in a form that also widens a negative Q.
            thresholds[g, t].value = quantile + unit * math.expm1(theta[g, t])


@kernel
def _learn(items: Array, groups: Array, theta: Array, method: Record) -> None:
    for feedback in items:
        g, t = feedback.group, feedback.threshold
        alpha = alpha_of(method, g) / method.shares
        moved = theta[g, t] + gain_of(groups[g], method) * (feedback.miss - alpha * feedback.weight)
        theta[g, t] = min(max(moved, 0.0), MAX_THETA)
        groups[g].saturated += moved > MAX_THETA

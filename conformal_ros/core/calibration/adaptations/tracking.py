"""`adaptation: tracking`: the threshold is Q × exp(theta), and theta += gain × (miss − alpha)."""

import math

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.calibration.adaptations import BaseAdaptation
from conformal_ros.core.calibration.groups import Groups, alpha_of, gain_of
from conformal_ros.core.calibration.quantiles import Quantiles, evidence, window_of
from conformal_ros.core.calibration.windows import evict, window_size
from conformal_ros.core.data.records import FALLBACK
from conformal_ros.jit import Array, Record, outlined, unchecked_kernel

MAX_THETA = 2.0
_HANDOVER = 0.25  # above this, theta falls by as much as Q rises
_PATIENCE, _FORGETTING = 0.1, 3.0  # see `_forget`
_FEWEST_KEPT, _EVIDENCE_KEPT = 500, 4  # scores; times the evidence that alpha needs


class Adaptation(BaseAdaptation):
    scores_early_exits = True

    def __init__(
        self, quantiles: Quantiles, settings: Settings, method: Record, lowest_theta: float
    ) -> None:
        super().__init__(quantiles, settings, method, lowest_theta)
        # A group's first scores come from a few agents, so it starts with a margin, which hits
        # wear away in about five horizons.
        self._theta = np.full(
            quantiles.thresholds.shape, min(2.5 * (settings.alpha / settings.shares), _HANDOVER)
        )
        self._quantile_peak = np.zeros(quantiles.thresholds.shape)  # since theta passed _HANDOVER
        self._surplus = np.zeros(quantiles.thresholds.shape)
        self._quantiles, self._lowest = quantiles, lowest_theta
        self._signed = bool(method["signed_scores"])
        # "crest" is its name in calibration files.
        self.state = {"theta": self._theta, "crest": self._quantile_peak}

    def adjust(self, groups: Groups) -> None:
        _adjust(groups.thresholds, groups.in_use, self._theta, self._quantile_peak, self._signed)

    def learn(self, feedback: Array, groups: Groups) -> None:
        _learn(
            feedback,
            groups.records,
            self._quantiles,
            self._theta,
            self._surplus,
            self._lowest,
            self.method,
        )


@unchecked_kernel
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


@unchecked_kernel
def _learn(
    items: Array,
    groups: Array,
    quantiles: Quantiles,
    theta: Array,
    surplus: Array,
    lowest: float,
    method: Record,
) -> None:
    for feedback in items:
        g, t = feedback.group, feedback.threshold
        alpha, gain = alpha_of(method, g) / method.shares, gain_of(groups[g], method)
        moved = theta[g, t] + gain * (feedback.miss - alpha * feedback.weight)
        theta[g, t] = min(max(moved, lowest), MAX_THETA)
        groups[g].saturated += moved > MAX_THETA
        surplus[g, t] = max(surplus[g, t] + max(lowest - moved, 0.0) - gain * feedback.miss, 0.0)
        if surplus[g, t] > 2 * _PATIENCE:
            surplus[g, t] = _PATIENCE
            _forget(quantiles, g, t, method)


@outlined
def _forget(quantiles: Quantiles, g: int, t: int, method: Record) -> None:
    """Drop a share of a window's oldest scores.

    The surplus grows only while theta is at its lower limit and under half of the allowed misses
    occur. Then Q is out of date, and with few agents new scores would take long to displace it.
    """
    window = window_of(quantiles, g, t)
    size = window_size(quantiles.windows, window)
    fewest = max(_FEWEST_KEPT, size * _EVIDENCE_KEPT / evidence(quantiles, g, t, method))
    evict(quantiles.windows, window, int(min(size * _FORGETTING * _PATIENCE, size - fewest)))

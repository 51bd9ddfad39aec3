"""The controllers that hold a threshold's miss rate at alpha, whatever the data do."""

import math

import numpy as np

from conformal_ros.core.data.method import ACI, QUANTILES, TRACKING
from conformal_ros.jit import Record, inlined

MAX_THETA = 2.0  # and it is never negative: a region is never tighter than the window asks for
MIN_QUANTILE = 0.05
_HANDOVER = 0.25
_FEWEST_IN_FLIGHT = 16

# One threshold of one group.
CHANNEL = np.dtype(
    [
        ("theta", "f8"),  # tracking: the log of the factor on the quantile
        ("alpha_shift", "f8"),  # aci: alpha_t - alpha
        ("crest", "f8"),  # the highest quantile since theta passed _HANDOVER
        ("threshold", "f8"),
        ("status", "i8"),
        # The terms of tracking's bound: sum(gain * miss), sum(gain * weight) and U.
        ("gain_misses", "f8"),
        ("gain_weight", "f8"),
        ("discarded", "f8"),
    ]
)


def first_theta(alpha: float) -> float:
    """A group's first scores come from a few agents, so it starts with a margin.

    Hits wear the margin away in about five horizons.
    """
    return min(2.5 * alpha, _HANDOVER)


@inlined
def gain_of(method: Record, peak_in_flight: float) -> float:
    """The step size. Outcomes in flight together are one piece of news, so they share the gain."""
    return method.gain / max(peak_in_flight, _FEWEST_IN_FLIGHT)  # type: ignore[no-any-return]


@inlined
def adapt(channel: Record, lesson: Record, alpha: float, gain: float, method: Record) -> bool:
    """Move the controller by one lesson. Returns whether it is at its limit."""
    if method.adaptation == ACI:
        channel.alpha_shift += alpha * gain * (alpha * lesson.weight - lesson.miss)
    elif method.adaptation == TRACKING:
        theta = channel.theta + gain * (lesson.miss - alpha * lesson.weight)
        channel.theta = min(max(theta, 0.0), MAX_THETA)
        channel.gain_misses += gain * lesson.miss
        channel.gain_weight += gain * lesson.weight
        channel.discarded += max(theta - MAX_THETA, 0.0)
        return theta > MAX_THETA  # type: ignore[no-any-return]
    return False


@inlined
def threshold_of(channel: Record, quantile: float, method: Record) -> float:
    """Q * exp(theta), in a form that also widens a negative Q, which quantile scores can have."""
    if method.scale != QUANTILES and quantile > -math.inf:  # which is ACI's empty set
        quantile = max(quantile, MIN_QUANTILE)
    if method.adaptation != TRACKING:
        return quantile
    unit = max(abs(quantile), 0.25) if method.scale == QUANTILES else quantile

    # After a shift, theta answers at once and the window follows. Theta gives back what the
    # window takes over, or both would pay for the same shift.
    if channel.theta <= _HANDOVER:
        channel.crest = quantile
    elif quantile > channel.crest:
        taken = min((quantile - channel.crest) / unit, channel.theta - _HANDOVER)
        channel.theta -= taken
        channel.discarded += taken
        channel.crest = quantile
    return quantile + unit * math.expm1(channel.theta)

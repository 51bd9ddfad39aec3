"""What each group has learned, and the thresholds that follow from it."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.calibration.adaptation import (
    CHANNEL,
    adapt,
    first_theta,
    gain_of,
    threshold_of,
)
from conformal_ros.core.calibration.groups import GROUP, band_of, group_count, label_of
from conformal_ros.core.calibration.rank import confident_rank, conformal_rank
from conformal_ros.core.calibration.windows import Windows, empty_windows, push, select, size
from conformal_ros.core.data.method import (
    ACI,
    APS,
    AVERAGE,
    FROZEN,
    LEARNED,
    PEDESTRIAN,
    PER_STEP,
    SECOND,
    lead_of,
)
from conformal_ros.core.data.records import BORROWED, CALIBRATED, FALLBACK, region_of
from conformal_ros.core.model.shaping import (
    FIT,
    learn_centre,
    learn_proportions,
    settle_shape,
    solve_centre,
)
from conformal_ros.core.tracking.pending import UNSEEN, Queue
from conformal_ros.errors import InputError
from conformal_ros.jit import Array, Record, inlined, kernel, outlined

MIN_SCORES = 30
MAX_SCORES = 150_000_000  # over all windows; only those in use take memory
_PEAK_MEMORY = 120.0  # seconds
_BRISK, _EXACT = 0.5, 0.002  # m/s; metres, which allows for positions rounded to millimetres


class Calibration(NamedTuple):
    groups: Array  # (groups,) GROUP
    channels: Array  # (groups, channels) CHANNEL
    fits: Array  # (groups, steps) FIT
    windows: Windows  # one per group and channel


def empty_calibration(settings: Settings, sources: int) -> Calibration:
    groups, channels = group_count(settings, sources), settings.channels + (settings.modes == "aps")
    if groups * channels * settings.window > MAX_SCORES:
        raise InputError(
            f"{groups} groups with {channels} windows of {settings.window} scores each are more "
            f"than {MAX_SCORES} scores: lower 'window', or use fewer steps or groups"
        )
    calibration = Calibration(
        np.zeros(groups, GROUP),
        np.zeros((groups, channels), CHANNEL),
        np.zeros((groups, settings.steps), FIT),
        empty_windows(groups * channels, settings.window),
    )
    calibration.channels["theta"] = first_theta(settings.alpha / settings.shares)
    return calibration


def score_counts(calibration: Calibration) -> Array:
    """How many scores each window holds, (groups, channels)."""
    counts: Array = calibration.windows.sizes.sum(axis=1)
    return counts.reshape(calibration.channels.shape)


@kernel
def count_published(calibration: Calibration, predictions: Array, method: Record) -> None:
    for p in predictions:
        if p.modes:
            group = calibration.groups[p.group]
            group.issued += 1
            group.borrowed += p.status == BORROWED
            if p.status == FALLBACK:
                group.fallback += 1
                group.unbounded += _asks_for_infinity(calibration, p.group, method)
            group.in_flight += p.learnable
            group.peak = max(group.peak, group.in_flight)


@kernel
def learn(
    calibration: Calibration, queue: Queue, outcomes: Array, lessons: Array, method: Record
) -> None:
    for outcome in outcomes:
        p = queue.predictions[outcome.prediction]
        group = calibration.groups[p.group]
        _tally(group, p, outcome, method)
        if outcome.step == 0 and p.speed > _BRISK:
            group.moving += 1
            group.exact += _repeats_a_path(p, queue.regions)
        if method.scale == LEARNED and method.adaptation != FROZEN and outcome.step != UNSEEN:
            top = region_of(queue.regions, p, outcome.step, 0)
            nearest = region_of(queue.regions, p, outcome.step, outcome.nearest)
            fit, lead = calibration.fits[p.group, outcome.step], lead_of(method, outcome.step)
            learn_centre(fit, p, top, nearest, lead, group.peak)
    if method.adaptation == FROZEN:
        return

    for lesson in lessons:
        group = calibration.groups[lesson.group]
        channel = calibration.channels[lesson.group, lesson.channel]
        if not math.isnan(lesson.score):
            window = lesson.group * calibration.channels.shape[1] + lesson.channel
            push(calibration.windows, window, lesson.score)
        if lesson.channel < method.channels:
            alpha = _alpha(method, lesson.group, lesson.channel)
            gain = gain_of(method, group.peak)
            group.saturated += adapt(channel, lesson, alpha, gain, method)
            if channel.status == CALIBRATED:
                rate = gain / max(alpha * method.channels, 0.05)
                learn_proportions(group, lesson, channel.threshold, rate, method)


@inlined
def _tally(group: Record, p: Record, outcome: Record, method: Record) -> None:
    """Count misses of the regions as published, for whoever watches the node."""
    if method.coverage == PER_STEP or method.coverage == AVERAGE:
        group.weight += outcome.step != UNSEEN
        group.misses += outcome.missed
    elif outcome.last:
        group.weight += 1.0 if p.missed else p.seen / method.steps
        group.misses += p.missed > 0
    group.fallback_misses += outcome.first_miss and p.status == FALLBACK
    if outcome.last:
        group.in_flight -= 1
        group.closed += 1
        group.unresolved += p.seen == 0
        group.complete += p.seen == method.steps
        group.complete_missed += p.seen == method.steps and p.missed > 0


@inlined
def _repeats_a_path(p: Record, regions: Array) -> bool:
    """Whether the first step came true exactly, as when a tracker coasts along the prediction."""
    for mode in range(p.modes):
        region = region_of(regions, p, 0, mode)
        if (region.error_x + region.shift_x) ** 2 + (
            region.error_y + region.shift_y
        ) ** 2 < _EXACT**2:
            return True
    return False


@outlined
def settle(calibration: Calibration, g: int, stamp: int, method: Record) -> None:
    """Bring a group's thresholds and shape up to date, once for each message that uses it."""
    group = calibration.groups[g]
    group.peak *= math.exp(
        -max(stamp - group.stamp, 0) / SECOND / _PEAK_MEMORY if group.stamp else 0
    )
    group.stamp = stamp
    for c in range(calibration.channels.shape[1]):
        channel, lender = calibration.channels[g, c], g
        if not has_enough(calibration, g, c, method):
            lender = _lender(calibration, g, c, method)
        quantile = _quantile(calibration, lender, c, method) if lender >= 0 else math.inf
        channel.status = (
            FALLBACK if quantile == math.inf else CALIBRATED if lender == g else BORROWED
        )
        if channel.status == FALLBACK or c == method.channels:
            channel.threshold = quantile
        else:
            channel.threshold = threshold_of(channel, quantile, method)
        if c == 0 and channel.status == BORROWED and not group.issued:
            _inherit_shape(calibration, g, lender)
    settle_shape(group, calibration.fits[g], method)
    if method.scale == LEARNED and method.adaptation != FROZEN:
        solve_centre(calibration.fits[g], group.peak)


@inlined
def _asks_for_infinity(calibration: Calibration, g: int, method: Record) -> bool:
    """Whether a group falls back although it has enough scores, as ACI can demand."""
    for c in range(method.channels if method.adaptation == ACI else 0):
        if calibration.channels[g, c].status == FALLBACK and has_enough(calibration, g, c, method):
            return True
    return False


@inlined
def _alpha(method: Record, g: int, c: int) -> float:
    alpha: float = method.alpha[label_of(method, g)]
    return alpha if method.modes == APS and c == method.channels else alpha / method.shares


@outlined
def _rank(n: int, alpha: float, method: Record) -> int:
    if method.confidence:
        return confident_rank(n, alpha, 1 - (1 - method.confidence) / method.channels)
    return conformal_rank(n, alpha)


@inlined
def has_enough(calibration: Calibration, g: int, c: int, method: Record) -> bool:
    n = size(calibration.windows, g * calibration.channels.shape[1] + c)
    return n >= MIN_SCORES and _rank(n, _alpha(method, g, c), method) <= n


@outlined
def _quantile(calibration: Calibration, g: int, c: int, method: Record) -> float:
    window, alpha = g * calibration.channels.shape[1] + c, _alpha(method, g, c)
    if method.adaptation == ACI:
        alpha += calibration.channels[g, c].alpha_shift
    rank = _rank(size(calibration.windows, window), alpha, method)
    return select(calibration.windows, window, rank)


@outlined
def _lender(calibration: Calibration, g: int, c: int, method: Record) -> int:
    """The group to borrow from, or -1: the widest of those that are most alike.

    The same class comes before another, and the same speed before a higher one. Slower agents,
    and those across the line between pedestrians and the rest, are no guide.
    """
    label, band = label_of(method, g), band_of(method, g)
    lender, least_unlike, widest = -1, math.inf, -math.inf
    for other in range(g % 2, len(calibration.groups), 2):  # with a path, or without, as this one
        theirs, faster = label_of(method, other), band_of(method, other) - band
        unlike = 2 * faster + (theirs != label)
        if faster < 0 or (theirs == PEDESTRIAN) != (label == PEDESTRIAN) or unlike > least_unlike:
            continue
        as_strict = method.alpha[theirs] <= method.alpha[label]
        if as_strict and has_enough(calibration, other, c, method):
            quantile = _quantile(calibration, other, c, method)
            if quantile < math.inf and (quantile > widest or unlike < least_unlike):
                lender, least_unlike, widest = other, unlike, quantile
    return lender


@inlined
def _inherit_shape(calibration: Calibration, g: int, lender: int) -> None:
    """A borrowed threshold means little without the shape that it was measured on."""
    group, theirs = calibration.groups[g], calibration.groups[lender]
    group.growth, group.aspect = theirs.growth, theirs.aspect
    for step in range(calibration.fits.shape[1]):
        calibration.fits[g, step] = calibration.fits[lender, step]

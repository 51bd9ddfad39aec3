"""Kernels that add up how the published regions did, as their predictions close."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.frame import id_hash
from conformal_ros.core.data.geometry import predictor_error, relative_distance
from conformal_ros.core.data.group_index import band_of
from conformal_ros.core.data.history import History, observation, remembered
from conformal_ros.core.data.method import LABELS, lead_of
from conformal_ros.core.data.records import BORROWED, FALLBACK, Batch, Judged, region_of
from conformal_ros.jit import Array, Record, inlined, kernel

MOTIONS = ("still", "moving", "no path")
KINDS = LABELS * len(MOTIONS)
CLUSTERS = 1024  # agents are resampled in at most this many clusters, which bounds memory
HASHES = 2**18  # and counted by the hashes of their ids


def _sums(*names: str) -> "np.dtype[np.void]":
    return np.dtype([(name, "f8") for name in names])


# A kind is one class with one motion. A trial is one chance to miss: a complete future or a single
# step, whichever alpha bounds. 'sized' counts regions other than the fallback; 'watched' and
# 'strayed' are the trials and misses between steps; a pull-away is a still agent that drove off.
KIND_SUMS = _sums(
    *("issued", "trials", "misses"),
    *("complete", "complete_missed", "partial", "partial_missed"),
    *("sized", "area", "ade", "fde", "min_ade", "min_fde", "pinball"),
    *("watched", "strayed", "pull_aways", "pull_aways_missed"),
)
STEP_SUMS = _sums("seen", "missed", "sized", "half_length", "half_width", "area", "error")
MESSAGE_SUMS = _sums(
    *("elapsed", "counted", "pictured", "issued", "borrowed", "fallback"),
    *("trials", "misses", "complete", "complete_missed"),
)


class Sums(NamedTuple):
    """Of one source, except `steps` and `messages`, which all sources share."""

    kinds: Array  # (speed bands, KINDS) KIND_SUMS
    clusters: Array  # (bands, KINDS, CLUSTERS, 4) trials, misses; futures seen at all, missed
    known: Array  # (bands, HASHES) a bit for each kind in which an agent was judged
    steps: Array  # (steps,) STEP_SUMS
    messages: Array  # MESSAGE_SUMS, by the engine's number of the message


@inlined
def band_and_kind(prediction: Record, method: Record, moving_speed: float) -> tuple[int, int]:
    motion = 2 if prediction.pathless else 1 if prediction.speed > moving_speed else 0
    return band_of(method, prediction.group), prediction.label * len(MOTIONS) + motion


@inlined
def trials_of(prediction: Record, method: Record) -> tuple[int, int]:
    """A closed prediction's trials, and how many of them missed."""
    if not method.whole_futures:
        return prediction.seen + 0, prediction.missed + 0
    return (1, min(prediction.missed, 1)) if prediction.seen == method.steps else (0, 0)


@kernel
def count_issued(
    predictions: Array, message: Record, method: Record, moving_speed: float, kinds: Array
) -> None:
    for prediction in predictions:
        if prediction.modes:
            kinds[band_and_kind(prediction, method, moving_speed)].issued += message.counted
            message.issued += 1
            message.borrowed += prediction.status == BORROWED
            message.fallback += prediction.status == FALLBACK


@kernel
def count_trials(judged: Judged, method: Record, messages: Array) -> tuple[int, int]:
    """Trials and misses alone, for an engine that runs beside the audited one."""
    trials = misses = 0
    for outcome in judged.outcomes:
        prediction = judged.batch.predictions[outcome.prediction]
        if outcome.last and messages[prediction.message].counted:
            more, missed = trials_of(prediction, method)
            trials, misses = trials + more, misses + missed
    return trials, misses


@kernel
def grade(
    judged: Judged, method: Record, moving_speed: float, quantile_level: float, sums: Sums
) -> tuple[int, float, bool]:
    """Returns the slot of the worst miss, its metres outside, and whether any is to be pictured."""
    worst, furthest, pictured = -1, 0.0, False
    for outcome in judged.outcomes:
        prediction = judged.batch.predictions[outcome.prediction]
        if not (outcome.last and prediction.seen):
            continue
        message = sums.messages[prediction.message]
        trials, misses = trials_of(prediction, method)
        message.trials += trials
        message.misses += misses
        if not message.counted:
            continue
        pictured |= message.pictured != 0
        k = band_and_kind(prediction, method, moving_speed)
        kind = sums.kinds[k]
        _add_trials(sums, k, prediction, trials, misses)
        outside, area = _grade_steps(prediction, judged.batch, method, sums.steps)
        if outside > furthest:
            worst, furthest = outcome.prediction, outside
        if prediction.seen < method.steps:
            kind.partial += 1
            kind.partial_missed += prediction.missed > 0
            continue
        message.complete += 1
        message.complete_missed += prediction.missed > 0
        _grade_future(prediction, judged.batch, method, moving_speed, kind)
        _grade_between_steps(prediction, judged.batch, judged.history, method, kind)
        if prediction.status != FALLBACK:
            kind.sized += 1
            kind.area += area / method.steps
        if method.signed_scores:
            kind.pinball += _pinball(prediction, judged.batch, method, quantile_level)
    return worst, furthest, pictured


@inlined
def _add_trials(
    sums: Sums, k: tuple[int, int], prediction: Record, trials: int, misses: int
) -> None:
    """Agents are known by their first id, so each counts once across topics and loops of a bag."""
    agent = id_hash(prediction.first_id)
    kind, cluster = sums.kinds[k], sums.clusters[k[0], k[1], agent % CLUSTERS]
    sums.known[k[0], agent % HASHES] |= min(trials, 1) << k[1]
    kind.trials += trials
    kind.misses += misses
    for column, count in enumerate((trials, misses, 1, min(prediction.missed, 1))):
        cluster[column] += count


@inlined
def _grade_steps(
    prediction: Record, batch: Batch, method: Record, steps: Array
) -> tuple[float, float]:
    """Returns how far outside the agent got, and the sum of the areas."""
    furthest = area = 0.0
    for step in range(prediction.seen):
        outside = math.inf if prediction.missed else 0.0
        for mode in (
            range(prediction.first_mode, prediction.kept) if prediction.missed else range(0)
        ):
            region = region_of(batch, prediction, step, mode)
            size = relative_distance(region, region.error_x, region.error_y)
            distance = math.sqrt(region.error_x**2 + region.error_y**2)
            outside = min(outside, distance * (1 - 1 / size) if size > 1 else 0.0)
        furthest = max(furthest, outside)
        sums, top = steps[step], region_of(batch, prediction, step, 0)
        sums.seen += 1
        sums.missed += outside > 0
        union = _union_area(prediction, batch, step)
        area += union
        if prediction.status != FALLBACK and not prediction.pathless:
            sums.sized += 1
            sums.half_length += top.half_length
            sums.half_width += top.half_width
            sums.area += union
            sums.error += predictor_error(top)
    return furthest, area


@inlined
def _union_area(prediction: Record, batch: Batch, step: int) -> float:
    """An unbiased estimate: a mode adds its area if a random point of it is in no earlier mode."""
    union = 0.0
    for mode in range(prediction.first_mode, prediction.kept):
        region, new = region_of(batch, prediction, step, mode), True
        if mode > prediction.first_mode:
            seed = prediction.serial * 31 + prediction.message * 7919 + step * 101 + mode
            point = _IN_SQUARE[seed % _POINTS] if region.box else _IN_DISC[seed % _POINTS]
            u, v = point.real * region.half_length, point.imag * region.half_width
            x = region.x + region.cos * u - region.sin * v
            y = region.y + region.sin * u + region.cos * v
            for earlier in range(prediction.first_mode, mode):
                other = region_of(batch, prediction, step, earlier)
                new &= relative_distance(other, x - other.x, y - other.y) > 1
        union += new * (4.0 if region.box else math.pi) * region.half_length * region.half_width
    return union


_POINTS = 251  # spread evenly over the unit disc and square, as a golden-ratio lattice
_SPREAD = (np.arange(_POINTS) + 0.5) / _POINTS, np.arange(_POINTS) * (math.sqrt(5) - 1) / 2 % 1
_IN_DISC = np.sqrt(_SPREAD[0]) * np.exp(2j * np.pi * _SPREAD[1])
_IN_SQUARE = 2 * _SPREAD[0] - 1 + 1j * (2 * _SPREAD[1] - 1)


@inlined
def _grade_future(
    prediction: Record, batch: Batch, method: Record, moving_speed: float, kind: Record
) -> None:
    kind.complete += 1
    kind.complete_missed += prediction.missed > 0
    min_ade = min_fde = math.inf
    for mode in range(prediction.modes):
        ade = fde = 0.0
        for step in range(method.steps):
            fde = predictor_error(region_of(batch, prediction, step, mode))
            ade += fde / method.steps
        min_ade, min_fde = min(min_ade, ade), min(min_fde, fde)
        if mode == 0:
            kind.ade += ade
            kind.fde += fde
    kind.min_ade += min_ade
    kind.min_fde += min_fde

    end = region_of(batch, prediction, method.steps - 1, 0)
    travelled = math.hypot(end.x + end.error_x - prediction.x, end.y + end.error_y - prediction.y)
    if (
        prediction.speed <= moving_speed < travelled / lead_of(method, method.steps - 1)
        and not prediction.pathless
    ):
        kind.pull_aways += 1
        kind.pull_aways_missed += prediction.missed > 0


@inlined
def _grade_between_steps(
    prediction: Record, batch: Batch, history: History, method: Record, kind: Record
) -> None:
    """Test every observation up to the horizon, if the track still remembers them all."""
    count = remembered(history, prediction.track)
    if (
        count < history.counts[prediction.track]
        and observation(history, prediction.track, count - 1).stamp > prediction.stamp
    ):
        return
    strayed = prediction.missed > 0
    for age in range(count):
        seen = observation(history, prediction.track, age)
        place = (seen.stamp - prediction.stamp) / method.step_ns
        if strayed or place < 1e-4:
            break
        step = math.ceil(place - 1e-4) - 1
        if step < method.steps:
            strayed = not _holds_between(prediction, batch, step, place - step, seen)
    kind.watched += 1
    kind.strayed += strayed


@inlined
def _holds_between(prediction: Record, batch: Batch, step: int, u: float, seen: Record) -> bool:
    for mode in range(prediction.first_mode, prediction.kept):
        region = region_of(batch, prediction, step, mode)
        before = region_of(batch, prediction, step - 1, mode)
        x, y = (before.x, before.y) if step else (prediction.x, prediction.y)
        dx, dy = seen.x - x - u * (region.x - x), seen.y - y - u * (region.y - y)
        if relative_distance(region, dx, dy) <= 1:
            return True
    return False


@inlined
def _pinball(prediction: Record, batch: Batch, method: Record, level: float) -> float:
    """The mean loss of the top mode's four quantiles, over the steps."""
    loss = 0.0
    for step in range(method.steps):
        top = region_of(batch, prediction, step, 0)
        for error, half in ((top.error_x, top.base_length), (top.error_y, top.base_width)):
            over_lower, under_upper = error + half, half - error
            loss += max(level * over_lower, (level - 1) * over_lower)
            loss += max(level * under_upper, (level - 1) * under_upper)
    return loss / (4 * method.steps)  # type: ignore[no-any-return]

"""Running counts of what was published and how it did, for whoever watches the node."""

from conformal_ros.core.calibration.scores import came_true
from conformal_ros.core.data.records import (
    BORROWED,
    FALLBACK,
    SETTING_OFF,
    UNSEEN,
    Batch,
)
from conformal_ros.jit import Array, Record, inlined, kernel

_MOVING = 0.5  # m/s

TALLIES = (
    *("issued", "borrowed", "fallback"),  # predictions published
    "unbounded",  # of the fallbacks, those for which ACI asked for an infinite region
    *("closed", "unresolved"),  # predictions that stopped waiting; those with no step seen
    *("weight", "misses"),  # in the terms of `coverage`: futures, or steps
    "futures",  # independent ones: the same evidence, less the overlap of an agent's predictions
    *("complete", "complete_missed"),  # futures that were seen at every step
    *("moving", "exact"),  # first steps of moving agents; those that were exactly as predicted
    *("stood", "set_off"),  # futures with a region for setting off; those that it alone held
    "fallback_misses",
    "breaks",  # tracks that were lost, and found again as new ones
    "saturated",  # misses that found theta at its limit
)


@kernel
def count_published(predictions: Array, groups: Array, thresholds: Array) -> None:
    for prediction in predictions:
        if prediction.modes:
            group = groups[prediction.group]
            group.issued += 1
            group.borrowed += prediction.status == BORROWED
            if prediction.status == FALLBACK:
                group.fallback += 1
                group.unbounded += _asks_for_infinity(
                    thresholds[prediction.group], prediction.group
                )
            group.in_flight += prediction.learnable
            group.peak = max(group.peak, group.in_flight)


@inlined
def count_outcomes(batch: Batch, outcomes: Array, groups: Array, method: Record) -> None:
    for outcome in outcomes:
        if method.whole_futures and outcome.step and not (outcome.first_miss or outcome.last):
            continue  # most outcomes, whose predictions then need not be fetched
        prediction = batch.predictions[outcome.prediction]
        group = groups[prediction.group]
        if not method.whole_futures:
            group.weight += outcome.step != UNSEEN
            group.misses += outcome.missed
        elif outcome.last:
            group.weight += _weight_of(prediction, method)
            group.misses += prediction.missed > 0
        group.fallback_misses += outcome.first_miss and prediction.status == FALLBACK
        if outcome.step == 0 and prediction.speed > _MOVING:
            group.moving += 1
            group.exact += came_true(batch, prediction)
        if outcome.last:
            group.in_flight -= 1
            group.closed += 1
            group.futures += prediction.novelty * _weight_of(prediction, method)
            group.stood += prediction.first_mode == SETTING_OFF and prediction.seen > 0
            group.set_off += prediction.exceeded > 0 and not prediction.missed
            group.unresolved += prediction.seen == 0
            group.complete += prediction.seen == method.steps
            group.complete_missed += prediction.seen == method.steps and prediction.missed > 0


@inlined
def _weight_of(prediction: Record, method: Record) -> float:
    """A future that ended early counts as far as it was seen, unless it had missed by then."""
    return 1.0 if prediction.missed else prediction.seen / method.steps


@inlined
def _asks_for_infinity(thresholds: Array, g: int) -> bool:
    """Whether a group falls back although it has enough scores, as ACI can demand."""
    asks = False
    for threshold in thresholds:
        asks |= threshold.status == FALLBACK and threshold.lender == g
    return asks

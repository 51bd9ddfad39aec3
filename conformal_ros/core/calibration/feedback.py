"""From outcomes to scores and misses, which depends on what alpha bounds (`coverage`).

Where ACI asks for the empty set, the smallest region is published in its place. That counts as a
miss even if it holds the agent, as the empty set would, or ACI's alpha would rise without end.
"""

import math

from conformal_ros.core.data.method import threshold_index
from conformal_ros.core.data.records import UNSEEN, Batch, region_of
from conformal_ros.jit import Array, Record, inlined

MAX_FEEDBACK = 2  # for one outcome


@inlined
def make_feedback(
    batch: Batch, outcomes: Array, scores_early_exits: bool, method: Record, feedback: Array
) -> int:
    """Fill `feedback`, and return how many records it got."""
    n = 0
    for outcome in outcomes:
        prediction = batch.predictions[outcome.prediction]
        if method.tube:
            if outcome.first_miss:  # it counts at once: waiting for the horizon would only delay it
                _write(feedback[n], prediction, 0, math.nan, 1.0, 1.0)
                n += 1
            if outcome.last and prediction.seen:
                # An incomplete score is only a lower bound. But with no path the score is roughly
                # the agent's speed, and fast agents leave soonest, so they must not be left out.
                scored = outcome.step != UNSEEN or (prediction.pathless and scores_early_exits)
                weight = 0.0 if prediction.exceeded else prediction.seen / method.steps
                empty = region_of(batch, prediction, 0, 0).empty > 0
                _write(
                    feedback[n],
                    prediction,
                    0,
                    prediction.score if scored else math.nan,
                    weight * empty,
                    weight,
                )
                feedback[n].step = prediction.worst_step
                feedback[n].along_share = prediction.worst_along_share
                n += 1
        elif outcome.step != UNSEEN:
            weight = 1 / method.steps if method.thresholds == 1 else 1.0
            for axis in range(method.axes):
                score = outcome.score if method.axes == 1 else outcome.axis_score[axis]
                missed = outcome.exceeded if method.axes == 1 else outcome.axis_missed[axis] > 0
                missed |= (region_of(batch, prediction, outcome.step, 0).empty & 1 << axis) > 0
                threshold = threshold_index(method, outcome.step, axis)
                _write(feedback[n], prediction, threshold, score, weight * missed, weight)
                feedback[n].step, feedback[n].along_share = outcome.step, outcome.along_share
                n += 1
    return n


@inlined
def _write(
    feedback: Record, prediction: Record, threshold: int, score: float, miss: float, weight: float
) -> None:
    feedback.agent[0], feedback.agent[1] = prediction.first_id[0], prediction.first_id[1]
    feedback.group, feedback.threshold = prediction.group, threshold
    feedback.novelty = prediction.novelty
    feedback.score, feedback.miss, feedback.weight = score, miss, weight

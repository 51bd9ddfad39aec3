"""The node's own predictor, for a tracker's topic: constant velocity. The scale does the rest."""

import math

from conformal_ros.core.data.history import (
    FOUND,
    MAX_GAP,
    History,
    observation,
    position_at,
    remembered,
)
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.records import NO_TRACK
from conformal_ros.core.model.resampling import MAX_SPEED
from conformal_ros.jit import Array, Record, inlined, unchecked_kernel

_WINDOW = SECOND // 2  # over which positions give a velocity


@unchecked_kernel
def estimate_velocities(predictions: Array, history: History) -> None:
    """Give each prediction the velocity to go on at: the reported one, or else its track's.

    Trackers report zero for a velocity that they do not measure, so positions decide then.
    """
    for prediction in predictions:
        reported = 0 < abs(prediction.vx) + abs(prediction.vy) < MAX_SPEED
        prediction.course_x, prediction.course_y = prediction.vx, prediction.vy
        if not reported:
            prediction.course_x, prediction.course_y = _from_positions(prediction, history)


@inlined
def _from_positions(prediction: Record, history: History) -> tuple[float, float]:
    if (
        prediction.track == NO_TRACK
        or not history.counts[prediction.track]
        or math.isnan(prediction.last_vx)
    ):
        return math.nan, math.nan
    newest = observation(history, prediction.track, 0)
    if abs(prediction.stamp - newest.stamp) > MAX_GAP:
        return math.nan, math.nan
    oldest = observation(history, prediction.track, remembered(history, prediction.track) - 1)
    before = max(newest.stamp - _WINDOW, oldest.stamp)
    state, x, y = position_at(history, prediction.track, before)
    if state != FOUND:
        return prediction.last_vx, prediction.last_vy
    seconds = (newest.stamp - before) / SECOND
    return (newest.x - x) / seconds, (newest.y - y) / seconds

"""The node's own predictor, for a tracker's topic: constant velocity. The scale does the rest."""

import math

from conformal_ros.core.data.history import MAX_GAP
from conformal_ros.core.model.resampling import MAX_SPEED
from conformal_ros.core.tracking.motion import RECENT
from conformal_ros.jit import Array, unchecked_kernel


@unchecked_kernel
def estimate_velocities(predictions: Array, motions: Array) -> None:
    """Give each prediction the velocity to go on at: the reported one, or else its track's.

    Trackers report zero for a velocity that they do not measure, so positions decide then.
    """
    for prediction in predictions:
        if 0 < abs(prediction.vx) + abs(prediction.vy) < MAX_SPEED:
            prediction.course_x, prediction.course_y = prediction.vx, prediction.vy
        elif not math.isnan(prediction.last_vx):
            motion = motions[prediction.track]
            if abs(prediction.stamp - motion.stamp) <= MAX_GAP:
                course = motion.velocities[RECENT]
                prediction.course_x, prediction.course_y = course.real, course.imag

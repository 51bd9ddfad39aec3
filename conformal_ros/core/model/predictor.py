"""The node's own predictor, for a tracker's topic: constant velocity. The scale does the rest."""

import math

import numpy as np

from conformal_ros.core.data.history import MAX_GAP
from conformal_ros.core.tracking.motion import RECENT
from conformal_ros.jit import Array, Record, inlined

MAX_SPEED = 1e4  # m/s; a reported velocity beyond it is noise
NO_COURSE = complex(math.nan, math.nan)


@inlined
def course_of(tracked: Record, motions: Array) -> complex:
    """The velocity to go on at: the reported one, or else that of the agent's track.

    Trackers report zero for a velocity that they do not measure, so positions decide then.
    """
    if 0 < abs(tracked.vx) + abs(tracked.vy) < MAX_SPEED:
        return complex(tracked.vx, tracked.vy)
    if math.isnan(tracked.last_vx) or abs(tracked.stamp - motions[tracked.track].stamp) > MAX_GAP:
        return NO_COURSE
    return np.complex64(motions[tracked.track].velocities[RECENT])  # type: ignore[return-value]

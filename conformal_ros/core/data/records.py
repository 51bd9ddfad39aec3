"""The records that pass between the stages: predictions, their regions, and what became of them."""

from typing import Any, NamedTuple

import numpy as np

from conformal_ros.core.data.history import History
from conformal_ros.jit import Array, Record, inlined

CALIBRATED, BORROWED, FALLBACK = range(3)
NO_TRACK = UNSEEN = -1
SETTING_OFF = -1  # the mode of the region for setting off, which is not one of the predictor's

# One agent in one message.
PREDICTION = np.dtype(
    [
        ("id", "u8", (2,)),
        ("first_id", "u8", (2,)),  # of its track, before any id switch
        ("stamp", "i8"),
        ("message", "i8"),  # the engine's count of messages, from 1
        ("serial", "i8"),  # of its track, whose slot may be reused
        ("first_region", "i8"),
        ("stride", "i8"),  # from a region to the same mode's at the next step
        ("x", "f8"),
        ("y", "f8"),
        ("speed", "f8"),
        ("score", "f8"),  # the largest score of a step so far,
        ("worst_along_share", "f4"),  # and the outcome's `along_share` and step there
        ("worst_step", "i4"),
        ("last_vx", "f4"),  # the track's velocities at the stamp, or NaN
        ("last_vy", "f4"),
        ("mean_vx", "f4"),
        ("mean_vy", "f4"),
        *((name, "f4") for name in ("yaw", "body_length", "body_width")),  # the yaw can be NaN
        ("seen_at", "f4"),  # when x, y was observed, in seconds after the stamp; or NaN
        ("vx", "f4"),  # as reported, or NaN
        ("vy", "f4"),
        ("course_x", "f4"),  # the velocity that the engine predicts, if it does; else NaN
        ("course_y", "f4"),
        ("heading", "f4"),  # the yaw without a tracker's flips by half a turn, or NaN
        ("novelty", "f4"),  # the share of its horizon that its track's last prediction lacked
        ("sample", "i8"),  # the network's training sample that awaits its errors, or NO_SAMPLE
        ("track", "i4"),
        ("group", "i4"),
        ("modes", "i2"),  # 0 if the agent cannot be placed at all
        ("kept", "i2"),  # how many of them were published
        ("seen", "i2"),  # steps resolved
        ("missed", "i2"),  # steps at which the agent was outside all published regions
        ("exceeded", "i2"),  # and outside the calibrated ones, which is all but SETTING_OFF
        ("first_mode", "i2"),  # SETTING_OFF if it has that region, and else 0
        ("label", "u1"),
        ("status", "u1"),  # the worst of its regions'
        ("pathless", "?"),
        ("learnable", "?"),  # it has a track and a trusted stamp
    ],
    align=True,
)

# One mode of a prediction at one step. Half axis = base + threshold * sigma.
REGION = np.dtype(
    [
        ("x", "f8"),
        ("y", "f8"),
        *((name, "f4") for name in ("cos", "sin", "half_length", "half_width")),
        *((name, "f4") for name in ("sigma_length", "sigma_width", "base_length", "base_width")),
        ("shift_x", "f4"),  # from the predicted point to the centre
        ("shift_y", "f4"),
        ("error_x", "f4"),  # from the centre to where the agent went, once that is known
        ("error_y", "f4"),
        ("probability", "f4"),
        ("body_yaw", "f4"),
        ("path", "i4"),  # its index in the frame, while the message is being answered
        ("status", "u1"),
        ("empty", "u1"),  # a bit for each axis on which ACI asked for the empty set
        ("box", "?"),
        ("capped", "?"),
        ("oriented", "?"),  # the path gives it a direction
    ],
    align=True,
)


# What became of one step of one prediction. Index 0 of a pair is along the heading, 1 across it.
OUTCOME = np.dtype(
    [
        ("prediction", "i8"),  # its index in the batch
        ("x", "f8"),  # where the agent was
        ("y", "f8"),
        ("score", "f8"),
        ("axis_score", "f8", (2,)),
        ("along_share", "f4"),  # 1 if the score is all along the heading, -1 if it is all across
        ("step", "i2"),  # or UNSEEN: the agent left before the next step
        ("nearest", "i2"),  # the mode that came closest
        ("axis_missed", "u1", (2,)),
        ("missed", "?"),
        ("exceeded", "?"),
        ("first_miss", "?"),  # the first step that was exceeded
        ("last", "?"),  # of this prediction
    ],
    align=True,
)

# For one threshold of one group: a miss or a hit to adapt to, a score for its window, or both.
FEEDBACK = np.dtype(
    [
        ("agent", "u8", (2,)),  # its first id
        ("score", "f8"),  # or NaN
        ("miss", "f8"),
        ("weight", "f8"),
        ("along_share", "f4"),
        ("novelty", "f4"),
        ("group", "i4"),
        ("threshold", "i2"),
        ("step", "i2"),
    ],
    align=True,
)


class Batch(NamedTuple):
    """Predictions with their regions: those of one message, or all that wait for their agents."""

    predictions: Array  # PREDICTION
    regions: Array  # REGION; a long ring that holds more than these, so use `region_of`


class Judged(NamedTuple):
    """What one message revealed about earlier predictions. It lasts until the next message."""

    batch: Batch  # the waiting predictions
    outcomes: Array  # OUTCOME
    feedback: Array  # FEEDBACK
    history: History


@inlined
def region_index(prediction: Record, step: Any, mode: Any) -> Any:
    """A message's regions lie step by step, so those that fall due together are adjacent."""
    return prediction["first_region"] + step * prediction["stride"] + mode


@inlined
def region_of(batch: Batch, prediction: Record, step: int, mode: int) -> Record:
    return batch.regions[np.uint64(region_index(prediction, step, mode) & (len(batch.regions) - 1))]


def published_regions(batch: Batch, prediction: Record, steps: int) -> Array:
    """A copy of a prediction's regions, (steps, published modes)."""
    modes = np.append(np.arange(prediction["kept"]), np.arange(prediction["first_mode"], 0))
    where = region_index(prediction, np.arange(steps)[:, None], modes)
    return batch.regions[where % len(batch.regions)]  # type: ignore[no-any-return]

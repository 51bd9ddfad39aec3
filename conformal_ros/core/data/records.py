"""The records that pass between the stages: predictions, their regions, and what became of them.

Each stage returns a record for each agent of a message. Side by side, those are its PREDICTION.
"""

from typing import NamedTuple

import numpy as np

from conformal_ros.jit import Array, Record, inlined

CALIBRATED, BORROWED, FALLBACK = range(3)
NO_TRACK = UNSEEN = -1
SETTING_OFF = -1  # the mode of the region for setting off, which is not one of the predictor's
Room = tuple[Array, int]  # a ring of REGION, and the running index from which it is free

# From tracking: who an agent is, and how it has moved. What is not known is NaN.
TRACKED = np.dtype(
    [
        ("id", "u8", (2,)),
        ("first_id", "u8", (2,)),  # of its track, before any id switch
        ("stamp", "i8"),
        ("serial", "i8"),  # of its track, whose slot may be reused
        ("seen_x", "f8"),  # where it was observed,
        ("seen_y", "f8"),
        ("seen_at", "f4"),  # and when, in seconds after the stamp
        *((name, "f4") for name in ("vx", "vy", "yaw", "body_length", "body_width")),  # as reported
        *((name, "f4") for name in ("last_vx", "last_vy", "mean_vx", "mean_vy")),  # of its track
        ("heading", "f4"),  # the yaw without a tracker's flips by half a turn
        ("track", "i4"),
        ("label", "u1"),
        ("learnable", "?"),  # it has a track and a trusted stamp
    ]
)

# From resampling: where it is at the stamp, and where its regions are.
PLACED = np.dtype(
    [
        *((name, "f8") for name in ("x", "y", "speed")),
        ("first_region", "i8"),
        ("stride", "i8"),  # from a region to the same mode's at the next step
        ("modes", "i2"),  # 0 if the agent cannot be placed at all
        ("first_mode", "i2"),  # SETTING_OFF if it has that region, and else 0
        ("pathless", "?"),
    ]
)

# From calibration: its group, that group's alpha and the worst status of its thresholds, and how
# many of its modes are published.
GROUPED = np.dtype([("group", "i4"), ("alpha", "f4"), ("status", "u1"), ("kept", "i2")])
PREDICTION = np.dtype([*TRACKED.descr, *PLACED.descr, *GROUPED.descr])

# From the scale: a floor under the prediction's score, and the training sample that awaits it.
NOTE = np.dtype([("least_score", "f8"), ("sample", "i8")])

# From the queue in which it waits for its agent.
PROGRESS = np.dtype(
    [
        ("message", "i8"),  # the engine's count of messages, from 1
        ("score", "f8"),  # the largest score of a step so far,
        ("worst_along_share", "f4"),  # and the outcome's `along_share` and step there
        ("worst_step", "i4"),
        ("novelty", "f4"),  # the share of its horizon that its track's last prediction lacked
        ("seen", "i2"),  # steps resolved
        ("missed", "i2"),  # steps at which the agent was outside all published regions
        ("exceeded", "i2"),  # and outside the calibrated ones, which is all but SETTING_OFF
    ]
)
WAITING = np.dtype([*PREDICTION.descr, *NOTE.descr, *PROGRESS.descr])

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
        ("spread", "f4"),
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
STEP_OUTCOME = np.dtype(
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

    predictions: Array  # PREDICTION, or WAITING
    regions: Array  # REGION; a long ring that holds more than these, so use `region_of`


class Judged(NamedTuple):
    """What one message revealed about earlier predictions. It lasts until the next message."""

    batch: Batch  # the waiting predictions
    outcomes: Array  # STEP_OUTCOME
    feedback: Array  # FEEDBACK


def blank(count: int, dtype: "np.dtype[np.void]") -> Array:
    """Like `np.empty`, which takes microseconds to go through the fields."""
    return np.ndarray(count, dtype, np.empty(count * dtype.itemsize, np.uint8))


def joined(dtype: "np.dtype[np.void]", *parts: Array) -> Array:
    """Records side by side. numpy would copy them field by field."""
    rows = [np.ndarray((len(part), part.itemsize), np.uint8, part) for part in parts]
    return np.ndarray(len(parts[0]), dtype, np.concatenate(rows, axis=1))


@inlined
def region_of(batch: Batch, prediction: Record, step: int, mode: int) -> Record:
    """A message's regions lie step by step, so those that fall due together are adjacent."""
    index = prediction.first_region + step * prediction.stride + mode
    return batch.regions[np.uint64(index & (len(batch.regions) - 1))]

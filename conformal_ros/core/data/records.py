"""The records that pass between the engine's kernels: a prediction and its regions."""

import numpy as np

from conformal_ros.jit import Array, Record, inlined

CALIBRATED, BORROWED, FALLBACK = range(3)
NO_TRACK = -1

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
        ("score", "f8"),  # the largest so far,
        ("worst_lean", "f4"),  # with the lean and step at which it occurred
        ("worst_step", "i4"),
        ("last_vx", "f4"),  # the track's velocities at the stamp, or NaN
        ("last_vy", "f4"),
        ("mean_vx", "f4"),
        ("mean_vy", "f4"),
        ("speed", "f4"),
        *((name, "f4") for name in ("yaw", "body_length", "body_width")),  # the yaw can be NaN
        ("seen_at", "f4"),  # seconds after the stamp of the observation behind x, y, or NaN
        ("track", "i4"),
        ("group", "i4"),
        ("modes", "i2"),  # 0 if the agent cannot be placed at all
        ("kept", "i2"),  # how many of them were published
        ("seen", "i2"),  # steps resolved
        ("missed", "i2"),  # steps missed
        ("label", "u1"),
        ("status", "u1"),  # the worst of its regions'
        ("pathless", "?"),
        ("learnable", "?"),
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
        ("status", "u1"),
        ("empty", "u1"),  # a bit for each axis on which ACI asked for the empty set
        ("capped", "?"),
        ("oriented", "?"),  # the path gives it a direction
    ],
    align=True,
)


@inlined
def region_of(regions: Array, prediction: Record, step: int, mode: int) -> Record:
    """`regions` is a ring whose length is a power of two.

    A message's regions lie step by step, so those that fall due together are read in one sweep.
    """
    index = prediction.first_region + step * prediction.stride + mode
    return regions[np.uint64(index & (len(regions) - 1))]

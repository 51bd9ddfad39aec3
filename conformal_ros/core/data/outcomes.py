"""The engine's account of what it learned: each published row, with what then happened."""

import numpy as np

from conformal_ros.core.data.regions import row_type
from conformal_ros.jit import Array

# The engine's, which are the same in all rows of a prediction.
_PREDICTION = [
    ("stamp", "i8"),
    ("first_id", "u8", (2,)),  # of the agent's track, before any id switch
    ("message", "i4"),  # the engine's count of frames, from 1
    ("group", "i4"),  # an index into `Engine.groups`
    ("speed", "f4"),  # by which it was grouped
    ("vx", "f4"),  # as reported, or NaN
    ("vy", "f4"),
]
# The predictor's, for each row.
_PREDICTED = [
    ("shift_x", "f4"),  # from the predicted point to the region's centre
    ("shift_y", "f4"),
    ("base_length", "f4"),  # half of the range between its quantiles, if it gives those
    ("base_width", "f4"),
]
# The agent's at the row's time, which are the same for all modes. NaN or false until it is seen.
TRUE_FIELDS = [
    ("true_x", "f8"),
    ("true_y", "f8"),
    ("true_yaw", "f4"),  # or NaN
    ("true_length", "f4"),
    ("true_width", "f4"),
    ("score", "f4"),  # at t = 0, the least that the prediction's score can be
    ("axis_score", "f4", (2,)),
    ("held", "?"),  # by some mode's region
    ("held_between", "?"),  # and at every observation since the last step
    ("renamed", "?"),  # its id has switched since the prediction
]

OUTCOME, KERNEL_OUTCOME = row_type(*_PREDICTION, *_PREDICTED, *TRUE_FIELDS)


def concatenated(tables: list[Array]) -> Array:
    """Tables of outcomes end to end. numpy would copy them field by field."""
    parts = [np.ndarray(table.nbytes, np.uint8, table) for table in tables]
    whole = parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0, np.uint8), *parts])
    return np.ndarray(len(whole) // OUTCOME.itemsize, OUTCOME, whole)

"""Compile or load every kernel that the node can reach, so that no message waits for numba."""

from typing import Any

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.arrays import frame_from_arrays
from conformal_ros.core.data.regions import ROW, Regions
from conformal_ros.core.snapshot import add_score
from conformal_ros.messages.cdr import Writer
from conformal_ros.messages.inputs import PREDICTED_OBJECTS
from conformal_ros.messages.track_formats import POSE
from conformal_ros.node.input_topic import definitions
from conformal_ros.pipeline import Pipeline
from conformal_ros.planning.graded_mask import Robot, graded_mask
from conformal_ros.planning.keepout import keepout_mask

# For each kind of reader, what follows the header of a message with no agents.
_EMPTY: dict[str, tuple[Any, ...]] = {
    PREDICTED_OBJECTS[0]: ("I", 0),
    "trajectory_msgs/msg/MultiDOFJointTrajectory": ("I", 0, 0),
    POSE: ("d", *[0] * 7),
}


def warm_up(settings: Settings) -> None:
    """Even with no agents, every stage calls its kernels."""
    topics = {
        "prediction_topics": ["/topic"],
        "prediction_types": [],
        "observation_topics": [],
        "observation_types": [],
        "track_fields.type": "none",
    }
    pipeline = Pipeline(settings.updated(topics))
    for type_name, rest in _EMPTY.items():
        pipeline.set_type("/topic", type_name, definitions)
        pipeline.receive("/topic", Writer().header(1, settings.first_frame).numbers(*rest).finish())
    frame_from_arrays(0, [], [])  # as for a prediction table
    if settings.calibration_file:
        add_score(pipeline.engine, 0, 0, 1.0)
    if settings.keepout_lead:
        rows = np.zeros(2, ROW)
        rows["t"] = 0, 1
        if settings.robot_speed:
            graded_mask([Regions(1, "", rows)], 1, Robot(0j, 1.0, 1.0), 1.0, 1.0, 1)
        else:
            keepout_mask([Regions(1, "", rows)], 1.0, 1.0, 1, 1.0)

"""Compile or load every kernel that the node can reach, so that no message waits for numba."""

from typing import Any

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.arrays import frame_from_arrays
from conformal_ros.core.data.regions import ROW, Regions
from conformal_ros.core.snapshot import add_score
from conformal_ros.messages.cdr import Writer
from conformal_ros.messages.inputs import PREDICTED_OBJECTS
from conformal_ros.messages.track_classes import best_of_lists
from conformal_ros.messages.track_formats import POSE
from conformal_ros.node.input_topic import definitions
from conformal_ros.pipeline import Pipeline
from conformal_ros.planning.graded_mask import Robot, graded_mask
from conformal_ros.planning.keepout import keepout_mask


def warm_up(settings: Settings) -> None:
    topics = {
        "prediction_topics": ["/topic"],
        "prediction_types": [],
        "observation_topics": [],
        "observation_types": [],
        "track_fields.type": "none",
    }
    settings = settings.updated(topics)
    _run_all_kernels(settings)


def _frame_id(settings: Settings) -> str:
    return settings.target_frame or settings.fixed_frames[0]


def _empty_messages(settings: Settings) -> list[tuple[str, bytes]]:
    """One for each kind of reader. Even with no agents, every stage calls its kernels."""
    zeros: dict[str, tuple[Any, ...]] = {  # what follows the header
        PREDICTED_OBJECTS[0]: ("I", 0),
        "trajectory_msgs/msg/MultiDOFJointTrajectory": ("I", 0, 0),
        POSE: ("d", *[0] * 7),
    }
    return [
        (type_name, Writer().header(1, _frame_id(settings)).numbers(*rest).finish())
        for type_name, rest in zeros.items()
    ]


def _run_all_kernels(settings: Settings) -> None:
    pipeline = Pipeline(settings)
    for type_name, raw in _empty_messages(settings):
        pipeline.set_type("/topic", type_name, definitions)
        pipeline.receive("/topic", raw)
    frame_from_arrays(0, [], [])  # as for a prediction table
    best_of_lists(np.zeros(0), np.zeros(0), np.zeros(0, np.int64))
    if settings.calibration_file:
        add_score(pipeline.engine, 0, 0, 1.0)
    if settings.keepout_lead:
        if settings.robot_speed:
            graded_mask([], 1, Robot(0j, 1.0, 1.0), 1.0, 1.0, 1)
        else:
            keepout_mask([Regions(1, "", np.zeros(1, ROW))], 1.0, 1.0, 1, 1.0)

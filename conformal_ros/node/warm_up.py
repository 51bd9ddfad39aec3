"""Compile or load every kernel that the node can reach, so that no message waits for numba."""

from typing import Any

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.arrays import frame_from_arrays
from conformal_ros.core.data.regions import ROW, Regions
from conformal_ros.core.snapshot import add_score
from conformal_ros.messages.cdr import Writer
from conformal_ros.messages.readers import NAV_PATH, PREDICTED_OBJECTS
from conformal_ros.messages.track_formats import POSE
from conformal_ros.node.input_topic import definitions
from conformal_ros.pipeline import Pipeline
from conformal_ros.planning.books import touches
from conformal_ros.planning.counted import are_followers
from conformal_ros.planning.graded_mask import Robot, graded_mask
from conformal_ros.planning.keepout import keepout_mask
from conformal_ros.planning.lanes import Ego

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
        "plan_topic": "/plan" if settings.plan_topic else "",
    }
    pipeline = Pipeline(settings.updated(topics))
    for type_name, rest in _EMPTY.items():
        pipeline.set_type("/topic", type_name, definitions)
        pipeline.receive("/topic", Writer().header(1, settings.first_frame).numbers(*rest).finish())
    frame_from_arrays(0, [], [])  # as for a prediction table
    if settings.plan_topic:
        pipeline.set_type("/plan", NAV_PATH, definitions)
        plan = Writer().header(1, settings.first_frame).numbers("I", 1).header(0, "")
        pipeline.receive("/plan", plan.numbers("d", *[0] * 7).finish())
        pipeline.engine.restart()  # which closes the prediction for that lone pose
        outcomes = pipeline.engine.take_outcomes().reshape(-1, settings.steps + 1)
        touches(outcomes, np.zeros(1), np.zeros((1, 1, 3)), Ego())
        for tubes in outcomes, np.zeros((0, 2), ROW):
            are_followers(tubes, 0.0, np.zeros((1, 1, 3)), Ego())
    if settings.calibration_file:
        add_score(pipeline.engine, 0, 0, 1.0)
    if settings.keepout_lead:
        rows = np.zeros(2, ROW)
        rows["t"] = 0, 1
        if settings.robot_speed:
            graded_mask([Regions(1, "", rows)], 1, Robot(0j, 1.0, 1.0), 1.0, 1.0, 1)
        else:
            keepout_mask([Regions(1, "", rows)], 1.0, 1.0, 1, 1.0)

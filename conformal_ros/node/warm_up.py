"""Compile or load every kernel that the node can reach, so that no message waits for numba."""

import dataclasses

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.regions import ROW
from conformal_ros.core.snapshot import add_score
from conformal_ros.messages.cdr import Writer
from conformal_ros.messages.inputs import PREDICTED_OBJECTS
from conformal_ros.node.input_topic import deserialize
from conformal_ros.pipeline import Pipeline
from conformal_ros.planning.keepout import keepout_mask


def warm_up(settings: Settings) -> None:
    """Every stage calls its kernels even for a message with no agents."""
    topics = {
        "prediction_topics": ["/topic"],
        "prediction_types": [],
        "observation_topics": [],
        "observation_types": [],
    }
    pipeline = Pipeline(settings.updated(topics), deserialize)
    pipeline.set_type("/topic", PREDICTED_OBJECTS[0])
    no_objects = Writer().header(1, settings.fixed_frames[0]).numbers("I", 0).finish()
    regions = pipeline.receive("/topic", no_objects).regions
    if settings.calibration_file:
        add_score(pipeline.engine, 0, 0, 1.0)
    if settings.keepout_lead and regions:
        keepout_mask([dataclasses.replace(regions, rows=np.zeros(1, ROW))], 1.0, 1.0, 1, 1.0)

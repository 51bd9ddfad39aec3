"""Prints how many kernels are compiled or loaded in the node's warm-up, and how many after it."""

import gc

from numba.core.dispatcher import Dispatcher

from conformal_ros import Settings
from conformal_ros.messages.cloud import write_regions
from conformal_ros.messages.markers import write_markers
from conformal_ros.messages.readers import READERS
from conformal_ros.node.warm_up import warm_up
from conformal_ros.offline.recordings.definitions import known_definitions
from conformal_ros.pipeline import Pipeline
from conformal_ros.planning.keepout import keepout_mask
from conformal_ros.storage.calibration_file import Start
from support import plans, trackers, wire
from support.streams import crowd
from support.wire import encode


def work(settings, predicted, observed):
    pipeline, traffic = Pipeline(settings), crowd(4, 0 if "Cloud" in predicted else 20)
    for topic, kind in (("/p", predicted), ("/o", observed)):
        pipeline.set_type(topic, kind, known_definitions)
    for n in range(20):
        for topic, kind in pipeline.types.items():
            raw = encode(traffic if topic == "/p" else crowd(4, 2), n, kind)
            if regions := pipeline.receive(topic, raw).regions:
                write_regions(regions), write_markers(regions, 1)
                keepout_mask([regions], settings.keepout_lead, 2.0, settings.keepout_cells)
    Pipeline.from_file(Start(settings, pipeline.parts()))


def track(settings, kind):
    pipeline = Pipeline(settings.updated({"observation_topics": []}))
    pipeline.set_type("/p", kind, known_definitions)
    pipeline.set_type("/tf_static", trackers.TF, known_definitions)
    pipeline.receive("/tf_static", trackers.tf(0, ("map", "lidar", (1, 2, 0, 0, 0, 0, 1))))
    for n in range(20):
        raw = trackers.tracks(kind, 1 + n / 10, [trackers.Track(1, (n / 10, 0, 0))], "lidar")
        assert pipeline.receive("/p", raw).regions


def check_plans(settings):
    pipeline = Pipeline(settings.updated({"observation_topics": []}))
    for topic, kind in ("/p", wire.OBJECTS), ("/plan", plans.AUTOWARE), ("/tf", plans.TF):
        pipeline.set_type(topic, kind, known_definitions)
    for n in range(20):
        pipeline.receive("/tf", plans.transform(100 + n / 10, 0))
        pipeline.receive("/p", encode(crowd(4, 20), n, wire.OBJECTS))
        pipeline.receive("/plan", plans.plan(plans.AUTOWARE, 100 + n / 10, [0, 9], speeds=1.0))
    assert pipeline.plan_check.books.plans


def kernels():
    return sum(len(each.signatures) for each in gc.get_objects() if isinstance(each, Dispatcher))


if __name__ == "__main__":
    outputs = {"keepout_lead": 1, "grown_objects_lead": 1, "calibration_file": "c"}
    outputs |= {"plan_topic": "/plan"}
    settings = Settings(
        prediction_topics=["/p"], observation_topics=["/o"], modes="aps", horizon=1, **outputs
    )
    warm_up(settings)
    warm = kernels()
    for n, observed in enumerate([wire.TRACKED, wire.ODOMETRY, wire.POSE, *READERS]):
        work(settings, list(READERS)[n % len(READERS)], observed)
    for kind in trackers.TYPES:
        track(settings, kind)
    check_plans(settings)
    print(warm, kernels() - warm)

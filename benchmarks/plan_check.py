"""What the plan check, with its books, adds to a message of the standard load."""

import itertools
import struct
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.load import FILLING, SETTINGS, TOPIC, Load
from benchmarks.timing import HEADER, slower
from conformal_ros.messages.cloud import write_regions
from conformal_ros.offline.recordings.definitions import known_definitions
from conformal_ros.pipeline import Pipeline
from support import plans, wire

FRAMES = 100  # in a turn
CAR = {"plan_topic": "/plan", "robot_length": 4.9, "robot_width": 1.9, "robot_offset": 1.3}
CAR |= {"plan_timeout": 0}


def stretches(settings: dict[str, object], every: int) -> Iterator[float]:
    """Mean CPU seconds a message, with a plan for `every` so many.

    A car drives through the middle of the crowd, with a plan of 200 points at 10 m/s. It takes
    means, since outcomes come in bursts while the engine waits for an agent that has left.
    """
    load, pipeline = Load(), Pipeline(SETTINGS.updated(settings))
    for topic, kind in (TOPIC, wire.OBJECTS), ("/tf", plans.TF), ("/plan", plans.AUTOWARE):
        if settings or topic != "/plan":
            pipeline.set_type(topic, kind, known_definitions)
    way = bytearray(plans.plan(plans.AUTOWARE, 0, np.arange(-5, 195), speeds=10.0, frame_id="odom"))
    while True:
        spent = 0.0
        for _ in range(FRAMES):
            objects = load.objects(scene := load.next_scene())
            middle = complex(np.median(scene.places.real), np.median(scene.places.imag))
            for child in "odom", "base_link":
                pipeline.receive("/tf", plans.transform(scene.stamp / 1e9, middle - 25, 0, child))
            struct.pack_into("<iI", way, 4, *divmod(scene.stamp, 10**9))
            start = time.thread_time()
            write_regions(pipeline.receive(TOPIC, objects).regions)
            if settings and (load.frame - 1) % every == 0:
                assert pipeline.receive("/plan", bytes(way)).check
            spent += time.thread_time() - start
        yield spent / FRAMES


def measure() -> list[list[str]]:
    """The machine's speed drifts, so the three take turns."""
    turns = zip(stretches({}, 1), stretches(CAR, 10**9), stretches(CAR, 1), strict=True)
    filled = itertools.islice(turns, FILLING // FRAMES, FILLING // FRAMES + 15)
    without, one, two = np.median(list(filled), axis=0)
    return [
        HEADER,
        slower("A message, with one plan checked and judged", one, "no plan check", without),
        slower("A message and a new plan, so two of each", two, "no plan check", without),
    ]

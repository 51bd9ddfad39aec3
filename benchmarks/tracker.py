"""A tracker's 100 tracks in a moving sensor's frame, against the standard Autoware load."""

import time

import numpy as np

from benchmarks.load import FILLING, SETTINGS, TOPIC, Bounder, Load
from benchmarks.timing import HEADER, slower
from conformal_ros.messages.cloud import write_regions
from conformal_ros.offline.recordings.definitions import known_definitions
from conformal_ros.pipeline import Pipeline
from conformal_ros.traffic.motion import RATE, noise, wanderers
from support import trackers

FRAMES, AGENTS = FILLING + 300, 100
WALKS = np.arange(AGENTS) % 2 == 1


def median_answers(type_name: str) -> tuple[float, float]:
    """Seconds for the tracks with one message of TF, and for the standard load, taken in turns."""
    pipeline, standard = Pipeline(SETTINGS), Bounder(load := Load())
    for topic, kind in ((TOPIC, type_name), ("/tf", trackers.TF), ("/tf_static", trackers.TF)):
        pipeline.set_type(topic, kind, known_definitions)
    pipeline.receive("/tf_static", trackers.tf(0, ("base_link", "lidar", (0, 0, 1, 0, 0, 0, 1))))
    motion = wanderers(FRAMES // RATE, AGENTS, 0.19, 0, speed=np.where(WALKS, 1.4, 10))
    places = motion.places - motion.places[0] + 50 * noise(np.random.default_rng(0), AGENTS)
    messages = []
    for n in range(FRAMES):
        now, states = 1 + n / RATE, zip(places[n] - n / RATE, motion.velocities[n], strict=True)
        tracks = [
            trackers.Track(i, (p.real, p.imag, 0), (v.real, v.imag, 0), car=not WALKS[i])
            for i, (p, v) in enumerate(states)
        ]
        link = ("odom", "base_link", (now + 0.03, 0, 0, 0, 0, 0, 1))
        messages.append(
            (trackers.tf(now + 0.03, link), trackers.tracks(type_name, now, tracks, "lidar"))
        )
    pipeline.receive("/tf", trackers.tf(0.9, ("odom", "base_link", (0.9, 0, 0, 0, 0, 0, 1))))
    spent = []
    for transform, raw in messages:
        objects, started = load.next(), time.perf_counter()
        pipeline.receive("/tf", transform)
        write_regions(pipeline.receive(TOPIC, raw).regions)
        between = time.perf_counter()
        standard.answer(objects)
        spent.append((between - started, time.perf_counter() - between))
    return tuple(np.median(spent[FILLING:], axis=0))


def measure() -> list[list[str]]:
    rows = [HEADER]
    for type_name in (trackers.DETECTIONS, trackers.OBSTACLES, trackers.TYPES[0], trackers.MARKERS):
        ours, theirs = median_answers(type_name)
        name = type_name.rpartition("/")[2]
        rows.append(slower(f"100 tracks as `{name}`, with TF", ours, "the standard load", theirs))
    return rows

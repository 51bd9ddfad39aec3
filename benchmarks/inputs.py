"""Every input, from its bytes to the bytes of its regions, at 10, 100 and 1,000 agents."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from rclpy.serialization import deserialize_message
from trajectory_msgs.msg import MultiDOFJointTrajectory

from benchmarks import formats
from benchmarks.load import CROWDS, SETTINGS, TOPIC, Load, Scene, filling
from benchmarks.timing import duration
from conformal_ros import Engine, frame_from_arrays
from conformal_ros.messages.cloud import write_regions
from conformal_ros.offline.recordings.definitions import known_definitions
from conformal_ros.pipeline import Pipeline
from support import trackers, wire

ROUNDS, FRAMES = 20, 8  # the inputs take turns, since the machine's speed drifts
OBJECTS = "Autoware's `PredictedObjects`"


class Input(NamedTuple):
    encode: Callable[[Scene], Any]  # not timed
    answer: Callable[[Any], object]
    reference: Callable[[Any], object] | None = None  # or else Autoware's objects


def pipeline_for(type_name: str) -> Pipeline:
    pipeline = Pipeline(SETTINGS)
    pipeline.set_type(TOPIC, type_name, known_definitions)
    return pipeline


def predictions(type_name: str, encode: formats.Encoder) -> Input:
    pipeline = pipeline_for(type_name)
    return Input(encode, lambda raw: write_regions(pipeline.receive(TOPIC, raw).regions))


def trajectory(agents: int, velocities: bool) -> Input:
    ours = predictions(wire.TRAJECTORY, formats.trajectory(agents, velocities))
    return ours._replace(reference=lambda raw: deserialize_message(raw, MultiDOFJointTrajectory))


def tracks(type_name: str, walks: np.ndarray) -> Input:
    """Each message comes with one of TF, and is placed between that and the one before."""
    pipeline, encode = pipeline_for(type_name), formats.tracks(type_name, walks)
    for topic, raw in (("/tf_static", formats.LIDAR), ("/tf", formats.robot(0))):
        pipeline.set_type(topic, trackers.TF, known_definitions)
        pipeline.receive(topic, raw)

    def answer(messages: tuple[bytes, bytes]) -> bytes:
        pipeline.receive("/tf", messages[0])
        return write_regions(pipeline.receive(TOPIC, messages[1]).regions)

    return Input(lambda scene: (formats.robot(scene.stamp + 3 * 10**7), encode(scene)), answer)


def python_arrays(walks: np.ndarray) -> Input:
    engine = Engine(SETTINGS)
    return Input(
        lambda scene: {"time": scene.stamp / 1e9, **formats.arrays(walks, scene)},
        lambda arguments: engine.step(frame_from_arrays(**arguments)),
    )


def inputs(load: Load) -> dict[str, Input]:
    walks, agents = load.walks, len(load.walks)
    return {
        OBJECTS: predictions(wire.OBJECTS, load.objects),
        "The prediction table": predictions(wire.CLOUD, formats.table(walks)),
        "The same, rows shuffled": predictions(wire.CLOUD, formats.table(walks, shuffled=True)),
        "`frame_from_arrays` and `Engine.step`": python_arrays(walks),
        "`MultiDOFJointTrajectory`": trajectory(agents, velocities=False),
        "The same, with velocities": trajectory(agents, velocities=True),
        "One `Path`, so one agent": predictions(wire.PATH, formats.path()),
        **{f"`{kind.rpartition('/')[2]}` and TF": tracks(kind, walks) for kind in trackers.TYPES},
    }


def cpu_seconds(work: Callable[[Any], object], message: object) -> float:
    start = time.thread_time()
    work(message)
    return time.thread_time() - start


def medians(agents: int, compared: bool) -> dict[str, tuple[float, float | None]]:
    """CPU seconds for each input, and for its own reference if it has one and is `compared`."""
    load = Load(agents)
    cases = inputs(load)
    for _ in range(filling(agents)):
        scene = load.next_scene()
        for case in cases.values():
            case.answer(case.encode(scene))
    ours, theirs = ({name: [] for name in cases} for _ in range(2))
    for _ in range(ROUNDS):
        scenes = [load.next_scene() for _ in range(FRAMES)]
        for name, (encode, answer, reference) in cases.items():
            messages = [encode(scene) for scene in scenes]
            ours[name] += [cpu_seconds(answer, message) for message in messages]
            if reference and compared:
                theirs[name].append(cpu_seconds(reference, messages[-1]))
    return {n: (np.median(ours[n]), np.median(theirs[n]) if theirs[n] else None) for n in cases}


def measure() -> list[list[str]]:
    times = {agents: medians(agents, compared=agents == 100) for agents in CROWDS}
    rows = [["Input", *(f"{agents:,} agents" for agents in CROWDS), "At 100 agents"]]
    for name, (ours, theirs) in times[100].items():
        if theirs:
            ratio = f"{theirs / ours:.0f} times faster than rclpy deserialising, {duration(theirs)}"
        else:
            ratio = f"{ours / times[100][OBJECTS][0]:.2f} times Autoware's"
        rows.append([name, *(duration(times[agents][name][0]) for agents in CROWDS), ratio])
    return rows

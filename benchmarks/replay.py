"""`conformal-ros replay` as a whole process, on a short bag and a long one, against the node."""

import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import formats, process
from benchmarks.inputs import pipeline_for
from benchmarks.load import TOPIC, Load, filling
from benchmarks.process import Cost
from benchmarks.timing import duration
from conformal_ros.core.data.arrays import prediction_columns
from conformal_ros.messages.cloud import write_regions
from conformal_ros.traffic.motion import RATE
from support import wire

BAGS = (  # type, agents, and the seconds of the short bag and of the long one
    (wire.OBJECTS, 100, 60, 600),
    (wire.CLOUD, 100, 60, 3600),
    (wire.OBJECTS, 10, 60, 1200),
    (wire.OBJECTS, 1000, 15, 60),
)
NAMES = {wire.OBJECTS: "`PredictedObjects`", wire.CLOUD: "Tracks, as a table"}


def tracks(load: Load) -> bytes:
    scene = load.next_scene()
    arrays = formats.arrays(load.walks, scene) | {"paths": None, "probabilities": None}
    return wire.cloud(scene.stamp / 1e9, prediction_columns(**arrays))


def messages(type_name: str, agents: int) -> Callable[[], bytes]:
    load = Load(agents)
    return load.next if type_name == wire.OBJECTS else functools.partial(tracks, load)


def write_bag(folder: Path, type_name: str, agents: int, seconds: int) -> Path:
    following = messages(type_name, agents)
    return wire.write_bag(folder, ((TOPIC, type_name, following()) for _ in range(seconds * RATE)))


def replay_cost(type_name: str, agents: int, seconds: int) -> tuple[Cost, float]:
    """And the megabytes of the report."""
    with tempfile.TemporaryDirectory() as folder:
        bag = write_bag(Path(folder, "bag"), type_name, agents, seconds)
        cost = process.conformal_ros("replay", bag, "--out", Path(folder, "out"))
        return cost, Path(folder, "out/report.html").stat().st_size / 1e6


def node_seconds(type_name: str, agents: int) -> float:
    """The mean for a message, from bytes to bytes."""
    pipeline, following, spent = pipeline_for(type_name), messages(type_name, agents), []
    for _ in range(filling(agents) + 100_000 // max(agents, 100)):
        raw, start = following(), time.perf_counter()
        write_regions(pipeline.receive(TOPIC, raw).regions)
        spent.append(time.perf_counter() - start)
    return float(np.mean(spent[filling(agents) :]))


def measure() -> list[list[str]]:
    for type_name in NAMES:  # to fill the kernel cache
        replay_cost(type_name, 10, 10)
    rows = [["Bag", "Agents", "Lengths", "Replay", "Peak memory", "A further frame", "The node"]]
    rows[0].append("Report")
    for type_name, agents, *lengths in BAGS:
        (short, _), (long, report) = (
            replay_cost(type_name, agents, seconds) for seconds in lengths
        )
        further = (long.seconds - short.seconds) / (RATE * (lengths[1] - lengths[0]))
        node = node_seconds(type_name, agents)
        rows.append(
            [
                *(NAMES[type_name], f"{agents:,}", "{} s; {:,} s".format(*lengths)),
                f"{duration(short.seconds)}; {duration(long.seconds)}",
                f"{short.megabytes:.0f} MB; {long.megabytes:.0f} MB",
                f"{duration(further)}, {further / node:.1f} times",
                duration(node),
                f"{report:.1f} MB",
            ]
        )
    return rows

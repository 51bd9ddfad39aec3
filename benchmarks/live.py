"""The node as a process, over shared-memory DDS."""

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil
import rclpy

from benchmarks.load import FILLING, Bounder, Load
from benchmarks.timing import HEADER, slower
from support import type_support, wire
from support.needs import ROOT
from support.rig import Rig

IDLE = [sys.executable, str(Path(__file__).with_name("idle_node.py"))]
REST = 2  # seconds between starts, for the last process to leave the graph
PARAMETERS = {"horizon": 5, "prediction_topics": "objects", "prediction_types": wire.OBJECTS}


def round_trips(folder: Path, ends: Iterable[int], **parameters: object) -> Iterator[tuple]:
    """Up to each frame in `ends`: our median, the idle node's, and then our resident bytes.

    The two are asked in turns, and go first in turns, so that both meet the same conditions.
    """
    (folder / "reply").write_bytes(Bounder(load := Load()).answer(load.next()))
    with Rig(folder) as ours, Rig(folder) as idle:
        ours.start(env=type_support.environment(), **PARAMETERS, **parameters)
        idle.start(
            command=[*IDLE, "reply", wire.OBJECTS, "objects"], env=type_support.environment()
        )
        publishers = {rig: rig.publisher(wire.OBJECTS, "objects") for rig in (ours, idle)}
        load = Load()
        for end in ends:
            times = {ours: [], idle: []}
            while load.frame < end:
                raw = load.next()
                for rig in (ours, idle) if load.frame % 2 else (idle, ours):
                    time.sleep(0.002)  # so that the node is waiting, as it is at 10 Hz
                    start = time.perf_counter()
                    rig.ask(publishers[rig], raw)
                    times[rig].append(time.perf_counter() - start)
                    rig.tables.clear()
            memory = psutil.Process(ours.process.pid).memory_info().rss
            yield *map(statistics.median, times.values()), memory


def first_region(folder: Path, **variables: str) -> float:
    """With a publisher that is already there, at 50 Hz."""
    time.sleep(REST)
    with Rig(folder) as rig:
        publisher = rig.peer.create_publisher(
            type_support.messages().PredictedObjects, "objects", 1
        )
        raw = wire.objects(1, [wire.agent("a", 0, [])])
        start = time.perf_counter()
        rig.start(env=type_support.environment() | variables, **PARAMETERS)
        rig.wait(lambda: rig.tables or publisher.publish(raw))
        return time.perf_counter() - start


def bare_start() -> float:
    time.sleep(REST)
    start = time.perf_counter()
    with subprocess.Popen(IDLE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.readline()
        return time.perf_counter() - start


def measure() -> list[list[str]]:
    type_support.messages()
    compileall.compile_dir(ROOT / "conformal_ros", quiet=1)  # as installing does
    rclpy.init()
    with tempfile.TemporaryDirectory() as folder:
        _, (ours, idle, memory) = round_trips(Path(folder), [FILLING, FILLING + 2000])
        starts = [(first_region(Path(folder)), bare_start()) for _ in range(7)]
    rclpy.shutdown()
    first, bare = map(statistics.median, zip(*starts, strict=True))
    return [
        HEADER,
        slower("Round trip over DDS, median", ours, "a raw node that does no work", idle),
        slower("Start to first region, kernels cached", first, "rclpy, numba and a node", bare),
        ["The node's resident memory", f"{memory / 1e6:.0f} MB", "", ""],
    ]

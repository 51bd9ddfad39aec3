"""One nav_msgs/Path topic for each agent, at 10 Hz, through the node as a process."""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import rclpy
from nav_msgs.msg import Path as PathMessage
from sensor_msgs.msg import PointCloud2

from benchmarks.live import IDLE
from benchmarks.timing import HEADER, slower
from conformal_ros import Settings
from conformal_ros.messages.cloud import write_regions
from conformal_ros.offline.recordings.definitions import known_definitions
from conformal_ros.pipeline import Pipeline
from conformal_ros.traffic.motion import RATE, wanderers
from support import wire
from support.rig import Rig

COUNTS = (10, 100)
HORIZON = 5
SETTLING, TURN, TURNS = 100, 50, 4  # frames before measuring; frames in a turn; turns for each node
_TIMES = 0.5 * np.arange(31)


def paths(count: int, frames: int) -> Iterator[list[bytes]]:
    """Each frame's messages, patched into one template."""
    mark = 12345.678  # shows where the template has positions
    poses = [{"header": wire.header(0), "pose": wire.pose(mark)}] * len(_TIMES)
    raw = bytearray(wire.serialise(wire.PATH, {"header": wire.header(0), "poses": poses}))
    f64, i32 = np.frombuffer(raw, "<f8", offset=4), np.frombuffer(raw, "<i4", offset=4)
    xs = np.flatnonzero(f64 == mark)
    stamps = np.array([n for n in range(len(i32)) if raw[4 * n + 16 :].startswith(b"map")])
    motion = wanderers(frames // RATE + 1, count, 0.19, 0)
    for n in range(frames):
        nanoseconds = np.round(1e9 * (1 + n / RATE + np.append(0, _TIMES))).astype(int)
        i32[stamps], i32[stamps + 1] = np.divmod(nanoseconds, 10**9)
        messages = []
        for points in motion.places[n, :, None] + motion.velocities[n, :, None] * _TIMES:
            f64[xs], f64[xs + 1] = points.real, points.imag
            messages.append(bytes(raw))
        yield messages


def reply() -> bytes:
    pipeline = Pipeline(Settings(horizon=HORIZON, prediction_topics=["/path"]))
    pipeline.set_type("/path", wire.PATH, known_definitions)
    return write_regions(pipeline.receive("/path", next(paths(1, 1))[0]).regions)


class Sender:
    """Publishes every topic's message at once, and waits for all the answers before the next."""

    def __init__(self, rig: Rig, topics: list[str]) -> None:
        self._rig, self._frames = rig, paths(len(topics), SETTLING + TURN * TURNS)
        self._publishers = [rig.peer.create_publisher(PathMessage, t, 10) for t in topics]
        self._answers, self.process = [], psutil.Process(rig.process.pid)
        outputs = [f"{rig.namespace}/conformal/regions{rig.namespace}/{t}" for t in topics]
        for output in outputs:
            rig.peer.create_subscription(PointCloud2, output, self._answers.append, 10, raw=True)
        rig.wait(lambda: all(p.get_subscription_count() for p in self._publishers))
        rig.wait(lambda: all(map(rig.peer.count_publishers, outputs)))
        rig.settle()

    def send(self, frames: int) -> float:
        """The CPU time of all the node's threads, for a frame."""
        before = sum(self.process.cpu_times()[:2])
        for _ in range(frames):
            due = time.monotonic() + 1 / RATE
            for publisher, raw in zip(self._publishers, next(self._frames), strict=True):
                publisher.publish(raw)
            self._rig.wait(lambda: len(self._answers) == len(self._publishers), 30)
            self._answers.clear()
            time.sleep(max(due - time.monotonic(), 0))
        return (sum(self.process.cpu_times()[:2]) - before) / frames


def compare(folder: Path, count: int) -> list[list[str]]:
    (folder / "reply").write_bytes(reply())
    topics = [f"path{n}" for n in range(count)]
    with contextlib.ExitStack() as stack:
        ours, idle = (stack.enter_context(Rig(folder)) for _ in range(2))
        ours.start(horizon=HORIZON, prediction_topics=f"[{','.join(topics)}]", input_timeout=600)
        idle.start(command=[*IDLE, "reply", wire.PATH, *topics])
        senders = [Sender(rig, topics) for rig in (ours, idle)]
        for sender in senders:
            sender.send(SETTLING)
        seconds = np.mean([[sender.send(TURN) for sender in senders] for _ in range(TURNS)], axis=0)
        memory = [f"{sender.process.memory_info().rss / 1e6:.0f} MB" for sender in senders]
    what, reference = f"{count} `Path` topics", "a raw node that does no work"
    return [
        slower(f"{what}, CPU time for a frame", seconds[0], reference, seconds[1]),
        [f"{what}, resident memory", memory[0], f"{reference}: {memory[1]}", ""],
    ]


def measure() -> list[list[str]]:
    rclpy.init()
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for count in COUNTS for row in compare(Path(folder), count)]
    rclpy.shutdown()
    return [HEADER, *rows]

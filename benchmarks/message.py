"""From a message's bytes to its table's bytes."""

import gc
import time

import numpy as np
from rclpy.serialization import deserialize_message

from benchmarks.load import Bounder, Load
from benchmarks.timing import HEADER, faster, median_seconds, slower
from support import type_support


def times(agents: int, frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Wall and thread CPU seconds for each frame."""
    load = Load(agents)
    bounder, spent = Bounder(load), np.empty((frames, 2))
    gc.freeze()  # as the node does
    for frame in range(frames):
        raw = load.next()
        wall, cpu = time.perf_counter(), time.thread_time()
        bounder.answer(raw)
        spent[frame] = time.perf_counter() - wall, time.thread_time() - cpu
    return spent[:, 0], spent[:, 1]


def measure() -> list[list[str]]:
    raw, kind = Load().next(), type_support.messages().PredictedObjects
    (wall, cpu), crowded = times(100, 20_000), times(1000, 500)[0]
    theirs = median_seconds(lambda: deserialize_message(raw, kind), 40)
    tail = "The same, 99.9th percentile of 20,000 frames, in thread CPU time"
    return [
        HEADER,
        faster("Bytes in to bytes out, median", np.median(wall), "rclpy deserialising", theirs),
        slower(tail, np.quantile(cpu, 0.999), "its median", np.median(cpu)),
        slower("1,000 agents", np.median(crowded), "100 agents", np.median(wall)),
    ]

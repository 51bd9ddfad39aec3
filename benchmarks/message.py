"""From a message's bytes to its table's bytes."""

import gc
import time
from collections.abc import Iterator

import numpy as np
from rclpy.serialization import deserialize_message

from benchmarks.load import Bounder, Load
from benchmarks.timing import HEADER, faster, median_seconds, slower
from support import type_support


def times(agents: int, stretches: int, frames: int) -> Iterator[np.ndarray]:
    """For each stretch, wall and thread CPU seconds for each frame."""
    bounder = Bounder(load := Load(agents))
    gc.freeze()  # as the node does
    for _ in range(stretches):
        spent = np.empty((2, frames))
        for frame in range(frames):
            raw = load.next()
            wall, cpu = time.perf_counter(), time.thread_time()
            bounder.answer(raw)
            spent[:, frame] = time.perf_counter() - wall, time.thread_time() - cpu
        yield spent


def measure() -> list[list[str]]:
    raw, kind = Load().next(), type_support.messages().PredictedObjects
    # The machine's speed drifts, so the reference is timed between stretches of ours.
    rounds = [
        (median_seconds(lambda: deserialize_message(raw, kind), 3), *stretch)
        for stretch in times(100, 20, 1000)
    ]
    references, wall, cpu = map(np.array, zip(*rounds, strict=True))
    theirs, crowded = np.median(references), next(times(1000, 1, 500))[0]
    tail = "The same, 99.9th percentile of 20,000 frames, in thread CPU time"
    return [
        HEADER,
        faster("Bytes in to bytes out, median", np.median(wall), "rclpy deserialising", theirs),
        slower(tail, np.quantile(cpu, 0.999), "its median", np.median(cpu)),
        slower("1,000 agents", np.median(crowded), "100 agents", np.median(wall)),
    ]

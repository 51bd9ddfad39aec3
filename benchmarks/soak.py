"""A simulated hour through the real node, with 100 agents and a new id every 0.3 s."""

import statistics
import tempfile
import time
from pathlib import Path

import psutil
import rclpy

from benchmarks.live import PARAMETERS
from benchmarks.load import FILLING, Load
from benchmarks.timing import duration
from support import type_support, wire
from support.rig import Rig


def measure() -> list[list[str]]:
    type_support.messages()
    rclpy.init()
    rows, load, filled = (
        [["Simulated minutes", "Resident memory", "Growth", "Median round trip"]],
        Load(),
        None,
    )
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        rig.start(
            env=type_support.environment(), calibration_file="soak.npz", save_period=2, **PARAMETERS
        )
        publisher = rig.publisher(wire.OBJECTS, "objects")
        for end in (3 * FILLING, *range(6000, 36001, 6000)):
            times = []
            while load.frame < end:
                raw, start = load.next(), time.perf_counter()
                rig.ask(publisher, raw)
                times.append(time.perf_counter() - start)
                rig.tables.clear()
            memory = psutil.Process(rig.process.pid).memory_info().rss
            filled = filled or memory
            growth = f"{memory / filled - 1:+.1%}"
            rows.append(
                [
                    f"{end / 600:g}",
                    f"{memory / 1e6:.0f} MB",
                    growth,
                    duration(statistics.median(times)),
                ]
            )
    rclpy.shutdown()
    return rows

"""A simulated hour through the real node, with 100 agents and a new id every 0.3 s."""

import tempfile
from pathlib import Path

import rclpy

from benchmarks.live import round_trips
from benchmarks.load import FILLING
from benchmarks.timing import duration
from support import type_support

ENDS = (3 * FILLING, *range(6000, 36001, 6000))  # frames


def measure() -> list[list[str]]:
    type_support.messages()
    rclpy.init()
    with tempfile.TemporaryDirectory() as folder:
        stages = list(round_trips(Path(folder), ENDS, calibration_file="soak.npz", save_period=2))
    rclpy.shutdown()
    rows = [["Simulated minutes", "Memory", "Growth", "Median round trip", "Times the idle node's"]]
    for end, (ours, idle, memory) in zip(ENDS, stages, strict=True):
        size = f"{memory / 1e6:.0f} MB", f"{memory / stages[0][2] - 1:+.1%}"
        rows.append([f"{end / 600:g}", *size, duration(ours), f"{ours / idle:.2f}"])
    return rows

"""Every output for the standard load, and the planner's reading of the table."""

import time

import numpy as np
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import PointCloud2

from benchmarks.load import CROWDS, SETTINGS, TOPIC, Load, filling
from benchmarks.timing import duration
from conformal_ros.messages.cloud import read_regions, write_regions
from conformal_ros.messages.markers import write_agents, write_markers
from conformal_ros.offline.recordings.definitions import known_definitions
from conformal_ros.pipeline import Pipeline
from support import wire

FRAMES = 100
OUTPUTS = (
    "The table",
    "Markers",
    "The agents as markers, in a replay",
    "Grown objects, with their own engine",
    "rclpy deserialising the table",
    "`read_regions` after that",
)


def medians(agents: int) -> np.ndarray:
    """For each output, CPU seconds and bytes."""
    load, spent = Load(agents), []
    plain, growing = Pipeline(SETTINGS), Pipeline(SETTINGS.updated({"grown_objects_lead": 3.0}))
    for pipeline in (plain, growing):
        pipeline.set_type(TOPIC, wire.OBJECTS, known_definitions)
    for _ in range(filling(agents)):
        plain.receive(TOPIC, raw := load.next())
        growing.receive(TOPIC, raw)

    def timed(work, *arguments):
        start = time.thread_time()
        return work(*arguments), time.thread_time() - start

    for _ in range(FRAMES):
        answer, bounding = timed(plain.receive, TOPIC, raw := load.next())
        table, writing = timed(write_regions, answer.regions)
        markers, drawing = timed(write_markers, answer.regions, 10**9)
        bodies, sketching = timed(write_agents, answer.regions, answer.frame, 10**9)
        both, with_growth = timed(growing.receive, TOPIC, raw)
        cloud, deserialising = timed(deserialize_message, table, PointCloud2)
        _, reading = timed(read_regions, cloud)
        seconds = writing, drawing, sketching, with_growth - bounding, deserialising, reading
        spent.append([seconds, (len(table), len(markers), len(bodies), len(both.grown), 0, 0)])
    return np.median(spent, axis=0).T


def measure() -> list[list[str]]:
    columns = [
        [duration(seconds) + f", {size / 1e3:,.0f} kB" * bool(size) for seconds, size in medians(n)]
        for n in CROWDS
    ]
    header = ["Output", *(f"{agents:,} agents" for agents in CROWDS)]
    return [header, *map(list, zip(OUTPUTS, *columns, strict=True))]

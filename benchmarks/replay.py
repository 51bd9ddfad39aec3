"""`conformal-ros replay` as a whole process, against rosbags merely deserialising the same bag."""

import tempfile
from pathlib import Path

from benchmarks import formats, process
from benchmarks.load import TOPIC, Load
from benchmarks.process import Cost
from benchmarks.timing import duration
from conformal_ros.traffic.motion import RATE
from support import wire

ROSBAGS = """import sys, pathlib, rosbags.highlevel
with rosbags.highlevel.AnyReader([pathlib.Path(sys.argv[1])]) as bag:
    for connection, _, raw in bag.messages():
        bag.deserialize(raw, connection.msgtype)"""
BAGS = (  # type, agents, seconds
    (wire.OBJECTS, 100, 600),
    (wire.OBJECTS, 100, 60),
    (wire.OBJECTS, 100, 10),
    (wire.OBJECTS, 10, 300),
    (wire.OBJECTS, 1000, 15),
    (wire.TRAJECTORY, 100, 300),
)


def write_bag(folder: Path, type_name: str, agents: int, seconds: int) -> Path:
    load = Load(agents)
    encode = load.objects if type_name == wire.OBJECTS else formats.trajectory(agents, False)
    messages = ((TOPIC, type_name, encode(load.next_scene())) for _ in range(seconds * RATE))
    return wire.write_bag(folder, messages)


def costs(type_name: str, agents: int, seconds: int) -> tuple[Cost, Cost]:
    """Ours, and the reference's."""
    with tempfile.TemporaryDirectory() as folder:
        bag = write_bag(Path(folder, "bag"), type_name, agents, seconds)
        ours = process.conformal_ros("replay", bag, "--out", Path(folder, "out"))
        return ours, process.python(ROSBAGS, bag)


def measure() -> list[list[str]]:
    for type_name in (wire.OBJECTS, wire.TRAJECTORY):  # to fill the kernel cache
        costs(type_name, 10, 10)
    rows = [["Bag", "Agents", "Length", "Replay", "Peak memory", "rosbags", "Ratio"]]
    for type_name, agents, seconds in BAGS:
        ours, theirs = costs(type_name, agents, seconds)
        bag = [f"`{type_name.rpartition('/')[2]}`", f"{agents:,}", f"{seconds} s"]
        figures = [duration(ours.seconds), f"{ours.megabytes:.0f} MB", duration(theirs.seconds)]
        rows.append([*bag, *figures, f"{theirs.seconds / ours.seconds:.1f} times as fast"])
    return rows

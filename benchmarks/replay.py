"""`conformal-ros replay` as a whole process, on bags of one and of ten minutes (4 GB)."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.load import TOPIC, Load
from benchmarks.timing import HEADER, faster, slower
from support import wire

# Each prints its own peak memory: the figure that a parent can read includes the parent's.
PEAK = "print(next(n.split()[1] for n in open('/proc/self/status') if 'VmHWM' in n))"
OURS = f"import sys; from conformal_ros.cli import main; assert not main(sys.argv[1:]); {PEAK}"
ROSBAGS = f"""import sys, pathlib, rosbags.highlevel
with rosbags.highlevel.AnyReader([pathlib.Path(sys.argv[1])]) as bag:
    for connection, _, raw in bag.messages():
        bag.deserialize(raw, connection.msgtype)
{PEAK}"""


def timed(program: str, *arguments: object) -> tuple[float, float]:
    """Seconds, and peak resident megabytes."""
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", program, *map(str, arguments)])
    return time.perf_counter() - start, int(output.split()[-1]) / 1000


def measure() -> list[list[str]]:
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        for frames in (60, 600, 6000):  # the first only fills the kernel cache
            load, bag = Load(), Path(folder, f"bag_{frames}")
            wire.write_bag(bag, ((TOPIC, wire.OBJECTS, load.next()) for _ in range(frames)))
            runs.append(timed(OURS, "replay", bag, "--out", f"{bag}_out", "-p", "horizon:=5"))
        theirs, _ = timed(ROSBAGS, bag)
    _, (short, small), (long, large) = runs
    return [
        HEADER,
        faster("Replay of a 10-minute bag", long, "rosbags deserialising it", theirs),
        slower("The same", long, "a 1-minute bag", short),
        [
            "Its peak memory",
            f"{large:.0f} MB",
            f"a 1-minute bag: {small:.0f} MB",
            f"{large / small:.2f} times",
        ],
    ]

"""What the C++ header's `risks` costs Nav2's MPPI: 2,000 trajectories of 56 poses."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import duration
from support.needs import ROOT

PEOPLE = 20
STRIDE = 4  # the critic judges every fourth pose among pedestrians


def measure() -> list[list[str]]:
    rows = [["Robot", "One distant person", "Each further distant one", "Each nearby one"]]
    headers = [ROOT / "include", *Path(sys.prefix, "include").glob("*/")]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "header")
        flags = ["-std=c++17", "-O3", "-ffast-math", *(f"-I{path}" for path in headers)]
        subprocess.run(["c++", *flags, ROOT / "benchmarks/header.cpp", "-o", program], check=True)

        def seconds(*numbers: int) -> float:
            return float(subprocess.check_output([program, *map(str, numbers)]).split()[0])

        for is_box, name in enumerate(("Round", "A box")):
            alone = seconds(is_box, 1, 100, STRIDE)
            distant = (seconds(is_box, 10_001, 100, STRIDE) - alone) / 10_000
            nearby = (seconds(is_box, PEOPLE, 0, STRIDE) - alone) / PEOPLE
            rows.append([name, *map(duration, (alone, distant, nearby))])
    return rows

"""The node's first start, with every kernel still to compile, beside that of release 0.1.0."""

import statistics
import subprocess
import tempfile
from pathlib import Path

import rclpy

from benchmarks.live import first_region
from benchmarks.timing import HEADER, slower
from support import type_support
from support.needs import ROOT

RELEASE = "4e72c8b"


def cold_start(folder: Path) -> float:
    """The node runs in `folder`, so a package in there takes the place of ours."""
    with tempfile.TemporaryDirectory() as cache:
        return first_region(folder, NUMBA_CACHE_DIR=cache)


def measure() -> list[list[str]]:
    type_support.messages()
    archive = subprocess.check_output(["git", "archive", RELEASE, "conformal_ros"], cwd=ROOT)
    rclpy.init()
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryDirectory() as released:
        subprocess.run(["tar", "-x"], input=archive, cwd=released, check=True)
        starts = [(cold_start(Path(empty)), cold_start(Path(released))) for _ in range(3)]
    rclpy.shutdown()
    ours, theirs = map(statistics.median, zip(*starts, strict=True))
    return [HEADER, slower("Start to first region, compiling", ours, "release 0.1.0", theirs)]

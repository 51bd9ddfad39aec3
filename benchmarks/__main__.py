"""python -m benchmarks [NAME...] prints a Markdown table for each benchmark."""

import importlib
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

from conformal_ros.demo.host import stay_on_this_host

NAMES = (
    "quantile",
    "message",
    "inputs",
    "outputs",
    "plan_check",
    "live",
    "first_start",
    "topics",
    "drawing",
    "replay",
    "commands",
    "soak",
    "surrogate",
    "reader",
    "header",
    "crowd",
    "limits",
    "tightness",
    "ablation",
    "grown",
)
ON_REQUEST = ("nav2",)  # it needs Nav2


def main(names: list[str]) -> None:
    if unknown := set(names) - {*NAMES, *ON_REQUEST}:
        sys.exit(f"no benchmark {min(unknown)}; there are: {', '.join(NAMES + ON_REQUEST)}")
    stay_on_this_host()
    processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(
        f"{name} {version(name)}" for name in ("numba", "numpy", "rclpy", "rosbags")
    )
    print(f"{len(processors)} x {min(processors, default=platform.machine())}")
    print(f"Python {platform.python_version()}, {versions}")
    for name in names or NAMES:
        header, *rows = importlib.import_module(f"benchmarks.{name}").measure()
        print(f"\n## {name}\n")
        for row in (header, ["---"] * len(header), *rows):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

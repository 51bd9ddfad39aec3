"""Time and peak memory of whole processes."""

import subprocess
import sys
import time
from typing import NamedTuple

# Each prints its own peak memory: the figure that a parent can read includes the parent's.
_PEAK = "print(next(n.split()[1] for n in open('/proc/self/status') if 'VmHWM' in n))"
_COMMAND = "import sys; from conformal_ros.cli import main; assert not main(sys.argv[1:])"


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # resident, at the peak


def python(program: str, *arguments: object) -> Cost:
    start = time.perf_counter()
    words = [sys.executable, "-c", f"{program}\n{_PEAK}", *map(str, arguments)]
    output = subprocess.check_output(words)
    return Cost(time.perf_counter() - start, int(output.split()[-1]) / 1000)


def conformal_ros(*arguments: object) -> Cost:
    return python(_COMMAND, *arguments, "-p", "horizon:=5")

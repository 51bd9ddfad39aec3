"""Small tools for timing, and the rows in which figures stand beside their references."""

import statistics
import time
from collections.abc import Callable

HEADER = ["What", "Ours", "Reference", "Ratio"]


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def duration(seconds: float) -> str:
    unit, name = next(
        u for u in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")) if seconds >= u[0]
    )
    return f"{seconds / unit:.3g} {name}"


def faster(what: str, ours: float, reference: str, theirs: float) -> list[str]:
    ratio = f"{theirs / ours:.1f} times faster"
    return [what, duration(ours), f"{reference}: {duration(theirs)}", ratio]


def slower(what: str, ours: float, reference: str, theirs: float) -> list[str]:
    return [what, duration(ours), f"{reference}: {duration(theirs)}", f"{ours / theirs:.2f} times"]

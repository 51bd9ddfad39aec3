"""Judging the pipeline's health from its running counts. There is no ROS in here."""

import math
import statistics
from collections import Counter, deque
from collections.abc import Mapping
from typing import NamedTuple

from conformal_ros.errors import Problems
from conformal_ros.pipeline import Pipeline
from conformal_ros.storage.calibration_file import REGIONS

OK, WARN, ERROR = range(3)
WINDOW = 60.0  # seconds over which coverage is judged
_LINGER = 5.0  # seconds for which a problem stays raised
# With these, the regions were still published in full.
_MILD = ("stamp", "rewind", "duplicate id", "repeat", "untimed path", "velocity", "heading", "size")

Tally = Mapping[str, float]


class Status(NamedTuple):
    name: str
    level: int
    message: str
    values: Mapping[str, object] = {}


class Health:
    def __init__(self) -> None:
        self._history: deque[tuple[float, dict[str, Tally]]] = deque()
        self._counts: Counter[str] = Counter()
        self._occurred: dict[str, float] = {}
        self._latencies: deque[float] = deque(maxlen=600)

    def note_latency(self, seconds: float) -> None:
        self._latencies.append(seconds)

    def start_over(self, pipeline: Pipeline, now: float) -> None:
        """Judge only what comes from now on, as after a change of the target."""
        self._history = deque([(now, _tallies(pipeline))])

    def statuses(self, pipeline: Pipeline, now: float) -> list[Status]:
        tallies = _tallies(pipeline)
        self._history.append((now, tallies if self._history else {}))
        while len(self._history) > 1 and now - self._history[1][0] >= WINDOW:
            self._history.popleft()
        earlier = self._history[0][1]
        groups = [
            group_status(name, tally, earlier.get(name, {})) for name, tally in tallies.items()
        ]
        return [self._problems(pipeline.problems, now), *groups, self._latency()]

    def _problems(self, problems: Problems, now: float) -> Status:
        self._occurred |= dict.fromkeys(problems.counts - self._counts, now)
        self._counts = problems.counts.copy()
        recent = [cause for cause, when in self._occurred.items() if now - when < _LINGER]
        level = max((WARN if cause in _MILD else ERROR for cause in recent), default=OK)
        message = "; ".join(problems.latest[cause] for cause in recent) or "none lately"
        return Status("refused input", level, message, self._counts)

    def _latency(self) -> Status:
        milliseconds = [1000 * seconds for seconds in self._latencies] or [0.0]
        values = {"median_ms": statistics.median(milliseconds), "max_ms": max(milliseconds)}
        return Status("latency", OK, f"{values['median_ms']:.2f} ms from input to table", values)


def _tallies(pipeline: Pipeline) -> dict[str, Tally]:
    return {
        name if output == REGIONS else f"{name} ({output})": tally
        for output, engine in pipeline.engines.items()
        for name, tally in engine.tallies().items()
    }


def group_status(name: str, total: Tally, earlier: Tally) -> Status:
    """Judge one group by what was counted since `earlier`."""
    recent = {key: value - earlier.get(key, 0) for key, value in total.items()}

    def share(part: str, whole: str) -> float:
        return recent[part] / recent[whole] if recent[whole] else math.nan

    alpha, miss_rate = total["alpha"], share("misses", "weight")
    level, message = OK, f"covering {1 - miss_rate:.1%}, for a target of {1 - alpha:.1%}"
    if recent["saturated"]:
        level, message = ERROR, f"adaptation is at its limit: {message}"
    # One agent that turns a corner misses thirty times in a row, so a few misses prove nothing.
    elif recent["misses"] >= 1.5 * alpha * recent["weight"] + 100:
        level, message = ERROR, f"sustained under-coverage: {message}"
    elif recent["closed"] >= 100 and share("unresolved", "closed") > 0.5:
        level = WARN
        message = (
            "most predictions are never resolved: each agent needs a position under the same id "
            "at least once a second, and less than 2 s late"
        )
    elif recent["issued"] >= 100 and share("fallback", "issued") > 0.5:
        level, message = WARN, "mostly on the fallback bound"
    elif not recent["weight"]:
        message = "no recent outcomes"
    values = {
        "target": 1 - alpha,
        "coverage": 1 - miss_rate,
        "coverage_of_complete_futures": 1 - share("complete_missed", "complete"),
        "outcomes": recent["weight"],
        "borrowed_share": share("borrowed", "issued"),
        "fallback_share": share("fallback", "issued"),
        "exact_share": share("exact", "moving"),
        "never_resolved": total["unresolved"],
        "fallbacks_missed": total["fallback_misses"],
        "infinite_regions_asked": total["unbounded"],
        "misses_at_adaptation_limit": total["saturated"],
    }
    return Status(f"coverage {name}", level, message, values)

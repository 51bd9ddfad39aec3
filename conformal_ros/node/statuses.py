"""The pipeline's health as statuses: refused input, coverage and latency. No ROS is in here."""

import statistics
from collections import Counter, deque
from collections.abc import Mapping
from typing import NamedTuple

from conformal_ros.errors import Problems
from conformal_ros.health import ERROR, OK, WARN, Condition, Monitor, Tally, share
from conformal_ros.pipeline import Pipeline
from conformal_ros.storage.calibration_file import REGIONS

__all__ = ["ERROR", "OK", "WARN", "Health", "Status"]

_LINGER = 5.0  # seconds for which a problem stays raised
# With these, the regions were still published in full.
_MILD = ("stamp", "rewind", "duplicate id", "repeat", "untimed path", "velocity", "heading", "size")


class Status(NamedTuple):
    name: str
    level: int
    message: str
    values: Mapping[str, object] = {}


class Health:
    def __init__(self) -> None:
        self._monitor = Monitor()
        self._counts: Counter[str] = Counter()
        self._occurred: dict[str, float] = {}
        self._latencies: deque[float] = deque(maxlen=600)

    def note_latency(self, seconds: float) -> None:
        self._latencies.append(seconds)

    def start_over(self, pipeline: Pipeline) -> None:
        """Judge only what comes from now on, as after a change of the target."""
        self._monitor = Monitor(self._tallies(pipeline))

    def statuses(self, pipeline: Pipeline, now: float) -> list[Status]:
        tallies = self._tallies(pipeline)
        conditions = self._monitor.judge(tallies, now).items()
        groups = [_coverage(name, condition, tallies[name]) for name, condition in conditions]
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

    def _tallies(self, pipeline: Pipeline) -> dict[str, Tally]:
        return {
            name if output == REGIONS else f"{name} ({output})": tally
            for output, engine in pipeline.engines.items()
            for name, tally in engine.tallies().items()
        }


def _coverage(name: str, condition: Condition, total: Tally) -> Status:
    level, _, message, recent = condition
    values = {
        "target": 1 - total["alpha"],
        "coverage": 1 - share(recent, "misses", "weight"),
        "coverage_of_complete_futures": 1 - share(recent, "complete_missed", "complete"),
        "outcomes": recent["weight"],
        "independent_futures": recent["futures"],
        "broken_tracks": recent["breaks"],
        "borrowed_share": share(recent, "borrowed", "issued"),
        "fallback_share": share(recent, "fallback", "issued"),
        "exact_share": share(recent, "exact", "moving"),
        "never_resolved": total["unresolved"],
        "fallbacks_missed": total["fallback_misses"],
        "infinite_regions_asked": total["unbounded"],
        "misses_at_adaptation_limit": total["saturated"],
    }
    return Status(f"coverage {name}", level, message, values)

"""One setting, replayed on every recording and reduced to what the search cares about."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.errors import InputError
from conformal_ros.offline.metrics.audit import Findings
from conformal_ros.offline.metrics.futures import MOTIONS
from conformal_ros.offline.metrics.pool import Pool
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.runs.job import Replay
from conformal_ros.offline.runs.workers import Result, Workers
from conformal_ros.offline.tuning.space import Point

# Shares of each recording's messages. The first fifth is warm-up, and the end is held out.
SEARCHED, HELD_OUT = (0.2, 0.7), (0.7, 1.0)
_MAX_FALLBACK = 0.05


@dataclass(frozen=True)
class Trial:
    point: Point
    origin: str  # start, random or proposed
    coverage: float
    moving_coverage: float | None
    fallback: float  # the share of predictions with a path that got it
    margin: float  # the lower coverage minus its target; also negative if over 5% fell back
    area: float  # m², the geometric mean over recordings
    blocked: float | None  # the share of driven paths that the regions would have forbidden
    cost: float  # whichever of the last two is minimised

    @property
    def rank(self) -> tuple[float, float]:
        """Area decides between trials that block the same."""
        return self.cost, self.area


class Bench:
    """Runs trials. A recording that fails under the starting settings is left out, with a note."""

    def __init__(
        self, sources: Sequence[Input], start: Settings, workers: Workers, minimise: str
    ) -> None:
        self.sources, self._start, self._workers = list(sources), start, workers
        self.minimise = minimise
        self.failed: list[str] = []
        usable = {}
        for source, result in zip(sources, workers.run(self._jobs({}, SEARCHED)), strict=True):
            if isinstance(result, str):
                self.failed.append(result)
            elif not Pool([result]).means()["complete_futures"]:
                self.failed.append(f"{source.path}: has no complete futures")
            else:
                usable[source] = result
        if not usable:
            raise InputError("\n".join(self.failed))
        self.sources, self.start = list(usable), self._trial({}, "start", list(usable.values()))

    def run(
        self, points: Sequence[Point], origin: str, span: tuple[float, float] = SEARCHED
    ) -> Iterator[tuple[int, Trial | None]]:
        """Each point's index and trial, as they finish. A trial that measured nothing is None."""
        jobs, each = [job for point in points for job in self._jobs(point, span)], len(self.sources)
        results: dict[int, Result] = {}
        for j, result in self._workers.as_completed(jobs):
            results[j], i = result, j // each
            if isinstance(result, str) and result not in self.failed:
                self.failed.append(result)
            ours = range(i * each, (i + 1) * each)
            if all(k in results for k in ours):
                yield i, self._trial(points[i], origin, [results.pop(k) for k in ours])

    def _jobs(self, point: Point, span: tuple[float, float]) -> list[Replay]:
        settings = self._start.updated({**point, "grown_objects_lead": 0})
        # Grade by the starting `moving_speed`, or the search could call hard agents still.
        moving = self._start.moving_speed
        return [
            Replay(source, settings, span=span, moving_speed=moving, plans=False)
            for source in self.sources
        ]

    def _trial(self, point: Point, origin: str, results: Sequence[Result]) -> Trial | None:
        replays = [result for result in results if isinstance(result, Findings)]
        areas = [area for each in replays if (area := Pool([each]).means(has_path=True)["area"])]
        if len(replays) < len(results) or not areas:
            return None
        pool = Pool(replays)
        overall, moving = pool.figures(), pool.figures(motion=MOTIONS.index("moving"))
        margins = [f["coverage"] - f["target"] for f in (overall, moving) if f["trials"]]
        if (fallback := pool.means(has_path=True)["fallback_share"]) > _MAX_FALLBACK:
            margins.append(_MAX_FALLBACK - fallback)
        area, blocked = math.exp(np.log(areas).mean()), overall["blocked"]
        if (cost := area if self.minimise == "area" else blocked) is None:
            raise InputError(
                "blocking cannot be measured, since no agent moves for a whole horizon in the "
                "part that is judged; use --minimise area"
            )
        coverages = overall["coverage"], moving["coverage"]
        return Trial(point, origin, *coverages, fallback, min(margins), area, blocked, cost)

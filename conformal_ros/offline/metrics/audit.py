"""Takes an engine's outcomes in chunks, and keeps only the sums that a report needs."""

import array
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import id_hash
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.records import BORROWED
from conformal_ros.core.engine import Engine
from conformal_ros.errors import Problems
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.alarms import Alarm, Alarms
from conformal_ros.offline.metrics.blocking import MARGINS, Blocking, margins_that_hold
from conformal_ros.offline.metrics.figures import FIGURES, by_lead
from conformal_ros.offline.metrics.futures import Futures
from conformal_ros.offline.metrics.pictures import Pictures
from conformal_ros.offline.metrics.published import Published
from conformal_ros.offline.metrics.situations import SITUATIONS, Past, Run, manoeuvres
from conformal_ros.pipeline import Result

MOTIONS = ("still", "moving", "no path")
KIND = ["group", "label", "motion"]  # what the figures can be split by
PROMISED, AS_FAR_AS_SEEN = "promised", "as far as seen"
MEANS = [*FIGURES, *MARGINS]
_BY_MESSAGE = [
    "predictions",
    "borrowed",
    "fallback",
    "trials",
    "misses",
    "complete",
    "complete_missed",
]
_ROWS, _FUTURES = 30_000, 60_000  # in a chunk of outcomes, and in a chunk of futures
_MOST_SAMPLED = 3000  # messages in which blocking, grown shapes and masks are measured


class Part(NamedTuple):
    """What is graded of a recording."""

    messages: int  # how many it has
    skip: float  # the seconds, and
    first: int  # the messages, at its start that are left out
    moving_speed: float | None  # in m/s, if moving is to mean something else than in the groups


@dataclass
class Findings:
    """What one replay measured. It is small enough to come back from a worker.

    A *trial* is one chance to miss: a complete future or a single step, whichever alpha bounds.
    """

    name: str
    settings: Settings
    groups: list[str]
    problems: Problems
    blocking: Blocking
    pictures: Pictures
    # By name, sums by kind: of MEANS, of their counts, and for each agent of trials and misses.
    sums: dict[str, pd.DataFrame] = field(default_factory=dict)
    by_lead: dict[str, Array] = field(default_factory=dict)  # (2, steps): sums and counts
    messages: pd.DataFrame = field(default_factory=pd.DataFrame)
    tallies: dict[str, dict[str, float]] = field(default_factory=dict)
    alarms: list[Alarm] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)  # the notes on what could not be read
    outputs: dict[str, "Findings"] = field(default_factory=dict)  # those besides the table


class Audit:
    """Call `record` after each step of an engine that keeps its outcomes."""

    def __init__(self, name: str, engine: Engine, part: Part, published: Published | None) -> None:
        self._engine, self._part, self._published = engine, part, published
        kept = Blocking(engine.settings.steps), Pictures(part.messages)
        self._found = Findings(name, engine.settings, engine.groups, engine.problems, *kept)
        self._alarms, self._past, self._rows = Alarms(engine), Past(), 0
        self._times: dict[int, tuple[int, int]] = {}  # by source: its last stamp, and time elapsed
        self._messages = array.array("d", [0] * 4)  # each one's source, elapsed, counted, sampled
        self._futures: list[dict[str, Array]] = []

    def record(self, source: int, result: Result) -> None:
        answer = result.regions
        assert answer
        before, elapsed = self._times.get(source, (answer.stamp, 0))
        if answer.state == "answered":
            elapsed += max(answer.stamp - before, 0)
            self._times[source] = answer.stamp, elapsed
        number, seconds = self._engine.messages, elapsed / SECOND
        counted = seconds >= self._part.skip - 1e-6 and number > self._part.first
        # Chosen by the golden ratio, which no pattern in the messages keeps step with.
        sampled = counted and number * (5**0.5 - 1) / 2 % 1 * self._part.messages < _MOST_SAMPLED
        self._messages.extend((source, seconds, counted, sampled))
        self._alarms.record(seconds, counted)
        if self._published:
            self._published.record(result, number, sampled)
        self._rows += len(answer.rows)
        if self._rows > _ROWS:
            self._grade_outcomes()

    def finish(self) -> Findings:
        found = self._found
        found.alarms, found.tallies = self._alarms.finish(), self._engine.tallies()
        self._engine.restart()  # which ends the futures that still wait
        self._grade_outcomes()
        self._sum_futures()
        times = np.reshape(self._messages, (-1, 4))[:, 1:3]
        found.messages = pd.DataFrame(times, columns=["elapsed", "counted"])
        found.messages[_BY_MESSAGE] = 0.0
        if (sums := found.sums.pop("messages", None)) is not None:
            found.messages.loc[sums["message"], _BY_MESSAGE] = sums[_BY_MESSAGE].to_numpy(float)
        if blockers := found.blocking.blockers:
            found.sums["blockers"], found.blocking.blockers = pd.concat(blockers), []
        found.messages, found.runs = found.messages[1:], self._past.runs
        return found

    def _grade_outcomes(self) -> None:
        """From the rows of the engine's table to one row for each future."""
        found, self._rows = self._found, 0
        if not len(outcomes := self._engine.take_outcomes()):
            return
        f = Futures(outcomes, found.settings)
        about = np.frombuffer(self._messages).reshape(-1, 4)[f.now["message"]]
        counted, sampled = about[:, 2] > 0, about[:, 3] > 0
        kind: dict[str, Array] = {"group": f.now["group"].copy(), "label": f.now["label"].copy()}
        kind["motion"] = np.where(f.pathless, 2, self._is_moving(f)).astype(np.int8)
        who: dict[str, Any] = {
            **kind,
            "agent": id_hash(f.now["first_id"].T),
        }  # so it counts once across topics
        for name, (values, among) in by_lead(f).items():
            among = among & counted[:, None]
            sums = np.array([np.where(among, values, 0).sum(axis=0), among.sum(axis=0)])
            found.by_lead[name] = found.by_lead.get(name, 0) + sums
        found.blocking.add(f, sampled, kind)
        found.pictures.add(f, counted)
        for output, rows, missed in self._published.grade(f) if self._published else ():
            trials = _trials(
                np.isfinite(missed).sum(axis=1),
                np.nansum(missed, axis=1),
                f.settings,
                missed.shape[1],
            )
            self._add_trials(output, pd.DataFrame({n: v[rows] for n, v in who.items()} | trials))
        means = {n: np.where(each.among(f), each.value(f), np.nan) for n, each in FIGURES.items()}
        self._futures.append(
            {
                **who,
                **{n: v.astype(np.float32) for n, v in (means | margins_that_hold(f)).items()},
                **_trials(f.seen, f.misses, f.settings, f.settings.steps),
                **manoeuvres(f),
                **{"source": about[:, 0].astype(np.int16), "elapsed": about[:, 1].copy()},
                **{"message": f.now["message"].copy(), "counted": counted, "seen": f.seen > 0},
                **{"borrowed": f.status == BORROWED, "fallback": f.fallback},
                **{"complete": f.complete, "missed": f.misses > 0},
            }
        )
        if sum(len(chunk["seen"]) for chunk in self._futures) > _FUTURES:
            self._sum_futures()

    def _sum_futures(self) -> None:
        """From those rows to sums."""
        if not (chunks := self._futures):
            return
        rows = pd.DataFrame({n: np.concatenate([c.pop(n) for c in chunks]) for n in [*chunks[0]]})
        self._futures = []
        rows["predictions"], rows["complete_missed"] = np.int8(1), rows["complete"] & rows["missed"]
        self._add("messages", ["message"], rows[["message", *_BY_MESSAGE]])
        situations, rows = self._past.add(rows.drop(columns=MEANS)), rows[rows["counted"]]
        kinds = rows.groupby(KIND)[["predictions", *MEANS]]
        self._add("totals", KIND, kinds.sum().astype(float).reset_index())
        self._add("counts", KIND, kinds.count().reset_index())
        self._add_trials(PROMISED, rows)
        seen = rows[[*KIND, "agent"]].assign(trials=rows["seen"], misses=rows["missed"])
        self._add_trials(AS_FAR_AS_SEEN, seen)
        for name in SITUATIONS:
            self._add_trials(name, situations[situations[name]])

    def _add_trials(self, name: str, rows: pd.DataFrame) -> None:
        rows = rows.loc[rows["trials"] > 0, [*KIND, "agent", "trials", "misses"]]
        self._add(name, [*KIND, "agent"], rows.astype({"trials": np.int32, "misses": np.int32}))

    def _add(self, name: str, keys: list[str], rows: pd.DataFrame) -> None:
        sums, new = self._found.sums, rows.groupby(keys, as_index=False).sum()
        sums[name] = pd.concat([sums.get(name), new]).groupby(keys, as_index=False).sum()

    def _is_moving(self, f: Futures) -> Any:
        """As in the groups, which have hysteresis, if those are split by motion."""
        settings, speed = f.settings, self._part.moving_speed
        if speed or "motion" not in settings.group_by:
            return f.now["speed"] > (speed or settings.moving_speed)
        band = f.now["group"] // 2 % (len(settings.speed_cuts) + 1)  # see core/data/group_index.py
        return band > settings.speed_cuts.index(settings.moving_speed)


def _trials(seen: Array, misses: Array, settings: Settings, steps: int) -> dict[str, Array]:
    """From how many steps of each future were seen, and missed."""
    if settings.whole_futures:
        seen, misses = seen == steps, (seen == steps) & (misses > 0)
    return {"trials": seen.astype(np.int16), "misses": misses.astype(np.int16)}

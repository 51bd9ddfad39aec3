"""Takes an engine's outcomes in chunks, and keeps only what a report needs."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.outcomes import concatenated
from conformal_ros.core.engine import Engine
from conformal_ros.errors import Problems
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.alarms import Alarm, Alarms
from conformal_ros.offline.metrics.blocking import Blocking
from conformal_ros.offline.metrics.figures import by_lead
from conformal_ros.offline.metrics.futures import Futures
from conformal_ros.offline.metrics.pictures import Pictures
from conformal_ros.offline.metrics.published import Published
from conformal_ros.offline.metrics.situations import Run
from conformal_ros.offline.metrics.stand_ins import StandIns
from conformal_ros.offline.metrics.sums import BY_MESSAGE, Sums
from conformal_ros.pipeline import Result

_ROWS = 40_000  # in a chunk of outcomes, which should fit the processor's cache
_MOST_SAMPLED = 3000  # messages in which blocking, grown shapes and masks are measured
_FLAGS = ("trusted", "counted", "sampled")
_MESSAGE = np.dtype([("source", "i2"), ("elapsed", "f8"), *((n, "?") for n in _FLAGS)])


class Graded(NamedTuple):
    """What is graded of a recording."""

    messages: int  # how many it has, at most
    skip: float  # the seconds, and
    first: int  # the messages, at its start that are left out
    moving_speed: float | None  # in m/s, if moving is to mean something else than in the groups
    stand_ins: bool = False  # whether recorded agents' plans are tried


@dataclass
class Findings:
    """What one replay measured. It is small enough to come back from a worker."""

    name: str
    settings: Settings
    groups: list[str]
    tallies: dict[str, dict[str, float]]
    problems: Problems
    alarms: list[Alarm]
    sums: dict[str, pd.DataFrame]  # see `Sums`
    messages: pd.DataFrame  # _MESSAGE and BY_MESSAGE
    by_lead: dict[str, Array]  # (2, steps): sums and counts
    runs: list[Run]
    blocking: Blocking
    pictures: Pictures
    plans: Array  # PLAN
    unchecked_plans: int = 0
    notes: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)  # the notes on what could not be read
    outputs: dict[str, "Findings"] = field(default_factory=dict)  # those besides the table


class Audit:
    """Call `record` after each step of an engine that keeps its outcomes."""

    def __init__(
        self, name: str, engine: Engine, part: Graded, published: Published | None
    ) -> None:
        self._name, self._engine, self._part, self._published = name, engine, part, published
        self._alarms, self._sums, self._by_lead = Alarms(engine), Sums(), dict[str, Array]()
        self._blocking, self._pictures = Blocking(engine.settings.steps), Pictures(part.messages)
        self._stand_ins = StandIns(part.messages, min(part.messages, _MOST_SAMPLED))
        self._times: dict[int, tuple[int, int]] = {}  # by source: its last stamp, and time elapsed
        self._messages, self._rows = np.zeros(part.messages + 1, _MESSAGE), 0
        self._taken: list[Array] = []  # the outcomes that the plan check took from the engine

    def record(self, source: int, result: Result) -> None:
        answer, number = result.regions, self._engine.messages
        assert answer
        before, elapsed = self._times.get(source, (answer.stamp, 0))
        if answer.state == "answered":
            elapsed += max(answer.stamp - before, 0)
            self._times[source] = answer.stamp, elapsed
        counted = elapsed / SECOND >= self._part.skip - 1e-6 and number > self._part.first
        # Chosen by the golden ratio, which no pattern in the messages keeps step with.
        sampled = counted and number * (5**0.5 - 1) / 2 % 1 * self._part.messages < _MOST_SAMPLED
        self._messages[number] = source, elapsed / SECOND, result.trusted, counted, sampled
        self._alarms.record(elapsed / SECOND, counted)
        if self._published:
            self._published.record(result, number, sampled)
        if self._engine in result.outcomes:
            self._taken.append(result.outcomes[self._engine])
        self._rows += len(answer.rows)
        if self._rows > _ROWS:
            self._grade_outcomes()

    @property
    def counts(self) -> bool:
        """Whether the warm-up is over."""
        return bool(self._messages["counted"][self._engine.messages])

    def finish(self) -> Findings:
        engine, sums = self._engine, self._sums
        alarms, tallies = self._alarms.finish(), engine.tallies()
        engine.restart()  # which ends the futures that still wait
        self._grade_outcomes()
        sums.flush()
        counts = sums.tables.pop("messages", pd.DataFrame(0, [], ["message", *BY_MESSAGE]))
        messages = pd.DataFrame(self._messages[: engine.messages + 1])[1:]
        messages = messages.join(counts.set_index("message").astype(float)).fillna(0)
        about = self._name, engine.settings, engine.groups, tallies, engine.problems, alarms
        sums.tables["blockers"] = self._blocking.take_blockers()
        figures = sums.tables, messages, self._by_lead, sums.past.runs
        return Findings(*about, *figures, self._blocking, self._pictures, self._stand_ins.plans())

    def _grade_outcomes(self) -> None:
        outcomes, self._rows = self._engine.take_outcomes(), 0
        if self._taken:
            outcomes, self._taken = concatenated([*self._taken, outcomes]), []
        if not len(outcomes):
            return
        f = Futures(outcomes, self._engine.settings, self._part.moving_speed)
        messages = self._messages[f.now["message"]]
        self._sums.add(f, messages)
        for name, (values, among) in by_lead(f).items():
            among = among & messages["counted"][:, None]
            sums = np.array([np.where(among, values, 0).sum(axis=0), among.sum(axis=0)])
            self._by_lead[name] = self._by_lead.get(name, 0) + sums
        self._pictures.add(f, messages["counted"])
        if messages["sampled"].any():
            egos = self._blocking.egos_of(sampled := f.only(messages["sampled"]))
            self._blocking.add(sampled, egos)
            if self._part.stand_ins:
                self._stand_ins.add(sampled, egos, self._blocking.vehicles)
        for output, futures, missed in self._published.grade(f) if self._published else ():
            self._sums.add_output(output, f, futures, missed)

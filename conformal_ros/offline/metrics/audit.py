"""Takes an engine's outcomes in chunks, and keeps only what a report needs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import fingerprint
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.outcomes import concatenated
from conformal_ros.core.engine import Engine
from conformal_ros.errors import Problems
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.alarms import Alarm, Alarms
from conformal_ros.offline.metrics.blocking import Blocking
from conformal_ros.offline.metrics.figures import by_lead
from conformal_ros.offline.metrics.futures import Futures
from conformal_ros.offline.metrics.misses import Runs, miss_table
from conformal_ros.offline.metrics.places import Places
from conformal_ros.offline.metrics.published import Published
from conformal_ros.offline.metrics.scenes import Scene, Scenes
from conformal_ros.offline.metrics.stand_ins import StandIns
from conformal_ros.offline.metrics.sums import BY_MESSAGE, Sums
from conformal_ros.pipeline import Result
from conformal_ros.planning.plan_check import Check

_ROWS = 40_000  # in a chunk of outcomes, which should fit the processor's cache
_MOST_SAMPLED = 3000  # messages in which blocking, grown shapes and masks are measured
_MESSAGE = np.dtype(
    [
        ("source", "i2"),
        ("frame", "i2"),  # an index into `Findings.frames`
        ("era", "i4"),  # how often time has gone back, or a clip has followed a gap
        ("elapsed", "f8"),  # seconds of its source's stamps
        *((name, "?") for name in ("trusted", "counted", "sampled")),
    ]
)


class Graded(NamedTuple):
    """What is graded of a recording."""

    messages: int  # how many it has, at most
    skip: float  # the seconds, and
    first: int  # the messages, at its start that are left out
    moving_speed: float | None  # in m/s, if moving is to mean something else than in the groups
    stand_ins: bool = False  # whether recorded agents' plans are tried
    scenes: Sequence[str] | None = None  # those that the user names; with None, none is cut


class Clip(NamedTuple):
    """One of the inputs of a replay."""

    name: str
    messages: int
    problems: Problems
    known: int  # how many of its graded messages the calibration has a fingerprint of

    def complaint(self, cause: str) -> str:
        return f"{self.name}: {self.problems.latest[cause].removeprefix(f'{self.name}: ')}"


@dataclass
class Findings:
    """What one replay measured. It is small enough to come back from a worker."""

    name: str
    settings: Settings
    groups: list[str]
    tallies: dict[str, dict[str, float]]
    clips: list[Clip]
    frames: list[str]
    fingerprints: int | None  # how many the calibration came with, if there was one
    alarms: list[Alarm]
    sums: dict[str, pd.DataFrame]  # see `Sums`
    messages: pd.DataFrame  # _MESSAGE and BY_MESSAGE
    by_lead: dict[str, Array]  # (2, steps): sums and counts
    misses: pd.DataFrame  # `miss_table`, with each one's `recording`, `topic`, `frame`, `time`
    places: Places
    scenes: list[Scene]
    blocking: Blocking
    plans: Array  # PLAN
    unchecked_plans: int = 0
    notes: list[str] = field(default_factory=list)
    losses: dict[str, list[str]] = field(default_factory=dict)  # what could not be read, by clip
    hashes: dict[str, str] = field(default_factory=dict)  # of the files that were read
    outputs: dict[str, "Findings"] = field(default_factory=dict)  # those besides the table


class Audit:
    """Call `record` after each step of an engine that keeps its outcomes."""

    def __init__(
        self, name: str, engine: Engine, part: Graded, published: Published | None
    ) -> None:
        self._name, self._engine, self._part, self._published = name, engine, part, published
        self._alarms, self._sums, self._by_lead = Alarms(engine), Sums(), dict[str, Array]()
        self._blocking, self._runs, self._scenes = Blocking(engine.settings.steps), Runs(), None
        if part.scenes is not None:
            self._scenes = Scenes(part.messages, part.scenes, engine.settings.horizon)
        self._stand_ins = StandIns(part.messages, min(part.messages, _MOST_SAMPLED))
        self._stamps, self._elapsed, self._era = dict[int, int](), Counter[int](), 0  # by source
        self._messages, self._rows = np.zeros(part.messages + 1, _MESSAGE), 0
        self._times, self._frames = np.zeros(part.messages + 1), dict[str, int]()
        self._taken: list[Array] = []  # the outcomes that the plan check took from the engine
        self._clips: list[Clip] = []
        self._learned, self._known = set(engine.heard), set[int]()

    def record(self, source: int, result: Result, time: float = 0.0) -> None:
        """`time` is that of its regions in their bag, in seconds."""
        answer, number = result.regions, self._engine.messages
        assert answer
        if answer.state == "answered":
            step = answer.stamp - self._stamps.get(source, answer.stamp)
            self._stamps[source], self._era = answer.stamp, self._era + (step < 0)
            self._elapsed[source] += max(step, 0)
        elapsed = self._elapsed[source] / SECOND
        counted = elapsed >= self._part.skip - 1e-6 and number > self._part.first
        # Chosen by the golden ratio, which no pattern in the messages keeps step with.
        sampled = counted and number * (5**0.5 - 1) / 2 % 1 * self._part.messages < _MOST_SAMPLED
        frame = self._frames.setdefault(answer.frame_id, len(self._frames))
        self._messages[number] = source, frame, self._era, elapsed, result.trusted, counted, sampled
        self._times[number] = time
        if counted and self._learned and result.frame:
            self._known |= self._learned & {fingerprint(result.frame)}
        self._alarms.record(elapsed, counted)
        if self._published:
            self._published.record(result, number, sampled)
        if self._engine in result.outcomes:
            self._taken.append(result.outcomes[self._engine])
        self._rows += len(answer.rows)
        if self._rows > _ROWS:
            self._grade_outcomes()

    def record_check(self, check: Check) -> None:
        if self._scenes:
            self._scenes.add_check(self._era, check)

    def end_clip(self, name: str) -> None:
        problems, before = self._engine.problems, (clip.problems.counts for clip in self._clips)
        counts = problems.counts - sum(before, Counter[str]())
        own = Problems(counts, {cause: problems.latest[cause] for cause in counts})
        messages = self._engine.messages - sum(clip.messages for clip in self._clips)
        self._clips.append(Clip(name, messages, own, len(self._known)))
        self._known.clear()

    def restart(self) -> None:
        """What follows does not go on from the last message."""
        self._engine.restart()
        self._stamps, self._era = {}, self._era + 1

    @property
    def counts(self) -> bool:
        """Whether the warm-up is over."""
        return bool(self._messages["counted"][self._engine.messages])

    def finish(self) -> Findings:
        engine, sums = self._engine, self._sums
        alarms, tallies = self._alarms.finish(), engine.tallies()
        if not self._clips:
            self.end_clip(self._name)
        engine.restart()  # which ends the futures that still wait
        self._grade_outcomes()
        sums.flush()
        counts = sums.tables.pop("messages", pd.DataFrame(0, [], ["message", *BY_MESSAGE]))
        messages = pd.DataFrame(self._messages[: engine.messages + 1])[1:]
        messages = messages.join(counts.set_index("message").astype(float)).fillna(0)
        sums.tables["blockers"] = self._blocking.take_blockers()
        return Findings(
            name=self._name,
            settings=engine.settings,
            groups=engine.groups,
            tallies=tallies,
            clips=self._clips,
            frames=list(self._frames),
            fingerprints=len(self._learned) if engine.settings.calibration_file else None,
            alarms=alarms,
            sums=sums.tables,
            messages=messages,
            by_lead=self._by_lead,
            misses=self._misses(),
            places=sums.places,
            scenes=self._scenes.finish() if self._scenes else [],
            blocking=self._blocking,
            plans=self._stand_ins.plans(),
        )

    def _misses(self) -> pd.DataFrame:
        misses, topics = miss_table(self._sums.runs), self._engine.settings.prediction_topics
        number, ends = misses["message"].to_numpy(), np.cumsum([c.messages for c in self._clips])
        return misses.assign(
            recording=np.array([c.name for c in self._clips], object)[ends.searchsorted(number)],
            frame=np.array(list(self._frames), object)[self._messages["frame"][number]],
            topic=np.array(topics, object)[self._messages["source"][number]],
            time=self._times[number] - self._times[1:2].sum(),
        )

    def _grade_outcomes(self) -> None:
        outcomes, self._rows = self._engine.take_outcomes(), 0
        if self._taken:
            outcomes, self._taken = concatenated([*self._taken, outcomes]), []
        if not len(outcomes):
            return
        f = Futures(outcomes, self._engine.settings, self._part.moving_speed)
        messages = self._messages[f.now["message"]]
        self._sums.add(f, messages, runs := self._runs.numbers(f, messages))
        for name, (values, among) in by_lead(f).items():
            among = among & messages["counted"][:, None]
            sums = np.array([np.where(among, values, 0).sum(axis=0), among.sum(axis=0)])
            self._by_lead[name] = self._by_lead.get(name, 0) + sums
        if self._scenes:
            self._scenes.add(f, messages, runs)
        if messages["sampled"].any():
            egos = self._blocking.egos_of(sampled := f.only(messages["sampled"]))
            self._blocking.add(sampled, egos)
            if self._part.stand_ins:
                self._stand_ins.add(sampled, egos, self._blocking.vehicles)
        for output, futures, missed in self._published.grade(f) if self._published else ():
            self._sums.add_output(output, f, futures, missed)

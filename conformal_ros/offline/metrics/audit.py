"""Watches an engine through a recording, and keeps what a report needs."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from conformal_ros.config.settings import CLASSES, Settings
from conformal_ros.core.data.frame import agent_name
from conformal_ros.core.data.history import MAX_GAP
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.records import Batch, Judged, published_regions
from conformal_ros.core.engine import Engine
from conformal_ros.errors import Problems
from conformal_ros.jit import Array, Record
from conformal_ros.offline.metrics import grading, situations
from conformal_ros.offline.metrics.alarms import Alarm, Alarms
from conformal_ros.offline.metrics.blocking import MARGINS, Blocking, Scenes, joined
from conformal_ros.offline.metrics.grading import CLUSTERS, HASHES, KINDS, Sums
from conformal_ros.offline.metrics.situations import FUTURE, Run

WORST_MISSES = 6
_MOST_SCENES = 3000  # messages in which blocking, grown shapes and masks are measured
_CANDIDATE_FRAMES = 9  # the report draws the one of these with the median number of agents


class Case(NamedTuple):
    """One prediction and its outcome, to be drawn in the report."""

    stamp: int
    agent: str
    label: str
    start: complex
    regions: Array  # (steps, published modes) REGION
    seen: int
    missed: bool
    outside: float  # metres, for the worst misses


@dataclass
class Findings:
    """What one replay measured. It is small enough to come back from a worker."""

    name: str
    settings: Settings
    kinds: Array  # (rows, KINDS), with a row for each speed band of each source
    clusters: Array  # (rows, KINDS, CLUSTERS, 4)
    agents: Array  # (rows, agents) a bit for each kind in which the agent was judged
    steps: Array
    messages: Array
    groups: dict[str, dict[str, float]]  # the engine's tallies
    problems: Problems
    typical: list[Case]
    worst: list[Case]
    situations: Array  # (SITUATIONS, CLUSTERS, 3) trials, misses and allowed misses
    runs: list[Run]
    blocking: Blocking
    margins: Array  # complete futures with a path that each of MARGINS held
    alarms: list[Alarm]
    by_alpha: dict[float, Array] = field(default_factory=dict)  # see `OtherAlphas.sums`
    by_alpha_stretch: tuple[float, float] | None = None
    published: dict[str, Array] = field(default_factory=dict)  # see `PublishedOutputs.sums`
    notes: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)  # the notes on what could not be read
    outputs: dict[str, "Findings"] = field(default_factory=dict)  # those besides the table


class Audit:
    """Call `record` after each step of the engine.

    Args:
        messages: How many steps there can be.
        skip, first: The seconds, and the messages, at the start that are left out of the figures.
        moving_speed: In m/s: what the figures call moving.

    Attributes:
        messages: MESSAGE_SUMS, by the engine's number of the message.
    """

    def __init__(
        self, engine: Engine, messages: int, skip: float, first: int, moving_speed: float
    ) -> None:
        self._engine, self._skip, self._first, self._moving = engine, skip, first, moving_speed
        rows = len(engine.sources), int(engine.method["bands"])
        self._kinds = np.zeros((*rows, KINDS), grading.KIND_SUMS)
        self._clusters = np.zeros((*rows, KINDS, CLUSTERS, 4))
        self._known = np.zeros((*rows, HASHES), np.int64)
        self._steps = np.zeros(engine.settings.steps, grading.STEP_SUMS)
        self.messages = np.zeros(messages + 2, grading.MESSAGE_SUMS)
        candidates = np.linspace(1, messages, _CANDIDATE_FRAMES + 2)[1:-1]
        self.messages["pictured"][candidates.astype(int)] = 1
        each = zip(self._kinds, self._clusters, self._known, strict=True)
        self._sums = [Sums(*own, self._steps, self.messages) for own in each]
        self._times: dict[int, tuple[int, int]] = {}  # by source: its clock, and time elapsed
        self._frames: dict[int, list[Case]] = {}
        self._worst: dict[bytes, Case] = {}
        self._futures, self._closed = np.zeros(0, FUTURE), 0
        self._scenes = Scenes(engine.method, moving_speed)
        self._alarms = Alarms(engine)
        # Chosen by the golden ratio, which no pattern in the messages keeps step with.
        lots = np.arange(messages + 2) * (5**0.5 - 1) / 2 % 1
        self._is_scene = lots * messages < _MOST_SCENES
        engine.listeners.append(self._grade)

    def record(self, source: int) -> None:
        """Note the step that the engine has just taken."""
        engine = self._engine
        now = engine.sources[source].clocks[None].now or 0
        before, elapsed = self._times.get(source, (now, 0))
        elapsed += max(now - before, 0)
        self._times[source] = now, elapsed
        message = self.messages[engine.messages]
        message["elapsed"] = elapsed / SECOND
        message["counted"] = elapsed / SECOND >= self._skip - 1e-6 and engine.messages > self._first
        self._alarms.record(elapsed / SECOND, bool(message["counted"]))
        kinds = self._kinds[source]
        grading.count_issued(engine.predictions, message, engine.method, self._moving, kinds)
        if not (learnable := engine.predictions["learnable"]).all():
            unjudged = situations.unjudged_futures(engine.predictions[~learnable], source)
            self._room_for(len(unjudged))[:] = unjudged
            self._closed += len(unjudged)
        self._is_scene[engine.messages] &= bool(message["counted"])
        closed_before = (elapsed - MAX_GAP) / SECOND - engine.settings.horizon
        for scene in self._scenes.waiting:
            if self.messages["elapsed"][scene] < closed_before:
                self._scenes.finish(scene)
                self._is_scene[scene] = False

    @property
    def is_sampled(self) -> bool:
        """Whether the last step is one of those in which the costlier figures are measured."""
        return bool(self._is_scene[self._engine.messages])

    def findings(self, name: str) -> Findings:
        engine, frames = self._engine, sorted(self._frames.values(), key=len)
        futures, starts = situations.by_track(self._futures[: self._closed])
        self._futures = futures  # which frees the unsorted ones
        counted = self.messages["counted"][futures["message"]] > 0
        graded = counted & (futures["seen"] == engine.settings.steps) & ~futures["pathless"]
        held = futures["margins"][graded]
        known = self._known.reshape(-1, HASHES)
        return Findings(
            name,
            engine.settings,
            self._kinds.reshape(-1, KINDS),
            self._clusters.reshape(-1, KINDS, CLUSTERS, 4),
            known[:, known.any(axis=0)],
            self._steps,
            self.messages[1 : engine.messages + 1],
            engine.tallies(),
            engine.problems,
            typical=frames[len(frames) // 2] if frames else [],
            worst=sorted(self._worst.values(), key=lambda case: -case.outside),
            situations=situations.situation_sums(futures, starts, graded, engine.settings),
            runs=situations.longest_runs(futures, starts, counted),
            blocking=self._scenes.result(),
            margins=np.array([np.count_nonzero(held >> m & 1) for m in range(len(MARGINS))]),
            alarms=self._alarms.finish(),
        )

    def _grade(self, source: int, judged: Judged) -> None:
        engine, batch, outcomes = self._engine, judged.batch, judged.outcomes
        worst, outside, pictured = grading.grade(
            judged, engine.method, self._moving, engine.settings.quantile_level, self._sums[source]
        )
        self._keep_futures(source, judged)
        if worst >= 0:
            self._keep_if_worst(batch.predictions[worst], batch, outside)
        if pictured:
            closed = batch.predictions[outcomes["prediction"][outcomes["last"]]]
            messages = self.messages[closed["message"]]
            for prediction in closed[
                messages["pictured"] * messages["counted"] * closed["seen"] > 0
            ]:
                cases = self._frames.setdefault(prediction["message"], [])
                cases.append(self._case(prediction, batch))

    def _room_for(self, count: int) -> Array:
        """The next `count` futures."""
        end = self._closed + count
        if end > len(self._futures):
            self._futures = joined([self._futures[: self._closed]], 2 * end)
        return self._futures[self._closed : end]

    def _keep_futures(self, source: int, judged: Judged) -> None:
        engine, outcomes = self._engine, judged.outcomes
        room, tracks = self._room_for(len(outcomes)), engine.sources[source].tracks.slots
        futures = room[: situations.note_futures(judged, tracks, engine.method, source, room)]
        self._closed += len(futures)
        messages, slots = futures["message"], outcomes["prediction"][outcomes["last"]]
        for message in set(messages[self._is_scene[messages]].tolist()):
            theirs = messages == message
            closed = judged.batch.predictions.take(slots[theirs])
            closed["seen"][futures["renamed"][theirs]] = 0  # nobody drove such a path
            self._scenes.add(source, judged.batch, closed)

    def _keep_if_worst(self, prediction: Record, batch: Batch, outside: float) -> None:
        """Keep one miss per agent, and one for all agents without a path, which miss by most."""
        if sum(case.outside > outside for case in self._worst.values()) == WORST_MISSES:
            return
        place = b"" if prediction["pathless"] else prediction["id"].tobytes()
        if place not in self._worst or outside > self._worst[place].outside:
            self._worst[place] = self._case(prediction, batch, outside)
        if len(self._worst) > WORST_MISSES:
            del self._worst[min(self._worst, key=lambda key: self._worst[key].outside)]

    def _case(self, prediction: Record, batch: Batch, outside: float = 0.0) -> Case:
        return Case(
            int(prediction["stamp"]),
            agent_name(prediction["id"]),
            CLASSES[prediction["label"]] + (", no path" if prediction["pathless"] else ""),
            complex(prediction["x"], prediction["y"]),
            published_regions(batch, prediction, self._engine.settings.steps),
            int(prediction["seen"]),
            bool(prediction["missed"]),
            outside,
        )

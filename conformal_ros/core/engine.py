"""Frames in, regions out."""

from collections.abc import Callable, Sequence

import numpy as np

from conformal_ros.config.settings import PARAMETERS, Settings
from conformal_ros.core.calibration.feedback import LESSON, MAX_PER_OUTCOME, draw_lessons
from conformal_ros.core.calibration.groups import TALLIES, group_names, label_of
from conformal_ros.core.calibration.sizing import Origin
from conformal_ros.core.calibration.thresholds import count_published, empty_calibration, learn
from conformal_ros.core.data.frame import MAX_AGENTS, MAX_MODES, Frame
from conformal_ros.core.data.method import SECOND, method_of
from conformal_ros.core.data.records import PREDICTION, REGION
from conformal_ros.core.data.regions import KERNEL_ROW, ROW, Regions
from conformal_ros.core.model.bounding import bound
from conformal_ros.core.model.resampling import Paths
from conformal_ros.core.tracking.admission import MAX_REGIONS, admit_agents, admit_paths
from conformal_ros.core.tracking.association import NO_OBSERVER, identify
from conformal_ros.core.tracking.carry import carry_on, find_missing
from conformal_ros.core.tracking.clock import Tick
from conformal_ros.core.tracking.pending import MAX_WAITING_REGIONS
from conformal_ros.core.tracking.repeats import repeats_positions, should_have_moved
from conformal_ros.core.tracking.source import Source
from conformal_ros.core.tracking.tracks import MAX_TRACKS
from conformal_ros.errors import InputError, Problems
from conformal_ros.jit import Array

Deliver = Callable[[Regions], None]
_HUNG = 0.5  # seconds of repeated messages; fewer come from a timer that outruns its tracker


class Engine:
    """Learns how wrong predictions are, and bounds them.

    Args:
        settings: With `observation_topics`, agents are where `observe` says. Without, they are
            where later frames of `step` say.
        sources: A name for each stream of predictions.

    Attributes:
        problems: What was wrong with the frames that were not refused outright.
        listeners: Called with a source, its new outcomes and their lessons, which last only
            as long as the call.
        predictions: What the last `step` published, one record for each of the frame's agents.
        learns_from: Given those records, it picks the ones to learn from; by default, all.
    """

    def __init__(self, settings: Settings | None = None, sources: Sequence[str] = ("",)) -> None:
        self.settings = settings or Settings()
        self.method = method_of(self.settings)
        sources = [sources] if isinstance(sources, str) else sources
        self.sources = [Source(name, self.settings.steps) for name in sources]
        self.calibration = empty_calibration(self.settings, len(sources))
        self.problems = Problems()
        self.messages = 0
        self._predictions = np.zeros(MAX_AGENTS, PREDICTION)
        self._regions = np.zeros(MAX_REGIONS, REGION)
        self._ranked = np.zeros(MAX_MODES, np.int64)
        self._lessons = np.zeros(0, LESSON)
        self.listeners: list[Callable[[Source, Array, Array], None]] = []
        self.predictions = self._predictions[:0]
        self.learns_from: Callable[[Array], Array] | None = None

    def step(self, frame: Frame, source: int = 0, deliver: Deliver | None = None) -> Regions:
        """Bound where the agents will be, then learn from where they are now.

        `deliver` is given the regions in between, so that a planner does not wait for the learning.
        A frame that only re-stamps the last one is not delivered, and gets that one's regions.

        Raises:
            InputError: The frame is refused, and nothing has changed.
        """
        stream, (tubes, spread) = self._source(source), admit_paths(frame, self.settings)
        self._enter_frame(stream, admit_agents(frame, self.settings))
        if stream.regions and self._is_repeat(stream, frame, None):
            return stream.regions
        previous = stream.clocks[None].now or 0
        self.predictions = self._see(stream, frame, None, not self.settings.observation_topics)

        regions, count = self._bound(frame, tubes, spread, source, previous)
        if stream.frames.get(None) is frame:
            stream.regions = regions
        if deliver:
            deliver(regions)

        if self.learns_from:
            self.predictions["learnable"] &= self.learns_from(self.predictions)
        count_published(self.calibration, self.predictions, self.method)
        self._learn(stream)
        self._await_outcomes(stream, count)
        return regions

    def observe(self, frame: Frame, source: int = 0, topic: str = "") -> None:
        """Learn from where the agents of a source really are. Each `topic` keeps its own time."""
        stream, frame_id = self._source(source), admit_agents(frame, self.settings)
        if frame_id != (stream.frame_id or frame_id):
            raise InputError(
                f"observations in '{frame_id}' cannot be compared with predictions in "
                f"'{stream.frame_id}': publish both in one frame",
                "frame",
            )
        stream.frame_id = frame_id
        if not self._is_repeat(stream, frame, topic):
            self._see(stream, frame, topic, True)
            self._learn(stream)

    def retune(self, settings: Settings) -> None:
        """Change parameters such as `alpha` and keep the calibration."""
        for name, parameter in PARAMETERS.items():
            if not parameter.live and getattr(settings, name) != getattr(self.settings, name):
                raise InputError(f"'{name}' cannot change while the engine runs")
        if settings.scores_depend_on_alpha and settings.alphas != self.settings.alphas:
            raise InputError("'alpha' cannot change: the frozen mode sets were calibrated for it")
        self.settings, self.method = settings, method_of(settings)

    def restart(self) -> None:
        """Expect unrelated input: drop agents and waiting predictions, keep the calibration."""
        for stream in self.sources:
            self._forget(stream)
            stream.clocks.clear()
            stream.frame_id = None

    def tallies(self) -> dict[str, dict[str, float]]:
        """The running counts of each group in use, by its name, with its `alpha`."""
        groups, method = self.calibration.groups, np.rec.array(self.method)
        names = group_names(self.settings, [stream.name for stream in self.sources])
        return {
            names[g]: {
                "alpha": self.settings.alphas[label_of(method, g)],
                **{name: float(groups[name][g]) for name in TALLIES},
            }
            for g in np.flatnonzero(groups["issued"]).tolist()
        }

    def _source(self, index: int) -> Source:
        if index not in range(len(self.sources)):
            raise InputError(
                f"the source is an index into {len(self.sources)} sources, not {index!r}"
            )
        return self.sources[index]

    def _enter_frame(self, stream: Source, frame_id: str) -> None:
        if frame_id != (stream.frame_id or frame_id):
            self._note(
                stream.name, "frame", f"the frame changed from '{stream.frame_id}' to '{frame_id}'"
            )
            self._forget(stream)
        stream.frame_id = frame_id

    def _is_repeat(self, stream: Source, frame: Frame, topic: str | None) -> bool:
        last = stream.frames.get(topic)
        if last is None or not repeats_positions(frame, last):
            return False
        tracked = np.zeros(len(last.agents), PREDICTION)
        speeds = self.method["top_speed"]
        identify(stream.tracks, last.agents, last.stamp, 0, False, NO_OBSERVER, speeds, tracked)
        if not should_have_moved(frame, last, tracked):
            return False
        age, name = (frame.stamp - last.stamp) / SECOND, topic or stream.name
        if age < _HUNG:
            self._note(name, "repeat", "a message only re-stamps the last one, and is ignored")
        else:
            text = f"the tracker has hung: it has re-stamped the same message for {age:.1f} s"
            self._note(name, "hung tracker", text)
        return True

    def _see(self, stream: Source, frame: Frame, topic: str | None, observe: bool) -> Array:
        """Match the agents with their tracks, and start a prediction for each."""
        clock, name = stream.clocks[topic], topic or stream.name
        tick = clock.tick(frame.stamp)
        if tick is Tick.REWOUND:
            self._note(name, "rewind", "time went back; waiting predictions were dropped")
            self._forget(stream)
            stream.clocks.clear()  # a topic that stays quiet must not hold `now` in the future
            stream.clocks[topic] = clock

        # Agents that share a topic, with a message each, need not take turns in order of time.
        lone = topic is not None and len(frame.agents) == 1
        trusted = tick is not Tick.ODD or (lone and clock.is_recent(frame.stamp))
        if tick is not Tick.ODD:
            stream.frames[topic] = frame
        predictions = self._predictions[: len(frame.agents)]
        sighted, nowhere, twins, untracked = identify(
            stream.tracks,
            frame.agents,
            frame.stamp,
            stream.now,
            trusted,
            list(stream.clocks).index(topic) if observe else NO_OBSERVER,
            self.method["top_speed"],
            predictions,
        )
        if tick is Tick.ODD and not sighted:
            complaint = clock.complaint(frame.stamp)
            self._note(name, "stamp", f"{complaint}; that message was not learned from")
        if nowhere:
            self._note(name, "position", "an agent has no finite position", nowhere)
        if twins:
            self._note(name, "duplicate id", "agents share an id; none is learned from", twins)
        if untracked:
            self._note(name, "overload", f"over {MAX_TRACKS} ids within a second", untracked)
        return predictions

    def _bound(
        self, frame: Frame, tubes: int, spread: Array, source: int, previous: int
    ) -> tuple[Regions, int]:
        """The table for `predictions`, and how many records of `_regions` they take up."""
        self.messages += 1
        stream = self.sources[source]
        tracks, queue, times = stream.tracks, stream.pending.queue, self.settings.steps + 1
        carry_time = self.settings.carry_time if stream.frames.get(None) is frame else 0.0
        missing, carried = find_missing(tracks, queue, frame.stamp, previous, carry_time)
        table = np.empty((tubes + carried) * times, KERNEL_ROW)
        count, rows, guessed = bound(
            frame.agents,
            Paths(frame.paths, frame.points, spread, self._ranked),
            Origin(source, self.messages, stream.now),
            stream.tracks.slots,
            self.calibration,
            self.method,
            self.predictions,
            self._regions,
            table,
        )
        carry_on(queue, tracks.missing[:missing], frame.stamp, self.method, table[rows:])
        rows += carried * times
        if guessed:
            message = "an agent has no usable path, and no position at the stamp"
            self._note(stream.name, "position", message, guessed)
        return Regions(frame.stamp, frame.frame_id, np.ndarray(rows, ROW, table)), count

    def _await_outcomes(self, stream: Source, count: int) -> None:
        if not stream.pending.add(
            stream.tracks, self.predictions, self._regions, count, self.method
        ):
            self._abandon(self.predictions[self.predictions["learnable"]])
            self._note(
                stream.name, "overload", f"over {MAX_WAITING_REGIONS} regions wait for outcomes"
            )

    def _learn(self, stream: Source) -> None:
        outcomes = stream.pending.resolve(stream.tracks, stream.now, self.method)
        if len(self._lessons) < MAX_PER_OUTCOME * len(outcomes):
            self._lessons = np.zeros(2 * MAX_PER_OUTCOME * len(outcomes), LESSON)
        queue = stream.pending.queue
        lessons = self._lessons[: draw_lessons(queue, outcomes, self.method, self._lessons)]
        learn(self.calibration, queue, outcomes, lessons, self.method)
        for listener in self.listeners:
            listener(stream, outcomes, lessons)

    def _forget(self, stream: Source) -> None:
        self._abandon(stream.pending.unfinished())
        stream.forget()

    def _abandon(self, predictions: Array) -> None:
        groups = self.calibration.groups
        dropped = np.bincount(predictions["group"], minlength=len(groups))
        groups["in_flight"] -= dropped
        groups["closed"] += dropped
        groups["unresolved"] += dropped

    def _note(self, topic: str, cause: str, message: str, count: int = 1) -> None:
        self.problems.note(cause, f"{topic}: {message}" if topic else message, count)

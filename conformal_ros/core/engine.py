"""The method: frames of predicted paths in, regions out.

A *frame* is one message of a predictor. It gives each agent one or more alternative paths, its
*modes*. The engine puts a region around each mode at each future time step, waits to see where the
agent goes, and scores the error. At most a share alpha of predictions may miss. The half axes are

    threshold × sigma,  where  threshold = Q × exp(theta)

- sigma, from the *scale*, says how hard this agent, mode and step are, relative to others.
- Q is the (1 − alpha) quantile of recent scores, error / sigma, in the agent's *group*, such as
  moving cars.
- theta, from the *adaptation*, rises with each miss and falls with each hit, so that alpha holds
  even when the recent scores are no guide to the present.
"""

import array
import dataclasses
from collections.abc import Callable, Sequence
from typing import Literal, NoReturn

import numpy as np

from conformal_ros.config.settings import PARAMETERS, Settings
from conformal_ros.core.calibration.calibration import Calibration
from conformal_ros.core.data import records
from conformal_ros.core.data.frame import MAX_AGENTS, Frame, fingerprint
from conformal_ros.core.data.group_index import group_names
from conformal_ros.core.data.method import METHOD, method_of
from conformal_ros.core.data.records import Batch, Judged, joined
from conformal_ros.core.data.regions import Answer
from conformal_ros.core.model.mode_sets import ModeSets
from conformal_ros.core.model.resampling import resample
from conformal_ros.core.model.scales import scale_class
from conformal_ros.core.tracking.admission import admit_agents, admit_paths
from conformal_ros.core.tracking.ledger import Ledger
from conformal_ros.core.tracking.source import Source
from conformal_ros.errors import InputError, Problems
from conformal_ros.jit import Array

Keep = bool | Literal["top"]
_UNPLACED = "an agent has no usable path, and no position at the stamp"
_MOST_HEARD = 360_000  # a hundred hours at 10 Hz
_NO_NOTES = np.array([(-np.inf, -1)] * MAX_AGENTS, records.NOTE)


class Engine:
    """Learns how wrong predictions are, and bounds them.

    Args:
        settings: With `observation_topics`, agents are where `observe` says. Without, they are
            where later frames of `step` say.
        sources: A name for each stream of predictions.
        prior: The weights that a network starts from.
        keep_outcomes: Whether to keep what `take_outcomes` gives; with "top", for mode 0 alone.

    Attributes:
        groups: The name of each group.
        messages: How many frames have been answered.
        heard: The fingerprints of the frames that it learned from, by which a sign-off knows
            the recordings that a calibration was made from.
        problems: What was wrong with the frames that were not refused outright.
        learns_from: Given agents' first ids, it picks the ones to learn from; by default, all.
    """

    def __init__(
        self, settings: Settings, sources: Sequence[str], prior: Array, keep_outcomes: Keep = False
    ) -> None:
        self.settings, scale = settings, scale_class(settings.scale)
        self.groups, self.messages = group_names(settings, sources), 0
        self.method, self.problems = method_of(settings, scale.signed_scores), Problems()
        self.calibration = Calibration(settings, self.method, len(sources))
        self.scale = scale(self.calibration, self.problems, prior)
        self.mode_sets = (
            ModeSets(self.calibration, settings.window) if settings.modes == "aps" else None
        )
        self._ledger = Ledger(keep_outcomes == "top")
        shared = self.method, scale.track_memory.itemsize, self.problems, self.calibration.abandon
        ledger = self._ledger if keep_outcomes else None
        self.sources = [Source(name, *shared, ledger) for name in sources]
        self.learns_from: Callable[[Array], Array] | None = None
        self.heard = array.array("q")
        self._unlearned: tuple[Source, Array, Array | None] | None = None

    def step(self, frame: Frame, source: int = 0) -> Answer:
        """Bound where the agents will be, then learn from where they are now.

        The regions have a `state`: "answered"; "untrusted" for a late or repeated stamp, which is
        not learned from; or "repeated" for a tracker that has hung, which gets the last regions.
        """
        answer = self.answer(frame, source)
        self.learn()
        return answer

    def answer(self, frame: Frame, source: int = 0) -> Answer:
        """The first half of `step`, so that a planner need not wait for the learning.

        Raises:
            InputError: The frame is refused, and nothing has changed.
        """
        self.learn()  # if the caller has left that out
        stream, settings, calibration = self._source(source), self.settings, self.calibration
        paths, regions = admit_paths(frame, settings, self.scale.spread)
        stream.set_frame_id(admit_agents(frame, settings))
        if stream.has_hung(frame) and stream.regions:
            return dataclasses.replace(stream.regions, state="repeated")
        self.messages += 1

        tracked = stream.associate(frame, observes=not settings.observation_topics)
        predicts = frame.tracks_only and not self.scale.spread  # our predictor gives no spread
        motions = stream.tracks.motions[: None if predicts else 0]
        room = stream.make_room(len(tracked), regions)
        placed, lost = resample(frame.agents, tracked, paths, motions, self.method, room)
        stream.note("position", _UNPLACED, lost)
        grouped = calibration.assign(tracked, placed.predictions, source, stream.tracks, stream.now)
        if self.mode_sets:  # only the likeliest modes are published
            grouped["kept"] = self.mode_sets.select(placed, grouped["group"])
        predictions = joined(records.PREDICTION, tracked, placed.predictions, grouped)
        batch = Batch(predictions, placed.regions)
        notes = self.scale.predict(batch, paths, stream.tracks)  # sigma, and a shift of each centre
        tubes = calibration.size(batch, stream.tracks)  # half axes = threshold × sigma
        self._unlearned = stream, predictions, notes
        if not settings.frozen and (heard := fingerprint(frame)):
            self.heard.append(heard)
            del self.heard[:-_MOST_HEARD]
        return stream.tabulate(frame, batch, tubes)

    def learn(self) -> None:
        """Learn from earlier predictions, and let those of the last `answer` wait their turn."""
        if not self._unlearned:
            return
        (stream, predictions, notes), self._unlearned = self._unlearned, None
        if self.learns_from:
            predictions["learnable"] &= self.learns_from(predictions["first_id"])
        self.calibration.count_published(predictions)
        self._judge(stream)
        stream.wait_for_outcomes(predictions, _NO_NOTES if notes is None else notes, self.messages)

    def _judge(self, stream: Source) -> None:
        waiting = stream.pending.queue.batch
        outcomes = stream.pending.resolve(stream.tracks, stream.now)  # each step's score
        feedback = self.calibration.learn(waiting, outcomes)  # moves Q and theta
        judged = Judged(waiting, outcomes, feedback)
        self.scale.learn(judged, stream.tracks)  # moves sigma
        if self.mode_sets:
            self.mode_sets.learn(judged)

    def observe(self, frame: Frame, source: int = 0, topic: str = "") -> bool:
        """Learn from where the agents of a source really are. Each `topic` keeps its own time.

        Returns whether the frame was trusted.
        """
        self.learn()
        stream = self._source(source)
        stream.set_frame_id(admit_agents(frame, self.settings), topic)
        if not stream.has_hung(frame, topic):
            stream.associate(frame, True, topic)
            self._judge(stream)
        return stream.trusted

    def take_outcomes(self) -> Array:
        """A table of OUTCOME, for each frame whose predictions have all closed since the last call.

        It has the rows that were published, but for agents that were carried on. `restart` closes
        those that still wait.
        """
        return self._ledger.take()

    def retune(self, settings: Settings) -> None:
        """Change parameters such as `alpha` and keep the calibration."""
        settings = settings.updated({n: getattr(self.settings, n) for n in settings.unnamed})
        for name, parameter in PARAMETERS.items():
            if not parameter.live and getattr(settings, name) != getattr(self.settings, name):
                raise InputError(f"'{name}' cannot change while the engine runs")
        if settings.scores_depend_on_alpha and settings.alphas != self.settings.alphas:
            raise InputError("'alpha' cannot change: the frozen mode sets were calibrated for it")
        self.settings, method = settings, method_of(settings, self.scale.signed_scores)
        for name in METHOD.names or ():  # in place, since every stage holds the record
            self.method[name] = method[name]

    def restart(self) -> None:
        """Expect unrelated input: drop agents and waiting predictions, keep the calibration."""
        self.learn()
        for stream in self.sources:
            stream.restart()

    def tallies(self) -> dict[str, dict[str, float]]:
        """The running counts of each group in use, by its name, with its `alpha`.

        Broken tracks are looked for now, so `breaks` needs a call about once a second.
        """
        for stream in self.sources:
            np.add.at(self.calibration.groups.records["breaks"], stream.new_breaks(), 1)
        in_use = np.flatnonzero(self.calibration.groups.records["issued"])
        return {self.groups[g]: self.calibration.tally(g) for g in in_use.tolist()}

    def __getstate__(self) -> NoReturn:
        """The stages share memory through views. A copy would give each view its own."""
        raise TypeError("an Engine cannot be copied or pickled: use a calibration file")

    def _source(self, index: int) -> Source:
        if index not in range(len(self.sources)):
            raise InputError(
                f"the source is an index into {len(self.sources)} sources, not {index!r}"
            )
        return self.sources[index]

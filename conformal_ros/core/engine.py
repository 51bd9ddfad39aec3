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

from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np

from conformal_ros.config.settings import PARAMETERS, Settings
from conformal_ros.core.calibration.calibration import Calibration
from conformal_ros.core.data.frame import MAX_AGENTS, Frame
from conformal_ros.core.data.group_index import group_names
from conformal_ros.core.data.method import METHOD, method_of
from conformal_ros.core.data.records import PREDICTION, REGION, Batch, Judged
from conformal_ros.core.data.regions import Regions
from conformal_ros.core.model.mode_sets import ModeSets
from conformal_ros.core.model.predictor import estimate_velocities
from conformal_ros.core.model.resampling import resample
from conformal_ros.core.model.scales import scale_class
from conformal_ros.core.tracking.admission import MAX_REGIONS, admit_agents, admit_paths
from conformal_ros.core.tracking.source import Source
from conformal_ros.errors import InputError, Problems
from conformal_ros.jit import Array

Deliver = Callable[[Regions], None]
_UNPLACED = "an agent has no usable path, and no position at the stamp"


class Engine:
    """Learns how wrong predictions are, and bounds them.

    Args:
        settings: With `observation_topics`, agents are where `observe` says. Without, they are
            where later frames of `step` say.
        sources: A name for each stream of predictions.

    Attributes:
        method: The settings as one record, which kernels can read.
        problems: What was wrong with the frames that were not refused outright.
        listeners: Called with a source's index and the outcomes that each frame reveals.
        predictions: What the last `step` published, one record for each of the frame's agents.
        learns_from: Given those records, it picks the ones to learn from; by default, all.
    """

    def __init__(self, settings: Settings | None = None, sources: Sequence[str] = ("",)) -> None:
        self.settings = settings = settings or Settings()
        names = [sources] if isinstance(sources, str) else sources
        scale = scale_class(settings.scale)
        self.method, self.problems = method_of(settings, scale.signed_scores), Problems()
        self.calibration = Calibration(settings, self.method, len(names))
        self.scale = scale(self.calibration, self.problems)
        self.mode_sets = (
            ModeSets(self.calibration, settings.window) if settings.modes == "aps" else None
        )
        self.sources = [
            Source(
                name,
                self.method,
                scale.track_memory.itemsize,
                self.problems,
                self.calibration.abandon,
            )
            for name in names
        ]
        self.messages = 0
        self.listeners: list[Callable[[int, Judged], None]] = []
        self.learns_from: Callable[[Array], Array] | None = None
        self._buffers = Batch(np.zeros(MAX_AGENTS, PREDICTION), np.zeros(2 * MAX_REGIONS, REGION))
        self.predictions = self._buffers.predictions[:0]

    def step(self, frame: Frame, source: int = 0, deliver: Deliver | None = None) -> Regions:
        """Bound where the agents will be, then learn from where they are now.

        `deliver` is given the regions in between, so that a planner does not wait for the learning.
        A frame from a tracker that has hung is not delivered, and gets the last good regions.

        Raises:
            InputError: The frame is refused, and nothing has changed.
        """
        stream = self._source(source)
        paths = admit_paths(frame, self.settings, self.scale.spread)
        stream.set_frame_id(admit_agents(frame, self.settings))
        if stream.has_hung(frame) and stream.regions:
            return stream.regions

        # Answer. Each stage fills in more of `batch`: a prediction for each agent, and its regions.
        batch = self._next_batch(frame)
        stream.associate(frame, batch.predictions, observes=not self.settings.observation_topics)
        if frame.tracks_only and not self.scale.spread:  # our predictor gives no spread
            estimate_velocities(batch.predictions, stream.tracks.motions)
        unplaced = resample(frame.agents, paths, self.messages, self.method, batch)
        stream.note("position", _UNPLACED, unplaced)
        self.calibration.update_thresholds(batch, source, stream.tracks, stream.now)
        if self.mode_sets:  # only the likeliest modes are published
            self.mode_sets.select(batch)
        self.scale.predict(batch, paths, stream.tracks)  # sigma, and a shift of each centre
        published = self.calibration.size(batch, stream.tracks)  # half axes = threshold × sigma
        regions = stream.tabulate(frame, batch, published)
        if deliver:
            deliver(regions)

        # Learn from earlier predictions, and let these wait for their agents.
        if self.learns_from:
            batch.predictions["learnable"] &= self.learns_from(batch.predictions)
        self.calibration.count_published(batch)
        self._learn(source)
        stream.wait_for_outcomes(batch)
        return regions

    def _learn(self, source: int) -> None:
        stream = self.sources[source]
        waiting = stream.pending.queue.batch
        outcomes = stream.pending.resolve(stream.tracks, stream.now, self.method)  # steps' scores
        feedback = self.calibration.learn(waiting, outcomes)  # moves Q and theta
        judged = Judged(waiting, outcomes, feedback, stream.tracks.history)
        self.scale.learn(judged, stream.tracks)  # moves sigma
        if self.mode_sets:
            self.mode_sets.learn(judged)
        for listener in self.listeners:
            listener(source, judged)

    def observe(self, frame: Frame, source: int = 0, topic: str = "") -> None:
        """Learn from where the agents of a source really are. Each `topic` keeps its own time."""
        stream = self._source(source)
        stream.set_frame_id(admit_agents(frame, self.settings), topic)
        if not stream.has_hung(frame, topic):
            stream.associate(frame, self._buffers.predictions[: len(frame.agents)], True, topic)
            self._learn(source)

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
        for stream in self.sources:
            stream.restart()

    def tallies(self) -> dict[str, dict[str, float]]:
        """The running counts of each group in use, by its name, with its `alpha`."""
        names = group_names(self.settings, [stream.name for stream in self.sources])
        in_use = np.flatnonzero(self.calibration.groups.records["issued"])
        return {names[g]: self.calibration.tally(g) for g in in_use.tolist()}

    def __getstate__(self) -> NoReturn:
        """The stages share memory through views. A copy would give each view its own."""
        raise TypeError("an Engine cannot be copied or pickled: use a calibration file")

    def _source(self, index: int) -> Source:
        if index not in range(len(self.sources)):
            raise InputError(
                f"the source is an index into {len(self.sources)} sources, not {index!r}"
            )
        return self.sources[index]

    def _next_batch(self, frame: Frame) -> Batch:
        self.messages += 1
        self.predictions = self._buffers.predictions[: len(frame.agents)]
        return Batch(self.predictions, self._buffers.regions)

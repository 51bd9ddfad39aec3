"""`scale: network`: a small neural network tells hard predictions from easy ones.

From how an agent has moved, and who is near it, the network gives each mode a shift and two half
axes. It starts from a prior that was trained on generated traffic, and goes on learning online.
"""

from typing import NamedTuple

import numpy as np

from conformal_ros.core.calibration.calibration import Calibration
from conformal_ros.core.calibration.scores import came_true
from conformal_ros.core.data.frame import MAX_AGENTS
from conformal_ros.core.data.records import NO_TRACK, NOTE, Batch, Judged, blank, region_of
from conformal_ros.core.model.network.features import (
    VERSION,
    compress,
    describe_agent,
    write_features,
)
from conformal_ros.core.model.network.layers import (
    COLUMNS,
    forward,
    layers_of,
    new_memory,
    workspace_of,
)
from conformal_ros.core.model.network.loss import SAMPLE
from conformal_ros.core.model.network.neighbours import NEIGHBOUR, new_grid, weigh_neighbours
from conformal_ros.core.model.network.outputs import basis_of
from conformal_ros.core.model.network.sampling import NO_SAMPLE, complete_sample, offer_sample
from conformal_ros.core.model.network.shapes import (
    MEMORY,
    in_metres,
    least_score,
    scale_shapes,
    set_shapes,
    smoothed,
)
from conformal_ros.core.model.network.training import AVERAGE, Learner, new_learner, train
from conformal_ros.core.model.resampling import Paths
from conformal_ros.core.model.scales import BaseScale
from conformal_ros.core.tracking.motion import MOTION
from conformal_ros.core.tracking.tracks import Tracks
from conformal_ros.errors import Problems
from conformal_ros.jit import Array, Arrays, Record, inlined, kernel

_MOVING_SAMPLES, _STILL_SAMPLES = 16384, 4096


class Scratch(NamedTuple):
    memory: Array  # for a Workspace
    basis: Array  # (steps, 2)
    agents: Array  # NEIGHBOUR, for each of a message's
    grid: Array
    guesses: Array  # (COLUMNS,) for each mode of a pass
    metres: Array  # see `in_metres`
    untracked: Array  # (1,) MOTION, of an agent that has no track


class Scale(BaseScale):
    """Shapes regions, and trains the network. With `trains` off, it only collects samples."""

    track_memory = MEMORY

    def __init__(self, calibration: Calibration, problems: Problems, prior: Array) -> None:
        super().__init__(calibration, problems, prior)
        self.trains, steps = not self.method["frozen"], int(self.method["steps"])
        self._prior, self._answered = prior, False
        samples = np.zeros(_MOVING_SAMPLES + _STILL_SAMPLES, SAMPLE)
        self._learner = new_learner(self._prior, samples, _MOVING_SAMPLES)
        self.model = {"network": self._learner.weights[AVERAGE], "features": np.array([VERSION])}
        self._scratch = Scratch(
            new_memory(),
            np.array([basis_of((step + 1) / steps) for step in range(steps)]),
            np.zeros(MAX_AGENTS, NEIGHBOUR),
            new_grid(),
            np.zeros(COLUMNS),
            np.zeros((steps, 4, COLUMNS + 8)),  # the processor's cache is slow on rows 2 kB apart
            np.zeros(1, MOTION),
        )

    def predict(self, batch: Batch, paths: Paths, tracks: Tracks) -> Array:
        notes, thresholds = (
            blank(len(batch.predictions), NOTE),
            self.calibration.groups.thresholds,
        )
        motions, memories, scratch = tracks.motions, self.memory_of(tracks), self._scratch
        self._answered = _predict(
            batch, motions, memories, thresholds, self._learner, scratch, self.method, notes
        )
        return notes

    def learn(self, judged: Judged, tracks: Tracks) -> None:
        """At most one step of training for each answer."""
        may_train, self._answered = self._answered and self.trains, False
        known = judged.outcomes, self.memory_of(tracks), self._scratch.basis, self._scratch.memory
        if not _learn(judged.batch, known, self._learner, self._prior, may_train, self.method):
            self.problems.note("network", "the network diverged, and has returned to its prior")

    def samples(self) -> Array:
        """Those that have errors."""
        return self._learner.samples[self._learner.samples["steps"] > 0]


@kernel
def _predict(
    batch: Batch,
    motions: Array,
    memories: Array,
    thresholds: Array,
    learner: Learner,
    scratch: Scratch,
    method: Record,
    notes: Array,
) -> bool:
    """Returns whether any of the predictions can be learned from."""
    learnable = False
    predictions, work = batch.predictions, workspace_of(scratch.memory)
    for i in range(len(predictions)):
        prediction, motion = predictions[i], _motion_of(predictions[i], motions, scratch)
        notes[i].sample, notes[i].least_score = NO_SAMPLE, 0.0
        learnable |= prediction.learnable and prediction.modes > 0
        describe_agent(scratch.agents[i], batch, prediction, motion, method)
    weigh_neighbours(scratch.agents[: len(predictions)], scratch.grid)

    start = 0
    while start < len(predictions):  # as many agents in each pass as fit
        end, columns = start, 0
        while end < len(predictions) and columns + predictions[end].modes <= COLUMNS:
            prediction = predictions[end]
            if prediction.modes:
                motion = _motion_of(prediction, motions, scratch)
                guess = write_features(
                    work.inputs, columns, scratch.agents[end], batch, prediction, motion, method
                )
                for mode in range(prediction.modes):
                    scratch.guesses[columns + mode] = guess
                if prediction.learnable:
                    agent, inputs = scratch.agents[end], work.inputs[:, columns]
                    notes[end].sample = offer_sample(
                        learner, prediction, agent, inputs, guess, len(predictions)
                    )
            end, columns = end + 1, columns + prediction.modes
        compress(work.inputs, columns)
        forward(layers_of(learner.weights[AVERAGE]), work, columns)
        in_metres(work.outputs, columns, scratch.guesses, scratch.basis, method, scratch.metres)

        column = 0
        for i in range(start, end):
            prediction = predictions[i]
            if not prediction.modes:
                continue
            heading, farthest = scratch.agents[i].heading, _farthest(prediction, memories, method)
            along = across = set_shapes(
                batch, prediction, heading, farthest, scratch.metres, column, method
            )
            last = region_of(batch, prediction, method.steps - 1, 0)
            if prediction.learnable:
                memory, age = memories[prediction.track], motions[prediction.track].age
                along, across = smoothed(memory, age, prediction, last, along, thresholds, method)
            scale_shapes(batch, prediction, along, across, method)
            notes[i].least_score = least_score(prediction, last, method)
            column += prediction.modes
        start = end
    return learnable


@inlined
def _farthest(prediction: Record, memories: Array, method: Record) -> float:
    """The largest shift, in m/s. A predictor that is exact about an agent needs no correction."""
    memory = memories[max(prediction.track, 0)]
    exact = prediction.track != NO_TRACK and memory.judged > 0 and memory.wrong == 0
    return 0.0 if exact else method.top_speed[prediction.label] / 2


@inlined
def _motion_of(prediction: Record, motions: Array, scratch: Scratch) -> Record:
    return scratch.untracked[0] if prediction.track == NO_TRACK else motions[prediction.track]


@kernel
def _learn(
    batch: Batch, known: Arrays, learner: Learner, prior: Array, may_train: bool, method: Record
) -> bool:
    outcomes, memories, basis, memory = known
    for outcome in outcomes:
        prediction = batch.predictions[outcome.prediction]
        if outcome.step == 0:
            memories[prediction.track].judged += 1
            memories[prediction.track].wrong += not came_true(batch, prediction)
        if outcome.last and prediction.seen and prediction.sample != NO_SAMPLE:
            complete_sample(learner, batch, prediction, basis, method)
    return train(learner, prior, memory, may_train)

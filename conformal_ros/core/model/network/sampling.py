"""Which predictions become training samples, and how they get their errors."""

from conformal_ros.core.data.method import PEDESTRIAN, lead_of
from conformal_ros.core.data.records import Batch, region_of
from conformal_ros.core.model.network.layers import INPUTS
from conformal_ros.core.model.network.loss import SAMPLE_MODES, SAMPLE_STEPS
from conformal_ros.core.model.network.training import (
    BATCH,
    MOVING,
    STILL,
    Learner,
    ring_of,
    uniform,
)
from conformal_ros.jit import Array, Record, inlined

_MOST_A_MESSAGE = 32  # samples, on average
_STILL_SHARE = 0.3  # standing agents look alike, so they are sampled less often
_MOVING = 0.35  # m/s
_REPLAYS = 30  # how often a sample is trained on, if messages come often enough
# What the loss adds to half axes, in metres: half of the agent's body and half of the ego's, and
# for vehicles some of the gap that they keep anyway.
_VEHICLES, _PEOPLE = (7.0, 1.8), (1.0, 0.4)
NO_SAMPLE = -1


@inlined
def offer_sample(
    learner: Learner, prediction: Record, inputs: Array, first: int, guess: float, agents: int
) -> None:
    """Perhaps keep a prediction's inputs, and note in it where."""
    state, kind = learner.state[0], MOVING if prediction.speed > _MOVING else STILL
    chance = min(_MOST_A_MESSAGE / agents, 1.0) * (1.0 if kind == MOVING else _STILL_SHARE)
    if uniform(state) < chance:
        start, length = ring_of(learner, kind)
        sample = learner.samples[start + state.stored[kind] % length]
        prediction.sample = 2 * state.stored[kind] + kind
        state.stored[kind] += 1
        sample.modes, sample.steps, sample.guess = min(prediction.modes, SAMPLE_MODES), 0, guess
        sample.bodies[0], sample.bodies[1] = (
            _PEOPLE if prediction.label == PEDESTRIAN else _VEHICLES
        )
        for mode in range(sample.modes):
            for i in range(INPUTS):
                sample.inputs[mode, i] = inputs[i, first + mode]


@inlined
def add_errors(
    learner: Learner, batch: Batch, prediction: Record, step: int, basis: Array, method: Record
) -> None:
    """Give a prediction's sample, if it still has one, the errors of a step."""
    state, kind, number = learner.state[0], prediction.sample & 1, prediction.sample >> 1
    (start, length), thinning = ring_of(learner, kind), (method.steps - 1) // SAMPLE_STEPS + 1
    if state.stored[kind] - number > length or (method.steps - 1 - step) % thinning:
        return
    sample = learner.samples[start + number % length]
    for mode in range(sample.modes):
        region = region_of(batch, prediction, step, mode)
        error = complex(region.error_x + region.shift_x, region.error_y + region.shift_y)
        error *= complex(region.cos, -region.sin)
        sample.errors[mode, sample.steps, 0] = error.real
        sample.errors[mode, sample.steps, 1] = error.imag
    sample.leads[sample.steps] = lead_of(method, step)
    sample.basis[sample.steps, 0], sample.basis[sample.steps, 1] = basis[step, 0], basis[step, 1]
    sample.steps += 1
    state.owed += _REPLAYS / BATCH if sample.steps == 1 else 0.0

"""Which predictions become training samples, and how they get their errors."""

from conformal_ros.core.data.frame import MAX_MODES
from conformal_ros.core.data.method import PEDESTRIAN, lead_of
from conformal_ros.core.data.records import Batch, region_of
from conformal_ros.core.model.network.features import describe_mode
from conformal_ros.core.model.network.layers import INPUTS
from conformal_ros.core.model.network.loss import SAMPLE_STEPS
from conformal_ros.core.model.network.outputs import FLOOR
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
_REPLAYS = 100  # how often a sample is trained on, if messages come often enough
# What the loss adds to half axes, in metres: half of the agent's body and half of the ego's, and
# for vehicles some of the gap that they keep anyway.
_VEHICLES, _PEOPLE = (7.0, 1.8), (1.0, 0.4)
_TIMING = 0.1  # what an error along a path counts for, in telling which path was taken
NO_SAMPLE = -1


@inlined
def offer_sample(
    learner: Learner, prediction: Record, agent: Record, inputs: Array, guess: float, agents: int
) -> int:
    """Perhaps keep a prediction's inputs. Returns the number of that sample, or NO_SAMPLE."""
    state, kind = learner.state[0], MOVING if prediction.speed > _MOVING else STILL
    chance = min(_MOST_A_MESSAGE / agents, 1.0) * (1.0 if kind == MOVING else _STILL_SHARE)
    if uniform(state) >= chance:
        return NO_SAMPLE
    (start, length), number = ring_of(learner, kind), state.stored[kind]
    sample = learner.samples[start + number % length]
    state.stored[kind] += 1
    sample.steps, sample.guess = 0, guess
    sample.heading, sample.predicted, sample.mean = agent.heading, agent.predicted, agent.mean
    sample.bodies[0], sample.bodies[1] = _PEOPLE if prediction.label == PEDESTRIAN else _VEHICLES
    for i in range(INPUTS):
        sample.inputs[i] = inputs[i]
    return 2 * number + kind  # type: ignore[no-any-return]


@inlined
def complete_sample(
    learner: Learner, batch: Batch, prediction: Record, basis: Array, method: Record
) -> None:
    """Give a closed prediction's sample, if it still has one, the mode taken and its errors."""
    state, kind, number = learner.state[0], prediction.sample & 1, prediction.sample >> 1
    (start, length), thinning = ring_of(learner, kind), (method.steps - 1) // SAMPLE_STEPS + 1
    if state.stored[kind] - number > length:
        return
    sample, mode = learner.samples[start + number % length], _taken(batch, prediction, state)
    describe_mode(sample.inputs, sample, batch, prediction, mode, method)
    for step in range((method.steps - 1) % thinning, prediction.seen, thinning):
        error = _error(region_of(batch, prediction, step, mode))
        n, sample.steps = sample.steps, sample.steps + 1
        sample.errors[n, 0], sample.errors[n, 1] = error.real, error.imag
        sample.basis[n, 0], sample.basis[n, 1] = basis[step, 0], basis[step, 1]
        sample.leads[n] = lead_of(method, step)
    state.owed += _REPLAYS / BATCH
    state.futures += prediction.novelty - state.futures / len(learner.samples)


@inlined
def _taken(batch: Batch, prediction: Record, state: Record) -> int:
    """Draw the mode that the agent took, with odds of probability / squared error ** 3.

    At a fork, that is all but surely the nearest. Modes that nearly coincide are drawn whatever
    the agent did, so they learn the same region, and together take no more ground than one.
    """
    taken, total = 0, 0.0
    for mode in range(prediction.modes if prediction.modes > 1 else 0):
        squared = FLOOR**2
        for step in range(prediction.seen):
            error = _error(region_of(batch, prediction, step, mode))
            squared += (_TIMING * error.real) ** 2 + error.imag**2
        probability = region_of(batch, prediction, 0, mode).probability
        odds = max(probability, 1 / MAX_MODES) / squared**3
        total += odds
        taken = mode if uniform(state) * total < odds else taken
    return taken


@inlined
def _error(region: Record) -> complex:
    """From the predictor's own point to the agent: along + i across the path."""
    error = complex(region.error_x + region.shift_x, region.error_y + region.shift_y)
    return error * complex(region.cos, -region.sin)

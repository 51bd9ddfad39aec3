"""AdamW on batches from a replay buffer: the same step online, in `calibrate` and for the prior."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.core.model.network.features import SIDEWAYS, compress
from conformal_ros.core.model.network.layers import (
    INPUTS,
    WEIGHTS,
    Workspace,
    backward,
    forward,
    layers_of,
    workspace_of,
)
from conformal_ros.core.model.network.loss import SAMPLE, TERMS, loss_of
from conformal_ros.jit import Array, Record, inlined, kernel, outlined

BATCH = 128
MOVING, STILL = range(2)  # each has a ring of samples, so hours of parked cars displace no traffic
_MOMENTUM, _VARIANCE, _CLIP = 0.9, 0.999, 5.0
# The rows of the weights: those that the steps move, a slow average of them, which gives the
# answers, and what they decay to; the gradient, and running means of it and of its square.
CURRENT, AVERAGE, ANCHOR, GRADIENT, MEAN, SQUARE = range(6)
_AVERAGING = 0.03  # of the weights, in each step
_ONLINE_RATE = 0.01
_START_FUTURES = 400.0  # what the starting weights are worth, in futures that do not overlap
_CHECK_EVERY = 16  # steps
_MAX_REGRET = 3.0  # the loss is a log of area, so this much above the prior's is 20 times the area

LEARNER = np.dtype(
    [
        ("stored", "i8", (2,)),  # samples ever put in each ring
        ("steps", "i8"),
        ("random", "u8"),
        ("owed", "f8"),  # steps that the new samples have earned
        ("futures", "f8"),  # how many futures that do not overlap the samples have come from
        ("regret", "f8"),  # the running mean of how much higher the loss is than the prior's
    ]
)


class Learner(NamedTuple):
    weights: Array  # (6, WEIGHTS)
    samples: Array  # SAMPLE: the ring of moving agents, and then that of still ones
    moving: int  # the length of the first ring
    batch: Array  # (BATCH,) copies of the samples that were drawn
    terms: Array
    state: Array  # (1,) LEARNER


def new_learner(start: Array, samples: Array, moving: int | None = None) -> Learner:
    weights, state = np.zeros((6, WEIGHTS), start.dtype), np.zeros(1, LEARNER)
    weights[:GRADIENT], state["random"] = start, 1
    scratch = np.zeros(BATCH, SAMPLE), np.zeros(1, TERMS)
    return Learner(weights, samples, moving or len(samples), *scratch, state)


@inlined
def uniform(state: Record) -> float:
    """From 0 to 1, by a linear congruential generator, so that every run learns the same."""
    state.random = state.random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return (state.random >> np.uint64(11)) / 2.0**53  # type: ignore[no-any-return]


@inlined
def ring_of(learner: Learner, kind: int) -> tuple[int, int]:
    """Where a ring starts in `samples`, and its length."""
    still = len(learner.samples) - learner.moving
    return (0, learner.moving) if kind == MOVING else (learner.moving, still)


@outlined
def train(learner: Learner, prior: Array, memory: Array, may_train: bool) -> bool:
    """Online: one step, if new samples have earned it. False if that has ended in the prior."""
    state, weights = learner.state[0], learner.weights
    steps, fresh = int(may_train and state.owed >= 1), not state.steps
    state.owed = min(state.owed - steps, 8.0)
    for i in range(WEIGHTS if fresh else 0):  # a calibration file may have set the average
        weights[CURRENT, i] = weights[ANCHOR, i] = weights[AVERAGE, i]
    # Few futures would be learned by heart, so they may move the weights only a little.
    descend(learner, memory, _ONLINE_RATE, _START_FUTURES / (1 + state.futures), steps)
    check = fresh or (steps and state.steps % _CHECK_EVERY == 0)
    if not (check and _has_diverged(learner, prior, workspace_of(memory))):
        return True
    for i in range(WEIGHTS):
        weights[AVERAGE, i], weights[MEAN, i], weights[SQUARE, i] = prior[i], 0, 0
    state.steps = state.regret = 0
    return False


@outlined
def _has_diverged(learner: Learner, prior: Array, work: Workspace) -> bool:
    """Whether the weights are absurd, or have lately done far worse than the prior."""
    state, weights = learner.state[0], learner.weights
    for i in range(WEIGHTS):
        if not abs(weights[CURRENT, i]) + abs(weights[AVERAGE, i]) < 100:
            return True
    count = draw_batch(learner, work) if state.steps else 0
    if count > BATCH // 4:
        ours = batch_loss(weights[CURRENT], learner, work, count, learner.terms)
        regret = ours - batch_loss(prior, learner, work, count, learner.terms)
        state.regret += 0.3 * (regret - state.regret)
    return not state.regret < _MAX_REGRET


@kernel
def descend(learner: Learner, memory: Array, rate: float, decay: float, steps: int) -> None:
    """`decay` pulls the weights towards their anchor. `memory` is for a Workspace."""
    work, weights = workspace_of(memory), learner.weights
    for _ in range(steps):
        count = draw_batch(learner, work)
        if count:
            batch_loss(weights[CURRENT], learner, work, count, learner.terms)
            backward(layers_of(weights[CURRENT]), work, count, layers_of(weights[GRADIENT]))
            _update(learner, rate, decay, count)


@outlined
def draw_batch(learner: Learner, work: Workspace) -> int:
    """Put samples with errors into `work.inputs`, half of them mirrored. Returns how many."""
    state, count = learner.state[0], 0
    moving = min(state.stored[MOVING], learner.moving)
    stored = moving + min(state.stored[STILL], len(learner.samples) - learner.moving)
    for n in range(BATCH if stored else 0):  # a loop of its own, so that the loads overlap
        index = int(uniform(state) * stored)
        learner.batch[n] = learner.samples[index + (learner.moving - moving) * (index >= moving)]
        learner.batch[n].mirrored = uniform(state) < 0.5
    for sample in learner.batch[: BATCH if stored else 0]:
        if sample.steps:
            for i in range(INPUTS):
                value = sample.inputs[i]
                work.inputs[i, count] = -value if sample.mirrored and i < SIDEWAYS else value
            for step in range(sample.steps * sample.mirrored):
                sample.errors[step, 1] *= -1
            count += 1
    compress(work.inputs, count)
    return count


@outlined
def batch_loss(
    weights: Array, learner: Learner, work: Workspace, count: int, yardsticks: Array
) -> float:
    """The mean over the batch that was drawn. The gradient of the sum is left in `work`."""
    forward(layers_of(weights), work, count)
    return loss_of(learner.batch, work, learner.terms[0], yardsticks[0])


@outlined
def _update(learner: Learner, rate: float, decay: float, count: int) -> None:
    state, f32 = learner.state[0], np.float32
    rows, squares = learner.weights, f32(0)
    for i in range(WEIGHTS):
        squares += rows[GRADIENT, i] * rows[GRADIENT, i]
    state.steps += 1
    scale = f32(1 / max(count, math.sqrt(squares) / _CLIP))
    # A partial batch takes a shorter step, or the first few samples would be learned by heart.
    rate *= count / BATCH
    step = f32(rate * math.sqrt(1 - _VARIANCE**state.steps) / (1 - _MOMENTUM**state.steps))
    pull, share = f32(min(rate * decay, 1.0)), f32(_AVERAGING)
    weights, average, mean, square = rows[CURRENT], rows[AVERAGE], rows[MEAN], rows[SQUARE]
    for i in range(WEIGHTS):
        gradient = rows[GRADIENT, i] * scale + f32(1e-12)  # which keeps the means from underflow
        mean[i] += f32(1 - _MOMENTUM) * (gradient - mean[i])
        square[i] += f32(1 - _VARIANCE) * (gradient * gradient - square[i])
        weights[i] -= step * mean[i] / (np.sqrt(square[i]) + f32(1e-8)) + pull * (
            weights[i] - rows[ANCHOR, i]
        )
        average[i] += share * (weights[i] - average[i])

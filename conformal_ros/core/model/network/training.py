"""AdamW on batches from a replay buffer: the same step online, in `calibrate` and for the prior."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.core.model.network.features import SIDEWAYS, compress
from conformal_ros.core.model.network.layers import (
    INPUTS,
    WEIGHTS,
    Layers,
    Workspace,
    backward,
    forward,
    layers_of,
)
from conformal_ros.core.model.network.loss import SAMPLE_STEPS, TERMS, loss_of
from conformal_ros.jit import Array, Record, inlined, kernel, outlined

BATCH = 128
MOVING, STILL = range(2)  # each has a ring of samples, so hours of parked cars displace no traffic
_MOMENTUM, _VARIANCE, _CLIP = 0.9, 0.999, 5.0
_AVERAGING = 0.03  # of the weights, in each step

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
    weights: Array  # (WEIGHTS,) which the steps move
    layers: Layers  # the same memory
    average: Array  # a slow average of them, which gives the answers
    gradient: Array
    gradient_layers: Layers
    anchor: Array  # what the weights decay to
    moments: Array  # (2, WEIGHTS) running means of the gradient and of its square
    samples: Array  # SAMPLE: the ring of moving agents, and then that of still ones
    moving: int  # the length of the first ring
    batch: Array  # (BATCH,) the samples drawn, or their bitwise complements if they are mirrored
    terms: Array
    state: Array  # (1,) LEARNER


def new_learner(start: Array, samples: Array, moving: int | None = None) -> Learner:
    weights, gradient, state = start.copy(), np.zeros_like(start), np.zeros(1, LEARNER)
    state["random"] = 1
    return Learner(
        weights,
        layers_of(weights),
        start.copy(),
        gradient,
        layers_of(gradient),
        start.copy(),
        np.zeros((2, WEIGHTS), start.dtype),
        samples,
        moving or len(samples),
        np.zeros(BATCH, np.int64),
        np.zeros(SAMPLE_STEPS, TERMS),
        state,
    )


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


@kernel
def descend(learner: Learner, work: Workspace, rate: float, decay: float, steps: int) -> None:
    """`decay` pulls the weights towards their anchor."""
    for _ in range(steps):
        count = draw_batch(learner, work)
        if count:
            batch_loss(learner.layers, learner, work, count, learner.terms)
            backward(learner.layers, work, count, learner.gradient_layers)
            _update(learner, rate, decay, count)


@outlined
def draw_batch(learner: Learner, work: Workspace) -> int:
    """Put samples with errors into `work.inputs`, half of them mirrored. Returns how many."""
    state, count = learner.state[0], 0
    moving = min(state.stored[MOVING], learner.moving)
    stored = moving + min(state.stored[STILL], len(learner.samples) - learner.moving)
    for _ in range(BATCH if stored else 0):
        index = int(uniform(state) * stored)
        index += learner.moving - moving if index >= moving else 0
        sample, mirrored = learner.samples[index], uniform(state) < 0.5
        if sample.steps:
            for i in range(INPUTS):
                value = sample.inputs[i]
                work.inputs[i, count] = -value if mirrored and i < SIDEWAYS else value
            learner.batch[count] = ~index if mirrored else index
            count += 1
    compress(work.inputs, count)
    return count


@outlined
def batch_loss(
    layers: Layers, learner: Learner, work: Workspace, count: int, yardsticks: Array
) -> float:
    """The mean over the batch that was drawn. The gradient of the sum is left in `work`."""
    forward(layers, work, count)
    total = 0.0
    for column, entry in enumerate(learner.batch[:count]):
        sample, side = learner.samples[max(entry, ~entry)], -1.0 if entry < 0 else 1.0
        total += loss_of(sample, side, work, column, learner.terms, yardsticks)
    return total / count


@outlined
def _update(learner: Learner, rate: float, decay: float, count: int) -> None:
    state, f32 = learner.state[0], np.float32
    squares = f32(0)
    for i in range(WEIGHTS):
        squares += learner.gradient[i] * learner.gradient[i]
    state.steps += 1
    scale = f32(1 / max(count, math.sqrt(squares) / _CLIP))
    # A partial batch takes a shorter step, or the first few samples would be learned by heart.
    rate *= count / BATCH
    step = f32(rate * math.sqrt(1 - _VARIANCE**state.steps) / (1 - _MOMENTUM**state.steps))
    pull, share = f32(min(rate * decay, 1.0)), f32(_AVERAGING)
    weights = learner.weights
    average = learner.average
    mean = learner.moments[0]
    square = learner.moments[1]
    for i in range(WEIGHTS):
        gradient = learner.gradient[i] * scale + f32(1e-12)  # which keeps the means from underflow
        mean[i] += f32(1 - _MOMENTUM) * (gradient - mean[i])
        square[i] += f32(1 - _VARIANCE) * (gradient * gradient - square[i])
        weights[i] -= step * mean[i] / (np.sqrt(square[i]) + f32(1e-8)) + pull * (
            weights[i] - learner.anchor[i]
        )
        average[i] += share * (weights[i] - average[i])

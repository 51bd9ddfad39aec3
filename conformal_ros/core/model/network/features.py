"""What the network is told about an agent and one of its modes.

Vectors are x + iy in the agent's own frame, with x along its heading. Each feature is divided by a
typical size and then compressed, so that no input is wild.
"""

import math
from typing import Any

import numpy as np

from conformal_ros.config.settings import CLASSES
from conformal_ros.core.data.geometry import length_of
from conformal_ros.core.data.method import PEDESTRIAN, lead_of
from conformal_ros.core.data.records import Batch, region_of
from conformal_ros.core.model.network.layers import HIDDEN, INPUTS, OUTPUTS, WEIGHTS, layers_of
from conformal_ros.core.model.network.outputs import fading
from conformal_ros.core.tracking.motion import AVERAGING, MEAN, RECENT
from conformal_ros.jit import Array, Record, inlined, outlined

DIRECTED = 0.5  # m/s: a slower path says little about direction
VERSION = 2  # of what the inputs mean. Saved weights name it, and core/snapshot.py migrates them
_UNIT = 0.2  # m/s: a typical difference between two velocities
_FINE = _UNIT / 2
_VECTORS = 9
SIDEWAYS = _VECTORS + 2  # the first inputs, whose sign a mirror changes
_SCALARS = SIDEWAYS + _VECTORS + len(AVERAGING)  # the first of those that describe the agent
_MODE = INPUTS - 5  # and the first of those that describe a mode
_BICYCLE = CLASSES.index("bicycle")


@inlined
def describe_agent(
    agent: Record, batch: Batch, prediction: Record, motion: Record, method: Record
) -> None:
    """Fill in what `weigh_neighbours` needs."""
    agent.place, agent.walks = complex(prediction.x, prediction.y), prediction.label == PEDESTRIAN
    agent.velocity = motion.velocities[RECENT] if motion.age else 0j
    agent.predicted = _velocity_to(region_of(batch, prediction, 0, 0), agent.place, method.step)
    if length_of(agent.predicted) <= DIRECTED and not math.isnan(prediction.heading):
        agent.heading = complex(math.cos(prediction.heading), math.sin(prediction.heading))
    else:
        mean = motion.velocities[MEAN] if motion.age else 0j
        course = agent.predicted if length_of(agent.predicted) > DIRECTED else mean
        agent.heading = course * (1 / length_of(course)) if length_of(course) > 1e-3 else 1 + 0j


@outlined
def write_features(
    inputs: Array,
    first: int,
    agent: Record,
    batch: Batch,
    prediction: Record,
    motion: Record,
    method: Record,
) -> float:
    """Fill a column for each mode. Returns a physical guess of the error's growth, in m/s."""
    back, horizon, last = agent.heading.conjugate(), method.steps * method.step, method.steps - 1
    predicted, speed, known = agent.predicted * back, length_of(agent.predicted), motion.age > 0
    top, unrest = inputs[:, first], 0.0

    # How the agent has really moved, against what is predicted.
    for i in range(len(AVERAGING)):
        lag = motion.velocities[i] * back - predicted if known else 0j
        _set_vector(top, i, lag)
        top[SIDEWAYS + _VECTORS + i] = length_of(lag) / _FINE - 1
        unrest += length_of(lag) / len(AVERAGING)
    _set_vector(top, 4, complex(prediction.vx, prediction.vy) * back - predicted)
    _set_vector(top, 5, agent.pull)
    _set_vector(top, 6, predicted * 0.1)
    slip = complex(math.cos(prediction.heading), math.sin(prediction.heading)) * back
    top[_VECTORS] = slip.real * slip.imag * speed / (2 * _UNIT)
    top[_VECTORS + 1] = motion.yaw_rate * speed / (2 * _UNIT) * known

    # Where the modes lead on average, and how much they differ.
    mean, square = 0j, 0.0
    for mode in range(prediction.modes):
        region = region_of(batch, prediction, last, mode)
        overall = _velocity_to(region, agent.place, horizon) * back
        mean = mean + region.probability * overall
        square = square + region.probability * length_of(overall) ** 2
    if prediction.modes == 1:
        mean, square = overall, 0.0
    agent.mean = mean

    scalars = (
        1.0,
        speed - 1,
        1 / (speed + 0.25) - 1,
        fading(motion.age / AVERAGING[RECENT]),
        fading(motion.age / 2),
        motion.jitter[0] * known / _FINE - 1,
        motion.jitter[1] * known / _FINE - 1,
        motion.top_speed / 0.5 - 1,
        1.0 * (prediction.label == PEDESTRIAN),
        1.0 * (prediction.label == _BICYCLE),
        1.0 * (prediction.label == 0),
        1.0 * prediction.pathless,
        1.0 * math.isnan(prediction.heading),
        agent.weight / 0.5,
        agent.crowding,
        math.sqrt(max(square - length_of(mean) ** 2, 0.0)) / _FINE,
        horizon / 2 - 1.5,
        method.step / horizon * 3 - 0.5,
        motion.interval / 0.2 - 1 if known else 0.0,
    )
    for i in range(len(scalars)):
        top[_SCALARS + i] = scalars[i]

    for mode in range(prediction.modes):
        column = inputs[:, first + mode]
        for i in range(_MODE if mode else 0):
            column[i] = top[i]
        describe_mode(column, agent, batch, prediction, mode, method)
    unknown = method.top_speed[prediction.label] / 40 if prediction.pathless and not known else 0.0
    return 0.03 + unknown + 0.15 * _compressed(speed) + 0.3 * min(unrest, 30.0)  # type: ignore[no-any-return]


@outlined
def describe_mode(
    column: Array, agent: Record, batch: Batch, prediction: Record, mode: int, method: Record
) -> None:
    """Fill the inputs that differ between an agent's modes.

    `agent` has its `heading`, its `predicted` velocity, and the `mean` velocity of its modes.
    """
    place, back = complex(prediction.x, prediction.y), agent.heading.conjugate()
    last, middle = method.steps - 1, (method.steps - 1) // 2
    end, top = region_of(batch, prediction, last, mode), region_of(batch, prediction, last, 0)
    overall = _velocity_to(end, place, lead_of(method, last)) * back
    early = _velocity_to(region_of(batch, prediction, middle, mode), place, lead_of(method, middle))
    _set_vector(column, 7, overall - agent.predicted * back)
    _set_vector(column, 8, agent.mean - overall)
    column[_MODE] = 3 * math.sqrt(end.probability / top.probability) - 3
    # How far it leads from the likeliest mode, and how much and how soon it bends.
    column[_MODE + 1] = (
        length_of(overall - _velocity_to(top, place, lead_of(method, last)) * back) / _UNIT
    )
    column[_MODE + 2] = abs(overall.imag) / _UNIT
    column[_MODE + 3] = abs((early * back).imag) / _UNIT
    column[_MODE + 4] = length_of(overall - early * back) / _UNIT


def from_version_1(weights: Array) -> Array:
    """Weights of version 1 lack the last four inputs, and shrink unlikely modes to dots.

    With the inputs that tell modes apart cut off, each mode is sized as the likeliest was.
    """
    hidden, head, bypass = np.split(weights, np.cumsum([HIDDEN * (_MODE + 1), OUTPUTS * HIDDEN]))
    result = np.zeros(WEIGHTS, weights.dtype)
    layers = layers_of(result)
    layers.head[:] = head.reshape(layers.head.shape)
    for old, new in ((hidden, layers.hidden), (bypass, layers.bypass)):
        new[:, :_MODE] = old.reshape(len(new), -1)[:, :_MODE]
        new[:, [7, 8, SIDEWAYS + 7, SIDEWAYS + 8]] = 0
    return result


@outlined
def compress(inputs: Array, columns: int) -> None:
    for i in range(INPUTS):
        row = inputs[i]
        for c in range(columns):
            row[c] = _compressed(row[c])


@inlined
def _compressed(x: Any) -> Any:
    """x near zero, and like a fourth root far from it. NaN, which means unknown, gives 0."""
    one = np.float32(1)
    size = np.float32(2) * (
        np.sqrt(np.sqrt(one + np.float32(2) * min(abs(x), np.float32(300)))) - one
    )
    return size if x > 0 else -size if x < 0 else np.float32(0)


@inlined
def _set_vector(column: Array, index: int, velocity: complex) -> None:
    column[index], column[SIDEWAYS + index] = velocity.imag / _UNIT, velocity.real / _UNIT


@inlined
def _velocity_to(region: Record, place: complex, lead: float) -> complex:
    """To the predictor's own point."""
    return (complex(region.x - region.shift_x, region.y - region.shift_y) - place) * (1 / lead)

"""What the network is told about an agent and one of its modes.

Vectors are x + iy in the agent's own frame, with x along its heading. Each feature is divided by a
typical size and then compressed, so that no input is wild.
"""

import math
from typing import Any

import numpy as np

from conformal_ros.config.settings import CLASSES
from conformal_ros.core.data.method import PEDESTRIAN
from conformal_ros.core.data.records import Batch, region_of
from conformal_ros.core.model.network.layers import INPUTS
from conformal_ros.core.model.network.motion import AVERAGING, length_of
from conformal_ros.core.model.network.outputs import growth
from conformal_ros.jit import Array, Record, inlined, outlined

DIRECTED = 0.5  # m/s: a slower path says little about direction
_VECTORS = 9
SIDEWAYS = _VECTORS + 2  # the first inputs, whose sign a mirror changes
_BICYCLE = CLASSES.index("bicycle")


@inlined
def describe_agent(
    agent: Record, batch: Batch, prediction: Record, motion: Record, method: Record
) -> None:
    """Fill in what `weigh_neighbours` needs."""
    agent.place, agent.walks = complex(prediction.x, prediction.y), prediction.label == PEDESTRIAN
    agent.velocity = motion.velocities[1] if motion.age else 0j
    agent.predicted = _velocity_to(region_of(batch, prediction, 0, 0), agent.place, method.step)
    if length_of(agent.predicted) <= DIRECTED and not math.isnan(prediction.heading):
        agent.heading = complex(math.cos(prediction.heading), math.sin(prediction.heading))
    else:
        course = agent.predicted if length_of(agent.predicted) > DIRECTED else motion.velocities[2]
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
        top[SIDEWAYS + _VECTORS + i] = length_of(lag) / 0.1 - 1
        unrest += length_of(lag) / len(AVERAGING)
    _set_vector(top, 4, complex(prediction.vx, prediction.vy) * back - predicted)
    _set_vector(top, 5, agent.pull)
    _set_vector(top, 6, predicted * 0.1)
    slip = complex(math.cos(prediction.heading), math.sin(prediction.heading)) * back
    top[_VECTORS] = slip.real * slip.imag * speed / 0.4
    top[_VECTORS + 1] = motion.yaw_rate * speed / 0.4

    # Where the modes lead on average, and how much they differ.
    mean, square = 0j, 0.0
    for mode in range(prediction.modes):
        region = region_of(batch, prediction, last, mode)
        overall = _velocity_to(region, agent.place, horizon) * back
        mean = mean + region.probability * overall
        square = square + region.probability * length_of(overall) ** 2
    if prediction.modes == 1:
        mean, square = overall, 0.0

    scalars = (
        1.0,
        speed - 1,
        1 / (speed + 0.25) - 1,
        growth(max(-motion.age / 0.3, -16.0)),
        growth(max(-motion.age / 2, -16.0)),
        motion.jitter[0] / 0.1 - 1,
        motion.jitter[1] / 0.1 - 1,
        motion.top_speed / 0.5 - 1,
        1.0 * (prediction.label == PEDESTRIAN),
        1.0 * (prediction.label == _BICYCLE),
        1.0 * (prediction.label == 0),
        1.0 * prediction.pathless,
        1.0 * math.isnan(prediction.heading),
        agent.weight / 0.5,
        agent.crowding,
        math.sqrt(max(square - length_of(mean) ** 2, 0.0)) / 0.1,
        horizon / 2 - 1.5,
        method.step / horizon * 3 - 0.5,
        motion.interval / 0.2 - 1 if known else 0.0,
    )
    for i in range(len(scalars)):
        top[INPUTS - 1 - len(scalars) + i] = scalars[i]

    for mode in range(prediction.modes):
        column, region = inputs[:, first + mode], region_of(batch, prediction, last, mode)
        for i in range(INPUTS if mode else 0):
            column[i] = top[i]
        overall = _velocity_to(region, agent.place, horizon) * back
        _set_vector(column, 7, overall - predicted)
        _set_vector(column, 8, mean - overall)
        column[INPUTS - 1] = (
            3 * math.sqrt(region.probability / region_of(batch, prediction, last, 0).probability)
            - 3
        )
    unknown = method.top_speed[prediction.label] / 40 if prediction.pathless and not known else 0.0
    return 0.03 + unknown + 0.15 * _compressed(speed) + 0.3 * min(unrest, 30.0)  # type: ignore[no-any-return]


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
    column[index], column[SIDEWAYS + index] = velocity.imag / 0.2, velocity.real / 0.2


@inlined
def _velocity_to(region: Record, place: complex, lead: float) -> complex:
    return (complex(region.x, region.y) - place) * (1 / lead)

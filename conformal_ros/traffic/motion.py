"""True motion, and the agents that need no road: wanderers, walkers and things that stand."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from conformal_ros.jit import Array

RATE = 10  # frames a second


@dataclass
class Motion:
    """Arrays are (frames, agents). An agent that leaves is followed by a new one in its column."""

    places: Array
    velocities: Array
    ids: Array  # -1 while the column is empty
    labels: Array  # (agents,)
    yaws: Array | None = None  # of the bodies, if they do not simply follow the velocity
    lanes: Callable[[Array, Array, Array], Array] | None = None  # see `roads.vehicles`
    drivers: int = 0  # the first agents, which keep to those lanes


def joined(*motions: Motion) -> Motion:
    """One motion with the agents of all. The lanes are those of the first."""
    ids = [np.where(m.ids < 0, -1, m.ids * len(motions) + n) for n, m in enumerate(motions)]
    return Motion(
        np.hstack([m.places for m in motions]),
        np.hstack([m.velocities for m in motions]),
        np.hstack(ids),
        np.hstack([m.labels for m in motions]),
        np.hstack([np.angle(m.velocities) if m.yaws is None else m.yaws for m in motions]),
        motions[0].lanes,
        motions[0].drivers,
    )


def noise(random: np.random.Generator, *shape: int) -> Array:
    """Standard normal in x and in y."""
    x, y = random.normal(size=(2, *shape))
    return x + 1j * y  # type: ignore[no-any-return]


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def decayed(values: Array, keep: float) -> Array:
    """Along the first axis: each value plus `keep` times the result before it."""
    result = values.copy()
    for n in range(1, len(result)):
        result[n] += keep * result[n - 1]
    return result


def wanderers(
    seconds: int,
    agents: int,
    swerve: Any = 0.15,
    seed: int = 0,
    lifetime: int | None = None,
    labels: Any = 1,
    speed: Any = 4.0,
    across: Any = 1.0,
) -> Motion:
    """Agents 10 m apart whose velocity wanders around `speed`, with known statistics.

    Args:
        swerve: In m/s per root second. It broadcasts to (frames, agents).
        lifetime: Seconds after which an agent is replaced by one that starts elsewhere.
        across: The factor on the swerve along y.
    """
    random, frames = np.random.default_rng(seed), seconds * RATE
    along, side = random.normal(size=(2, frames, agents)) * swerve / RATE**0.5
    velocities = speed + decayed(along + 1j * side * across, 0.98)
    places = np.cumsum(velocities / RATE, axis=0) + 10j * np.arange(agents)
    ids = np.tile(np.arange(agents), (frames, 1))
    if lifetime:
        age = np.arange(frames)[:, None] + random.integers(lifetime * RATE, size=agents)
        ids += agents * (age // (lifetime * RATE))
        places += 100 * (age // (lifetime * RATE))
    return Motion(places, velocities, ids, np.broadcast_to(labels, agents))


def walkers(
    random: np.random.Generator, seconds: int, starts: Array, courses: Array, label: int
) -> Motion:
    """People or cyclists who curve, turn, stop and set off again; some in pairs.

    `courses` are their usual velocities.
    """
    count, frames, pace = len(starts), seconds * RATE, abs(courses).mean()
    rough, restless = log_uniform(random, 0.03, 0.25), log_uniform(random, 0.002, 0.03)
    inertia, sway = random.uniform(0.5, 1.2) * max(pace / 2, 1), random.uniform(0, 0.03)
    leader = np.arange(count) - np.arange(count) % 2 * (random.random(count) < random.random())
    place, course = starts[leader] + 0.7 * (leader != np.arange(count)), courses[leader]
    going, curve = random.random(count) < random.uniform(0.4, 1), np.zeros(count)
    whims = decayed(rough * noise(random, frames, count) / RATE**0.5, 1 - 0.5 / RATE)
    velocity, velocities = course * going[leader], np.empty((frames, count), complex)
    for n in range(frames):
        lots, changes = random.random((3, count)), noise(random, count)
        going ^= lots[0] < restless * np.where(going, 0.12, 0.3)
        course = course * np.exp(
            1j * curve / RATE + (lots[1] < restless) * (0.1 * changes.real + 0.4j * changes.imag)
        )
        curve = np.where(lots[2] < restless, 0.25 * changes.real, curve * (1 - 0.4 / RATE))
        wish = (course * going)[leader] + whims[n] * np.where(going[leader], 1, 0.15)
        velocities[n] = velocity = velocity + (wish - velocity) / (inertia * RATE)
    stride = np.sin(np.arange(frames)[:, None] * 5.5 / RATE + random.uniform(0, 6, count))
    places = place + np.cumsum(velocities, axis=0) / RATE + 1j * sway * stride * velocities / pace
    return Motion(places, velocities, np.tile(np.arange(count), (frames, 1)), np.full(count, label))


def standing(seconds: int, places: Array, yaws: Array, label: int) -> Motion:
    """Parked cars, poles and bushes."""
    ones = np.ones((seconds * RATE, 1), int)
    ids, labels = ones * np.arange(len(places)), np.full(len(places), label)
    return Motion(ones * places, ones * 0j * places, ids, labels, ones * yaws)

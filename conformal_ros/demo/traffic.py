"""Pedestrians who cross a square, and become erratic halfway through."""

from typing import NamedTuple

import numpy as np

from conformal_ros.jit import Array

RATE = 10  # Hz
DURATION, SHIFT = 180, 90  # seconds
_AGENTS, _SIDE = 30, 40.0
_SWERVE, _ERRATIC = 0.12, 3.0  # m/s per root second, and its factor after the shift


class Traffic(NamedTuple):
    """All arrays are (frames, agents). Places and velocities are x + iy."""

    ids: Array  # a new one whenever an agent leaves and another enters
    places: Array
    velocities: Array


def generate(seed: int = 0) -> Traffic:
    random, frames = np.random.default_rng(seed), DURATION * RATE
    ids, places = np.empty((frames, _AGENTS), int), np.empty((frames, _AGENTS), complex)
    velocities = np.empty_like(places)

    def noise() -> Array:
        return random.normal(size=_AGENTS) + 1j * random.normal(size=_AGENTS)

    name, place = np.arange(_AGENTS), noise() * _SIDE / 5
    velocity = wish = 1.3 * np.exp(2j * np.pi * random.random(_AGENTS))
    for frame in range(frames):
        swerve = _SWERVE * (_ERRATIC if frame >= SHIFT * RATE else 1)
        velocity = velocity + (wish - velocity) / (4 * RATE) + swerve * noise() / RATE**0.5
        place = place + velocity / RATE
        left = abs(place) > _SIDE / 2
        name = np.where(left, name + _AGENTS, name)
        place = np.where(
            left, -0.49 * _SIDE * wish / abs(wish) * np.exp(0.6j * noise().real), place
        )
        ids[frame], places[frame], velocities[frame] = name, place, velocity
    return Traffic(ids, places, velocities)

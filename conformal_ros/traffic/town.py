"""Places to look at: a high street with a junction, and a square full of people."""

from typing import Any

import numpy as np

from conformal_ros.config.settings import CLASSES
from conformal_ros.jit import Array
from conformal_ros.traffic.motion import RATE, Motion, joined, noise, standing
from conformal_ros.traffic.roads import LANE, Road, vehicles

PEDESTRIAN = CLASSES.index("pedestrian")
KERB, PAVEMENT = LANE + 2.4, 5.0  # metres: a lane and a parking strip, and the width beyond
_STREET = Road(np.arange(-110, 111) + 0j, lanes=1, speed_limit=9, junctions=np.array([110.0]))
_PARKED = np.array([-30, -19, 17, 29]) + 1j * (LANE + 1.2) * np.array([1, 1, -1, -1])


def strollers(
    random: np.random.Generator, seconds: int, starts: Array, ends: Array, swerve: Any
) -> Motion:
    """Pedestrians who each weave along a line. At its end, a new one sets out from its start.

    `swerve` is in m/s per root second, and broadcasts to (frames, agents).
    """
    count, frames, length = len(starts), seconds * RATE, abs(ends - starts)
    jolts = swerve * noise(random, frames, count) / RATE**0.5
    pace = random.uniform(1.0, 1.6, count)
    place, velocity = length * random.random(count) + 0j, pace + 0j  # along and across the line
    places, velocities = np.empty((2, frames, count), complex)
    for n in range(frames):
        pull = 0.4 * (pace - velocity) - 0.25j * place.imag
        velocities[n] = velocity = velocity + pull / RATE + jolts[n]
        places[n] = place = place + velocity / RATE
    laps, way = (places.real // length).clip(0).astype(int), (ends - starts) / length
    places = starts + way * (places - laps * length)
    ids = laps * count + np.arange(count)
    return Motion(places, way * velocities, ids, np.full(count, PEDESTRIAN))


def high_street(random: np.random.Generator, seconds: int, swerve: Any) -> Motion:
    """A road along x with signals at the origin, parked cars, and people on both pavements."""
    traffic = vehicles(random, seconds, _STREET, each_lane=7)
    parked = standing(seconds, _PARKED, np.pi * (_PARKED.imag > 0), CLASSES.index("car"))
    sides, ways = np.tile([1, -1], 12), np.repeat([1, -1], 12)
    lines = 1j * sides * (KERB + PAVEMENT * random.uniform(0.25, 0.75, len(sides)))
    people = strollers(random, seconds, lines - 90 * ways, lines + 90 * ways, swerve)
    return joined(traffic, parked, people)


def square(random: np.random.Generator, seconds: int, people: int = 30) -> Motion:
    """People who cross a circle of 20 m radius around the origin, in all directions."""
    starts = 20 * np.exp(2j * np.pi * random.random(people))
    ends = -starts * np.exp(1j * random.uniform(-1.2, 1.2, people))
    return strollers(random, seconds, starts, ends, swerve=0.12)

"""A differential robot with a lidar."""

import cmath
from dataclasses import dataclass

import numpy as np

from conformal_nav2.scenes import PERSON
from conformal_ros.jit import Array

RADIUS, TICK = 0.3, 0.05  # metres; seconds
ACCELERATION, TURNING = 2.5, 3.2  # the limits of Nav2's stock velocity smoother
BEAMS, RANGE = 360, 12.0
_RAYS = np.exp(2j * np.pi * np.arange(BEAMS) / BEAMS)[:, None]


@dataclass
class Robot:
    place: complex = 0j
    yaw: float = 0.0
    speed: float = 0.0
    turn: float = 0.0

    def advance(self, speed: float, turn: float) -> None:
        self.speed += max(-ACCELERATION * TICK, min(speed - self.speed, ACCELERATION * TICK))
        self.turn += max(-TURNING * TICK, min(turn - self.turn, TURNING * TICK))
        self.place += cmath.rect(self.speed * TICK, self.yaw + self.turn * TICK / 2)
        self.yaw += self.turn * TICK

    def scan(self, people: Array, walls: Array) -> Array:
        """A beam that hits nothing ends far away, so that the costmap clears along it."""
        back = (_RAYS * cmath.rect(1, self.yaw)).conj()  # turns each beam onto the x axis
        centres = (people - self.place) * back
        a, b = ((end - self.place) * back for end in walls.T)
        with np.errstate(invalid="ignore", divide="ignore"):
            bodies = centres.real - np.sqrt(PERSON**2 - centres.imag**2)
            lines = a.real + (b - a).real * a.imag / (a - b).imag
        hits = np.hstack([bodies, np.where(a.imag * b.imag <= 0, lines, np.nan)])
        return np.min(hits, axis=1, where=hits > 0, initial=RANGE - 0.1)  # type: ignore[no-any-return]


def distance_to_walls(places: Array, walls: Array) -> Array:
    offsets, along = places[..., None] - walls[:, 0], walls[:, 1] - walls[:, 0]
    gaps = abs(offsets - (offsets / along).real.clip(0, 1) * along)
    return gaps.min(axis=-1, initial=np.inf)  # type: ignore[no-any-return]

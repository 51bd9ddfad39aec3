"""The example planner crosses a recorded crowd, whose people do not see the robot."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.perception import PERSON
from examples.crowd_planner import ARRIVED, ROBOT, advance, choose_target
from support.scenes import STEP, Scene

DISTANCE, PATIENCE = 8.0, 75  # metres; cycles
KNOWN = 1.2  # seconds: contact with someone who appeared later than this was not avoidable
_SHARES = np.linspace(0.2, 1, 5)  # of a cycle, at which contact is checked

# From a frame's index and the robots' places, a function that rates poses as the planner asks.
Rater = Callable[[int, np.ndarray], Callable[[np.ndarray], np.ndarray]]


class Crossings(NamedTuple):
    first: np.ndarray  # frame
    start: np.ndarray
    goal: np.ndarray


class Crowd:
    def __init__(self, scene: Scene) -> None:
        self.times, self.places, self._moves = np.unique(scene.t), [], []
        appeared = dict(zip(scene.ids[::-1], scene.t[::-1], strict=True))
        for now in self.times:
            rows = np.flatnonzero(scene.t == now)
            self.places.append(scene.places[rows])
            rows = [row for row in rows if now + STEP - appeared[scene.ids[row]] > KNOWN + 0.01]
            later = [scene.row_of.get((round(now + STEP, 3), scene.ids[row]), row) for row in rows]
            here, there = scene.places[rows, None], scene.places[later, None]
            self._moves.append(here + _SHARES * (there - here))

    def crossings(self, count: int, seed: int) -> Crossings:
        """Each passes a place where someone is about to be, after the first fifth of the scene."""
        random, chosen, frames = np.random.default_rng(seed), [], len(self.times)
        while len(chosen) < count:
            first = random.integers(frames // 5, frames - PATIENCE - 1)
            middle = random.choice(self.places[first + 8])
            half = DISTANCE / 2 * np.exp(2j * np.pi * random.random())
            unbroken = self.times[first + 30] - self.times[first] < 30.5 * STEP
            if unbroken and abs(self.places[first] - (middle - half)).min() > 1.5:
                chosen.append((first, middle - half, middle + half))
        return Crossings(*map(np.array, zip(*chosen, strict=True)))

    def cross(self, crossings: Crossings, weights: tuple, rater: Rater) -> np.ndarray:
        """(contact or not; seconds) x weights x crossings. The robots do not see each other."""
        first, place, goal = (np.tile(column, len(weights)) for column in crossings)
        weight, velocity = np.repeat(weights, len(crossings.first)), 0 * place
        touched, cycles = np.zeros((2, len(place)))
        for n in range(first.min(), first.max() + PATIENCE):
            (on,) = np.nonzero((first <= n) & (cycles < PATIENCE) & (abs(goal - place) > ARRIVED))
            if len(on):
                risk = rater(n, place[on])
                target = choose_target(risk, place[on], velocity[on], goal[on], weight[on])
                ways, reached = advance(velocity[on, None], target[:, None], STEP * _SHARES)
                gaps = abs((place[on, None] + ways)[:, None] - self._moves[n])
                touched[on] += (gaps < ROBOT.radius + PERSON).any(axis=(1, 2))
                place[on] += ways[:, -1]
                velocity[on] = reached[:, -1]
                cycles[on] += 1
        return np.reshape([touched > 0, STEP * cycles], (2, len(weights), -1))

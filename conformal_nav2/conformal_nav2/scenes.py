"""People who do not react, walls, and the crossings that are drawn through them.

Places are complex numbers, x + iy.
"""

from typing import NamedTuple

import numpy as np

from conformal_ros.jit import Array

PERSON, DISTANCE, PATIENCE = 0.2, 8.0, 30.0  # radius and length in metres; seconds


class People:
    """Rows of time, id and place. Each person walks straight from one row to their next."""

    def __init__(self, times: Array, ids: Array, places: Array) -> None:
        order = np.lexsort((times, ids))
        times, ids, places = times[order].round(3), ids[order], places[order]
        (rows,) = np.nonzero(ids[1:] == ids[:-1])
        self.frames, self._appeared = np.unique(times), times[np.searchsorted(ids, ids[rows])]
        self._ids, self._from, self._to = ids[rows], times[rows], times[rows + 1]
        self._places, self._moves = places[rows], places[rows + 1] - places[rows]

    def at(self, time: float) -> tuple[Array, Array, Array]:
        """Ids, places, and the seconds since each appeared."""
        (on,) = np.nonzero((self._from <= time + 1e-6) & (time + 1e-6 < self._to))
        share = (time - self._from[on]) / (self._to[on] - self._from[on])
        return self._ids[on], self._places[on] + share * self._moves[on], time - self._appeared[on]


class Crossing(NamedTuple):
    people: People
    time: float
    start: complex
    goal: complex
    seed: int
    walls: Array = np.zeros((0, 2), complex)  # the ends of each


def crossings(people: People, count: int, seed: int) -> list[Crossing]:
    """Each passes a place where someone is about to be, after the first fifth of the scene."""
    random, frames = np.random.default_rng(seed), people.frames
    step, chosen = np.median(np.diff(frames)), list[Crossing]()
    while len(chosen) < count:
        first = frames[random.integers(len(frames) // 5, len(frames) - PATIENCE // step - 1)]
        here, soon = people.at(first)[1], people.at(first + 3.2)[1]
        if len(soon) and np.sum((frames >= first) & (frames < first + 12.01)) > 11.99 / step:
            middle, half = random.choice(soon), DISTANCE / 2 * np.exp(2j * np.pi * random.random())
            if np.all(abs(here - (middle - half)) > 1.5):
                ends = middle - half, middle + half
                chosen.append(Crossing(people, first, *ends, int(random.integers(2**31))))
    return sorted(chosen, key=lambda crossing: crossing.time)


def doorways(count: int, seed: int, width: float = 1.0) -> list[Crossing]:
    """A wall with one door and nobody about, from up to a metre to either side."""
    nobody = People(np.zeros(0), np.zeros(0, int), np.zeros(0, complex))
    walls = np.array([[1j], [-1j]]) * [width / 2, 20]
    sides = 1j * np.random.default_rng(seed).uniform(-1, 1, (count, 2))
    return [Crossing(nobody, 0, a - 3, b + 3, seed + n, walls) for n, (a, b) in enumerate(sides)]

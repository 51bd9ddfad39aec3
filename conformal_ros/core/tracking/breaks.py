"""Telling a track that broke from an agent that left: a new track soon carries on where it ended.

Trackers lose agents when they manoeuvre, which is when regions miss, and those misses go unseen.
"""

from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.history import KEPT
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.tracking.tracks import Tracks
from conformal_ros.jit import Array

_BASELINE = 0.5  # seconds over which the velocity at a track's end is taken
_LONGEST_GAP = 3.0  # seconds
_SLACK = 0.5  # in metres for a place, and in m/s for a velocity
_ACCELERATION = 3.0  # m/s²


class _End(NamedTuple):
    """The first or the last observation of a track. Vectors are x + iy."""

    time: float
    place: complex
    velocity: complex


class Breaks:
    """Looks at a source's tracks about once a second, which costs its messages nothing."""

    def __init__(self, tracks: Tracks) -> None:
        self.tracks = tracks
        self._known: set[int] = set()  # serials
        self._lost: dict[int, tuple[_End, int]] = {}  # each with its group

    def find(self, waiting: Array, now: int) -> list[int]:
        """The group of each lost track that a new one has continued since the last call."""
        slots = self.tracks.slots[: self.tracks.counters["used"][0]]
        serials = slots["serial"].tolist()
        self._known.intersection_update(serials)
        present, oldest = set(serials), now / SECOND - 2 * _LONGEST_GAP
        self._lost = {
            serial: lost
            for serial, lost in self._lost.items()
            if serial not in present and lost[0].time > oldest
        }
        for slot in np.flatnonzero((slots["serial"] > 0) & (slots["last_named"] < now)).tolist():
            prediction = waiting[slots["predicted"][slot] % len(waiting)]
            if prediction["serial"] == serials[slot] and (end := self._end(slot, -1)):
                self._lost[serials[slot]] = end, prediction["group"]

        groups = []
        for slot, serial in enumerate(serials):
            if serial and serial not in self._known and (start := self._end(slot, 0)):
                self._known.add(serial)
                old = next((s for s, lost in self._lost.items() if _joins(lost[0], start)), None)
                groups += [self._lost.pop(old)[1]] if old else []
        return groups

    def _end(self, slot: int, which: int) -> _End | None:
        """A track's first (0) or last (−1) observation, if it is long enough for a velocity."""
        count = self.tracks.history.counts[slot]
        seen = self.tracks.history.observations[slot, np.arange(max(count - KEPT, 0), count) % KEPT]
        times, places = seen["stamp"] / SECOND, seen["x"] + 1j * seen["y"]
        if not count or times[-1] - times[0] < _BASELINE:
            return None
        inwards = -_BASELINE if which else _BASELINE
        velocity = (np.interp(times[which] + inwards, times, places) - places[which]) / inwards
        return _End(float(times[which]), complex(places[which]), complex(velocity))


def _joins(lost: _End, found: _End) -> bool:
    """Whether one agent could have covered the gap, changing from one velocity to the other."""
    gap, change = found.time - lost.time, abs(found.velocity - lost.velocity)
    if not 0 < gap <= _LONGEST_GAP or change > _ACCELERATION * gap + _SLACK:
        return False
    # Where one agent leaves the view, the next comes in the opposite way.
    if (lost.velocity * found.velocity.conjugate()).real < -(_SLACK**2):
        return False
    expected = lost.place + gap * (lost.velocity + found.velocity) / 2
    return abs(found.place - expected) <= gap * change / 2 + _SLACK

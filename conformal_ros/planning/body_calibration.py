"""Calibrates grown shapes on whole bodies: later messages show whether a corner stuck out.

A group's regions are scaled by exp(theta), with one theta along the body and one across it:

    theta along  += gain × (missed at an end − half the target)
    theta across += gain × (missed anywhere − the target)

So the whole body misses at the target rate, half of it at the ends and the rest at the sides.
"""

import itertools
import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import Frame
from conformal_ros.core.data.history import MAX_GAP
from conformal_ros.core.data.method import SECOND
from conformal_ros.jit import Array
from conformal_ros.planning.bodies import BODY, overhang
from conformal_ros.planning.support import turn

# One object in one message.
SIGHTING = np.dtype(
    [
        ("id", "V16"),
        ("body", BODY),
        ("velocity", "c16"),  # since the last message, or NaN
        ("yaw_rate", "f8"),  # likewise
        ("mean_yaw_rate", "f8"),
        ("alpha", "f8"),
        ("group", "i8"),  # the engine's
        ("observed", "?"),  # not carried on, and the only one with its id
    ],
    align=True,
)
_TARGET = 0.95  # of alpha, since a rate that is steered to alpha is above it half of the time
_SHARES = np.array([0.5, 1])  # of the target: missed at an end, and missed anywhere
_LOWEST, _HIGHEST = math.log(0.5), 4.0  # theta
_FEWEST_IN_FLIGHT = 16
_SMOOTHING = 0.3  # seconds, of the yaw rate


@dataclass
class _Published:
    """The shapes of one message, while they wait for their agents."""

    stamp: int
    sightings: Array  # (n,) SIGHTING
    ids: list[bytes]  # of the sightings
    shapes: Array  # (n, 1 + steps) BODY: grown, and on the top path from the stamp on
    missed: Array  # (n, 2) so far: at an end, at a side
    steps: int = 0  # judged so far


class _Index:
    """Finds sightings by id. It uses `take`, which copies records far faster than indexing does."""

    def __init__(self, sightings: Array) -> None:
        self._sightings = sightings
        self._row_of = dict(zip(sightings["id"].tolist(), itertools.count()))

    def matches(self, ids: list[bytes]) -> tuple[Array, Array]:
        """Which of `ids` are here, and a copy of their sightings."""
        found = np.fromiter(map(self._row_of.get, ids, itertools.repeat(-1)), np.int64, len(ids))
        (rows,) = (found >= 0).nonzero()
        return rows, self._sightings.take(found[rows])


class BodyCalibration:
    """For the objects of one topic. `groups` is how many the engine has."""

    def __init__(self, groups: int) -> None:
        self._theta = np.zeros((groups, 2))
        self.restart()

    def restart(self) -> None:
        """Drop the agents and the waiting shapes, and keep theta."""
        self._waiting: deque[_Published] = deque()
        self._in_flight = np.zeros(len(self._theta))
        self._last, self._stamp, self._frame_id = np.zeros(0, SIGHTING), 0, ""

    def follow(self, frame: Frame, sightings: Array, carried: Array) -> None:
        """From the last message, fill in rates of motion and the groups of `carried` agents."""
        rows, before = _Index(self._last).matches(sightings["id"].tolist())
        sightings["velocity"] = sightings["yaw_rate"] = np.nan
        sightings["mean_yaw_rate"][rows] = before["mean_yaw_rate"]
        sightings["group"][rows[carried[rows]]] = before["group"][carried[rows]]
        if self._follows(frame) and frame.stamp - self._stamp <= MAX_GAP:
            seen = sightings["observed"][rows] & before["observed"]
            rows, before, dt = (
                rows[seen],
                before.compress(seen),
                (frame.stamp - self._stamp) / SECOND,
            )
            body, mean = sightings.take(rows)["body"], before["mean_yaw_rate"]
            rate = turn(before["body"]["yaw"], body["yaw"]) / dt
            sightings["velocity"][rows] = (body["place"] - before["body"]["place"]) / dt
            sightings["yaw_rate"][rows] = rate
            mean = mean - math.expm1(-dt / _SMOOTHING) * (np.nan_to_num(rate) - mean)
            sightings["mean_yaw_rate"][rows] = mean

    def factors(self, sightings: Array) -> Array:
        """For each agent's regions, along and across its body, (n, 2)."""
        return np.exp(self._theta[sightings["group"]])  # type: ignore[no-any-return]

    def learn(
        self, frame: Frame, sightings: Array, shapes: Array, judged: Array, settings: Settings
    ) -> None:
        """Judge the steps that are due by a trusted frame, and let its `judged` shapes wait."""
        if not self._follows(frame):
            self.restart()
        self._last, self._stamp, self._frame_id = sightings, frame.stamp, frame.frame_id
        if settings.frozen:
            return
        seen = _Index(sightings.compress(~np.isnan(sightings["yaw_rate"])))
        step = round(settings.step * SECOND)
        for old in self._waiting:
            while old.steps < settings.steps and old.stamp + (old.steps + 1) * step <= frame.stamp:
                late = (frame.stamp - old.stamp - (old.steps + 1) * step) / SECOND
                rows = _judge_step(old, seen, late)
                if old.steps == settings.steps:
                    self._adapt(old.sightings.take(rows), old.missed[rows], settings)
        while self._waiting and self._waiting[0].steps == settings.steps:
            np.subtract.at(self._in_flight, self._waiting.popleft().sightings["group"], 1)
        sightings, shapes = sightings.compress(judged), shapes.compress(judged, axis=0)
        ids, missed = sightings["id"].tolist(), np.zeros((len(sightings), 2), bool)
        self._waiting.append(_Published(frame.stamp, sightings, ids, shapes, missed))
        np.add.at(self._in_flight, sightings["group"], 1)

    def _follows(self, frame: Frame) -> bool:
        return frame.stamp > self._stamp and frame.frame_id == self._frame_id

    def _adapt(self, sightings: Array, missed: Array, settings: Settings) -> None:
        """Overlapping predictions are correlated, so the gain is divided by their number."""
        groups, misses = sightings["group"], np.logical_or.accumulate(missed, axis=1)
        gain = settings.gain / np.maximum(self._in_flight[groups, None], _FEWEST_IN_FLIGHT)
        targets = _TARGET * sightings["alpha"][:, None] * _SHARES
        np.add.at(self._theta, groups, gain * (misses - targets))
        # If the truth is on other topics, the objects' own poses cannot justify a smaller shape.
        self._theta.clip(0 if settings.observation_topics else _LOWEST, _HIGHEST, self._theta)


def _judge_step(old: _Published, seen: _Index, late: float) -> Array:
    """Against the bodies as they were `late` seconds ago. Returns the rows that were seen."""
    rows, now = seen.matches(old.ids)
    truth = now["body"]
    truth["place"] -= late * now["velocity"]
    truth["yaw"] -= late * now["yaw_rate"]
    old.steps += 1
    old.missed[rows] |= overhang(old.shapes.take(rows * old.shapes.shape[1] + old.steps), truth) > 0
    return rows

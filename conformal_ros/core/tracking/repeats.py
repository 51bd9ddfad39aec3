"""Telling a tracker that has hung, and only re-stamps its last message, from a scene at rest.

A message is *stale* if it repeats the last one's positions bit for bit, as they were sent, although
they should have changed: because they were noisy, or because most agents should have moved.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.frame import AGENT, Frame
from conformal_ros.core.data.history import MAX_GAP
from conformal_ros.core.data.method import SECOND
from conformal_ros.jit import Array

_FAR = 0.3  # metres; less can hide in the cells of a tracker that works on a grid
_ROUNDING = 1e-4  # metres, as of float32
# The share of accelerations that reverse is 0 in smooth motion, 1/2 if they are random, as behind a
# tracker's filter, and 2/3 or more if the positions themselves are noisy.
_ROUGH, _NOISY = 0.25, 0.6
_SAMPLES = 300  # positions, which measure that share to about 0.02


class _Sent(NamedTuple):
    stamp: int
    ids: bytes
    places: bytes  # (3, agents)


class Repeats:
    """What one sender has sent.

    Attributes:
        stale: How many messages in a row have been stale.
        stale_for: Seconds from the last message that was believed to the last that was stale.
    """

    def __init__(self) -> None:
        self.stale, self.stale_for = 0, 0.0
        self._changes: deque[_Sent] = deque(maxlen=_SAMPLES)  # each differs from the one before
        self._places, self._believed = b"", 0
        # The agents of the last two changes, in the fixed frame.
        self._before = self._first = np.zeros(0, AGENT)
        self._zigzag: float | None = None  # until it is needed
        self._dragged = False

    def check(self, frame: Frame) -> None:
        """Update `stale` for a frame."""
        self._places = _places_as_sent(frame)
        repeated = self._is_unchanged() and frame.stamp > self._believed and len(frame.agents)
        self.stale = self.stale + 1 if repeated and self._should_have_changed(frame) else 0
        self.stale_for = (frame.stamp - self._believed) / SECOND

    def believe(self, frame: Frame) -> None:
        """The frame that was last checked has been learned from."""
        if frame.stamp - self._believed > MAX_GAP:  # every track has ended
            self._changes.clear()
        self._believed = frame.stamp
        if not self._is_unchanged():
            self._changes.append(_Sent(frame.stamp, frame.agents["id"].tobytes(), self._places))
            self._before, self._first = self._first, frame.agents
            self._zigzag, self._dragged = None, False
            if len(self._changes) > 8 + _SAMPLES // max(len(frame.agents), 1):
                self._changes.popleft()

    def _is_unchanged(self) -> bool:
        return bool(self._changes) and self._places == self._changes[-1].places

    def _should_have_changed(self, frame: Frame) -> bool:
        agents, first = frame.agents, self._first
        if self._zigzag is None:
            self._zigzag = _zigzag(self._changes)
        # A simulator's accelerations may be random too, but then its agents report their stop.
        if self._zigzag > (_NOISY if _report_a_stop(self._before, agents) else _ROUGH):
            return True
        # A moving sensor drags the agents along. One that was always there may be following it.
        if frame.sent is not None and (len(agents) > 1 or len(self._changes) > 1):
            with np.errstate(all="ignore"):
                dragged = np.hypot(agents["x"] - first["x"], agents["y"] - first["y"]) > _FAR
            self._dragged |= bool(dragged.mean() > 0.5)
        seconds = min((frame.stamp - self._changes[-1].stamp) / SECOND, 1.0)
        speeds = np.where(agents["observed"] > 0, np.hypot(agents["vx"], agents["vy"]), 0.0)
        if len(self._changes) > 1:
            # A path says so too, but only of one who was under way, and not waiting to cross.
            now, before = (a["x"] + 1j * a["y"] for a in (first, self._before))
            speeds = np.where(np.isin(now, before), speeds, np.fmax(speeds, _path_speeds(frame)))
        moving = speeds > _FAR / seconds
        # One alone proves nothing: a simulator's agent may keep its velocity when it stops.
        return self._dragged or bool(moving.sum() > max(len(agents) / 2, 1))


def _path_speeds(frame: Frame) -> Array:
    """The mean speed along each agent's first path, or NaN."""
    speeds = np.full(len(frame.agents), np.nan)
    (having,) = np.nonzero(frame.agents["paths"])
    paths = frame.paths[frame.agents["first_path"][having]]
    having, paths = having[paths["points"] > 1], paths[paths["points"] > 1]
    first = paths["first_point"]
    t, x, y, _ = (frame.points[first + paths["points"] - 1] - frame.points[first]).T
    speeds[having] = np.hypot(x, y) / np.maximum(t, 1e-9)
    return speeds


def _report_a_stop(before: Array, agents: Array) -> bool:
    """Whether half of the velocities that were not zero now are."""
    were, are = (np.count_nonzero((a["vx"] == 0) & (a["vy"] == 0)) for a in (before, agents))
    return bool(are - were >= max((len(before) - were) / 2, 1))


def _places_as_sent(frame: Frame) -> bytes:
    if frame.sent is not None:
        return frame.sent.T.tobytes()
    x, y = frame.agents["x"].tobytes(), frame.agents["y"].tobytes()
    return x + y + bytes(len(x))


def _zigzag(changes: deque[_Sent]) -> float:
    """The share of steps that reversed the acceleration, less the share that stood exactly still.

    Noise does the first and never the second. Only agents that moved in the last change count.
    """
    ids = np.frombuffer(b"".join(sent.ids for sent in changes), np.uint64).reshape(-1, 2)
    places = np.hstack([np.frombuffer(sent.places).reshape(3, -1) for sent in changes])
    times = np.repeat([sent.stamp for sent in changes], [len(sent.ids) // 16 for sent in changes])
    keys = ids[:, 0] + 3 * ids[:, 1]
    rows = np.argsort(keys, kind="stable")  # by agent, and then by time
    keys, times = keys[rows], times[rows]
    with np.errstate(all="ignore"):
        steps = np.where(keys[1:] == keys[:-1], np.diff(places[:, rows]), np.nan)
        last_moves = (times[1:] == changes[-1].stamp) & (abs(steps) > 0).any(axis=0)
        steps[:, ~np.isin(keys[1:], keys[1:][last_moves])] = np.nan
        by_message, periods = np.diff(steps), np.diff(times)
        by_time = np.diff(steps / periods) * periods[1:]
        # On a grid, the smallest change of step is one cell, and rounding explains a swing of four.
        cell = abs(by_message).min(where=abs(by_message) > _ROUNDING, initial=np.inf)
        counted = np.isfinite(np.diff(by_message)) & (steps[:, 1:-1] != 0)
        reverses = counted.copy()
        # Uneven sampling or stamps make smooth motion zigzag in one of these, but not in both.
        for bends in (by_message, by_time):
            reverses &= bends[:, 1:] * bends[:, :-1] < 0
            reverses &= abs(np.diff(bends)) > 4 * cell + _ROUNDING
    still = np.isfinite(steps).all(axis=0) & ~steps.any(axis=0)
    still_share = int(still.sum()) / max(int(np.isfinite(steps[0]).sum()), 1)
    return (1 - still_share) * int(reverses.sum()) / max(int(counted.sum()), 1) - still_share

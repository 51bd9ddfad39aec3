"""Where each tracked agent has been observed."""

from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.method import SECOND
from conformal_ros.jit import Array, Record, inlined

# The longest time between observations that is still one track: 1 Hz, with some jitter.
MAX_GAP = SECOND + SECOND // 20
KEPT = 128  # observations of a track, for predictions that arrive after their first outcomes
FOUND, NOT_YET, NEVER = range(3)
SAME_TIME = 1000  # nanoseconds

_BODY = [(name, "f4") for name in ("yaw", "length", "width")]  # as reported, or NaN
OBSERVATION = np.dtype([("stamp", "i8"), ("x", "f8"), ("y", "f8"), *_BODY], align=True)


class History(NamedTuple):
    counts: Array  # (tracks,) observations ever made
    observations: Array  # (tracks, KEPT) OBSERVATION, a ring for each track


@inlined
def remembered(history: History, track: int) -> int:
    return min(history.counts[track], KEPT)


@inlined
def observation(history: History, track: int, age: int) -> Record:
    """One of the remembered observations. The newest has age 0."""
    return history.observations[track, (history.counts[track] - 1 - age) & (KEPT - 1)]


@inlined
def position_at(history: History, track: int, stamp: int) -> tuple[int, float, float]:
    """Where a track was at `stamp`, between observations at most `MAX_GAP` apart."""
    if history.counts[track] == 0 or observation(history, track, 0).stamp < stamp - SAME_TIME:
        return NOT_YET, 0.0, 0.0
    for age in range(remembered(history, track)):
        before = observation(history, track, age)
        if abs(before.stamp - stamp) <= SAME_TIME:
            return FOUND, before.x, before.y
        if before.stamp < stamp:
            after = observation(history, track, age - 1)
            if after.stamp - before.stamp > MAX_GAP:
                break
            u = (stamp - before.stamp) / (after.stamp - before.stamp)
            return FOUND, before.x + u * (after.x - before.x), before.y + u * (after.y - before.y)
    return NEVER, 0.0, 0.0

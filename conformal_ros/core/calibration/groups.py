"""How agents are split into groups: by source, class, speed band and whether they have a path."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.core.calibration.tallies import TALLIES
from conformal_ros.core.data.group_index import label_of
from conformal_ros.core.data.method import LABELS, SECOND
from conformal_ros.core.data.records import NO_TRACK
from conformal_ros.jit import Array, Record, inlined

_FEWEST_IN_FLIGHT = 8

GROUP = np.dtype(
    [
        *((name, "f8") for name in TALLIES),
        ("in_flight", "f8"),
        ("peak", "f8"),  # the maximum of in_flight, fading over a horizon
        ("busiest", "f8"),  # the highest peak of this run,
        ("busy_at", "i8"),  # and when the peak was last half of that
        ("stamp", "i8"),  # of the last message that used the group
    ]
)


class Groups(NamedTuple):
    records: Array  # (groups,) GROUP
    thresholds: Array  # (groups, thresholds of a group) THRESHOLD
    in_use: Array  # the groups of the message that is being answered


@inlined
def group_of(tracked: Record, placed: Record, tracks: Array, source: int, method: Record) -> int:
    band, before = 0, 0 if tracked.track == NO_TRACK else tracks[tracked.track].band
    for cut in range(method.bands - 1):
        band += _is_above(placed.speed, method.cuts[cut], before > cut)
    if tracked.learnable:
        tracks[tracked.track].band = band
    kind = source * method.by_source * LABELS + tracked.label * method.by_class
    return (kind * method.bands + band) * 2 + placed.pathless  # type: ignore[no-any-return]


@inlined
def note_use(group: Record, now: int, method: Record) -> None:
    """Call this once for each message that has agents of the group."""
    elapsed = max(now - group.stamp, 0) if group.stamp else 0
    group.peak *= math.exp(-elapsed / SECOND / (method.steps * method.step))
    group.busiest = max(group.busiest, in_flight_of(group))
    group.busy_at = now if 2 * group.peak >= group.busiest else group.busy_at
    group.stamp = now


@inlined
def in_flight_of(group: Record) -> float:
    """How many predictions of the agents now in view wait at a time."""
    return max(group.peak, _FEWEST_IN_FLIGHT)


@inlined
def gain_of(group: Record, method: Record) -> float:
    """A step size. Overlapping predictions are correlated, so `gain` is divided by their number."""
    return method.gain / in_flight_of(group)  # type: ignore[no-any-return]


@inlined
def alpha_of(method: Record, group: int) -> float:
    return method.alpha[label_of(method, group)]  # type: ignore[no-any-return]


@inlined
def _is_above(speed: float, cut: float, was_above: bool) -> bool:
    """Hysteresis: an agent passes a cut at once, but falls back only when it is clearly slower."""
    return speed > (cut - min(0.3 * cut, 0.5) if was_above else cut)

"""When a group's errors grow suddenly, its sigma grows at once, before theta or Q could follow.

The sign is that the first-step scores of the last second stand out from those of the last minute.
"""

import math

import numpy as np

from conformal_ros.core.data.method import SECOND
from conformal_ros.jit import Record, inlined

_FAST, _SLOW = 1.0, 60.0  # seconds

# Fading sums of log(score + 0.1), and fading counts.
SURGE = np.dtype(
    [("stamp", "i8"), *((name, "f8") for name in ("recent", "few", "usual", "many", "factor"))]
)


@inlined
def note_score(surge: Record, score: float) -> None:
    value = math.log(min(score, 1e6) + 0.1)
    surge.recent, surge.few = surge.recent + value, surge.few + 1
    surge.usual, surge.many = surge.usual + value, surge.many + 1


@inlined
def refresh_surge(surge: Record, now: int) -> None:
    """Set the factor, which is 1 unless the rise is more than chance explains."""
    elapsed, surge.stamp = max(now - surge.stamp, 0) / SECOND, now
    fast, slow = math.exp(-elapsed / _FAST), math.exp(-elapsed / _SLOW)
    surge.recent, surge.few = surge.recent * fast, surge.few * fast
    surge.usual, surge.many = surge.usual * slow, surge.many * slow
    surge.factor = 1.0
    if surge.many > 100 and surge.few > 1:
        rise = surge.recent / surge.few - surge.usual / surge.many - math.sqrt(10 / surge.few)
        surge.factor = math.exp(1.2 * max(rise, 0.0))

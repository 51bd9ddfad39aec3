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
    [
        ("stamp", "i8"),
        *((name, "f8") for name in ("recent", "recent_count", "usual", "usual_count", "factor")),
    ]
)


@inlined
def note_score(surge: Record, score: float) -> None:
    value = math.log(min(score, 1e6) + 0.1)
    surge.recent, surge.recent_count = surge.recent + value, surge.recent_count + 1
    surge.usual, surge.usual_count = surge.usual + value, surge.usual_count + 1


@inlined
def refresh_surge(surge: Record, now: int) -> None:
    """factor = exp(1.2 × (the rise in mean log score − a margin for chance)), and at least 1."""
    elapsed, surge.stamp = max(now - surge.stamp, 0) / SECOND, now
    fast, slow = math.exp(-elapsed / _FAST), math.exp(-elapsed / _SLOW)
    surge.recent, surge.recent_count = surge.recent * fast, surge.recent_count * fast
    surge.usual, surge.usual_count = surge.usual * slow, surge.usual_count * slow
    surge.factor = 1.0
    if surge.usual_count > 100 and surge.recent_count > 1:
        rise = (
            surge.recent / surge.recent_count
            - surge.usual / surge.usual_count
            - math.sqrt(10 / surge.recent_count)
        )
        surge.factor = math.exp(1.2 * max(rise, 0.0))

"""The test of health: are a group's misses too many to be chance? The node and the replay share it.

An agent's predictions overlap, so one sharp turn makes dozens of them miss. Evidence is therefore
counted in independent futures: one for each horizon for which an agent was followed.
"""

import math
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

OK, WARN, ERROR = range(3)  # as in diagnostic_msgs
UNLIKELY, VERY_UNLIKELY = 3e-3, 1e-6  # the chances below which misses are a warning, and an error
_WINDOW = 60.0  # seconds over which a group is judged
_ENOUGH, _LONGEST = 100, 300.0  # with fewer independent futures, it grows up to these seconds

Tally = Mapping[str, float]  # a group's running counts


class Condition(NamedTuple):
    level: int
    cause: str  # "misses", "limit", "breaks", "unresolved" or "fallback"; empty if all is well
    message: str
    recent: Tally  # what was counted in the window


def chance(miss_rate: float, futures: float, alpha: float) -> float:
    """At most how likely such a miss rate is, in so many independent futures, if alpha holds.

    This is Chernoff's bound, exp(−futures × KL(miss rate ‖ alpha)).
    """
    if not miss_rate > alpha:
        return 1.0
    pairs = (miss_rate, alpha), (1 - miss_rate, 1 - alpha)
    return math.exp(-futures * sum(p * math.log(p / q) for p, q in pairs if p > 0))


class Monitor:
    """Judges each group by its recent counts. Call `judge` about once a second."""

    def __init__(self, start: Mapping[str, Tally] | None = None) -> None:
        """What was counted up to `start` is left out."""
        self._start = start or {}
        self._histories: dict[str, deque[tuple[float, Tally]]] = {}

    def judge(self, tallies: Mapping[str, Tally], now: float) -> dict[str, Condition]:
        for name, total in tallies.items():
            if name not in self._histories:
                self._histories[name] = deque([(now, self._start.get(name, {}))])
            history = self._histories[name]
            history.append((now, total))
            while (age := now - history[1][0]) >= _WINDOW and (
                age >= _LONGEST or total["futures"] - history[1][1]["futures"] >= _ENOUGH
            ):
                history.popleft()
        return {name: _condition(self._histories[name]) for name in tallies}


def share(tally: Tally, part: str, whole: str) -> float:
    return tally[part] / tally[whole] if tally[whole] else math.nan


def _condition(history: deque[tuple[float, Tally]]) -> Condition:
    now, total = history[-1]
    alpha, last = total["alpha"], len(history) - 1
    recent = {key: value - history[0][1].get(key, 0) for key, value in total.items()}

    def since(then: float, earlier: Tally) -> tuple[float, float, float]:
        """The chance of the misses, their rate, and the seconds."""
        counts = {key: total[key] - earlier.get(key, 0) for key in ("misses", "weight", "futures")}
        rate = share(counts, "misses", "weight")
        return chance(rate, counts["futures"], alpha), rate, max(now - then, 1.0)

    # A sudden failure shows first in a short stretch, and a slight one only in a long stretch.
    starts = [0, *(last - 2**n for n in range(last.bit_length()))]
    least, rate, seconds = min((since(*history[i]) for i in starts), key=lambda each: each[0])
    if least >= UNLIKELY:
        _, rate, seconds = since(*history[0])
    covering = f"covering {1 - rate:.1%}, for a target of {1 - alpha:.1%}, over {seconds:.0f} s"

    if recent["saturated"]:
        return Condition(ERROR, "limit", f"adaptation is at its limit: {covering}", recent)
    if least < VERY_UNLIKELY:
        return Condition(ERROR, "misses", f"under-coverage: {covering}", recent)
    if least < UNLIKELY:
        return Condition(WARN, "misses", f"likely under-coverage: {covering}", recent)
    if recent["closed"] >= 100 and share(recent, "unresolved", "closed") > 0.5:
        message = (
            "most predictions are never resolved: each agent needs a position under the same id "
            "at least once a second, and less than 2 s late"
        )
        return Condition(WARN, "unresolved", message, recent)
    if message := _hidden_misses(recent, alpha):
        return Condition(WARN, "breaks", message, recent)
    if recent["issued"] >= 100 and share(recent, "fallback", "issued") > 0.5:
        return Condition(WARN, "fallback", "mostly on the fallback bound", recent)
    if not recent["weight"]:
        return Condition(OK, "", "no recent outcomes", recent)
    excuse = f"; with {recent['futures']:.0f} independent futures, that can be chance"
    return Condition(OK, "", covering + excuse * (rate > alpha), recent)


def _hidden_misses(recent: Tally, alpha: float) -> str:
    """The same test, as if the future that each break of a track cut short had missed.

    Those futures were counted as held as far as they were seen, which is half way on average.
    """
    breaks, futures = recent["breaks"], recent["futures"]
    if not recent["weight"] or breaks <= alpha * futures:
        return ""
    misses = share(recent, "misses", "weight") * futures + breaks
    rate = min(misses / (futures + breaks / 2), 1.0)
    if chance(rate, futures, alpha) >= UNLIKELY:
        return ""
    return (
        f"tracks break: {breaks:.0f} were lost and found again as new ones, so their misses go "
        f"unseen and coverage could be as low as {1 - rate:.1%}; let the tracker keep lost tracks "
        "for longer"
    )

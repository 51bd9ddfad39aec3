"""Insert, evict and query, for every score of a batch of 100."""

import bisect
import collections
import math
import warnings

import numpy as np
from crepes import ConformalRegressor
from mapie.regression import TimeSeriesRegressor
from sklearn.dummy import DummyRegressor
from sortedcontainers import SortedList

from benchmarks.timing import HEADER, faster, median_seconds, slower
from conformal_ros import RollingQuantile

BATCH, ALPHA, WINDOW = 100, 0.1, 20_000
RANDOM = np.random.default_rng(0)


def per_score(update, repeats: int, convert=np.asarray) -> float:
    batches = map(convert, RANDOM.rayleigh(size=(repeats, BATCH)))
    batches = iter(list(batches))
    return median_seconds(lambda: update(next(batches)), repeats) / BATCH


def ours(window: int) -> float:
    rolling = RollingQuantile(window)
    rolling.update(RANDOM.rayleigh(size=3 * window), ALPHA)
    return per_score(lambda scores: rolling.update(scores, ALPHA), 5000)


def sorted_sequence(kind: type) -> float:
    arrivals = collections.deque(RANDOM.rayleigh(size=WINDOW).tolist())
    ordered, index = kind(sorted(arrivals)), math.ceil((WINDOW + 1) * (1 - ALPHA)) - 1

    def with_bisect(scores: list[float]) -> None:
        for score in scores:
            del ordered[bisect.bisect_left(ordered, arrivals.popleft())]
            bisect.insort(ordered, score)
            arrivals.append(score)
            ordered[index]

    def with_methods(scores: list[float]) -> None:
        for score in scores:
            ordered.remove(arrivals.popleft())
            ordered.add(score)
            arrivals.append(score)
            ordered[index]

    return per_score(with_bisect if kind is list else with_methods, 500, np.ndarray.tolist)


def mapie() -> float:
    """It updates and is queried once for the whole batch, which is less than we are asked."""
    x, y = np.zeros((WINDOW, 1)), RANDOM.rayleigh(size=WINDOW)
    zero = DummyRegressor(strategy="constant", constant=0).fit(x, y)
    model = TimeSeriesRegressor(zero, method="enbpi", cv="prefit").fit(x, y)

    def update(scores: np.ndarray) -> None:
        model.update(x[:BATCH], scores)
        model.predict(x[:1], confidence_level=1 - ALPHA)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it warns on every update
        return per_score(update, 100)


def crepes() -> float:
    """It has no rolling window, so it is refitted once for each batch."""
    window = RANDOM.rayleigh(size=WINDOW)

    def update(scores: np.ndarray) -> None:
        window[:] = np.append(window[BATCH:], scores)
        ConformalRegressor().fit(window).predict_int(np.zeros(1), confidence=1 - ALPHA)

    return per_score(update, 100)


def measure() -> list[list[str]]:
    time, what = ours(WINDOW), "Rolling quantile per score, window 20,000"
    plain = {"`bisect` list": sorted_sequence(list), "`SortedList`": sorted_sequence(SortedList)}
    return [
        HEADER,
        *(faster(what, time, name, theirs) for name, theirs in plain.items()),
        faster(what, time, "MAPIE, per batch", mapie()),
        faster(what, time, "crepes, per batch", crepes()),
        slower("The same at window 200,000", ours(200_000), "at 2,000", ours(2000)),
    ]

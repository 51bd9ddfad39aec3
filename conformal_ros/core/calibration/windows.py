"""Rolling windows of scores that give an exact order statistic without sorting or scanning.

A window is two heaps that meet at the rank last asked for: a max-heap of the scores up to it and
a min-heap of the rest. Each score knows its place in them, so the oldest is evicted directly.
Insertion and eviction take constant time on average; a query takes log n per rank moved.
"""

import math
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from conformal_ros.core.calibration.rank import conformal_rank
from conformal_ros.jit import Array, inlined, kernel, outlined
from conformal_ros.jit.sparse import sparse_zeros

LOWER, UPPER = 0, 1
NODE = np.dtype([("key", "f8"), ("age", "i4")], align=True)


class Windows(NamedTuple):
    """Many windows of one capacity. Memory is touched only as they fill."""

    heaps: Array  # (windows, 2, capacity) NODE, both min-heaps: LOWER holds negated scores
    sizes: Array  # (windows, 2) nodes in each heap
    places: Array  # (windows, capacity) ring by age: 2 * index in heap + side
    pushed: Array  # (windows,) scores ever pushed


def empty_windows(count: int, capacity: int) -> Windows:
    return Windows(
        sparse_zeros((count, 2, capacity), NODE),
        np.zeros((count, 2), np.int64),
        sparse_zeros((count, capacity), np.int32),
        np.zeros(count, np.int64),
    )


def scores_of(windows: Windows, w: int) -> Array:
    """The scores in one window, oldest first."""
    n = window_size(windows, w)
    places = windows.places[w, (windows.pushed[w] - n + np.arange(n)) % windows.places.shape[1]]
    keys: Array = windows.heaps["key"][w][places & 1, places >> 1]
    return np.where(places & 1 == LOWER, -keys, keys)


@inlined
def window_size(windows: Windows, w: int) -> int:
    return windows.sizes[w, LOWER] + windows.sizes[w, UPPER]  # type: ignore[no-any-return]


@inlined
def push(windows: Windows, w: int, score: float) -> None:
    """Add a score, and evict the oldest if the window is full."""
    heaps, sizes, places = windows.heaps[w], windows.sizes[w], windows.places[w]
    age = windows.pushed[w] % len(places)
    if window_size(windows, w) == len(places):
        _remove(heaps, sizes, places, places[age] & 1, places[age] >> 1)
    windows.pushed[w] += 1
    side = LOWER if sizes[LOWER] and score < -heaps[LOWER, 0].key else UPPER
    _insert(heaps, sizes, places, side, score if side == UPPER else -score, age)


@outlined
def evict(windows: Windows, w: int, count: int) -> None:
    """Remove the oldest scores."""
    heaps, sizes, places = windows.heaps[w], windows.sizes[w], windows.places[w]
    for _ in range(count):
        place = places[(windows.pushed[w] - window_size(windows, w)) % len(places)]
        _remove(heaps, sizes, places, place & 1, place >> 1)


@inlined
def select(windows: Windows, w: int, rank: int) -> float:
    """The rank-th smallest score: infinity past the last, minus infinity before the first."""
    if rank > window_size(windows, w):
        return math.inf
    if rank < 1:
        return -math.inf
    heaps, sizes, places = windows.heaps[w], windows.sizes[w], windows.places[w]
    while sizes[LOWER] != rank:
        side = LOWER if sizes[LOWER] > rank else UPPER
        key, age = heaps[side, 0].key, heaps[side, 0].age
        _remove(heaps, sizes, places, side, 0)
        _insert(heaps, sizes, places, 1 - side, -key, age)
    return -heaps[LOWER, 0].key  # type: ignore[no-any-return]


@inlined
def _insert(heaps: Array, sizes: Array, places: Array, side: int, key: float, age: int) -> None:
    sizes[side] += 1
    _sift_up(heaps[side], places, side, sizes[side] - 1, key, age)


@inlined
def _remove(heaps: Array, sizes: Array, places: Array, side: int, hole: int) -> None:
    """Sink the hole to a leaf, then refill it with the heap's last node."""
    heap = heaps[side]
    sizes[side] -= 1
    last = sizes[side]
    if hole == last:
        return
    child = 2 * hole + 1
    while child < last:
        child += (child + 1 < last) & (heap[child + 1].key < heap[child].key)
        _put(heap, places, side, hole, heap[child].key, heap[child].age)
        hole, child = child, 2 * child + 1
    _sift_up(heap, places, side, hole, heap[last].key, heap[last].age)


@inlined
def _sift_up(heap: Array, places: Array, side: int, hole: int, key: float, age: int) -> None:
    while hole > 0:
        parent = (hole - 1) >> 1
        if heap[parent].key <= key:
            break
        _put(heap, places, side, hole, heap[parent].key, heap[parent].age)
        hole = parent
    _put(heap, places, side, hole, key, age)


@inlined
def _put(heap: Array, places: Array, side: int, index: int, key: float, age: int) -> None:
    # Unsigned indices spare the checks for negative ones in this, the innermost loop.
    node = heap[np.uint64(index)]
    node.key, node.age = key, age
    places[np.uint64(age)] = 2 * index + side


@kernel
def fill(windows: Windows, w: int, scores: Array) -> None:
    """Push scores, (n,), in order."""
    for score in scores:
        push(windows, w, score)


@kernel
def _roll(windows: Windows, scores: Array, alpha: float, quantiles: Array) -> None:
    for i in range(len(scores)):
        if math.isnan(scores[i]):
            raise ValueError("a score is NaN; none of the scores were added")
    for i in range(len(scores)):
        push(windows, 0, scores[i])
        quantiles[i] = select(windows, 0, conformal_rank(window_size(windows, 0), alpha))


class RollingQuantile:
    """The conformal quantile of the last `window` scores.

    >>> RollingQuantile(window=3).update([5, 1, 2, 3], alpha=0.5).tolist()
    [5.0, 5.0, 2.0, 2.0]
    """

    def __init__(self, window: int) -> None:
        if window < 1:
            raise ValueError(f"the window must hold at least one score, not {window}")
        self._windows = empty_windows(1, window)

    def update(self, scores: npt.ArrayLike, alpha: float) -> Array:
        """Add scores in order, and return the quantile after each."""
        values = np.ascontiguousarray(scores, np.float64)
        quantiles = np.empty(len(values))
        _roll(self._windows, values, alpha, quantiles)
        return quantiles

"""The signed distance between the ego's body and everywhere that an agent's body may be.

That is the largest gap along any direction. Each direction gives a lower bound, so a search that
stops early errs on the safe side.
"""

import math

import numpy as np

from conformal_ros.jit import Array, Record, inlined, kernel, vectorised
from conformal_ros.planning.lanes import (
    BLOCK,
    LANES,
    ONE,
    TINY,
    Ego,
    Pair,
    Poses,
    bodies_extent,
    load,
    pair_of,
    poses_of,
    radius_of,
    region_extent,
    rough_gap,
)

_COARSE = np.exp(1j * np.pi * np.arange(8) / 8).astype("c8")  # directions, each with its opposite
_FINE = np.exp(1j * np.pi / 8 / 2.0 ** np.arange(1, 9)).astype("c8")  # turns, halved each time
_ROUNDING = np.float32(1e-6)  # float32's errors, as a share of the lengths that are involved
_FAR = np.float32(np.inf)

Best = tuple[float, float, float]  # a gap and its direction


def least_clearances(
    regions: Array, poses: Array, ego: Ego, any_heading: bool
) -> tuple[Array, Array]:
    """For `regions` (tubes, times) and the ego's `poses` (candidates, times, 3).

    Returns the clearance and the limiting tube, or -1, each (candidates, times).
    """
    distance, tube = np.empty(poses.shape[1::-1]), np.empty(poses.shape[1::-1], np.int32)
    scratch = np.zeros(2, LANES), np.empty((len(regions), BLOCK), "f4"), np.empty(BLOCK, np.uint32)
    near = np.empty(len(regions), np.uint32)
    _clear(regions, poses_of(poses, ego), ego, any_heading, *scratch, near, distance, tube)
    return distance.T, tube.T


def separations(regions: Array, path: Array, ego: Ego, any_heading: bool) -> Array:
    """From each region to one `path` (times, 3): the clearance and its direction's x and y."""
    found = np.empty((*regions.shape[::-1], 3))
    _separate(regions, poses_of(path[None], ego), ego, any_heading, np.zeros(1, LANES), found)
    return found


@kernel
def _separate(
    regions: Array, poses: Poses, ego: Ego, any_heading: bool, scratch: Array, found: Array
) -> None:
    lanes = scratch[0]
    for time in range(regions.shape[1]):
        _, origin = load(lanes, poses, 0, time)
        for i in range(len(regions)):
            pair = pair_of(regions[i, time], origin, ego, any_heading)
            _widest_gaps(lanes, 1, pair)
            side = math.copysign(1.0, -pair.x * lanes.ux[0] - pair.y * lanes.uy[0])
            found[time, i, 0] = lanes.gap[0]
            found[time, i, 1], found[time, i, 2] = side * lanes.ux[0], side * lanes.uy[0]


@kernel
def _clear(
    regions: Array,
    poses: Poses,
    ego: Ego,
    any_heading: bool,
    scratch: Array,
    bounds: Array,
    chosen: Array,
    near: Array,
    distance: Array,
    tube: Array,
) -> None:
    """The gap along the line between the centres is a lower bound that rules most regions out.

    So each pose is searched against the region with its lowest bound, and then against any whose
    bound is lower than what that gave.
    """
    lanes, few = scratch[0], scratch[1]
    for first in range(0, distance.shape[1], BLOCK):
        for time in range(regions.shape[1]):
            count, origin = load(lanes, poses, first, time)
            least, limiting = distance[time, first:], tube[time, first:]
            for c in range(count):
                lanes.gap[c], least[c], limiting[c] = _FAR, math.inf, -1
            rivals = _rivals(regions[:, time], origin, radius_of(lanes, count), ego, near)
            for i in near[:rivals]:
                _bound(bounds[i], lanes, count, pair_of(regions[i, time], origin, ego, any_heading))
            for _ in range(2):
                for i in near[:rivals]:
                    n = _choose(bounds[i], lanes, count, few, chosen)
                    if n:
                        _widest_gaps(few, n, pair_of(regions[i, time], origin, ego, any_heading))
                    for k in range(n):
                        c = chosen[k]
                        if few.gap[k] < least[c]:
                            least[c], limiting[c] = few.gap[k], i
                        lanes.gap[c], bounds[i, c] = least[c], _FAR


@inlined
def _rivals(rows: Array, origin: complex, spread: float, ego: Ego, near: Array) -> int:
    """List the regions that can be the nearest for some pose of a block. Returns how many."""
    most, count = math.inf, 0
    for row in rows:
        apart = rough_gap(row, origin, ego)[0]
        most = min(most, apart + spread - min(row.half_length, row.half_width))
    for i in range(len(rows)):
        apart, bodies = rough_gap(rows[i], origin, ego)
        near[count] = i
        count += apart - spread - bodies - rows[i].half_length - rows[i].half_width <= most
    return count


@vectorised
def _bound(bounds: Array, lanes: Record, count: int, pair: Pair) -> None:
    """Also lowers each lane's gap to the least bound so far."""
    for c in range(count):
        ux, uy = _between_centres(pair, lanes, c)
        bounds[c] = _gap(pair, lanes, c, ux, uy)
        lanes.gap[c] = min(lanes.gap[c], bounds[c])


@vectorised
def _choose(bounds: Array, lanes: Record, count: int, few: Record, chosen: Array) -> int:
    """Copy into `few` the lanes whose gap is no less than their bound. Returns how many."""
    total = n = 0
    for c in range(count):
        total += bounds[c] <= lanes.gap[c]
    for c in range(count if total else 0):
        chosen[np.uint64(n)] = c
        n += bounds[c] <= lanes.gap[c]
    for k in range(n):
        c = chosen[k]
        few.x[k], few.y[k], few.cos[k], few.sin[k] = (
            lanes.x[c],
            lanes.y[c],
            lanes.cos[c],
            lanes.sin[c],
        )
    return n


@vectorised
def _widest_gaps(lanes: Record, count: int, pair: Pair) -> None:
    """Set each lane's gap and direction.

    When boxes and discs overlap, the widest gap is at the normal of an edge. When they do not, it
    has a single peak, which halving the turn closes in on.
    """
    count = (count + 15) // 16 * 16  # whole vectors are faster than a remainder; the rest is unused
    for c in range(count):
        ux, uy = _between_centres(pair, lanes, c)
        best = _gap(pair, lanes, c, ux, uy), ux, uy
        best = _try_axes(best, pair, lanes, c, lanes.cos[c], lanes.sin[c])
        best = _try_axes(best, pair, lanes, c, pair.cos, pair.sin)
        best = _try_axes(best, pair, lanes, c, pair.body_cos, pair.body_sin)
        lanes.gap[c], lanes.ux[c], lanes.uy[c] = best
    for u in _COARSE:
        for c in range(count):
            best = _try((lanes.gap[c], lanes.ux[c], lanes.uy[c]), pair, lanes, c, u.real, u.imag)
            lanes.gap[c], lanes.ux[c], lanes.uy[c] = best
    for turn in _FINE:
        cos, sin = turn.real, turn.imag
        for c in range(count):
            best = _, ux, uy = lanes.gap[c], lanes.ux[c], lanes.uy[c]
            best = _try(best, pair, lanes, c, cos * ux - sin * uy, cos * uy + sin * ux)
            best = _try(best, pair, lanes, c, cos * ux + sin * uy, cos * uy - sin * ux)
            lanes.gap[c], lanes.ux[c], lanes.uy[c] = best
    for c in range(count):
        lengths = abs(lanes.x[c]) + abs(lanes.y[c]) + abs(pair.x) + abs(pair.y) + abs(lanes.gap[c])
        lanes.gap[c] -= _ROUNDING * lengths


@inlined
def _try_axes(best: Best, pair: Pair, lanes: Record, c: int, cos: float, sin: float) -> Best:
    return _try(_try(best, pair, lanes, c, cos, sin), pair, lanes, c, -sin, cos)


@inlined
def _try(best: Best, pair: Pair, lanes: Record, c: int, ux: float, uy: float) -> Best:
    gap = _gap(pair, lanes, c, ux, uy)
    return (gap, ux, uy) if gap > best[0] else best


@inlined
def _between_centres(pair: Pair, lanes: Record, c: int) -> tuple[float, float]:
    dx, dy = lanes.x[c] - pair.x, lanes.y[c] - pair.y
    dx = dx if abs(dx) > TINY else TINY
    scale = ONE / math.sqrt(dx * dx + dy * dy)
    return dx * scale, dy * scale


@inlined
def _gap(pair: Pair, lanes: Record, c: int, ux: float, uy: float) -> float:
    """Along the unit direction u or its opposite, since every shape is symmetric."""
    apart: float = abs((lanes.x[c] - pair.x) * ux + (lanes.y[c] - pair.y) * uy) - pair.rounding
    return (
        apart
        - region_extent(pair, ux, uy)
        - bodies_extent(pair, lanes.cos[c], lanes.sin[c], ux, uy)
    )

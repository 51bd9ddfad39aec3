"""A graded cost of passing near the regions, for planners that rank candidates.

One step costs exp(−gap · ln(1/α) / (0.4 · reach)). `gap` is between the bodies, with the agent at
the region's centre, and `reach` is how far the region extends across that gap. An overlap costs
exp(depth in metres), at most e. Each mode counts by its worst step and by its probability.
"""

import math

import numpy as np

from conformal_ros.jit import Array, Record, inlined, kernel, vectorised
from conformal_ros.planning.lanes import (
    BLOCK,
    LANES,
    ONE,
    TINY,
    ZERO,
    Ego,
    Pair,
    Poses,
    bodies_extent,
    f32,
    load,
    pair_of,
    poses_of,
    region_extent,
    rough_gap,
    spread_of,
)

_SOFTNESS = 0.4
_DISCOUNT = math.log(0.75) / 0.4  # for each second ahead, since there is time to plan again
_LEAST_WEIGHT = 0.01  # coverage counts on every published mode, however unlikely
_NEGLIGIBLE = -9.0  # the log of a cost that counts as none


def risks(regions: Array, poses: Array, leads: Array, ego: Ego) -> Array:
    """For `regions` (tubes, times), `poses` (candidates, times, 3) and seconds from now."""
    costs, worst = np.zeros(len(poses)), np.empty((len(regions), BLOCK), np.float32)
    _sum_costs(regions, poses_of(poses, ego), leads, ego, np.empty(1, LANES), worst, costs)
    return costs


@kernel
def _sum_costs(
    regions: Array, poses: Poses, leads: Array, ego: Ego, scratch: Array, worst: Array, costs: Array
) -> None:
    lanes = scratch[0]
    for first in range(0, len(costs), BLOCK):
        worst.fill(_NEGLIGIBLE)
        for time in range(len(leads)):
            count, origin = load(lanes, poses, first, time)
            spread = spread_of(lanes, count)
            discount = f32(_DISCOUNT * max(leads[time], 0.0))
            for i in range(len(regions)):
                row = regions[i, time]
                steepness = f32(-math.log(row.alpha) / _SOFTNESS)
                apart, bodies = rough_gap(row, origin, ego)
                gap = apart - spread - bodies
                if gap * steepness < (discount - _NEGLIGIBLE) * (row.half_length + row.half_width):
                    pair = pair_of(row, origin, ego, False)
                    _raise_worst(worst[i], lanes, count, pair, steepness, discount)
        for i in range(len(regions)):
            weight = max(regions[i, 0].probability, _LEAST_WEIGHT) if len(leads) else 0.0
            for c in range(min(BLOCK, len(costs) - first)):
                if worst[i, c] > _NEGLIGIBLE:
                    costs[first + c] += weight * math.exp(worst[i, c])


@vectorised
def _raise_worst(
    worst: Array, lanes: Record, count: int, pair: Pair, steepness: float, discount: float
) -> None:
    """`worst` has the log of each candidate's highest cost so far."""
    for c in range(count):
        dx, dy, cos, sin = lanes.x[c] - pair.x, lanes.y[c] - pair.y, lanes.cos[c], lanes.sin[c]
        gap, ux, uy = _apart(pair, cos, sin, dx, dy, pair.body_cos, pair.body_sin)
        if pair.ego_length + pair.ego_width > ZERO:
            other, vx, vy = _apart(pair, cos, sin, dx, dy, cos, sin)
            gap, ux, uy = (other, vx, vy) if other > gap else (gap, ux, uy)
        clear = gap - pair.rounding
        outside = -steepness * clear * gap / (region_extent(pair, ux, uy) + TINY)
        worst[c] = max(worst[c], discount + (outside if clear > ZERO else min(-clear, ONE)))


@inlined
def _apart(
    pair: Pair, ego_cos: float, ego_sin: float, dx: float, dy: float, cos: float, sin: float
) -> tuple[float, float, float]:
    """The gap between the boxes, if both had the axes `cos` and `sin`; and a vector across it."""
    along, across = cos * dx + sin * dy, cos * dy - sin * dx
    a = abs(along) - bodies_extent(pair, ego_cos, ego_sin, cos, sin)
    b = abs(across) - bodies_extent(pair, ego_cos, ego_sin, -sin, cos)
    u, v = math.copysign(max(a, ZERO), along), math.copysign(max(b, ZERO), across)
    return math.sqrt(u * u + v * v) + min(max(a, b), ZERO), cos * u - sin * v, sin * u + cos * v

"""The score: how far the agent was from the centre, in units of sigma.

A step's score is the smallest threshold at which one of the published modes would have held the
agent. A prediction's score is the largest of its steps'.
"""

import math

from conformal_ros.core.data.geometry import along_and_across, holds, norm, predictor_error
from conformal_ros.core.data.records import SETTING_OFF, Batch, region_of
from conformal_ros.jit import Record, inlined

_EXACT = 0.002  # metres, which allows for positions that are rounded to millimetres


@inlined
def score_step(batch: Batch, prediction: Record, outcome: Record, method: Record) -> None:
    """Complete an outcome that says where the agent was, and add it to its prediction."""
    missed, exceeded, nearest, least = True, True, math.inf, math.inf
    best, along, across, u, v = 0, math.inf, math.inf, math.inf, math.inf
    for mode in range(prediction.first_mode, prediction.modes):
        region = region_of(batch, prediction, outcome.step, mode)
        dx, dy = outcome.x - region.x, outcome.y - region.y
        region.error_x, region.error_y = dx, dy
        if mode >= prediction.kept:
            continue
        outside = exceeded and not holds(region, dx, dy)
        missed &= outside
        if mode == SETTING_OFF:
            continue
        exceeded = outside
        if dx * dx + dy * dy < nearest:
            nearest, outcome.nearest = dx * dx + dy * dy, mode
        a, b = along_and_across(region, dx, dy)
        p = (a - region.base_length) / region.sigma_length
        q = (b - region.base_width) / region.sigma_width
        size = max(p, q) if method.box else p * p + q * q  # only the least needs its root
        if size < least:
            least, best, along, across, u, v = size, mode, a, b, p, q

    region, score = region_of(batch, prediction, outcome.step, best), norm(u, v, method.box)
    outcome.score, outcome.missed, outcome.exceeded = score, missed, exceeded
    outcome.axis_score[0], outcome.axis_missed[0] = u, along > region.half_length
    outcome.axis_score[1], outcome.axis_missed[1] = v, across > region.half_width
    share = math.copysign(1.0, u - v) if method.box else (u * u - v * v) / (score * score + 1e-30)
    outcome.along_share = share if region.oriented else 0.0
    outcome.first_miss = outcome.exceeded and not prediction.exceeded
    prediction.seen += 1
    prediction.missed += outcome.missed
    prediction.exceeded += outcome.exceeded
    if outcome.score > prediction.score:
        prediction.score = outcome.score
        prediction.worst_step = outcome.step
        prediction.worst_along_share = outcome.along_share


@inlined
def came_true(batch: Batch, prediction: Record) -> bool:
    """Whether the first step was exactly as predicted: in a simulator, or as a tracker coasts."""
    exact = False
    for mode in range(prediction.modes):
        exact |= predictor_error(region_of(batch, prediction, 0, mode)) < _EXACT
    return exact

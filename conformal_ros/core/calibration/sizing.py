"""Half axis = threshold × sigma, between `min_radius` and the cap of `top_speed` × lead.

The threshold is Q × exp(theta) by default. A group that has none yet gets the fallback bound.
"""

import math

import numpy as np

from conformal_ros.core.calibration.groups import Groups
from conformal_ros.core.calibration.spread import spread_of
from conformal_ros.core.data.method import lead_of, threshold_index
from conformal_ros.core.data.records import FALLBACK, SETTING_OFF, Batch, region_of
from conformal_ros.core.data.regions import FALLBACK_SPREAD, tubes_of
from conformal_ros.core.model.setting_off import place_setting_off
from conformal_ros.jit import Array, Record, inlined, kernel, outlined

ROUND_UP = 1 + 1e-6  # so that float32 never moves a score on the boundary outside
_POSITION_ERROR, _VELOCITY_ERROR = 0.3, 1.0  # metres and m/s that the fallback allows a tracker


@kernel
def size_regions(batch: Batch, groups: Groups, motions: Array, method: Record) -> int:
    """Move each centre by its shift, and size the published modes. Returns how many those are."""
    tubes, thresholds = 0, groups.thresholds
    for prediction in batch.predictions:
        tubes, group = tubes + tubes_of(prediction), groups.records[prediction.group]
        for step in range(method.steps if prediction.modes else 0):
            along = thresholds[prediction.group, np.uint64(threshold_index(method, step, 0))]
            across = thresholds[prediction.group, np.uint64(threshold_index(method, step, 1))]
            status = max(along.status, across.status)
            cap = method.top_speed[prediction.label] * lead_of(method, step)
            for mode in range(prediction.modes):
                region = region_of(batch, prediction, step, mode)
                region.x += region.shift_x
                region.y += region.shift_y
                region.status, region.box = status, method.box
                length = (region.base_length + along.value * region.sigma_length) * ROUND_UP
                width = (region.base_width + across.value * region.sigma_width) * ROUND_UP
                if status == FALLBACK:
                    bound = _fallback(prediction, region, step, batch, method)
                    length = width = bound if bound < cap else cap
                _set_axes(region, length, width, method.min_radius, cap)
                region.spread = (
                    FALLBACK_SPREAD if status == FALLBACK else spread_of(region, along, cap, method)
                )
        if prediction.first_mode == SETTING_OFF:
            place_setting_off(batch, prediction, motions, group, method)
    return tubes


@outlined
def _fallback(prediction: Record, region: Record, step: int, batch: Batch, method: Record) -> float:
    """How far from a region's centre acceleration can take the agent; infinite with no velocity.

    Trackers report zero for a velocity that they do not know yet, so that is not believed.
    """
    lead, place = lead_of(method, step), complex(prediction.x, prediction.y)
    velocity, top = complex(prediction.vx, prediction.vy), region_of(batch, prediction, 0, 0)
    if not abs(velocity) > 0:
        velocity = complex(prediction.last_vx, prediction.last_vy)
    if math.isnan(velocity.real):
        velocity = (complex(top.x - top.shift_x, top.y - top.shift_y) - place) / method.step
        if abs(velocity) < 0.01:
            return math.inf
    spread = _VELOCITY_ERROR * lead + method.top_acceleration[prediction.label] * lead * lead / 2
    return abs(place + velocity * lead - complex(region.x, region.y)) + _POSITION_ERROR + spread  # type: ignore[no-any-return]


@inlined
def _set_axes(region: Record, length: float, width: float, floor: float, cap: float) -> None:
    region.empty, region.capped = 0, False
    if not (floor <= length <= cap and floor <= width <= cap):
        region.empty = (length == -math.inf) + 2 * (width == -math.inf)
        region.capped = max(length, width) > cap
        length = max(length if length <= cap else cap, floor)  # so NaN gives the cap
        width = max(width if width <= cap else cap, floor)
    region.half_length, region.half_width = length, width

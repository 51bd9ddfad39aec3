"""Half axis = threshold × sigma, between `min_radius` and the cap of `top_speed` × lead.

The threshold is Q × exp(theta) by default. An infinite one gives the cap, which is the fallback.
"""

import math

import numpy as np

from conformal_ros.core.data.method import lead_of, threshold_index
from conformal_ros.core.data.records import CALIBRATED, FALLBACK, Batch, region_of
from conformal_ros.jit import Array, Record, inlined, kernel

ROUND_UP = 1 + 1e-6  # so that float32 never moves a score on the boundary outside


@kernel
def size_regions(batch: Batch, thresholds: Array, method: Record) -> int:
    """Move each centre by its shift, and size the published modes. Returns how many those are."""
    tubes = 0
    for prediction in batch.predictions:
        tubes, prediction.status = tubes + prediction.kept, CALIBRATED
        for step in range(method.steps if prediction.modes else 0):
            along = thresholds[prediction.group, np.uint64(threshold_index(method, step, 0))]
            across = thresholds[prediction.group, np.uint64(threshold_index(method, step, 1))]
            status = max(along.status, across.status)
            cap = method.top_speed[prediction.label] * lead_of(method, step)
            prediction.status = max(prediction.status, status)
            for mode in range(prediction.modes):
                region = region_of(batch, prediction, step, mode)
                region.x += region.shift_x
                region.y += region.shift_y
                region.status = status
                length = (region.base_length + along.value * region.sigma_length) * ROUND_UP
                width = (region.base_width + across.value * region.sigma_width) * ROUND_UP
                _set_axes(region, length, width, method.min_radius, cap)
    return tubes


@inlined
def _set_axes(region: Record, length: float, width: float, floor: float, cap: float) -> None:
    region.empty, region.capped = 0, False
    if not (floor <= length <= cap and floor <= width <= cap):
        region.empty = (length == -math.inf) + 2 * (width == -math.inf)
        region.capped = (max(length, width) > cap) & (region.status != FALLBACK)
        length, width = max(min(length, cap), floor), max(min(width, cap), floor)
    region.half_length, region.half_width = length, width

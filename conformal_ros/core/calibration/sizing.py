"""From centres to regions: each agent's group gives the thresholds, the scale gives the rest."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.core.calibration.groups import group_of, is_above
from conformal_ros.core.calibration.thresholds import Calibration, settle
from conformal_ros.core.data.method import APS, COVARIANCE, LEARNED, QUANTILES, channel_of, lead_of
from conformal_ros.core.data.records import CALIBRATED, FALLBACK, NO_TRACK, region_of
from conformal_ros.core.model.resampling import reported_speed
from conformal_ros.core.model.shaping import correction, difficulty, mode_factor
from conformal_ros.jit import Array, Record, inlined

_ROUND_UP = 1 + 1e-6  # so that float32 never moves a score on the boundary outside


class Origin(NamedTuple):
    source: int
    message: int  # the engine's count
    now: int  # the source's latest trusted stamp


@inlined
def size_regions(
    agent: Record,
    origin: Origin,
    tracks: Array,
    calibration: Calibration,
    method: Record,
    p: Record,
    regions: Array,
) -> None:
    """Put one agent in its group, and size its regions by what the group has learned."""
    band = _speed_band(p, agent, tracks, region_of(regions, p, 0, 0), method)
    p.group = group_of(method, origin.source, p.label, band, p.pathless)
    group = calibration.groups[p.group]
    if group.settled != origin.message:
        group.settled = origin.message
        settle(calibration, p.group, origin.now, method)

    channels, fits = calibration.channels[p.group], calibration.fits[p.group]
    p.kept = _kept_modes(p, regions, channels, method)
    _centre(p, regions, fits, method)
    recent_error = math.nan if p.track == NO_TRACK else tracks[p.track].recent_error
    hard = difficulty(recent_error) if method.scale == LEARNED else 1.0
    _size(p, regions, hard, group.stretch, channels, fits, method)


@inlined
def _speed_band(p: Record, agent: Record, tracks: Array, first: Record, method: Record) -> int:
    """By the faster of the reported and the predicted speed, so a foreseen start is moving."""
    predicted = math.sqrt((first.x - p.x) ** 2 + (first.y - p.y) ** 2) / method.step
    p.speed = speed = max(reported_speed(agent), predicted)
    band, before = 0, 0 if p.track == NO_TRACK else tracks[p.track].band
    for cut in range(method.bands - 1):
        band += is_above(speed, method.cuts[cut], before > cut)
    if p.learnable:
        tracks[p.track].band = band
    return band


@inlined
def _kept_modes(p: Record, regions: Array, channels: Array, method: Record) -> int:
    if method.modes != APS:
        return p.modes  # type: ignore[no-any-return]
    kept, mass = 0, 0.0
    for mode in range(p.modes):
        mass += region_of(regions, p, 0, mode).probability
        kept += mass <= channels[method.channels].threshold * _ROUND_UP
    return max(kept, 1)


@inlined
def _centre(p: Record, regions: Array, fits: Array, method: Record) -> None:
    for step in range(method.steps):
        shift = 0j
        if method.scale == LEARNED:
            shift = correction(fits[step], p, region_of(regions, p, step, 0), lead_of(method, step))
        for mode in range(p.modes):
            region = region_of(regions, p, step, mode)
            if method.scale != QUANTILES or p.pathless:
                region.shift_x, region.shift_y = shift.real, shift.imag
            region.x += region.shift_x
            region.y += region.shift_y


@inlined
def _size(
    p: Record,
    regions: Array,
    hard: float,
    stretch: float,
    channels: Array,
    fits: Array,
    method: Record,
) -> None:
    top_speed, floor, squeeze = method.top_speed[p.label], method.min_radius, 1 / stretch
    from_predictor = method.scale == COVARIANCE and not p.pathless
    top_probability, worst = region_of(regions, p, 0, 0).probability, CALIBRATED
    for mode in range(p.kept):
        factor = hard
        if mode and method.scale == LEARNED:
            factor *= mode_factor(region_of(regions, p, 0, mode).probability, top_probability)
        for step in range(method.steps):
            region = region_of(regions, p, step, mode)
            along = channels[np.uint64(channel_of(method, step, 0))]
            across = channels[np.uint64(channel_of(method, step, 1))]
            status, cap = max(along.status, across.status), top_speed * lead_of(method, step)
            if not from_predictor:
                sigma = factor * fits[step].sigma
                region.sigma_length = sigma * (stretch if region.oriented else 1.0)
                region.sigma_width = sigma * (squeeze if region.oriented else 1.0)
            length = (region.base_length + along.threshold * region.sigma_length) * _ROUND_UP
            width = (region.base_width + across.threshold * region.sigma_width) * _ROUND_UP
            region.empty, region.capped = 0, False
            if not (floor <= length <= cap and floor <= width <= cap):
                region.empty = (length == -math.inf) + 2 * (width == -math.inf)
                region.capped = (max(length, width) > cap) & (status != FALLBACK)
                length, width = max(min(length, cap), floor), max(min(width, cap), floor)
            region.half_length, region.half_width = length, width
            region.status, worst = status, max(worst, status)
    p.status = worst

"""`scale: learned`: each group fits a shift of the centre, and the proportions of its regions.

sigma = lead ** (0.9 + growth) × (the agent's recent error) ** 0.25 × (mode's probability) ** 0.3
"""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.core.calibration.calibration import Calibration
from conformal_ros.core.calibration.groups import Groups
from conformal_ros.core.calibration.quantiles import lender_if_new
from conformal_ros.core.data.method import SECOND, lead_of
from conformal_ros.core.data.records import NO_TRACK, UNSEEN, Batch, Judged, region_of
from conformal_ros.core.model.centre_fit import FIT, add_to_fit, centre_shift, solve_fit
from conformal_ros.core.model.resampling import Paths
from conformal_ros.core.model.scales import BaseScale
from conformal_ros.core.model.scales.lead import WEIGHT_DECAY, learning_rate, next_aspect, set_sigma
from conformal_ros.core.tracking.tracks import Tracks
from conformal_ros.errors import Problems
from conformal_ros.jit import Array, Record, inlined, kernel, outlined

# Late steps hold most of the area, so sigma grows more slowly than the error does.
_POWER = 0.9
_PIVOT = 0.75  # the share of the horizon at which sigma does not depend on the power
_USUAL_ERROR, _UNKNOWN_ERROR, _ERROR_FLOOR = 0.17, 0.32, 0.05  # m/s
_AVERAGING = 1.0  # seconds, for a track's error


class Shapes(NamedTuple):
    """What the groups have learned, and what follows from it."""

    growth: Array  # (groups,) added to the power of the lead
    aspect: Array  # (groups,) half the log of length / width
    fits: Array  # (groups, steps) FIT
    sigma: Array  # (groups, steps)
    mean_log_step: Array  # (groups,) weighted by area


class Scale(BaseScale):
    track_memory = np.dtype([("known", "i8"), ("error", "f8"), ("stamp", "i8")])

    def __init__(self, calibration: Calibration, problems: Problems, prior: Array) -> None:
        super().__init__(calibration, problems, prior)
        size = len(calibration.groups.records), int(self.method["steps"])
        growth, aspect, mean_log_step = np.zeros((3, size[0]))
        fits = np.zeros(size, FIT)
        self._shapes = Shapes(growth, aspect, fits, np.zeros(size), mean_log_step)
        self.state = {"growth": growth, "aspect": aspect, **{n: fits[n] for n in FIT.names or ()}}

    def predict(self, batch: Batch, paths: Paths, tracks: Tracks) -> None:
        _predict(batch, self.memory_of(tracks), self.calibration.groups, self._shapes, self.method)

    def learn(self, judged: Judged, tracks: Tracks) -> None:
        _learn(judged, self.memory_of(tracks), self.calibration.groups, self._shapes, self.method)


@kernel
def _predict(batch: Batch, memory: Array, groups: Groups, shapes: Shapes, method: Record) -> None:
    for g in groups.in_use:
        _refresh(shapes, groups, g, method)
    for prediction in batch.predictions:
        if not prediction.modes:
            continue
        for step in range(method.steps):
            top = region_of(batch, prediction, step, 0)
            shift = centre_shift(
                shapes.fits[prediction.group, step], prediction, top, lead_of(method, step)
            )
            for mode in range(prediction.modes):
                region = region_of(batch, prediction, step, mode)
                region.shift_x, region.shift_y = shift.real, shift.imag

        known = prediction.track != NO_TRACK and memory[prediction.track].known
        error = min(memory[prediction.track].error, 1.6) if known else _UNKNOWN_ERROR
        difficulty = math.sqrt(math.sqrt((error + _ERROR_FLOOR) / (_USUAL_ERROR + _ERROR_FLOOR)))
        stretch, sigma = math.exp(shapes.aspect[prediction.group]), shapes.sigma[prediction.group]
        for mode in range(prediction.modes):
            odds = (
                region_of(batch, prediction, 0, mode).probability
                / region_of(batch, prediction, 0, 0).probability
            )
            factor = difficulty * math.pow(max(odds, 0.01), 0.3) if mode else difficulty
            for step in range(method.steps):
                set_sigma(region_of(batch, prediction, step, mode), factor * sigma[step], stretch)


@outlined
def _refresh(shapes: Shapes, groups: Groups, g: int, method: Record) -> None:
    lender = lender_if_new(groups, g)
    if lender >= 0:  # a borrowed threshold fits the shape that it was measured on
        shapes.growth[g], shapes.aspect[g] = shapes.growth[lender], shapes.aspect[lender]
        for step in range(method.steps):
            shapes.fits[g, step] = shapes.fits[lender, step]
    pivot = _PIVOT * method.steps * method.step
    area = log_steps = 0.0
    for step in range(method.steps):
        sigma = pivot * (lead_of(method, step) / pivot) ** (_POWER + shapes.growth[g])
        shapes.sigma[g, step] = sigma
        area += sigma**2
        log_steps += sigma**2 * math.log(step + 1)
        if not method.frozen:
            solve_fit(shapes.fits[g, step], groups.records[g].peak)
    shapes.mean_log_step[g] = log_steps / area


@kernel
def _learn(judged: Judged, memory: Array, groups: Groups, shapes: Shapes, method: Record) -> None:
    batch = judged.batch
    for outcome in judged.outcomes:
        if outcome.step == UNSEEN:
            continue
        prediction = batch.predictions[outcome.prediction]
        top, lead = region_of(batch, prediction, outcome.step, 0), lead_of(method, outcome.step)
        if outcome.step == 0:
            _remember(
                memory[prediction.track],
                prediction.stamp,
                math.sqrt(top.error_x**2 + top.error_y**2) / lead,
            )
        if not method.frozen:
            nearest = region_of(batch, prediction, outcome.step, outcome.nearest)
            fit = shapes.fits[prediction.group, outcome.step]
            add_to_fit(fit, prediction, top, nearest, lead, groups.records[prediction.group].peak)

    for feedback in judged.feedback:
        g, rate = feedback.group, learning_rate(feedback, groups, method)
        if rate:
            shapes.aspect[g] = next_aspect(shapes.aspect[g], feedback, rate, method)
        if rate and method.thresholds == 1:
            # Area is least when agents reach the edge at each step in proportion to its area.
            late = math.log(feedback.step + 1) - shapes.mean_log_step[g]
            growth = shapes.growth[g] + rate * (late - WEIGHT_DECAY * shapes.growth[g])
            shapes.growth[g] = min(max(growth, -0.6), 1.0)


@inlined
def _remember(memory: Record, stamp: int, error: float) -> None:
    """Average how far off, in m/s, a track's predictions are at their first step."""
    if memory.known:
        share = -math.expm1(-(stamp - memory.stamp) / SECOND / _AVERAGING)
        error = memory.error + share * (error - memory.error)
    memory.known, memory.error, memory.stamp = 1, error, stamp

"""`modes: aps`: regions for the likeliest modes only, up to a calibrated total probability.

This is an adaptive prediction set. A prediction's score is the total probability of its modes
down to the true one, which is the one that stayed nearest to the agent.
"""

import math

import numpy as np

from conformal_ros.core.calibration.calibration import Calibration
from conformal_ros.core.calibration.quantiles import empty_quantiles, read_quantiles
from conformal_ros.core.calibration.sizing import ROUND_UP
from conformal_ros.core.calibration.windows import Windows, push
from conformal_ros.core.data.records import UNSEEN, Batch, Judged, region_of
from conformal_ros.jit import Array, Record, inlined, kernel


class ModeSets:
    def __init__(self, calibration: Calibration, window: int) -> None:
        self._calibration = calibration
        self.quantiles = empty_quantiles(len(calibration.groups.records), 1, 1, window)
        self._no_shift = np.zeros(self.quantiles.thresholds.shape)

    def select(self, placed: Batch, groups: Array) -> Array:
        """How many modes to publish for each agent, given its group."""
        calibration, kept = self._calibration, np.zeros(len(groups), np.int64)
        read_quantiles(
            self.quantiles, calibration.groups.in_use, self._no_shift, calibration.method
        )
        _count(placed, self.quantiles.thresholds["value"][groups, 0] * ROUND_UP, kept)
        return kept

    def learn(self, judged: Judged) -> None:
        _learn(judged.batch, judged.outcomes, self.quantiles.windows, self._calibration.method)


@kernel
def _count(placed: Batch, limits: Array, kept: Array) -> None:
    for i, prediction in enumerate(placed.predictions):
        mass = 0.0
        for mode in range(prediction.modes):
            mass += region_of(placed, prediction, 0, mode).probability
            kept[i] += mode == 0 or mass <= limits[i]


@kernel
def _learn(batch: Batch, outcomes: Array, windows: Windows, method: Record) -> None:
    for outcome in outcomes:
        if outcome.last and outcome.step != UNSEEN and not method.frozen:
            prediction = batch.predictions[outcome.prediction]
            push(windows, prediction.group, _mass_to_true_mode(batch, prediction, method))


@inlined
def _mass_to_true_mode(batch: Batch, prediction: Record, method: Record) -> float:
    mass, best_mass, best_distance = 0.0, 0.0, math.inf
    for mode in range(prediction.modes):
        mass += region_of(batch, prediction, 0, mode).probability
        distance = 0.0
        for step in range(method.steps):
            region = region_of(batch, prediction, step, mode)
            distance += math.sqrt(region.error_x**2 + region.error_y**2)
        if distance < best_distance:
            best_mass, best_distance = mass, distance
    return best_mass

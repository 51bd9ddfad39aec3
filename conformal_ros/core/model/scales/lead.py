"""`scale: lead`: sigma is the lead time. Each group learns only the ratio of length to width."""

import math

import numpy as np

from conformal_ros.core.calibration.calibration import Calibration
from conformal_ros.core.calibration.groups import Groups, alpha_of, gain_of
from conformal_ros.core.calibration.quantiles import lender_if_new
from conformal_ros.core.data.method import lead_of
from conformal_ros.core.data.records import CALIBRATED, Batch, Judged, region_of
from conformal_ros.core.model.resampling import Paths
from conformal_ros.core.model.scales import BaseScale
from conformal_ros.core.tracking.tracks import Tracks
from conformal_ros.errors import Problems
from conformal_ros.jit import Array, Record, inlined, kernel

_NEAR = 1.35  # a score within this factor of the threshold is on the region's edge
_RATE = 0.03
WEIGHT_DECAY = 0.2


class Scale(BaseScale):
    def __init__(self, calibration: Calibration, problems: Problems, prior: Array) -> None:
        super().__init__(calibration, problems, prior)
        self._aspect = np.zeros(len(calibration.groups.records))  # half the log of length / width
        self.state = {"aspect": self._aspect} if not self.method["disc"] else {}

    def predict(self, batch: Batch, paths: Paths, tracks: Tracks) -> None:
        _predict(batch, self.calibration.groups, self._aspect, self.method)

    def learn(self, judged: Judged, tracks: Tracks) -> None:
        _learn(judged.feedback, self.calibration.groups, self._aspect, self.method)


@inlined
def set_sigma(region: Record, sigma: float, stretch: float) -> None:
    """Longer along the path by `stretch`, and narrower by as much, where it has a direction."""
    region.sigma_length = sigma * (stretch if region.oriented else 1.0)
    region.sigma_width = sigma * (1 / stretch if region.oriented else 1.0)


@inlined
def learning_rate(feedback: Record, groups: Groups, method: Record) -> float:
    """The step size for a region's proportions, which only scores near its edge inform."""
    threshold = groups.thresholds[feedback.group, feedback.threshold]
    near = threshold.value / _NEAR < feedback.score < threshold.value * _NEAR
    if method.frozen or threshold.status != CALIBRATED or not near:
        return 0.0
    alpha = alpha_of(method, feedback.group) / method.shares * method.thresholds
    return gain_of(groups.records[feedback.group], method) / max(alpha, 0.05) * _RATE


@inlined
def next_aspect(aspect: float, feedback: Record, rate: float, method: Record) -> float:
    """At a given coverage, area is least when agents reach the edge on both axes equally."""
    if method.disc or method.axes == 2:
        return aspect
    return min(max(aspect + rate * (feedback.along_share - WEIGHT_DECAY * aspect), -1.5), 1.5)


@kernel
def _predict(batch: Batch, groups: Groups, aspect: Array, method: Record) -> None:
    for g in groups.in_use:
        lender = lender_if_new(groups, g)
        aspect[g] = aspect[g if lender < 0 else lender]
    for prediction in batch.predictions:
        for mode in range(prediction.modes):
            stretch = math.exp(aspect[prediction.group])
            for step in range(method.steps):
                set_sigma(region_of(batch, prediction, step, mode), lead_of(method, step), stretch)


@kernel
def _learn(items: Array, groups: Groups, aspect: Array, method: Record) -> None:
    for feedback in items:
        rate = learning_rate(feedback, groups, method)
        if rate:
            aspect[feedback.group] = next_aspect(aspect[feedback.group], feedback, rate, method)

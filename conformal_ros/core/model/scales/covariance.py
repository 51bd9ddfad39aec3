"""`scale: covariance`: the predictor's own covariance gives the axes and their sigmas."""

import math

from conformal_ros.core.data.method import lead_of
from conformal_ros.core.data.records import Batch, region_of
from conformal_ros.core.model.resampling import Paths, interpolated
from conformal_ros.core.model.scales import BaseScale
from conformal_ros.core.tracking.tracks import Tracks
from conformal_ros.jit import Record, kernel

_MIN_SIGMA = 0.01  # metres


class Scale(BaseScale):
    spread = "covariance"

    def predict(self, batch: Batch, paths: Paths, tracks: Tracks) -> None:
        _predict(batch, paths, self.method)


@kernel
def _predict(batch: Batch, given: Paths, method: Record) -> None:
    for prediction in batch.predictions:
        for mode in range(prediction.modes):
            for step in range(method.steps):
                region, lead = region_of(batch, prediction, step, mode), lead_of(method, step)
                if prediction.pathless:
                    region.sigma_length = region.sigma_width = lead
                    continue
                xx = interpolated(given, given.spread, 0, region, lead)
                xy = interpolated(given, given.spread, 1, region, lead)
                yy = interpolated(given, given.spread, 2, region, lead)
                # The eigenvalues are middle ± reach.
                middle, reach = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
                angle = math.atan2(2 * xy, xx - yy) / 2
                region.cos, region.sin = math.cos(angle), math.sin(angle)
                region.sigma_length = math.sqrt(max(middle + reach, _MIN_SIGMA**2))
                region.sigma_width = math.sqrt(max(middle - reach, _MIN_SIGMA**2))

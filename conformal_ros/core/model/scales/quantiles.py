"""`scale: quantiles`: conformalized quantile regression (Romano et al.) on x and y.

The predictor's interval is a region's base size, which grows or shrinks by threshold × lead.
"""

from conformal_ros.core.data.frame import X, Y
from conformal_ros.core.data.method import lead_of
from conformal_ros.core.data.records import Batch, region_of
from conformal_ros.core.model.resampling import Paths, interpolated
from conformal_ros.core.model.scales import BaseScale
from conformal_ros.core.tracking.tracks import Tracks
from conformal_ros.jit import Record, inlined, kernel


class Scale(BaseScale):
    spread = "quantiles"
    signed_scores = True

    def predict(self, batch: Batch, paths: Paths, tracks: Tracks) -> None:
        _predict(batch, paths, self.method)


@kernel
def _predict(batch: Batch, given: Paths, method: Record) -> None:
    for prediction in batch.predictions:
        for mode in range(prediction.modes):
            for step in range(method.steps):
                region, lead = region_of(batch, prediction, step, mode), lead_of(method, step)
                region.sigma_length = region.sigma_width = lead
                if not prediction.pathless:
                    region.cos, region.sin = 1.0, 0.0
                    region.shift_x, region.base_length = _interval(given, 0, X, region, lead)
                    region.shift_y, region.base_width = _interval(given, 2, Y, region, lead)


@inlined
def _interval(
    given: Paths, lower: int, axis: int, region: Record, lead: float
) -> tuple[float, float]:
    """How far the interval's middle is from the path, and its half width."""
    low = interpolated(given, given.spread, lower, region, lead)
    high = interpolated(given, given.spread, lower + 1, region, lead)
    return (low + high) / 2 - interpolated(given, given.points, axis, region, lead), (
        high - low
    ) / 2

"""The array-level pieces of conformal prediction. They assume exchangeable scores."""

from conformal_ros.toolbox.quantiles import (
    conformal_quantile,
    effective_sample_size,
    weighted_quantile,
)
from conformal_ros.toolbox.regression import cqr_interval, cqr_scores, pinball_loss
from conformal_ros.toolbox.sample_size import chance_within, coverage_law, scores_needed
from conformal_ros.toolbox.sets import aps_scores, aps_sets, class_thresholds

__all__ = [
    "aps_scores",
    "aps_sets",
    "chance_within",
    "class_thresholds",
    "conformal_quantile",
    "coverage_law",
    "cqr_interval",
    "cqr_scores",
    "effective_sample_size",
    "pinball_loss",
    "scores_needed",
    "weighted_quantile",
]

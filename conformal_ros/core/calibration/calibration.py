"""Every group's thresholds, and the scores and misses that they follow from."""

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.calibration.adaptations import adaptation_class
from conformal_ros.core.calibration.feedback import MAX_FEEDBACK, make_feedback
from conformal_ros.core.calibration.groups import (
    GROUP,
    TALLIES,
    Groups,
    alpha_of,
    assign_groups,
    group_count,
)
from conformal_ros.core.calibration.quantiles import (
    add_scores,
    empty_quantiles,
    has_enough,
    read_quantiles,
    window_of,
)
from conformal_ros.core.calibration.sizing import size_regions
from conformal_ros.core.calibration.tallies import count_outcomes, count_published
from conformal_ros.core.calibration.windows import window_size
from conformal_ros.core.data.records import FEEDBACK, Batch
from conformal_ros.core.tracking.tracks import Tracks
from conformal_ros.jit import Array, Record


class Calibration:
    def __init__(self, settings: Settings, method: Record, sources: int) -> None:
        count, self.method = group_count(settings, sources), method
        self.quantiles = empty_quantiles(
            count, settings.thresholds, settings.shares, settings.window
        )
        self._records, self._in_use = np.zeros(count, GROUP), np.zeros(count, np.int64)
        self.groups = Groups(self._records, self.quantiles.thresholds, self._in_use[:0])
        self.adaptation = adaptation_class(settings.adaptation)(self.groups, settings, method)
        self._feedback = np.zeros(0, FEEDBACK)

    def update_thresholds(self, batch: Batch, source: int, tracks: Tracks, now: int) -> None:
        """Put each prediction in its group, and bring those groups' thresholds up to date."""
        records, method = self._records, self.method
        count = assign_groups(batch, tracks.slots, source, now, records, method, self._in_use)
        self.groups = Groups(records, self.quantiles.thresholds, self._in_use[:count])
        read_quantiles(self.quantiles, self.groups.in_use, self.adaptation.alpha_shift, method)
        self.adaptation.adjust(self.groups)

    def size(self, batch: Batch) -> int:
        """Half axis = threshold × sigma. Returns the number of modes to publish."""
        return size_regions(batch, self.quantiles.thresholds, self.method)

    def count_published(self, batch: Batch) -> None:
        count_published(batch.predictions, self.groups)

    def learn(self, waiting: Batch, outcomes: Array) -> Array:
        """Scores go into the windows, and misses to the adaptation. Returns that feedback."""
        count_outcomes(waiting, outcomes, self._records, self.method)
        if len(self._feedback) < MAX_FEEDBACK * len(outcomes):
            self._feedback = np.zeros(2 * MAX_FEEDBACK * len(outcomes), FEEDBACK)
        leavers = self.adaptation.scores_leavers
        count = make_feedback(waiting, outcomes, leavers, self.method, self._feedback)
        feedback = self._feedback[:count]
        if not self.method["frozen"]:
            self.add_scores(feedback)
            self.adaptation.learn(feedback, self.groups)
        return feedback

    def add_scores(self, feedback: Array) -> None:
        add_scores(self.quantiles, feedback)

    def abandon(self, predictions: Array) -> None:
        """Count predictions that will never be judged."""
        dropped = np.bincount(predictions["group"], minlength=len(self._records))
        self._records["in_flight"] -= dropped
        self._records["closed"] += dropped
        self._records["unresolved"] += dropped

    def tally(self, g: int) -> dict[str, float]:
        """A group's running counts, its alpha, its scores, and whether those are enough."""
        quantiles, method = self.quantiles, np.rec.array(self.method)
        each = range(quantiles.thresholds.shape[1])
        return {
            "alpha": float(alpha_of(method, g)),
            **{name: float(self._records[name][g]) for name in TALLIES},
            "scores": float(
                min(window_size(quantiles.windows, window_of(quantiles, g, t)) for t in each)
            ),
            "calibrated": float(all(has_enough(quantiles, g, t, method) for t in each)),
        }

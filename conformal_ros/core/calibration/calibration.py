"""Every group's thresholds, and the scores and misses that they follow from."""

import math
from types import SimpleNamespace

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.calibration.adaptations import adaptation_class
from conformal_ros.core.calibration.feedback import MAX_FEEDBACK, make_feedback
from conformal_ros.core.calibration.groups import GROUP, Groups, alpha_of, group_of, note_use
from conformal_ros.core.calibration.quantiles import (
    Quantiles,
    add_to_window,
    empty_quantiles,
    evidence,
    has_enough,
    read_quantiles,
    window_of,
)
from conformal_ros.core.calibration.sizing import size_regions
from conformal_ros.core.calibration.spread import read_usual
from conformal_ros.core.calibration.tallies import TALLIES, count_outcomes, count_published
from conformal_ros.core.calibration.windows import window_size
from conformal_ros.core.data.group_index import group_count
from conformal_ros.core.data.records import FEEDBACK, GROUPED, Batch
from conformal_ros.core.tracking.tracks import Tracks
from conformal_ros.errors import InputError
from conformal_ros.jit import Array, Record, kernel

MAX_SCORES = 150_000_000  # in the windows of one source; only those in use take memory


class Calibration:
    def __init__(self, settings: Settings, method: Record, sources: int) -> None:
        groups, each, window = group_count(settings, 1), settings.thresholds, settings.window
        if groups * each * window > MAX_SCORES:
            raise InputError(
                f"{groups} groups with {each} windows of {window} scores each are more "
                f"than {MAX_SCORES} scores: lower 'window', or use fewer steps or groups"
            )
        count, self.method = group_count(settings, sources), method
        self.quantiles = empty_quantiles(count, each, settings.shares, window)
        self._records, self._in_use = np.zeros(count, GROUP), np.zeros(count, np.int64)
        self.groups = Groups(self._records, self.quantiles.thresholds, self._in_use[:0])
        self.adaptation = adaptation_class(settings.adaptation)(self.quantiles, settings, method)
        self._feedback = np.zeros(0, FEEDBACK)

    def assign(self, tracked: Array, placed: Array, source: int, tracks: Tracks, now: int) -> Array:
        """Each agent as GROUPED. The thresholds of those groups are brought up to date."""
        grouped, shift = np.zeros(len(tracked), GROUPED), self.adaptation.alpha_shift
        records, quantiles, in_use = self._records, self.quantiles, self._in_use
        agents = tracked, placed, grouped
        count = _assign(
            agents, tracks.slots, source, now, records, in_use, quantiles, shift, self.method
        )
        self.groups = Groups(records, quantiles.thresholds, in_use[:count])
        self.adaptation.adjust(self.groups)
        return grouped

    def size(self, batch: Batch, tracks: Tracks) -> int:
        """Half axis = threshold × sigma. Returns the number of modes to publish."""
        return size_regions(batch, self.groups, tracks.motions, self.method)

    def count_published(self, predictions: Array) -> None:
        count_published(predictions, self._records, self.groups.thresholds)

    def learn(self, waiting: Batch, outcomes: Array) -> Array:
        """Scores go into the windows, and misses to the adaptation. Returns that feedback."""
        if len(self._feedback) < MAX_FEEDBACK * len(outcomes):
            self._feedback = np.zeros(2 * MAX_FEEDBACK * len(outcomes), FEEDBACK)
        early_exits, feedback = self.adaptation.scores_early_exits, self._feedback
        count = _learn(
            waiting, outcomes, self._records, self.quantiles, early_exits, self.method, feedback
        )
        self.adaptation.learn(feedback[:count], self.groups)
        return feedback[:count]

    def abandon(self, predictions: Array) -> None:
        """Count predictions that will never be judged."""
        dropped = np.bincount(predictions["group"], minlength=len(self._records))
        self._records["in_flight"] -= dropped
        self._records["closed"] += dropped
        self._records["unresolved"] += dropped

    def tally(self, g: int) -> dict[str, float]:
        """A group's running counts, its alpha, its scores, and whether those are enough."""
        fields = ("alpha", "bands", "confidence", "thresholds")
        quantiles, method = self.quantiles, SimpleNamespace(**{n: self.method[n] for n in fields})
        each = range(quantiles.thresholds.shape[1])
        scores = min(window_size(quantiles.windows, window_of(quantiles, g, t)) for t in each)
        calibrated = all(
            has_enough(quantiles, g, t, method) and evidence(quantiles, g, t, method) >= 1
            for t in each
        )
        counts = dict(zip(TALLIES, self._records[g].item(), strict=False))
        about = {"alpha": alpha_of(method, g), "scores": scores, "calibrated": calibrated}
        return counts | {name: float(value) for name, value in about.items()}


@kernel
def _assign(
    agents: tuple[Array, Array, Array],
    tracks: Array,
    source: int,
    now: int,
    groups: Array,
    in_use: Array,
    quantiles: Quantiles,
    alpha_shift: Array,
    method: Record,
) -> int:
    """Also lists the groups in `in_use`, and returns how many they are."""
    (tracked, placed, grouped), count = agents, 0
    for i in range(len(tracked)):
        if placed[i].modes:
            g = group_of(tracked[i], placed[i], tracks, source, method)
            grouped[i].group, grouped[i].kept = g, placed[i].modes
            grouped[i].alpha = method.alpha[tracked[i].label]
            if g not in in_use[:count]:
                note_use(groups[g], now, method)
                in_use[count] = g
                count += 1
    read_quantiles(quantiles, in_use[:count], alpha_shift, method)
    read_usual(quantiles, in_use[:count], now, method)
    for agent in grouped:
        for threshold in quantiles.thresholds[agent.group]:
            agent.status = max(agent.status, threshold.status)
    return count


@kernel
def _learn(
    waiting: Batch,
    outcomes: Array,
    groups: Array,
    quantiles: Quantiles,
    early_exits: bool,
    method: Record,
    feedback: Array,
) -> int:
    count_outcomes(waiting, outcomes, groups, method)
    count = make_feedback(waiting, outcomes, early_exits, method, feedback)
    for item in feedback[:count]:
        if not (method.frozen or math.isnan(item.score)):
            add_to_window(quantiles, item)
    return count

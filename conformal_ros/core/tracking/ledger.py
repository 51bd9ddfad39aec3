"""From closed predictions to their table of outcomes."""

import math

import numpy as np

from conformal_ros.core.data.geometry import holds
from conformal_ros.core.data.history import SAME_TIME, History, observation, remembered
from conformal_ros.core.data.outcomes import KERNEL_OUTCOME, OUTCOME, TRUE_FIELDS
from conformal_ros.core.data.records import SETTING_OFF, Batch, region_of
from conformal_ros.core.data.regions import tubes_of, write_rows
from conformal_ros.jit import Array, Record, inlined, kernel, outlined

TRUTH = np.dtype(TRUE_FIELDS, align=True)
_UNSEEN = np.array([(*[math.nan] * 7, False, False, False)], TRUTH)


@outlined
def note_truth(
    truth: Record,
    outcome: Record,
    batch: Batch,
    track: Record,
    history: History,
    between: bool,
    method: Record,
) -> None:
    """Keep what a step's outcome says, with the body of the observation that is nearest in time."""
    prediction, nearest = batch.predictions[outcome.prediction], math.inf
    truth.true_x, truth.true_y, truth.score = outcome.x, outcome.y, outcome.score
    truth.axis_score[0], truth.axis_score[1] = outcome.axis_score[0], outcome.axis_score[1]
    truth.held, truth.held_between = not outcome.missed, between and not outcome.missed
    truth.renamed = track.id[0] != prediction.id[0] or track.id[1] != prediction.id[1]
    for age in range(remembered(history, prediction.track)):
        seen = observation(history, prediction.track, age)
        early = prediction.stamp + (outcome.step + 1) * method.step_ns - seen.stamp
        if abs(early) < nearest:
            nearest, truth.true_yaw = abs(early), seen.yaw
            truth.true_length = seen.length if 0 < seen.length < 1e6 else prediction.body_length
            truth.true_width = seen.width if 0 < seen.width < 1e6 else prediction.body_width
        if early > (method.step_ns if truth.held_between else 0) - SAME_TIME:
            break
        if early > SAME_TIME:
            share = 1 - early / method.step_ns
            truth.held_between = _holds_between(batch, prediction, outcome.step, share, seen)


@inlined
def _holds_between(batch: Batch, prediction: Record, step: int, u: float, seen: Record) -> bool:
    """Between two steps the centre moves linearly, and the later step's axes apply."""
    for mode in range(prediction.first_mode, prediction.kept):
        region = region_of(batch, prediction, step, mode)
        before = region_of(batch, prediction, step - 1, mode)
        x, y = (before.x, before.y) if step else (prediction.x, prediction.y)
        dx, dy = seen.x - x - u * (region.x - x), seen.y - y - u * (region.y - y)
        if holds(region, dx, dy):
            return True
    return False


class Ledger:
    """The outcomes that have not been taken yet: of every published mode, or of the top one."""

    def __init__(self, top_only: bool) -> None:
        self.top_only, self._table, self._rows = top_only, np.empty(0, KERNEL_OUTCOME), 0

    def add(self, waiting: Batch, truths: Array, slots: Array, method: Record) -> None:
        """Those of the predictions in some `slots` of a queue."""
        closed = waiting.predictions.take(slots)
        if self.top_only:
            closed["kept"], closed["first_mode"] = closed["kept"] > 0, 0
        rows = (closed["kept"] - closed["first_mode"]).sum() * (truths.shape[1] + 1)
        first, self._rows = self._rows, self._rows + int(rows)
        if self._rows > len(self._table):
            earlier, self._table = self._table[:first], np.empty(2 * self._rows, KERNEL_OUTCOME)
            self._table[:first].view(np.uint8)[:] = earlier.view(np.uint8)
        _write(Batch(closed, waiting.regions), truths, _UNSEEN, slots, method, self._table[first:])

    def take(self) -> Array:
        taken, rows = self._table, self._rows
        self._table, self._rows = np.empty(rows + rows // 2, KERNEL_OUTCOME), 0
        return np.ndarray(rows, OUTCOME, taken)


@kernel
def _write(
    waiting: Batch, truths: Array, unseen: Array, slots: Array, method: Record, table: Array
) -> None:
    for i, slot in enumerate(slots):
        prediction = waiting.predictions[i]
        write_rows(waiting, prediction, method, table)
        for number in range(tubes_of(prediction)):
            mode = number if number < prediction.kept else SETTING_OFF
            for step in range(-1, method.steps):
                row, region = table[step + 1], region_of(waiting, prediction, step, mode)
                _describe(row, prediction)
                _copy_truth(row, truths[slot, step] if 0 <= step < prediction.seen else unseen[0])
                row.shift_x, row.shift_y = region.shift_x, region.shift_y
                row.base_length, row.base_width = region.base_length, region.base_width
            now, table = table[0], table[method.steps + 1 :]
            now.true_x, now.true_y, now.score = now.x, now.y, prediction.least_score
            now.shift_x = now.shift_y = now.base_length = now.base_width = 0.0


@inlined
def _describe(row: Record, prediction: Record) -> None:
    row.stamp, row.message, row.group = prediction.stamp, prediction.message, prediction.group
    row.first_id[0], row.first_id[1] = prediction.first_id[0], prediction.first_id[1]
    row.speed, row.vx, row.vy = prediction.speed, prediction.vx, prediction.vy


@inlined
def _copy_truth(row: Record, truth: Record) -> None:
    row.true_x, row.true_y, row.true_yaw = truth.true_x, truth.true_y, truth.true_yaw
    row.true_length, row.true_width, row.score = truth.true_length, truth.true_width, truth.score
    row.axis_score[0], row.axis_score[1] = truth.axis_score[0], truth.axis_score[1]
    row.held, row.held_between, row.renamed = truth.held, truth.held_between, truth.renamed

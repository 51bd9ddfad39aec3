"""Published predictions wait here until their agents are seen."""

from typing import NamedTuple

import numpy as np

from conformal_ros.core.calibration.scores import score_step
from conformal_ros.core.data.history import (
    FOUND,
    MAX_GAP,
    NEVER,
    NOT_YET,
    SAME_TIME,
    History,
    position_at,
)
from conformal_ros.core.data.records import OUTCOME, PREDICTION, REGION, SETTING_OFF, UNSEEN, Batch
from conformal_ros.core.tracking.tracks import Tracks
from conformal_ros.jit import Array, Record, unchecked_kernel

MAX_WAITING_REGIONS = 2**22
_CLOSED = np.iinfo(np.int64).max

# Counts of records ever added (head) and ever released (tail).
ENDS = np.dtype([(name, "i8") for name in ("head", "tail", "region_head", "region_tail")])


class Queue(NamedTuple):
    """Rings, oldest first, whose lengths are powers of two."""

    batch: Batch
    due: Array  # for each prediction, the stamp of its next step
    ends: Array  # (1,) ENDS


def _doubled(ring: Array) -> Array:
    """A ring twice as long. Both halves are copies, so every running index keeps its record."""
    return np.concatenate([ring, ring], dtype=ring.dtype)


class Pending:
    """The waiting predictions of one source."""

    def __init__(self, steps: int) -> None:
        slots, self._steps = 16, steps
        batch = Batch(np.zeros(slots, PREDICTION), np.zeros(8 * slots, REGION))
        self.queue = Queue(batch, np.zeros(slots, np.int64), np.zeros(1, ENDS))
        self._outcomes = np.zeros(0, OUTCOME)

    def add(self, batch: Batch, tracks: Tracks, step_ns: int) -> bool:
        """Queue the learnable predictions of a message, unless the queue is full."""
        while True:
            short_of_slots, short_of_regions = _add(
                self.queue, batch, tracks.slots, self._steps, step_ns
            )
            if not (short_of_slots or short_of_regions):
                return True
            (predictions, regions), due, ends = self.queue
            if short_of_slots and len(due) * self._steps < MAX_WAITING_REGIONS:
                self.queue = Queue(Batch(_doubled(predictions), regions), _doubled(due), ends)
            elif not short_of_slots and len(regions) < MAX_WAITING_REGIONS:
                self.queue = Queue(Batch(predictions, _doubled(regions)), due, ends)
            else:
                return False

    def resolve(self, tracks: Tracks, now: int, method: Record) -> Array:
        """Score every step whose agent has been seen. The outcomes last until `add`."""
        most = len(self.queue.due) * self._steps
        if len(self._outcomes) < most:
            self._outcomes = np.zeros(most, OUTCOME)
        count = _resolve(self.queue, tracks.slots, tracks.history, now, method, self._outcomes)
        return self._outcomes[:count]

    def unfinished(self) -> Array:
        """The predictions that still wait."""
        ends, slots = self.queue.ends[0], len(self.queue.due)
        waiting = np.arange(ends["tail"], ends["head"]) % slots
        still_open: Array = waiting[self.queue.due[waiting] != _CLOSED]
        return self.queue.batch.predictions[still_open]


@unchecked_kernel
def _add(queue: Queue, batch: Batch, tracks: Array, steps: int, step_ns: int) -> tuple[bool, bool]:
    ends, (predictions, regions) = queue.ends[0], queue.batch
    count = batch.predictions[0].stride * steps if len(batch.predictions) else 0
    short_of_slots = ends.head - ends.tail + len(batch.predictions) > len(predictions)
    short_of_regions = ends.region_head - ends.region_tail + count > len(regions)
    if short_of_slots or short_of_regions:
        return short_of_slots, short_of_regions
    for prediction in batch.predictions:
        if prediction.learnable:
            slot = ends.head & (len(predictions) - 1)
            predictions[slot] = prediction
            predictions[slot].first_region += ends.region_head
            queue.due[slot] = prediction.stamp + step_ns
            track = tracks[prediction.track]
            share = (prediction.stamp - track.predicted_at) / (steps * step_ns)
            predictions[slot].novelty = min(share, 1.0) if track.predicted >= 0 else 1.0
            track.predicted, track.predicted_at = ends.head, prediction.stamp
            ends.head += 1
    for i in range(count):
        regions[(ends.region_head + i) & (len(regions) - 1)] = batch.regions[i]
    ends.region_head += count
    return False, False


@unchecked_kernel
def _resolve(
    queue: Queue, tracks: Array, history: History, now: int, method: Record, outcomes: Array
) -> int:
    ends, mask, count = queue.ends[0], len(queue.due) - 1, 0
    for index in range(ends.tail, ends.head):
        slot = index & mask
        while queue.due[np.uint64(slot)] - SAME_TIME <= now:
            prediction, due = queue.batch.predictions[slot], queue.due[slot]
            state, x, y = position_at(history, prediction.track, due)
            if tracks[prediction.track].serial != prediction.serial or (
                state == NOT_YET and now - due > 2 * MAX_GAP
            ):
                state = NEVER
            if state == NOT_YET:
                break
            outcome = outcomes[count]
            count += 1
            outcome.prediction, outcome.step = slot, UNSEEN
            outcome.missed = outcome.exceeded = outcome.first_miss = False
            if state == FOUND:
                outcome.step, outcome.x, outcome.y = prediction.seen, x, y
                score_step(queue.batch, prediction, outcome, method)
            outcome.last = state == NEVER or prediction.seen == method.steps
            queue.due[slot] = _CLOSED if outcome.last else due + method.step_ns

    while ends.tail < ends.head and queue.due[ends.tail & mask] == _CLOSED:
        ends.tail += 1
    oldest = queue.batch.predictions[ends.tail & mask]
    ends.region_tail = (
        oldest.first_region + SETTING_OFF if ends.tail < ends.head else ends.region_head
    )
    return count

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
from conformal_ros.core.data.records import (
    PREDICTION,
    REGION,
    SETTING_OFF,
    STEP_OUTCOME,
    UNSEEN,
    WAITING,
    Batch,
)
from conformal_ros.core.tracking.ledger import TRUTH, Ledger, note_truth
from conformal_ros.core.tracking.tracks import Tracks
from conformal_ros.jit import Array, Arrays, Record, kernel

MAX_WAITING_REGIONS = 2**22
_CLOSED = np.iinfo(np.int64).max

# Counts of records ever added (head) and ever released (tail).
ENDS = np.dtype([(name, "i8") for name in ("head", "tail", "region_head", "region_tail")])


class Queue(NamedTuple):
    """Rings, oldest first, whose lengths are powers of two."""

    batch: Batch
    due: Array  # for each prediction, the stamp of its next step
    truths: Array  # (predictions, steps) TRUTH; with no steps unless outcomes are kept
    ends: Array  # (1,) ENDS


def _doubled(ring: Array) -> Array:
    """A ring twice as long. Both halves are copies, so every running index keeps its record."""
    return np.concatenate([ring, ring], dtype=ring.dtype)


class Pending:
    """The waiting predictions of one source. A message leaves when all of its own have closed.

    Its outcomes then go into the `ledger`, if there is one.
    """

    def __init__(self, method: Record, ledger: Ledger | None) -> None:
        slots, self._steps, self._method, self._ledger = 16, int(method["steps"]), method, ledger
        batch = Batch(np.zeros(slots, WAITING), np.zeros(8 * slots, REGION))
        truths = np.zeros((slots, self._steps if ledger else 0), TRUTH)
        self.queue = Queue(batch, np.zeros(slots, np.int64), truths, np.zeros(1, ENDS))
        self._outcomes = np.zeros(0, STEP_OUTCOME)

    def make_room(self, agents: int, count: int) -> int | None:
        """Where in the ring a message's `count` regions go, or None if the queue is full.

        An empty queue has room for any message.
        """
        head, tail, region_head, region_tail = self.queue.ends.item()
        while True:
            (predictions, regions), due, truths, ends = self.queue
            if head - tail + agents > len(due):
                if head > tail and len(due) * self._steps >= MAX_WAITING_REGIONS:
                    return None
                predictions, due, truths = map(_doubled, (predictions, due, truths))
            elif region_head - region_tail + count > len(regions):
                if head > tail and len(regions) >= MAX_WAITING_REGIONS:
                    return None
                regions = _doubled(regions)
            else:
                return int(region_head)
            self.queue = Queue(Batch(predictions, regions), due, truths, ends)

    def add(self, predictions: Array, notes: Array, message: int, tracks: Tracks) -> None:
        """Queue the predictions for which room was made. Their regions are in the ring already."""
        (ring, _), due, _, ends = self.queue
        heads = np.ndarray(len(ring), PREDICTION, ring, 0, ring.strides)  # the first fields
        _add((ring, heads, due, ends), predictions, notes, message, tracks.slots, self._method)

    def resolve(self, tracks: Tracks, now: int) -> Array:
        """Score every step whose agent has been seen. The STEP_OUTCOMEs last until `add`."""
        queue, most = self.queue, len(self.queue.due) * self._steps
        if len(self._outcomes) < most:
            self._outcomes = np.zeros(most, STEP_OUTCOME)
        between = bool(self._ledger and not self._ledger.top_only)
        count, first, end = _resolve(
            queue, tracks.slots, tracks.history, now, between, self._method, self._outcomes
        )
        self._report(first, end)
        return self._outcomes[:count]

    def abandon(self) -> Array:
        """Stop waiting. Returns the predictions that were still open."""
        (predictions, _), due, _, (ends,) = self.queue
        self._report(ends["tail"], ends["head"])
        slots = np.arange(ends["tail"], ends["head"]) % len(due)
        return predictions[slots[due[slots] != _CLOSED]]  # type: ignore[no-any-return]

    def _report(self, first: int, end: int) -> None:
        if self._ledger and first < end:
            slots = np.arange(first, end) % len(self.queue.due)
            self._ledger.add(self.queue.batch, self.queue.truths, slots, self._method)


@kernel
def _add(
    queue: Arrays, predictions: Array, notes: Array, message: int, tracks: Array, method: Record
) -> None:
    ring, heads, due, counts = queue
    ends = counts[0]
    for i, prediction in enumerate(predictions):
        slot = ends.head & (len(ring) - 1)
        heads[slot] = prediction
        waiting, due[slot] = ring[slot], _CLOSED
        waiting.least_score = waiting.score = notes[i].least_score
        waiting.message, waiting.sample = message, notes[i].sample
        waiting.seen = waiting.missed = waiting.exceeded = 0
        if prediction.learnable and prediction.modes:
            track, due[slot] = tracks[prediction.track], prediction.stamp + method.step_ns
            share = (prediction.stamp - track.predicted_at) / (method.steps * method.step_ns)
            waiting.novelty = min(share, 1.0) if track.predicted >= 0 else 1.0
            track.predicted, track.predicted_at = ends.head, prediction.stamp
        ends.head += 1
    ends.region_head += predictions[0].stride * method.steps if len(predictions) else 0


@kernel
def _resolve(
    queue: Queue,
    tracks: Array,
    history: History,
    now: int,
    between: bool,
    method: Record,
    outcomes: Array,
) -> tuple[int, int, int]:
    """Returns the number of outcomes, and the range of the predictions that have left."""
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
                if queue.truths.shape[1]:
                    truth, track = queue.truths[slot, outcome.step], tracks[prediction.track]
                    note_truth(truth, outcome, queue.batch, track, history, between, method)
            outcome.last = state == NEVER or prediction.seen == method.steps
            queue.due[slot] = _CLOSED if outcome.last else due + method.step_ns

    first, predictions = ends.tail, queue.batch.predictions
    for end in range(first + 1, ends.head + 1):
        last, following = (end - 1) & mask, predictions[end & mask]
        if queue.due[last] != _CLOSED:
            break
        if end == ends.head:
            ends.tail, ends.region_tail = end, ends.region_head
        elif following.message != predictions[last].message:
            ends.tail, ends.region_tail = end, following.first_region + SETTING_OFF
    return count, first, ends.tail

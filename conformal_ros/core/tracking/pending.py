"""Published predictions wait here until their agents are seen, and are then judged."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.method import BOX, lead_of
from conformal_ros.core.data.records import PREDICTION, REGION, region_of
from conformal_ros.core.tracking.clock import MAX_GAP
from conformal_ros.core.tracking.tracks import (
    FOUND,
    NEVER,
    NOT_YET,
    Tracks,
    note_error,
    position_at,
)
from conformal_ros.jit import Array, Record, inlined, kernel

MAX_WAITING_REGIONS = 2**22
UNSEEN = -1
_CLOSED = np.iinfo(np.int64).max

# What became of one step of one prediction. Index 0 of a pair is along the heading, 1 across it.
OUTCOME = np.dtype(
    [
        ("prediction", "i8"),  # its slot in `Queue.predictions`
        ("x", "f8"),  # where the agent was
        ("y", "f8"),
        ("score", "f8"),
        ("axis_score", "f8", (2,)),
        ("lean", "f4"),  # 1 if the score is all along the heading, -1 if it is all across
        ("step", "i2"),  # or UNSEEN: the agent left before the next step
        ("nearest", "i2"),  # the mode that came closest
        ("axis_missed", "u1", (2,)),
        ("missed", "?"),
        ("first_miss", "?"),
        ("last", "?"),  # of this prediction
    ],
    align=True,
)
# Counts of records ever added (head) and ever released (tail).
ENDS = np.dtype([(name, "i8") for name in ("head", "tail", "region_head", "region_tail")])


class Queue(NamedTuple):
    """Rings, oldest first, whose lengths are powers of two."""

    predictions: Array  # PREDICTION
    due: Array  # for each prediction, the stamp of its next step
    regions: Array  # REGION
    ends: Array  # (1,) ENDS


def doubled(ring: Array) -> Array:
    """A ring twice as long, in which every running index finds what it found before."""
    return np.concatenate([ring, ring], dtype=ring.dtype)


class Pending:
    """The waiting predictions of one source."""

    def __init__(self, steps: int) -> None:
        slots, self._steps = 256, steps
        self.queue = Queue(
            np.zeros(slots, PREDICTION),
            np.zeros(slots, np.int64),
            np.zeros(16 * slots, REGION),
            np.zeros(1, ENDS),
        )
        self._outcomes = np.zeros(0, OUTCOME)

    def add(
        self, tracks: Tracks, predictions: Array, regions: Array, count: int, method: Record
    ) -> bool:
        """Queue the learnable predictions, with their `count` regions, unless the queue is full."""
        while True:
            short_of_slots, short_of_regions = _add(
                self.queue, tracks.slots, predictions, regions, count, method
            )
            if not (short_of_slots or short_of_regions):
                return True
            waiting, due, waiting_regions, ends = self.queue
            if short_of_slots and len(due) * self._steps < MAX_WAITING_REGIONS:
                self.queue = Queue(doubled(waiting), doubled(due), waiting_regions, ends)
            elif not short_of_slots and len(waiting_regions) < MAX_WAITING_REGIONS:
                self.queue = Queue(waiting, due, doubled(waiting_regions), ends)
            else:
                return False

    def resolve(self, tracks: Tracks, now: int, method: Record) -> Array:
        """Judge every step whose agent has been seen. The outcomes last until `add`."""
        most = len(self.queue.due) * self._steps
        if len(self._outcomes) < most:
            self._outcomes = np.zeros(most, OUTCOME)
        return self._outcomes[: _resolve(self.queue, tracks, now, method, self._outcomes)]

    def unfinished(self) -> Array:
        """The predictions that still wait."""
        ends, slots = self.queue.ends[0], len(self.queue.due)
        waiting = np.arange(ends["tail"], ends["head"]) % slots
        still_open: Array = waiting[self.queue.due[waiting] != _CLOSED]
        return self.queue.predictions[still_open]


@kernel
def _add(
    queue: Queue, tracks: Array, predictions: Array, regions: Array, count: int, method: Record
) -> tuple[bool, bool]:
    ends = queue.ends[0]
    short_of_slots = ends.head - ends.tail + len(predictions) > len(queue.due)
    short_of_regions = ends.region_head - ends.region_tail + count > len(queue.regions)
    if short_of_slots or short_of_regions:
        return short_of_slots, short_of_regions
    for i in range(len(predictions)):
        if predictions[i].learnable:
            slot = ends.head & (len(queue.due) - 1)
            queue.predictions[slot] = predictions[i]
            queue.predictions[slot].first_region += ends.region_head
            queue.due[slot] = predictions[i].stamp + method.step_ns
            tracks[predictions[i].track].predicted = ends.head
            ends.head += 1
    for i in range(count):
        queue.regions[(ends.region_head + i) & (len(queue.regions) - 1)] = regions[i]
    ends.region_head += count
    return False, False


@kernel
def _resolve(queue: Queue, tracks: Tracks, now: int, method: Record, outcomes: Array) -> int:
    ends, mask, count = queue.ends[0], len(queue.due) - 1, 0
    for index in range(ends.tail, ends.head):
        slot = index & mask
        while queue.due[np.uint64(slot)] - 1000 <= now:
            p, due = queue.predictions[slot], queue.due[slot]
            track = tracks.slots[p.track]
            state, x, y = position_at(tracks, p.track, due)
            if track.serial != p.serial or (state == NOT_YET and now - due > 2 * MAX_GAP):
                state = NEVER
            if state == NOT_YET:
                break
            outcome = outcomes[count]
            count += 1
            outcome.prediction, outcome.step = slot, UNSEEN
            outcome.missed = outcome.first_miss = False
            if state == FOUND:
                outcome.step, outcome.x, outcome.y = p.seen, x, y
                _judge(p, queue.regions, method, outcome)
                if outcome.step == 0:
                    top = region_of(queue.regions, p, 0, 0)
                    error = math.sqrt(top.error_x**2 + top.error_y**2)
                    note_error(track, due, error / lead_of(method, 0))
            outcome.last = state == NEVER or p.seen == method.steps
            queue.due[slot] = _CLOSED if outcome.last else due + method.step_ns

    while ends.tail < ends.head and queue.due[ends.tail & mask] == _CLOSED:
        ends.tail += 1
    oldest = queue.predictions[ends.tail & mask]
    ends.region_tail = oldest.first_region if ends.tail < ends.head else ends.region_head
    return count


@inlined
def _judge(p: Record, regions: Array, method: Record, outcome: Record) -> None:
    """Score one step: the smallest threshold at which a published mode would hold the agent."""
    box = method.shape == BOX
    outcome.score, outcome.missed, nearest = math.inf, True, math.inf
    for mode in range(p.modes):
        region = region_of(regions, p, outcome.step, mode)
        dx, dy = outcome.x - region.x, outcome.y - region.y
        region.error_x, region.error_y = dx, dy
        if mode >= p.kept:
            continue
        if dx * dx + dy * dy < nearest:
            nearest, outcome.nearest = dx * dx + dy * dy, mode
        along, across = (
            abs(region.cos * dx + region.sin * dy),
            abs(region.cos * dy - region.sin * dx),
        )
        outcome.missed &= gauge(along / region.half_length, across / region.half_width, box) > 1
        u = (along - region.base_length) / region.sigma_length
        v = (across - region.base_width) / region.sigma_width
        score = gauge(u, v, box)
        if score < outcome.score:
            outcome.score, outcome.axis_score[0], outcome.axis_score[1] = score, u, v
            outcome.axis_missed[0] = along > region.half_length
            outcome.axis_missed[1] = across > region.half_width
            lean = math.copysign(1.0, u - v) if box else (u * u - v * v) / (score * score + 1e-30)
            outcome.lean = lean if region.oriented else 0.0

    outcome.first_miss = outcome.missed and not p.missed
    p.seen += 1
    p.missed += outcome.missed
    if outcome.score > p.score:
        p.score, p.worst_step, p.worst_lean = outcome.score, outcome.step, outcome.lean


@inlined
def gauge(u: float, v: float, box: bool) -> float:
    """The size of the unit box or disc that just reaches (u, v)."""
    return max(u, v) if box else math.sqrt(u * u + v * v)

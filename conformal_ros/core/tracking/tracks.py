"""What is known of each agent that is in view: where it has been, and how it has moved."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.frame import id_hash
from conformal_ros.core.data.geometry import direction, length_of
from conformal_ros.core.data.history import (
    FOUND,
    KEPT,
    MAX_GAP,
    OBSERVATION,
    History,
    observation,
    position_at,
)
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.tracking.motion import MEAN, MOTION, follow, start
from conformal_ros.jit import Array, Record, inlined, outlined
from conformal_ros.jit.sparse import sparse_zeros

MAX_TRACKS = 16384
_MAX_VOTES = 50  # messages that it takes, at most, to turn a standing agent round
FORWARDS = 4.0  # m/s: nobody reverses faster

TRACK = np.dtype(
    [
        ("id", "u8", (2,)),
        ("first_id", "u8", (2,)),  # before any id switch
        ("serial", "i8"),  # 0 in a free slot
        ("bucket", "i8"),
        ("last_named", "i8"),  # when a message last named it
        ("last_message", "i8"),  # the last message that named it,
        ("duplicate_in", "i8"),  # and the last that named it twice
        ("band", "i8"),
        ("observer", "i8"),  # the topic that last observed it
        ("label", "i8"),
        ("votes", "i8"),  # reported yaws that agreed with its heading, less those that did not
        ("predicted_at", "i8"),  # the stamp of its last prediction
        ("predicted", "i8"),  # the running index of its last prediction in the queue, or -1
        ("heading", "f8"),
    ]
)
COUNTERS = np.dtype([(name, "i8") for name in ("serials", "messages", "used", "free")])


class Tracks(NamedTuple):
    slots: Array  # (MAX_TRACKS,) TRACK
    history: History
    motions: Array  # (MAX_TRACKS,) MOTION
    memory: Array  # (MAX_TRACKS, any) bytes for the scale to use; zeros in a new track
    buckets: Array  # (2 * MAX_TRACKS,) slot + 1, by the hash of the id, with linear probing
    free: Array  # (MAX_TRACKS,) a stack of slots to reuse
    missing: Array  # (MAX_TRACKS,) scratch: the slots of agents that a message lacks
    counters: Array  # (1,) COUNTERS


def empty_tracks(memory: int) -> Tracks:
    return Tracks(
        sparse_zeros((MAX_TRACKS,), TRACK),
        History(sparse_zeros((MAX_TRACKS,), "i8"), sparse_zeros((MAX_TRACKS, KEPT), OBSERVATION)),
        sparse_zeros((MAX_TRACKS,), MOTION),
        sparse_zeros((MAX_TRACKS, memory), np.uint8),
        sparse_zeros((2 * MAX_TRACKS,), np.int32),
        sparse_zeros((MAX_TRACKS,), np.int32),
        sparse_zeros((MAX_TRACKS,), np.int32),
        np.zeros(1, COUNTERS),
    )


@inlined
def recall(tracks: Tracks, tracked: Record) -> None:
    """Give an agent what its track knows."""
    track, motion = tracks.slots[tracked.track], tracks.motions[tracked.track]
    tracked.serial = track.serial
    tracked.first_id[0] = track.first_id[0]
    tracked.first_id[1] = track.first_id[1]
    if motion.age > 0:
        last, mean = motion.velocity, motion.velocities[MEAN]
        tracked.last_vx, tracked.last_vy = last.real, last.imag
        tracked.mean_vx, tracked.mean_vy = mean.real, mean.imag
    if tracked.seen_at != 0 and tracks.history.counts[tracked.track]:
        state, x, y = position_at(tracks.history, tracked.track, tracked.stamp)
        newest = observation(tracks.history, tracked.track, 0)
        if state == FOUND:
            tracked.seen_x, tracked.seen_y, tracked.seen_at = x, y, 0.0
        elif abs(newest.stamp - tracked.stamp) <= MAX_GAP:
            tracked.seen_x = newest.x
            tracked.seen_y = newest.y
            tracked.seen_at = (newest.stamp - tracked.stamp) / SECOND


@inlined
def unflip(track: Record, motion: Record, tracked: Record) -> None:
    """Trackers confuse front and back. Keep the heading near the course, or the usual one."""
    if math.isnan(tracked.heading):
        return
    course = motion.velocities[MEAN]
    forwards = min(motion.top_speed, length_of(course)) > FORWARDS
    expected = direction(course.imag, course.real) if forwards else track.heading
    flipped = math.cos(tracked.heading - expected) < 0
    votes = _MAX_VOTES if forwards else min(track.votes + (-1 if flipped else 1), _MAX_VOTES)
    if flipped and votes >= 0:
        tracked.heading -= math.copysign(math.pi, tracked.heading)
    if tracked.learnable:
        track.heading, track.votes = tracked.heading, abs(votes)


@inlined
def add_observation(
    tracks: Tracks, tracked: Record, agent: Record, observer: int, method: Record
) -> bool:
    """Add an observation to its track, unless that has a newer one."""
    track, history = tracks.slots[tracked.track], tracks.history
    if (
        history.counts[tracked.track]
        and observation(history, tracked.track, 0).stamp >= tracked.stamp
    ):
        return False
    history.counts[tracked.track] += 1
    newest = observation(history, tracked.track, 0)
    newest.stamp, newest.x, newest.y = tracked.stamp, tracked.seen_x, tracked.seen_y
    newest.yaw, newest.length, newest.width = agent.yaw, agent.length, agent.width
    track.observer, track.label = observer, tracked.label

    if history.counts[tracked.track] > 1:
        follow(tracks.motions[tracked.track], tracked, method)
    else:
        start(tracks.motions[tracked.track], tracked, 0j)
    return True


@inlined
def _bucket(tracks: Tracks, named: Record) -> int:
    """The bucket that holds this id, or the empty one where it belongs."""
    bucket = id_hash(named.id) % (2 * MAX_TRACKS)
    while tracks.buckets[bucket]:
        track = tracks.slots[tracks.buckets[bucket] - 1]
        if track.id[0] == named.id[0] and track.id[1] == named.id[1]:
            break
        bucket = (bucket + 1) % (2 * MAX_TRACKS)
    return bucket


@inlined
def find(tracks: Tracks, agent: Record, create: bool) -> int:
    """The slot of an agent's track, or -1."""
    bucket, counters = _bucket(tracks, agent), tracks.counters[0]
    if create and not tracks.buckets[bucket] and (counters.free or counters.used < MAX_TRACKS):
        if counters.free:
            counters.free -= 1
            slot = tracks.free[counters.free]
        else:
            slot = counters.used
            counters.used += 1
        counters.serials += 1
        track = tracks.slots[slot]
        for word in range(2):
            track.id[word] = track.first_id[word] = agent.id[word]
        track.serial, track.bucket = counters.serials, bucket
        tracks.history.counts[slot], track.band, track.predicted = 0, 0, -1
        for i in range(tracks.memory.shape[1]):
            tracks.memory[slot, i] = 0
        tracks.motions[slot].age = tracks.motions[slot].top_speed = 0.0
        track.heading, track.votes = math.nan, 0
        tracks.buckets[bucket] = slot + 1
    return tracks.buckets[bucket] - 1  # type: ignore[no-any-return]


@inlined
def switch_id(tracks: Tracks, old: int, new: int) -> None:
    """Continue the track in slot `old` under the id of the unobserved one in slot `new`."""
    kept, spare, counters = tracks.slots[old], tracks.slots[new], tracks.counters[0]
    for word in range(2):
        kept.id[word], spare.id[word] = spare.id[word], kept.id[word]
        spare.first_id[word] = spare.id[word]
    kept.bucket, spare.bucket = spare.bucket, kept.bucket
    tracks.buckets[kept.bucket], tracks.buckets[spare.bucket] = old + 1, new + 1
    kept.last_message, kept.last_named = spare.last_message, spare.last_named
    counters.serials += 1
    spare.serial, spare.predicted = counters.serials, -1


@outlined
def expire(tracks: Tracks, now: int) -> None:
    """Free the tracks that nothing has named for `MAX_GAP`."""
    counters = tracks.counters[0]
    free_before = counters.free
    for slot in range(counters.used):
        track = tracks.slots[slot]
        if track.serial and abs(now - track.last_named) > MAX_GAP:
            track.serial = 0
            tracks.free[counters.free] = slot
            counters.free += 1
    if counters.free == free_before:
        return
    # Linear probing stops at an empty bucket, so the remaining tracks are hashed again.
    for slot in range(counters.used):
        tracks.buckets[tracks.slots[slot].bucket] = 0
    for slot in range(counters.used):
        track = tracks.slots[slot]
        if track.serial:
            track.bucket = _bucket(tracks, track)
            tracks.buckets[track.bucket] = slot + 1

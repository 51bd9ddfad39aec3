"""What is known of each agent that is in view: where it has been, and how it has moved."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.frame import id_hash
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.tracking.clock import MAX_GAP
from conformal_ros.jit import Array, Record, inlined, outlined

MAX_TRACKS = 16384
HISTORY = 128  # observations kept, for predictions that arrive after their first outcomes
FOUND, NOT_YET, NEVER = range(3)
_SAME_TIME = 1000  # nanoseconds
_BASELINE = 0.09  # seconds: over less, a velocity is mostly the tracker's noise
_MEMORY = 1.0  # seconds over which velocities and errors are averaged

SIGHTING = np.dtype([("stamp", "i8"), ("x", "f8"), ("y", "f8")])
TRACK = np.dtype(
    [
        ("id", "u8", (2,)),
        ("first_id", "u8", (2,)),  # before any id switch
        ("serial", "i8"),  # 0 in a free slot
        ("bucket", "i8"),
        ("touched", "i8"),  # when a message last named it
        ("named_in", "i8"),  # the last message that named it,
        ("twice_in", "i8"),  # and the last that named it twice
        ("sightings", "i8"),
        ("anchor", "i8"),  # the stamp, and below the place, from which velocity is measured
        ("error_stamp", "i8"),
        ("band", "i8"),
        ("observer", "i8"),  # the topic that last observed it
        ("label", "i8"),
        ("predicted", "i8"),  # the running index of its last prediction in the queue, or -1
        *((name, "f8") for name in ("anchor_x", "anchor_y", "age", "recent_error")),
        *((name, "f8") for name in ("last_vx", "last_vy", "mean_vx", "mean_vy")),
    ]
)
LEDGER = np.dtype([(name, "i8") for name in ("serials", "messages", "used", "free")])


class Tracks(NamedTuple):
    slots: Array  # (MAX_TRACKS,) TRACK
    history: Array  # (MAX_TRACKS, HISTORY) SIGHTING, a ring per track
    buckets: Array  # (2 * MAX_TRACKS,) slot + 1, by the hash of the id, with linear probing
    free: Array  # (MAX_TRACKS,) a stack of slots to reuse
    missing: Array  # (MAX_TRACKS,) scratch: the slots of agents that a message lacks
    ledger: Array  # (1,) LEDGER


def empty_tracks() -> Tracks:
    return Tracks(
        np.zeros(MAX_TRACKS, TRACK),
        np.zeros((MAX_TRACKS, HISTORY), SIGHTING),
        np.zeros(2 * MAX_TRACKS, np.int32),
        np.zeros(MAX_TRACKS, np.int32),
        np.zeros(MAX_TRACKS, np.int32),
        np.zeros(1, LEDGER),
    )


@inlined
def position_at(tracks: Tracks, slot: int, stamp: int) -> tuple[int, float, float]:
    """Where a track was at `stamp`, between observations at most `MAX_GAP` apart."""
    history, count = tracks.history[slot], tracks.slots[slot].sightings
    if count == 0 or history[(count - 1) % HISTORY].stamp < stamp - _SAME_TIME:
        return NOT_YET, 0.0, 0.0
    for n in range(count - 1, max(count - HISTORY, 0) - 1, -1):
        before = history[n % HISTORY]
        if abs(before.stamp - stamp) <= _SAME_TIME:
            return FOUND, before.x, before.y
        if before.stamp < stamp:
            after = history[(n + 1) % HISTORY]
            if after.stamp - before.stamp > MAX_GAP:
                break
            u = (stamp - before.stamp) / (after.stamp - before.stamp)
            return FOUND, before.x + u * (after.x - before.x), before.y + u * (after.y - before.y)
    return NEVER, 0.0, 0.0


@inlined
def note_error(track: Record, stamp: int, error: float) -> None:
    """Average how far off, in m/s, the agent's predictions are at their first step."""
    if math.isnan(track.recent_error):
        track.recent_error = error
    else:
        share = -math.expm1(-(stamp - track.error_stamp) / SECOND / _MEMORY)
        track.recent_error += share * (error - track.recent_error)
    track.error_stamp = stamp


@inlined
def last_sighting(tracks: Tracks, slot: int) -> Record:
    return tracks.history[slot, (tracks.slots[slot].sightings - 1) % HISTORY]


@inlined
def recall(tracks: Tracks, p: Record) -> None:
    """Give a prediction what its track knows."""
    track = tracks.slots[p.track]
    p.serial, p.first_id[0], p.first_id[1] = track.serial, track.first_id[0], track.first_id[1]
    if track.age > 0:
        p.last_vx, p.last_vy = track.last_vx, track.last_vy
        p.mean_vx, p.mean_vy = track.mean_vx, track.mean_vy
    if p.seen_at != 0 and track.sightings:
        state, x, y = position_at(tracks, p.track, p.stamp)
        newest = last_sighting(tracks, p.track)
        if state == FOUND:
            p.x, p.y, p.seen_at = x, y, 0.0
        elif abs(newest.stamp - p.stamp) <= MAX_GAP:
            p.x, p.y, p.seen_at = newest.x, newest.y, (newest.stamp - p.stamp) / SECOND


@inlined
def sight(tracks: Tracks, p: Record, observer: int, top_speed: float) -> bool:
    """Add an observation to its track, unless that has got further already."""
    track, history = tracks.slots[p.track], tracks.history[p.track]
    if track.sightings and history[(track.sightings - 1) % HISTORY].stamp >= p.stamp:
        return False
    sighting = history[track.sightings % HISTORY]
    sighting.stamp, sighting.x, sighting.y = p.stamp, p.x, p.y
    track.sightings += 1
    track.observer, track.label = observer, p.label

    if track.sightings > 1:
        dt = (p.stamp - track.anchor) / SECOND
        if dt < _BASELINE:
            return True
        vx, vy = (p.x - track.anchor_x) / dt, (p.y - track.anchor_y) / dt
        if vx * vx + vy * vy > top_speed * top_speed:
            track.age = 0.0  # the tracker jumped, so what it said before is no guide
        else:
            track.age += dt
            share = max(-math.expm1(-dt / _MEMORY), dt / track.age)
            track.last_vx, track.last_vy = vx, vy
            track.mean_vx += share * (vx - track.mean_vx)
            track.mean_vy += share * (vy - track.mean_vy)
    track.anchor, track.anchor_x, track.anchor_y = p.stamp, p.x, p.y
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
    bucket, ledger = _bucket(tracks, agent), tracks.ledger[0]
    if create and not tracks.buckets[bucket] and (ledger.free or ledger.used < MAX_TRACKS):
        if ledger.free:
            ledger.free -= 1
            slot = tracks.free[ledger.free]
        else:
            slot = ledger.used
            ledger.used += 1
        ledger.serials += 1
        track = tracks.slots[slot]
        for word in range(2):
            track.id[word] = track.first_id[word] = agent.id[word]
        track.serial, track.bucket, track.recent_error = ledger.serials, bucket, math.nan
        track.sightings, track.band, track.predicted = 0, 0, -1
        track.age = track.mean_vx = track.mean_vy = 0.0
        tracks.buckets[bucket] = slot + 1
    return tracks.buckets[bucket] - 1  # type: ignore[no-any-return]


@inlined
def switch_id(tracks: Tracks, old: int, new: int) -> None:
    """Continue the track in slot `old` under the id of the unobserved one in slot `new`."""
    kept, spare, ledger = tracks.slots[old], tracks.slots[new], tracks.ledger[0]
    for word in range(2):
        kept.id[word], spare.id[word] = spare.id[word], kept.id[word]
        spare.first_id[word] = spare.id[word]
    kept.bucket, spare.bucket = spare.bucket, kept.bucket
    tracks.buckets[kept.bucket], tracks.buckets[spare.bucket] = old + 1, new + 1
    kept.named_in, kept.touched = spare.named_in, spare.touched
    ledger.serials += 1
    spare.serial, spare.predicted = ledger.serials, -1


@outlined
def expire(tracks: Tracks, now: int) -> None:
    """Free the tracks that nothing has named for `MAX_GAP`."""
    ledger = tracks.ledger[0]
    free_before = ledger.free
    for slot in range(ledger.used):
        track = tracks.slots[slot]
        if track.serial and abs(now - track.touched) > MAX_GAP:
            track.serial = 0
            tracks.free[ledger.free] = slot
            ledger.free += 1
    if ledger.free == free_before:
        return
    # A hole would cut a probe short, so the survivors are hashed anew.
    for slot in range(ledger.used):
        tracks.buckets[tracks.slots[slot].bucket] = 0
    for slot in range(ledger.used):
        track = tracks.slots[slot]
        if track.serial:
            track.bucket = _bucket(tracks, track)
            tracks.buckets[track.bucket] = slot + 1

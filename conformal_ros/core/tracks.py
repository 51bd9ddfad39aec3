"""What is known of each agent that is in view: where it has been, and how it has moved."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.core.clock import MAX_GAP
from conformal_ros.core.frame import id_hash, is_place
from conformal_ros.core.method import LABELS, SECOND
from conformal_ros.core.prediction import NO_TRACK
from conformal_ros.jit import Array, Record, inlined, kernel, shared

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
        ("serial", "i8"),  # 0 in a free slot
        ("bucket", "i8"),
        ("touched", "i8"),  # when a message last named it
        ("named_in", "i8"),  # the last message that named it,
        ("twice_in", "i8"),  # and the last that named it twice
        ("sightings", "i8"),
        ("anchor", "i8"),  # the stamp, and below the place, from which velocity is measured
        ("error_stamp", "i8"),
        ("band", "i8"),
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
    ledger: Array  # (1,) LEDGER


def empty_tracks() -> Tracks:
    return Tracks(
        np.zeros(MAX_TRACKS, TRACK),
        np.zeros((MAX_TRACKS, HISTORY), SIGHTING),
        np.zeros(2 * MAX_TRACKS, np.int32),
        np.zeros(MAX_TRACKS, np.int32),
        np.zeros(1, LEDGER),
    )


@kernel
def identify(
    tracks: Tracks,
    agents: Array,
    stamp: int,
    now: int,
    trusted: bool,
    observe: bool,
    top_speeds: Array,
    predictions: Array,
) -> tuple[int, int, int, int]:
    """Start a prediction for each agent from its track, after `observe` adds it to the track.

    Unless the stamp is `trusted`, no track changes. Returns how many agents extend their track,
    have no finite position, share an id, and found no free slot.
    """
    ledger = tracks.ledger[0]
    if trusted:
        ledger.messages += 1
        _expire(tracks, now)
    for i in range(len(agents)):
        predictions[i].track = slot = _find(tracks, agents[i], trusted)
        if trusted and slot != NO_TRACK:
            track = tracks.slots[slot]
            if track.named_in == ledger.messages:
                track.twice_in = ledger.messages
            track.named_in, track.touched = ledger.messages, now

    sighted = nowhere = twins = untracked = 0
    for i in range(len(agents)):
        agent, p = agents[i], predictions[i]
        _start(p, agent, stamp)
        if p.track == NO_TRACK:
            untracked += trusted
        elif trusted and tracks.slots[p.track].twice_in == ledger.messages:
            twins += 1
        else:
            if trusted and observe and p.seen_at == 0:
                sighted += _sight(tracks, p, top_speeds[p.label])
            _recall(tracks, p)
            p.learnable = trusted
        nowhere += not is_place(agent.x, agent.y) and (agent.observed != 0 or math.isnan(p.seen_at))
    return sighted, nowhere, twins, untracked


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
def _start(p: Record, agent: Record, stamp: int) -> None:
    p.id[0], p.id[1] = agent.id[0], agent.id[1]
    p.stamp, p.x, p.y = stamp, agent.x, agent.y
    p.label = agent.label if 0 <= agent.label < LABELS else 0
    p.seen_at = 0.0 if agent.observed and is_place(agent.x, agent.y) else math.nan
    p.last_vx = p.last_vy = p.mean_vx = p.mean_vy = math.nan
    p.score, p.seen, p.missed, p.learnable = -math.inf, 0, 0, False


@inlined
def _recall(tracks: Tracks, p: Record) -> None:
    track = tracks.slots[p.track]
    p.serial = track.serial
    if track.age > 0:
        p.last_vx, p.last_vy = track.last_vx, track.last_vy
        p.mean_vx, p.mean_vy = track.mean_vx, track.mean_vy
    if p.seen_at != 0 and track.sightings:
        state, x, y = position_at(tracks, p.track, p.stamp)
        newest = tracks.history[p.track, (track.sightings - 1) % HISTORY]
        if state == FOUND:
            p.x, p.y, p.seen_at = x, y, 0.0
        elif abs(newest.stamp - p.stamp) <= MAX_GAP:
            p.x, p.y, p.seen_at = newest.x, newest.y, (newest.stamp - p.stamp) / SECOND


@inlined
def _sight(tracks: Tracks, p: Record, top_speed: float) -> bool:
    """Add an observation to its track, unless that has got further already."""
    track, history = tracks.slots[p.track], tracks.history[p.track]
    if track.sightings and history[(track.sightings - 1) % HISTORY].stamp >= p.stamp:
        return False
    sighting = history[track.sightings % HISTORY]
    sighting.stamp, sighting.x, sighting.y = p.stamp, p.x, p.y
    track.sightings += 1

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
def _find(tracks: Tracks, agent: Record, create: bool) -> int:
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
        track.id[0], track.id[1] = agent.id[0], agent.id[1]
        track.serial, track.bucket, track.recent_error = ledger.serials, bucket, math.nan
        track.sightings = track.band = 0
        track.age = track.mean_vx = track.mean_vy = 0.0
        tracks.buckets[bucket] = slot + 1
    return tracks.buckets[bucket] - 1  # type: ignore[no-any-return]


@shared
def _expire(tracks: Tracks, now: int) -> None:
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

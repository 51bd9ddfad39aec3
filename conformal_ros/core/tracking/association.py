"""Which track each agent of a message continues: by its id, or across a change of id.

Trackers change ids when agents manoeuvre. If the old predictions were then left unjudged, the
worst misses would never be counted.
"""

import math

from conformal_ros.core.data.frame import is_angle, is_place
from conformal_ros.core.data.geometry import length_of
from conformal_ros.core.data.history import observation
from conformal_ros.core.data.method import LABELS, PEDESTRIAN, SECOND
from conformal_ros.core.data.records import NO_TRACK
from conformal_ros.core.tracking.motion import RECENT
from conformal_ros.core.tracking.tracks import (
    Tracks,
    add_observation,
    expire,
    find,
    recall,
    switch_id,
    unflip,
)
from conformal_ros.jit import Array, Record, inlined, kernel, outlined

NO_OBSERVER = -1
_CLEAR = 2.0  # a match is clear if every rival is this many times as far away


@kernel
def associate(
    tracks: Tracks,
    agents: Array,
    stamp: int,
    now: int,
    trusted: bool,
    observer: int,
    method: Record,
    matched: Array,  # TRACKED
) -> tuple[int, int, int, int]:
    """Match agents to tracks, record their positions for an `observer`, and fill `matched`.

    Unless the stamp is `trusted`, no track changes. Returns how many agents extend their track,
    have no finite position, share an id, and found no free slot.
    """
    counters, observes = tracks.counters[0], trusted and observer != NO_OBSERVER
    if trusted:
        counters.messages += 1
        expire(tracks, now)
    for i in range(len(agents)):
        _start(matched[i], agents[i], stamp, method)
        matched[i].track = slot = find(tracks, agents[i], trusted)
        if trusted and slot != NO_TRACK:
            track = tracks.slots[slot]
            if track.last_message == counters.messages:
                track.duplicate_in = counters.messages
            track.last_message, track.last_named = counters.messages, now
    if observes:
        _follow_id_switches(tracks, observer, matched)

    observed = without_position = duplicates = untracked = 0
    for i in range(len(agents)):
        agent, tracked = agents[i], matched[i]
        if tracked.track == NO_TRACK:
            untracked += trusted
        elif trusted and tracks.slots[tracked.track].duplicate_in == counters.messages:
            duplicates += 1
        else:
            if observes and tracked.seen_at == 0:
                observed += add_observation(tracks, tracked, agent, observer, method)
            recall(tracks, tracked)
            tracked.learnable = trusted
            unflip(tracks.slots[tracked.track], tracks.motions[tracked.track], tracked)
        without_position += not is_place(agent.x, agent.y) and (
            agent.observed != 0 or math.isnan(tracked.seen_at)
        )
    return observed, without_position, duplicates, untracked


@inlined
def _start(tracked: Record, agent: Record, stamp: int, method: Record) -> None:
    for word in range(2):
        tracked.id[word] = tracked.first_id[word] = agent.id[word]
    tracked.stamp = stamp
    tracked.seen_x = agent.x
    tracked.seen_y = agent.y
    tracked.yaw = agent.yaw
    tracked.vx, tracked.vy = agent.vx, agent.vy
    tracked.heading = agent.yaw if is_angle(agent.yaw) else math.nan
    tracked.label = agent.label if 0 <= agent.label < LABELS else 0
    length = agent.length if 0 < agent.length < 1e6 else method.body_length[tracked.label]
    width = agent.width if 0 < agent.width < 1e6 else method.body_width[tracked.label]
    if method.round[tracked.label]:
        length = width = max(length, width)
    tracked.body_length, tracked.body_width = length, width
    tracked.seen_at = 0.0 if agent.observed and is_place(agent.x, agent.y) else math.nan
    tracked.last_vx = tracked.last_vy = tracked.mean_vx = tracked.mean_vy = math.nan
    tracked.serial, tracked.learnable = 0, False


@outlined
def _follow_id_switches(tracks: Tracks, observer: int, matched: Array) -> None:
    """Give a new id the track of a missing agent, where each is clearly the other's nearest."""
    counters, count = tracks.counters[0], 0
    for slot in range(counters.used):
        track = tracks.slots[slot]
        absent = track.serial != 0 and track.last_message != counters.messages
        if absent and track.observer == observer and tracks.motions[slot].age > 0:
            tracks.missing[count] = slot
            count += 1
    for i in range(len(matched) if count else 0):
        tracked = matched[i]
        if not _is_new(tracks, tracked):
            continue
        match, nearest, rival = NO_TRACK, math.inf, math.inf
        for slot in tracks.missing[:count]:
            distance = _mismatch(tracks, slot, tracked)
            rival = min(rival, max(distance, nearest))
            if distance < nearest:
                match, nearest = slot, distance
        for j in range(len(matched) if nearest <= 1 else 0):
            if j != i and _is_new(tracks, matched[j]):
                rival = min(rival, _mismatch(tracks, match, matched[j]))
        if nearest <= 1 and rival > _CLEAR * nearest:
            switch_id(tracks, match, tracked.track)
            tracked.track = match


@inlined
def _is_new(tracks: Tracks, tracked: Record) -> bool:
    if tracked.track == NO_TRACK or tracked.seen_at != 0:
        return False
    track = tracks.slots[tracked.track]
    return tracks.history.counts[tracked.track] == 0 and track.duplicate_in != track.last_message  # type: ignore[no-any-return]


@inlined
def _mismatch(tracks: Tracks, slot: int, tracked: Record) -> float:
    """How far an agent is from where a missing track should be, in units of the gate.

    The gate is most of a body's width, in which no other agent fits, plus a tenth of the way
    travelled in the gap. A wider one takes someone who comes in at a door for the one who left.
    """
    track, seen = tracks.slots[slot], observation(tracks.history, slot, 0)
    gap = (tracked.stamp - seen.stamp) / SECOND
    known = track.label != 0 and tracked.label != 0
    unlike = known and (track.label == PEDESTRIAN) != (tracked.label == PEDESTRIAN)
    if unlike or gap <= 0 or track.last_message == tracks.counters[0].messages:
        return math.inf
    travel = tracks.motions[slot].velocities[RECENT] * gap
    gate = 0.75 * min(tracked.body_length, tracked.body_width) + 0.1 * length_of(travel)
    return length_of(complex(tracked.seen_x - seen.x, tracked.seen_y - seen.y) - travel) / gate  # type: ignore[no-any-return]

"""Which track each agent of a message continues: by its id, or across a change of id.

Trackers change ids when agents manoeuvre. If the old predictions were then left unjudged, the
worst misses would never be counted.
"""

import math

from conformal_ros.core.data.frame import body_of, is_place
from conformal_ros.core.data.method import LABELS, PEDESTRIAN, SECOND
from conformal_ros.core.data.records import NO_TRACK
from conformal_ros.core.tracking.tracks import (
    Tracks,
    expire,
    find,
    last_sighting,
    recall,
    sight,
    switch_id,
)
from conformal_ros.jit import Array, Record, inlined, kernel, outlined

NO_OBSERVER = -1
_CLEAR = 2.0  # a match is clear if every rival is this many times as far away


@kernel
def identify(
    tracks: Tracks,
    agents: Array,
    stamp: int,
    now: int,
    trusted: bool,
    observer: int,
    top_speeds: Array,
    predictions: Array,
) -> tuple[int, int, int, int]:
    """Start a prediction for each agent from its track, which an `observer` topic first extends.

    Unless the stamp is `trusted`, no track changes. Returns how many agents extend their track,
    have no finite position, share an id, and found no free slot.
    """
    ledger, observes = tracks.ledger[0], trusted and observer != NO_OBSERVER
    if trusted:
        ledger.messages += 1
        expire(tracks, now)
    for i in range(len(agents)):
        _start(predictions[i], agents[i], stamp)
        predictions[i].track = slot = find(tracks, agents[i], trusted)
        if trusted and slot != NO_TRACK:
            track = tracks.slots[slot]
            if track.named_in == ledger.messages:
                track.twice_in = ledger.messages
            track.named_in, track.touched = ledger.messages, now
    if observes:
        _follow_id_switches(tracks, observer, predictions)

    sighted = nowhere = twins = untracked = 0
    for i in range(len(agents)):
        agent, p = agents[i], predictions[i]
        if p.track == NO_TRACK:
            untracked += trusted
        elif trusted and tracks.slots[p.track].twice_in == ledger.messages:
            twins += 1
        else:
            if observes and p.seen_at == 0:
                sighted += sight(tracks, p, observer, top_speeds[p.label])
            recall(tracks, p)
            p.learnable = trusted
        nowhere += not is_place(agent.x, agent.y) and (agent.observed != 0 or math.isnan(p.seen_at))
    return sighted, nowhere, twins, untracked


@inlined
def _start(p: Record, agent: Record, stamp: int) -> None:
    for word in range(2):
        p.id[word] = p.first_id[word] = agent.id[word]
    p.stamp, p.x, p.y, p.yaw = stamp, agent.x, agent.y, agent.yaw
    p.label = agent.label if 0 <= agent.label < LABELS else 0
    p.body_length, p.body_width = body_of(agent, p.label)
    p.seen_at = 0.0 if agent.observed and is_place(agent.x, agent.y) else math.nan
    p.last_vx = p.last_vy = p.mean_vx = p.mean_vy = math.nan
    p.score, p.seen, p.missed, p.learnable = -math.inf, 0, 0, False


@outlined
def _follow_id_switches(tracks: Tracks, observer: int, predictions: Array) -> None:
    """Give a new id the track of a missing agent, where each is clearly the other's nearest."""
    ledger, count = tracks.ledger[0], 0
    for slot in range(ledger.used):
        track = tracks.slots[slot]
        absent = track.serial != 0 and track.named_in != ledger.messages
        if absent and track.observer == observer and track.age > 0:
            tracks.missing[count] = slot
            count += 1
    for i in range(len(predictions) if count else 0):
        p = predictions[i]
        if not _is_new(tracks, p):
            continue
        match, nearest, rival = NO_TRACK, math.inf, math.inf
        for slot in tracks.missing[:count]:
            distance = _mismatch(tracks, slot, p)
            rival = min(rival, max(distance, nearest))
            if distance < nearest:
                match, nearest = slot, distance
        for j in range(len(predictions) if nearest <= 1 else 0):
            if j != i and _is_new(tracks, predictions[j]):
                rival = min(rival, _mismatch(tracks, match, predictions[j]))
        if nearest <= 1 and rival > _CLEAR * nearest:
            switch_id(tracks, match, p.track)
            p.track = match


@inlined
def _is_new(tracks: Tracks, p: Record) -> bool:
    if p.track == NO_TRACK or p.seen_at != 0:
        return False
    track = tracks.slots[p.track]
    return track.sightings == 0 and track.twice_in != track.named_in  # type: ignore[no-any-return]


@inlined
def _mismatch(tracks: Tracks, slot: int, p: Record) -> float:
    """How far an agent is from where a missing track should be, in units of the gate.

    The gate is most of a body's width, in which no other agent fits, plus a tenth of the way
    travelled in the gap. A wider one takes someone who comes in at a door for the one who left.
    """
    track, seen = tracks.slots[slot], last_sighting(tracks, slot)
    gap = (p.stamp - seen.stamp) / SECOND
    known = track.label != 0 and p.label != 0
    unlike = known and (track.label == PEDESTRIAN) != (p.label == PEDESTRIAN)
    if unlike or gap <= 0 or track.named_in == tracks.ledger[0].messages:
        return math.inf
    vx, vy = (track.last_vx + track.mean_vx) / 2, (track.last_vy + track.mean_vy) / 2
    dx, dy = p.x - seen.x - vx * gap, p.y - seen.y - vy * gap
    gate = 0.75 * min(p.body_length, p.body_width) + 0.1 * math.sqrt(vx * vx + vy * vy) * gap
    return math.sqrt(dx * dx + dy * dy) / gate  # type: ignore[no-any-return]

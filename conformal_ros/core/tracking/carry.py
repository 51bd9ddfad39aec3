"""Agents that a message lacks keep their last regions for a short time, moved on to its stamp."""

from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import FLAG_CARRIED, tabulate
from conformal_ros.core.tracking.pending import Queue
from conformal_ros.core.tracking.tracks import Tracks
from conformal_ros.jit import Array, Record, inlined, kernel

_ESTABLISHED = 3  # observations; a shorter track is often clutter
_JITTER = 1.05


@kernel
def find_missing(
    tracks: Tracks, queue: Queue, stamp: int, previous: int, carry_time: float
) -> tuple[int, int]:
    """Put the queue's slots of the predictions to carry on in `tracks.missing`.

    However slow the topic, an agent of the `previous` message is carried through this one.
    Returns how many predictions there are, and how many modes they have.
    """
    ledger, count, modes = tracks.ledger[0], 0, 0
    for track in tracks.slots[: ledger.used if carry_time else 0]:
        absent = track.serial != 0 and track.named_in != ledger.messages
        if absent and track.sightings >= _ESTABLISHED and track.predicted >= queue.ends[0].tail:
            slot = track.predicted & (len(queue.due) - 1)
            p = queue.predictions[slot]
            recent = stamp - p.stamp <= _JITTER * carry_time * SECOND or p.stamp == previous
            if recent and p.id[0] == track.id[0] and p.id[1] == track.id[1]:
                tracks.missing[count] = slot
                count, modes = count + 1, modes + p.kept
    return count, modes


@kernel
def carry_on(queue: Queue, slots: Array, stamp: int, method: Record, table: Array) -> None:
    """Write the rows of the predictions in `slots` to `table`, as of `stamp`."""
    rows, times = 0, method.steps + 1
    for slot in slots:
        p = queue.predictions[slot]
        tabulate(method, p, queue.regions, table[rows:])
        for _ in range(p.kept):
            _advance(table[rows : rows + times], (stamp - p.stamp) / method.step_ns)
            rows += times


@inlined
def _advance(tube: Array, steps: float) -> None:
    """Give each row the region `steps` later. Past the horizon, the last step's change goes on."""
    last = len(tube) - 1
    a, b = _geometry(tube[last - 1]), _geometry(tube[last])
    for k in range(len(tube)):
        row, before = tube[k], min(int(k + steps), last - 1)
        start, end = (
            (_geometry(tube[before]), _geometry(tube[before + 1])) if before < last - 1 else (a, b)
        )
        u = k + steps - before
        row.x, row.y = start[0] + u * (end[0] - start[0]), start[1] + u * (end[1] - start[1])
        row.half_length = max(start[2] + u * (end[2] - start[2]), min(start[2], end[2]))
        row.half_width = max(start[3] + u * (end[3] - start[3]), min(start[3], end[3]))
        later = tube[before + 1]
        row.yaw, row.body_yaw, row.status = later.yaw, later.body_yaw, later.status
        row.flags = later.flags | FLAG_CARRIED


@inlined
def _geometry(row: Record) -> tuple[float, float, float, float]:
    return row.x, row.y, row.half_length, row.half_width

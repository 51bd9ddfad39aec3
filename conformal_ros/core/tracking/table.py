"""The table of one message: its agents' regions, and those of missing agents that are carried on.

An agent that a message lacks keeps its last regions for a short time, moved on to the new stamp.
"""

from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.records import Batch
from conformal_ros.core.data.regions import FLAG_CARRIED, tubes_of, write_rows
from conformal_ros.jit import Array, Arrays, Record, inlined, kernel

_ESTABLISHED = 3  # observations; a shorter track is often clutter
_JITTER = 1.05


@kernel
def find_missing(
    known: Arrays, stamp: int, previous: int, method: Record, missing: Array
) -> tuple[int, int]:
    """Put the queue's slots of the predictions to carry on in `missing`.

    An agent of the `previous` message is carried once even if that takes over `carry_time`.
    Returns how many predictions there are, and how many modes they have.
    """
    tracks, observed, counts, waiting, ends = known
    counters, carry_time, count, modes = counts[0], method.carry_time, 0, 0
    for index in range(counters.used if carry_time else 0):
        track, established = tracks[index], observed[index] >= _ESTABLISHED
        absent = track.serial != 0 and track.last_message != counters.messages
        if absent and established and track.predicted >= ends[0].tail:
            slot = track.predicted & (len(waiting) - 1)
            prediction = waiting[slot]
            recent = (
                stamp - prediction.stamp <= _JITTER * carry_time * SECOND
                or prediction.stamp == previous
            )
            if recent and prediction.id[0] == track.id[0] and prediction.id[1] == track.id[1]:
                missing[count] = slot
                count, modes = count + 1, modes + tubes_of(prediction)
    return count, modes


@kernel
def tabulate(
    batch: Batch, waiting: Batch, slots: Array, stamp: int, method: Record, table: Array
) -> None:
    """Write the rows of a batch, and then those of the waiting predictions in `slots`."""
    rows, times = 0, method.steps + 1
    for prediction in batch.predictions:
        rows += write_rows(batch, prediction, method, table[rows:])
    for slot in slots:
        prediction = waiting.predictions[slot]
        write_rows(waiting, prediction, method, table[rows:])
        for _ in range(tubes_of(prediction)):
            _advance(table[rows : rows + times], (stamp - prediction.stamp) / method.step_ns)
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
        row.spread = later.spread
        row.flags = later.flags | FLAG_CARRIED


@inlined
def _geometry(row: Record) -> tuple[float, float, float, float]:
    return row.x, row.y, row.half_length, row.half_width

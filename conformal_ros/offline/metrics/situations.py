"""Coverage in the situations that averages hide, and the longest runs of misses."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.config.settings import CLASSES, Settings
from conformal_ros.core.data.frame import agent_name, id_hash
from conformal_ros.core.data.history import MAX_GAP
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.records import Batch, Judged, region_of
from conformal_ros.jit import Array, Record, inlined, kernel
from conformal_ros.offline.metrics.blocking import (
    margins_that_hold,
    predicted_place,
    true_place,
    velocity_of,
)
from conformal_ros.offline.metrics.grading import CLUSTERS, trials_of

LONGEST_RUNS = 5
SITUATIONS = {
    "new track": "first seen under 1 s ago",
    "changing velocity": "the fifth of moving agents whose velocity changed most in the last 1 s",
    "setting off": "from at most 0.5 m/s to over 1 m/s",
    "braking": "from over 1 m/s to under half of that speed",
    "turning": "by over 30°, from over 1 m/s",
    "changing lanes": "from over 5 m/s, 2 to 6 m sideways, ending within 10° of its course",
    "less likely path": "moving, within 1.5 m of an offered path and over 3 m off the likeliest",
}
_STILL, _BRISK, _DRIVING = 0.5, 1.0, 5.0  # m/s
_ON_PATH, _OFF_PATH = 1.5, 3.0  # metres

# What is kept of each closed prediction. Vectors are complex numbers.
FUTURE = np.dtype(
    [
        ("id", "u8", (2,)),
        ("stamp", "i8"),
        ("velocity", "c8"),  # at the stamp
        ("final_velocity", "c8"),  # over the last step; this and the next three only if complete
        ("travel", "c8"),
        ("other_path", "?"),  # it took a path that was offered, but not as the likeliest
        ("margins", "u1"),  # a bit for each fixed margin that held it
        ("label", "u1"),
        ("cluster", "i2"),
        ("message", "i4"),
        *((name, "i2") for name in ("source", "seen", "missed", "trials", "misses")),
        ("pathless", "?"),
        ("renamed", "?"),  # its id switched, and the jump at a switch would look like a manoeuvre
    ],
    align=True,
)


class Run(NamedTuple):
    """Consecutive predictions of one agent that all missed."""

    seconds: float  # from the first stamp to the last
    predictions: int
    stamp: int
    id: str
    label: str


@kernel
def note_futures(judged: Judged, tracks: Array, method: Record, source: int, futures: Array) -> int:
    """Write the predictions that have just closed to `futures`, and return how many."""
    count, batch, last = 0, judged.batch, method.steps - 1
    for outcome in judged.outcomes:
        if not outcome.last:
            continue
        prediction, future = batch.predictions[outcome.prediction], futures[count]
        count += 1
        future.id[0], future.id[1] = prediction.id[0], prediction.id[1]
        future.stamp, future.message, future.source = prediction.stamp, prediction.message, source
        future.label, future.pathless = prediction.label, prediction.pathless
        future.cluster = id_hash(prediction.first_id) % CLUSTERS
        now = tracks[prediction.track].id
        future.renamed = now[0] != prediction.id[0] or now[1] != prediction.id[1]
        future.seen, future.missed = prediction.seen, prediction.missed
        future.trials, future.misses = trials_of(prediction, method)
        future.velocity = velocity_of(batch, prediction, method)
        if prediction.seen == method.steps:
            end = true_place(batch, prediction, last)
            future.final_velocity = (end - true_place(batch, prediction, last - 1)) / method.step
            future.travel = end - true_place(batch, prediction, -1)
            future.margins = margins_that_hold(batch, prediction, method)
            future.other_path = _took_other_path(batch, prediction, method)
    return count


@inlined
def _took_other_path(batch: Batch, prediction: Record, method: Record) -> bool:
    """Paths that tie with the top one are all the likeliest."""
    top, took = region_of(batch, prediction, 0, 0).probability, False
    if region_of(batch, prediction, 0, prediction.modes - 1).probability == top:
        return False
    for mode in range(prediction.modes):
        strayed = 0.0
        for step in range(method.steps):
            place = true_place(batch, prediction, step)
            strayed = max(strayed, _distance_to_path(place, batch, prediction, mode, method))
        if region_of(batch, prediction, 0, mode).probability < top:
            took |= strayed < _ON_PATH
        elif strayed <= _OFF_PATH:
            return False
    return took


@inlined
def _distance_to_path(
    place: complex, batch: Batch, prediction: Record, mode: int, method: Record
) -> float:
    """Whatever the timing. The last piece goes on, for an agent that is faster than predicted."""
    start, distance = true_place(batch, prediction, -1), math.inf
    for step in range(method.steps):
        piece = predicted_place(region_of(batch, prediction, step, mode)) - start
        along = max(((place - start) / piece).real, 0.0) if piece != 0 else 0.0
        along = along if step == method.steps - 1 else min(along, 1.0)
        distance = min(distance, abs(place - start - along * piece))
        start += piece
    return distance


def unjudged_futures(predictions: Array, source: int) -> Array:
    """Predictions that will never close, as after a pause, still tell when a track began."""
    futures = np.zeros(len(predictions), FUTURE)
    for name in ("id", "stamp", "message"):
        futures[name] = predictions[name]
    futures["source"] = source
    futures["velocity"] = np.nan_to_num(predictions["vx"] + 1j * predictions["vy"])
    return futures


def by_track(futures: Array) -> tuple[Array, Array]:
    """The futures in order of track and time, and which of them start a track."""
    futures = futures.take(np.lexsort((futures["message"], *futures["id"].T, futures["source"])))
    before, after = futures[:-1], futures[1:]
    pause, starts = after["stamp"] - before["stamp"], np.ones(len(futures), bool)
    starts[1:] = (before["id"] != after["id"]).any(axis=1) | (before["source"] != after["source"])
    starts[1:] |= (pause < 0) | (pause > MAX_GAP)
    return futures, starts


def situation_sums(futures: Array, starts: Array, graded: Array, settings: Settings) -> Array:
    """Trials, misses and allowed misses of the `graded` futures, (SITUATIONS, CLUSTERS, 3)."""
    sums = np.zeros((len(SITUATIONS), CLUSTERS, 3))
    graded = graded & ~futures["renamed"]
    if graded.any():
        alphas = np.array(settings.alphas)
        for theirs, rows in zip(sums, _situations(futures, starts), strict=True):
            names = "cluster", "trials", "misses", "label"
            cluster, trials, misses, label = (futures[name][rows & graded] for name in names)
            for column, counts in enumerate((trials, misses, trials * alphas[label])):
                theirs[:, column] = np.bincount(cluster, counts, CLUSTERS)
    return sums


def _situations(futures: Array, starts: Array) -> list[Array]:
    """Which futures are in each of SITUATIONS."""
    # The tracks are laid end to end on one clock, so that one interpolation serves them all.
    clock = np.cumsum(np.where(starts, 2 * SECOND, np.diff(futures["stamp"], prepend=0)))
    age = (clock - np.maximum.accumulate(clock * starts)) / SECOND
    velocity, final = futures["velocity"], futures["final_velocity"]
    change = abs(velocity - np.interp(clock - SECOND, clock, velocity))
    speed, final_speed = abs(velocity), abs(final)
    settled = (speed > _STILL) & (age > 1.05)
    usual = np.quantile(change[settled], 0.8) if settled.any() else np.inf
    turn = np.degrees(abs(np.angle(final * velocity.conj())))
    sideways = abs((futures["travel"] * np.exp(-1j * np.angle(velocity))).imag)
    return [
        age < 1,
        settled & (change > usual),
        (speed <= _STILL) & (final_speed > _BRISK),
        (speed > _BRISK) & (final_speed < speed / 2),
        (speed > _BRISK) & (final_speed > _STILL) & (turn > 30),
        (speed > _DRIVING) & (sideways > 2) & (sideways < 6) & (turn < 10),
        (speed > _STILL) & futures["other_path"],
    ]


def longest_runs(futures: Array, starts: Array, counted: Array) -> list[Run]:
    missed = counted & (futures["missed"] > 0)
    goes_on = missed & np.roll(missed, 1) & ~starts
    first, last = (np.flatnonzero(missed & ~link) for link in (goes_on, np.roll(goes_on, -1)))
    seconds = (futures["stamp"][last] - futures["stamp"][first]) / SECOND
    runs = []
    for n in np.argsort(-seconds, kind="stable")[:LONGEST_RUNS]:
        start, count = futures[first[n]], int(last[n] - first[n] + 1)
        who = agent_name(start["id"]), CLASSES[start["label"]]
        runs.append(Run(float(seconds[n]), count, int(start["stamp"]), *who))
    return runs

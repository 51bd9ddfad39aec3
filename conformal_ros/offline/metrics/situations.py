"""The situations that averages hide. Some need a track's past."""

import numpy as np
import pandas as pd

from conformal_ros.core.data.history import MAX_GAP
from conformal_ros.core.data.method import SECOND
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.futures import Futures, lengths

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
_PAST = 2.5  # seconds of each track that the next chunk needs


def manoeuvres(f: Futures) -> dict[str, Array]:
    """The situations that one future shows by itself, and the columns that `Past` needs."""
    before = f.truth[:, -2] if f.settings.steps > 1 else 0
    final = (f.truth[:, -1] - before) / f.settings.step
    speed, final_speed = lengths(f.velocity), lengths(final)
    turn = np.degrees(abs(np.angle(final * f.velocity.conj())))
    sideways = abs((f.truth[:, -1] * f.velocity.conj()).imag) / np.maximum(speed, _DRIVING)
    ids, switched = f.now["id"].copy().view(np.uint64), f.top["renamed"].any(axis=1)
    return {
        "setting off": (speed <= _STILL) & (final_speed > _BRISK),
        "braking": (speed > _BRISK) & (final_speed < speed / 2),
        "turning": (speed > _BRISK) & (final_speed > _STILL) & (turn > 30),
        "changing lanes": (speed > _DRIVING) & (sideways > 2) & (sideways < 6) & (turn < 10),
        "less likely path": (speed > _STILL) & _took_other_path(f),
        # The jump at an id switch would look like a manoeuvre.
        "in_situations": f.complete & ~f.pathless & ~switched,
        **{"id0": ids[:, 0], "id1": ids[:, 1], "stamp": f.now["stamp"].copy()},
        **{"velocity": f.velocity, "no path": f.pathless, "id switch": switched},
    }


def _took_other_path(f: Futures) -> Array:
    """Whatever the timing. Paths that tie with the top one are all the likeliest."""
    chance = f.tubes["probability"][:, 0]
    likeliest, offered = chance == chance[f.first][f.owner], np.isfinite(f.errors[:, 0])
    # An agent is never further from a path than from its predicted point, which rules most out.
    far = f.least(np.where(likeliest, f.errors.max(axis=1), np.inf)) > _OFF_PATH
    tubes = np.flatnonzero((far & (f.least(chance) < chance[f.first]))[f.owner] & offered)
    ends = f.predicted[tubes, None, :]
    pieces = np.diff(ends, prepend=0)
    offsets = f.truth[f.owner[tubes], :, None] - (ends - pieces)  # (tubes, places, pieces)
    along = np.maximum((offsets * pieces.conj()).real / np.maximum(lengths(pieces) ** 2, 1e-12), 0)
    along[..., :-1] = np.minimum(along[..., :-1], 1)  # the last goes on, for an agent that is fast
    strayed = np.full(len(chance), np.inf)
    strayed[tubes] = lengths(offsets - along * pieces).min(axis=2).max(axis=1)
    top, other = (f.least(np.where(which, strayed, np.inf)) for which in (likeliest, ~likeliest))
    return (top > _OFF_PATH) & (other < _ON_PATH)


class Past:
    """Follows tracks from one chunk of futures to the next."""

    def __init__(self) -> None:
        self._tail: list[pd.DataFrame] = []

    def add(self, chunk: pd.DataFrame) -> pd.DataFrame:
        """The futures, track by track, with a column for each of SITUATIONS."""
        if chunk.empty:
            return chunk.assign(**dict.fromkeys(SITUATIONS, False))
        rows = pd.concat([*self._tail, chunk], ignore_index=True)
        first_new = len(rows) - len(chunk)
        track = rows[["id0", "id1", "source"]].to_numpy(np.uint64)
        order = np.lexsort(track.T)
        rows, track = rows.take(order), track[order]
        pause, starts = np.diff(rows["stamp"], prepend=0), np.ones(len(rows), bool)
        starts[1:] = (track[1:] != track[:-1]).any(axis=1) | (pause[1:] < 0) | (pause[1:] > MAX_GAP)

        # The tracks are laid end to end on one clock, so that one interpolation serves them all.
        clock, velocity = (
            np.cumsum(np.where(starts, 2 * SECOND, pause)),
            rows["velocity"].to_numpy(),
        )
        age = (clock - np.maximum.accumulate(clock * starts)) / SECOND
        change = lengths(velocity - np.interp(clock - SECOND, clock, velocity))
        settled = (lengths(velocity) > _STILL) & (age > 1.05)
        usual = np.quantile(change[settled], 0.8) if settled.any() else np.inf
        rows["new track"], rows["changing velocity"] = age < 1, settled & (change > usual)

        recent = rows["elapsed"] > rows.groupby("source")["elapsed"].transform("max") - _PAST
        self._tail = [rows.loc[recent, chunk.columns]]
        return rows[order >= first_new]

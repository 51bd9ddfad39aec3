"""The list of misses. Consecutive predictions of one agent that all missed are one row, a *run*."""

import numpy as np
import pandas as pd

from conformal_ros.core.data.frame import agent_name, id_hash
from conformal_ros.core.data.history import MAX_GAP
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.futures import Futures
from conformal_ros.offline.metrics.situations import SITUATIONS

TAGS = [*SITUATIONS, "no path", "id switch"]
_OF_THE_WORST = ["run", "outside", "stamp", "id0", "id1", "label", "x", "y", "message"]
_OF_ALL = {"first": "min", "last": "max", "predictions": "sum"} | dict.fromkeys(TAGS, "max")


class Runs:
    """Gives each run a number from 1, which it keeps from one chunk of futures to the next."""

    def __init__(self) -> None:
        self._open: dict[int, tuple[int, int]] = {}  # by track: its run, and the last stamp of that
        self._count = 0

    def numbers(self, f: Futures, messages: Array) -> Array:
        """For each future. It is 0 for one that was held, or that does not count."""
        missed, runs = (f.misses > 0) & messages["counted"], np.zeros(len(f.now), np.int32)
        tracks = track_keys(f.now) + messages["source"]
        of_note = np.isin(tracks, [*self._open, *tracks[missed].tolist()]) & messages["trusted"]
        columns = np.arange(len(runs)), tracks, f.now["stamp"], missed
        for i, track, stamp, miss in zip(*(c[of_note].tolist() for c in columns), strict=True):
            run, before = self._open.pop(track, (0, stamp))
            if miss:
                if not (run and 0 <= stamp - before <= MAX_GAP):
                    run = self._count = self._count + 1
                runs[i], self._open[track] = run, (run, stamp)
        return runs


def track_keys(rows: Array) -> Array:
    """A hash of each row's id. Its lowest 15 bits are 0, so that a source's index can be added."""
    words = np.ascontiguousarray(rows["id"]).view(np.uint64).T
    return np.int64(id_hash(words)) << 39 | np.int64(id_hash(words[::-1])) << 15  # type: ignore[return-value]


def runs_of(futures: pd.DataFrame) -> pd.DataFrame:
    """A row for each run among these futures. `miss_table` joins a run that spans two chunks."""
    missed = futures[futures["run"] > 0]
    missed = missed.assign(first=missed["stamp"], last=missed["stamp"], predictions=1)
    missed[list(SITUATIONS)] &= ~missed[["id switch"]].to_numpy()  # an id switch looks like one
    return _merged(missed)


def miss_table(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Whole runs, each with its worst prediction, the worst first."""
    nothing = pd.DataFrame(0, [], [*_OF_THE_WORST, *_OF_ALL])
    runs = _merged(pd.concat(parts or [nothing]))
    runs["id"] = list(map(agent_name, np.ascontiguousarray(runs[["id0", "id1"]], np.uint64)))
    return runs.drop(columns=["id0", "id1"])


def _merged(rows: pd.DataFrame) -> pd.DataFrame:
    worst = rows[_OF_THE_WORST].sort_values("outside", ascending=False, kind="stable")
    return worst.drop_duplicates("run").join(rows.groupby("run").agg(_OF_ALL), on="run")

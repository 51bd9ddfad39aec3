"""From one row for each future to sums by kind of agent, whose size does not grow with time.

A *trial* is one chance to miss: a complete future or a single step, whichever alpha bounds.
"""

import numpy as np
import pandas as pd

from conformal_ros.core.data.records import BORROWED
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.blocking import MARGINS, margins_that_hold
from conformal_ros.offline.metrics.figures import FIGURES
from conformal_ros.offline.metrics.futures import KIND, Futures
from conformal_ros.offline.metrics.misses import runs_of
from conformal_ros.offline.metrics.places import Places
from conformal_ros.offline.metrics.situations import SITUATIONS, Past, manoeuvres

PROMISED, AS_FAR_AS_SEEN, PULLING_AWAY = "promised", "as far as seen", "pulling away"
MEANS = [*FIGURES, *MARGINS]
BY_MESSAGE = ["predictions", "borrowed", "fallback", "trials", "misses", "complete", "failed"]
TRIALS = ["trials", "misses", "fallbacks"]
_FUTURES = 60_000  # in a chunk: enough for pandas to be quick


class Sums:
    """`tables` has these, by name:

    - "totals" and "counts" of each of MEANS, by KIND;
    - the trials and misses of each agent: PROMISED, AS_FAR_AS_SEEN, PULLING_AWAY, SITUATIONS;
    - "messages", with BY_MESSAGE for each.

    `places` has the trials by place, and `runs` the runs of misses, in parts.
    """

    def __init__(self) -> None:
        self.tables: dict[str, pd.DataFrame] = {}
        self.places, self.runs = Places(), list[pd.DataFrame]()
        self._past, self._waiting = Past(), list[dict[str, Array]]()

    def add(self, f: Futures, messages: Array, runs: Array) -> None:
        """With what the audit knows of each future's message, and its run of misses."""
        means = {n: np.where(each.among(f), each.value(f), np.nan) for n, each in FIGURES.items()}
        columns = {n: v.astype(np.float32) for n, v in (means | margins_that_hold(f)).items()}
        columns |= f.who | manoeuvres(f) | _trials(f, f.seen, f.misses, f.settings.steps)
        columns |= {name: messages[name].copy() for name in messages.dtype.names or ()}
        columns |= {"message": f.now["message"].copy(), "seen": f.seen > 0, "missed": f.misses > 0}
        columns |= {"borrowed": f.status == BORROWED, "fallback": f.fallback}
        columns |= {"x": f.now["x"].copy(), "y": f.now["y"].copy(), "outside": f.outside}
        self._waiting.append(columns | {"complete": f.complete, "run": runs})
        if sum(len(chunk["seen"]) for chunk in self._waiting) > _FUTURES:
            self.flush()

    def add_output(self, name: str, f: Futures, futures: Array, missed: Array) -> None:
        """Trials of another output, from whether it `missed` some futures at each step, or NaN."""
        seen, misses = np.isfinite(missed).sum(axis=1), np.nansum(missed, axis=1)
        who = {column: values[futures] for column, values in f.who.items()}
        self._add_trials(name, pd.DataFrame(who | _trials(f, seen, misses, missed.shape[1])))

    def flush(self) -> None:
        if not (chunks := self._waiting):
            return
        rows = pd.DataFrame({n: np.concatenate([c.pop(n) for c in chunks]) for n in [*chunks[0]]})
        self._waiting = []
        rows["predictions"], rows["failed"] = np.int8(1), rows["complete"] & rows["missed"]
        self._add("messages", ["message"], rows[["message", *BY_MESSAGE]].astype(np.int32))
        tracks = self._past.add(rows[rows["trusted"]].drop(columns=MEANS))
        rows = rows[rows["counted"]]
        situations = tracks[tracks["in_situations"] & tracks["counted"]]
        self.runs.append(runs_of(tracks))
        self.places.add(rows)
        kinds = rows.groupby(KIND)[["predictions", *MEANS]]
        self._add("totals", KIND, kinds.sum().astype(float).reset_index())
        self._add("counts", KIND, kinds.count().reset_index())
        self._add_trials(PROMISED, rows)
        seen = rows[[*KIND, "agent"]].assign(trials=rows["seen"], misses=rows["missed"])
        self._add_trials(AS_FAR_AS_SEEN, seen)
        self._add_trials(PULLING_AWAY, rows[rows["coverage_of_pull_aways"].notna()])
        for name in SITUATIONS:
            self._add_trials(name, situations[situations[name]])

    def _add_trials(self, name: str, rows: pd.DataFrame) -> None:
        tried = rows.loc[rows["trials"] > 0, [*KIND, "agent", "trials", "misses"]]
        tried["fallbacks"] = tried["trials"] * (
            rows["fallback"][tried.index] if "fallback" in rows else 0
        )
        self._add(name, [*KIND, "agent"], tried.astype(dict.fromkeys(TRIALS, np.int32)))

    def _add(self, name: str, keys: list[str], rows: pd.DataFrame) -> None:
        rows = pd.concat([self.tables[name], rows]) if name in self.tables else rows
        self.tables[name] = rows.groupby(keys, as_index=False, sort=False).sum()


def _trials(f: Futures, seen: Array, misses: Array, steps: int) -> dict[str, Array]:
    """From how many of its `steps` each future was seen at, and missed at."""
    if f.settings.whole_futures:
        seen, misses = seen == steps, (seen == steps) & (misses > 0)
    return {"trials": seen.astype(np.int16), "misses": misses.astype(np.int16)}

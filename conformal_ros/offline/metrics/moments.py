"""Which predictions the report has a scene for: the worst misses, typical ones, and those named."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple, TypeVar

import numpy as np

from conformal_ros.core.data.frame import agent_name, ids_named
from conformal_ros.core.data.method import SECOND
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.futures import Futures

WORST, TYPICAL, NAMED = "worst", "typical", "named"
_WORST, _TYPICAL = 10, 3  # how many. Each class has its worst as well
_NEAR = SECOND  # a message is no further than this from a stamp that is asked for


class Moment(NamedTuple):
    """One prediction. Of two with the same `key`, that with the higher `rank` is kept."""

    key: tuple[str, object]  # its kind, and the run, the number or the words that it stands for
    rank: tuple[float, ...]
    message: int
    stamp: int
    agent: str
    label: int
    run: int  # or 0 if it was held


class Wish(NamedTuple):
    """What `--scene` names: an agent, a stamp in nanoseconds, or both."""

    words: str
    agent: str
    stamp: int | None

    @classmethod
    def of(cls, words: str) -> "Wish":
        if timed := re.fullmatch(r"(.*)@(-?\d{1,10}(?:\.\d*)?)", words):
            return cls(words, timed[1], int(Decimal(timed[2]) * SECOND))
        return cls(words, words, None)


Key = TypeVar("Key")


def chosen(moments: dict[Key, Moment]) -> dict[Key, Moment]:
    """Without the misses that are neither among the worst, nor the worst of their class."""
    kept, labels = {}, list[int]()
    for key, moment in sorted(moments.items(), key=lambda item: item[1].rank, reverse=True):
        if moment.key[0] != WORST:
            kept[key] = moment
        elif len(labels) < _WORST or moment.label not in labels:
            kept[key] = moment
            labels.append(moment.label)
    return kept


def _are_meant(ids: Array, name: str) -> Array:
    """The report shows a UUID by its first eight digits, so those will do."""
    meant: Array = (ids[:, None] == ids_named([name])).all(axis=2).any(axis=1)
    if re.fullmatch("[0-9a-f]{8}", name):
        meant |= (ids[:, :4] == list(bytes.fromhex(name))).all(axis=1)
    return meant


class Moments:
    """Attributes: `kept`, by key."""

    def __init__(self, messages: int, wishes: Sequence[str]) -> None:
        self.kept: dict[object, Moment] = {}
        self._wishes = [Wish.of(words) for words in wishes]
        self._typical = np.linspace(1, messages, _TYPICAL + 2)[1:-1].astype(int).tolist()

    def add(self, f: Futures, messages: Array, runs: Array) -> None:
        def offer(key: tuple[str, object], i: int, *rank: float) -> None:
            if key not in self.kept or rank > self.kept[key].rank:
                now = f.now[i]
                about = int(now["message"]), int(now["stamp"]), agent_name(now["id"])
                self.kept[key] = Moment(key, rank, *about, int(now["label"]), int(runs[i]))

        missed = np.flatnonzero(runs)
        missed = missed[np.argsort(-f.outside[missed], kind="stable")]
        of_runs, of_classes = (
            np.sort(np.unique(each[missed], return_index=True)[1])
            for each in (runs, f.who["label"])
        )
        for i in missed[np.union1d(of_runs[:_WORST], of_classes)].tolist():
            offer((WORST, runs[i]), i, float(f.outside[i]))

        # Whatever its outcome: of the agents that move, that with the median error.
        moving = f.complete & messages["counted"] & (f.who["motion"] == 1)
        for number in self._typical:
            if (later := np.flatnonzero(moving & (f.now["message"] >= number))).size:
                first = later[f.now["message"][later] == f.now["message"][later[0]]]
                median = first[np.argsort(f.least_errors[first, -1])[len(first) // 2]]
                offer((TYPICAL, number), median, -float(f.now["message"][median]))

        for words, agent, stamp in self._wishes:
            apart = abs(f.now["stamp"] - (f.now["stamp"] if stamp is None else stamp))
            fits = (apart <= _NEAR) & messages["trusted"]
            if agent or stamp is None:
                fits &= _are_meant(f.now["id"], agent)
            if fits.any():
                i = np.lexsort((f.seen, f.outside, -apart, fits))[-1]
                offer((NAMED, words), i, -float(apart[i]), float(f.outside[i]), int(f.seen[i]))
        self.kept = chosen(self.kept)

"""The predictions that the report draws: the worst misses, and a typical frame."""

from typing import NamedTuple

import numpy as np

from conformal_ros.config.settings import CLASSES
from conformal_ros.core.data.frame import agent_name
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.futures import Futures

WORST_MISSES = 6
_CANDIDATES = 9  # frames, of which the report draws the one with the median number of agents


class Miss(NamedTuple):
    outside: float  # metres
    stamp: int
    agent: str
    label: str
    tubes: Array  # of the table of outcomes


class Pictures:
    def __init__(self, messages: int) -> None:
        self.worst: dict[str, Miss] = {}  # one for each agent, and one for all that have no path
        self._frames: list[Array] = []
        self._candidates = np.linspace(1, messages, _CANDIDATES + 2)[1:-1].astype(int)

    @property
    def typical(self) -> Array | None:
        """The tubes of one frame."""
        frames = sorted(self._frames, key=lambda tubes: np.count_nonzero(tubes["mode"][:, 0] == 0))
        return frames[len(frames) // 2] if frames else None

    def add(self, f: Futures, counted: Array) -> None:
        messages = np.where(counted & (f.seen > 0), f.now["message"], 0)
        for message in set(self._candidates[np.isin(self._candidates, messages)].tolist()) - {0}:
            self._frames.append(f.tubes[messages[f.owner] == message])
        outside, worst = f.outside * counted, self.worst
        for i in np.argsort(-outside).tolist():
            if (
                not outside[i]
                or sum(m.outside > outside[i] for m in worst.values()) >= WORST_MISSES
            ):
                break
            now, name = f.now[i], agent_name(f.now["id"][i])
            if (key := "" if f.pathless[i] else name) not in worst or outside[i] > worst[
                key
            ].outside:
                label = CLASSES[now["label"]] + ", no path" * bool(f.pathless[i])
                worst[key] = Miss(float(outside[i]), int(now["stamp"]), name, label, f.tubes_of(i))
        self.worst = dict(sorted(worst.items(), key=lambda item: -item[1].outside)[:WORST_MISSES])

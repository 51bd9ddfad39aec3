"""The coverage reached at other miss rates, each by an engine of its own.

Each costs as much as the replay's own engine, so in a long recording they stop early. The first
half of that stretch is then left out, or the warm-up would weigh far more than in other figures.
"""

import copy
import functools

import numpy as np

from conformal_ros.core.data.records import Judged
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.grading import count_trials
from conformal_ros.pipeline import Answer, Pipeline

# A half is over once it has had both this many predictions and horizons, after what is skipped.
_ENOUGH_PREDICTIONS, _ENOUGH_HORIZONS = 50_000, 10


class OtherAlphas:
    """Call `record` with every answer of `pipeline`, once its audit has noted it.

    Args:
        others: Pipelines like it, by the factor on their alphas.
        messages: The audit's sums.

    Attributes:
        sums: Trials and misses by factor. Those of 1 are the pipeline's, over the same stretch.
        stretch: The seconds into the recording between which they count, if not all of it.
    """

    def __init__(self, pipeline: Pipeline, others: dict[float, Pipeline], messages: Array) -> None:
        self._engine, self._others, self._messages = pipeline.engine, others, messages
        self._predictions, self._start = 0, np.inf
        self.sums: dict[float, Array] = {}
        self.stretch: tuple[float, float] | None = None
        self._halfway: tuple[float, dict[float, Array]] | None = None  # its time and sums
        for factor, each in {1.0: pipeline, **others}.items() if others else ():
            self.sums[factor] = np.zeros(2, int)
            each.engine.listeners.append(functools.partial(self._count, factor))

    def record(self, answer: Answer) -> None:
        if not (answer.frame and self._others):
            return
        for other in self._others.values():
            other.receive(answer.topic, answer.frame)
        message = self._messages[self._engine.messages]
        if answer.regions and message["counted"]:
            self._predictions += message["issued"]
            self._start = min(self._start, message["elapsed"])
            horizons = (message["elapsed"] - self._start) / self._engine.settings.horizon
            if self._predictions >= _ENOUGH_PREDICTIONS and horizons >= _ENOUGH_HORIZONS:
                self._end_half(float(message["elapsed"]))

    def _end_half(self, now: float) -> None:
        if self._halfway:
            start, before = self._halfway
            self.sums = {factor: sums - before[factor] for factor, sums in self.sums.items()}
            self._others, self.stretch = {}, (start, now)
        else:
            self._halfway, self._predictions, self._start = (now, copy.deepcopy(self.sums)), 0, now

    def _count(self, factor: float, _source: int, judged: Judged) -> None:
        if self._others:
            self.sums[factor] += count_trials(judged, self._engine.method, self._messages)

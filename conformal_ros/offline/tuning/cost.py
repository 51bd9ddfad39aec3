"""What the search minimises."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from conformal_ros.errors import InputError
from conformal_ros.jit import Array
from conformal_ros.offline.tuning.trials import Trial


@dataclass(frozen=True)
class Cost:
    figure: str  # of a trial
    label: str
    better: str  # what regions of a lower cost do
    no_better: str
    offset: float = 0.0  # keeps the logarithm of no cost finite

    def of(self, trial: Trial) -> float:
        value: float | None = getattr(trial, self.figure)
        if value is None:
            raise InputError(
                "blocking cannot be measured, since no agent moves for a whole horizon in the "
                "part that is judged; use --minimise area"
            )
        return value

    def rank(self, trial: Trial) -> tuple[float, float]:
        """Area decides between trials that block the same."""
        return self.of(trial), trial.area

    def log(self, values: ArrayLike) -> Array:
        return np.log(np.add(values, self.offset))

    def exp(self, logs: ArrayLike) -> Array:
        return np.exp(logs) - self.offset


COSTS = {
    "area": Cost("area", "area (m²)", "are smaller", "were no smaller"),
    "blocking": Cost(
        "blocked",
        "share of paths blocked",
        "block less, or as little with less area",
        "blocked no less",
        0.01,
    ),
}

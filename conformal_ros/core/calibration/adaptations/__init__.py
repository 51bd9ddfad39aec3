"""An adaptation answers misses, so that coverage holds when the scores' window is out of date.

Each choice of the parameter `adaptation` is the module of that name in here, with a subclass of
`BaseAdaptation` called `Adaptation`.
"""

import importlib

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.calibration.groups import Groups
from conformal_ros.core.calibration.quantiles import Quantiles
from conformal_ros.jit import Array, Record


class BaseAdaptation:
    """Leaves each threshold at its window's quantile.

    Attributes:
        alpha_shift: Added to the alpha at which each window is read, (groups, thresholds).
        state: What it has learned, by name, with a row for each group. It is saved and restored.
    """

    # Whether an agent with no path gives a score even if it leaves early.
    scores_early_exits = False

    def __init__(self, quantiles: Quantiles, settings: Settings, method: Record) -> None:
        self.method = method
        self.alpha_shift = np.zeros(quantiles.thresholds.shape)
        self.state: dict[str, Array] = {}

    def adjust(self, groups: Groups) -> None:
        """Change the thresholds of the groups in use, which have just been set to Q."""

    def learn(self, feedback: Array, groups: Groups) -> None:
        """Answer misses and hits."""


def adaptation_class(name: str) -> type[BaseAdaptation]:
    return importlib.import_module(f"{__name__}.{name}").Adaptation  # type: ignore[no-any-return]

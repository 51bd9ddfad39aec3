"""A scale says how large each region is relative to the others: its sigma. It may move its centre.

Coverage is enforced by the calibration for any scale, so a better one only saves area.

To add one, put a module in here with a subclass of `BaseScale` called `Scale`, and add its name to
the `choices` of `scale` in config/settings.py.
"""

import importlib

import numpy as np

from conformal_ros.core.calibration.calibration import Calibration
from conformal_ros.core.data.records import Batch, Judged
from conformal_ros.core.model.resampling import Paths
from conformal_ros.core.tracking.tracks import Tracks
from conformal_ros.errors import Problems
from conformal_ros.jit import Array


class BaseScale:
    """Sets sigma for each prediction, mode and step, through `region_of`. lead.py is an example.

    Attributes:
        state: What it has learned, by name, with a row for each group. It is saved and restored.
        model: The same, for what all groups share.
    """

    spread = ""  # the attribute of `Frame` that it needs, if any, which comes as `Paths.spread`
    signed_scores = False  # it gives regions a base size, from which they can also shrink
    track_memory = np.dtype([])  # what it keeps for each track, in `Tracks.memory`
    trains = False  # it goes on changing its `model`; a caller may turn that off

    def __init__(self, calibration: Calibration, problems: Problems, prior: Array) -> None:
        """`prior` has the weights that a network starts from."""
        self.calibration, self.method = calibration, calibration.method
        self.problems = problems
        self.state: dict[str, Array] = {}
        self.model: dict[str, Array] = {}

    def predict(self, batch: Batch, paths: Paths, tracks: Tracks) -> Array | None:
        """Set each region's `sigma_length` and `sigma_width`, and perhaps its shift or base.

        It may return a NOTE for each prediction, which `learn` gets back with the outcomes.
        """
        raise NotImplementedError

    def learn(self, judged: Judged, tracks: Tracks) -> None:
        """Learn from outcomes. If the method is `frozen`, `state` must not change."""

    def memory_of(self, tracks: Tracks) -> Array:
        """A `track_memory` record for each track."""
        return np.frombuffer(tracks.memory, self.track_memory)

    @property
    def learns(self) -> bool:
        return bool(self.state or self.model)


def scale_class(name: str) -> type[BaseScale]:
    return importlib.import_module(f"{__name__}.{name}").Scale  # type: ignore[no-any-return]

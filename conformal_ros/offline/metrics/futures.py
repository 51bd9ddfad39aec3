"""A table of outcomes as arrays over its predictions, from which every figure is worked out."""

import functools

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import id_hash
from conformal_ros.core.data.group_index import band_of
from conformal_ros.core.data.records import FALLBACK
from conformal_ros.core.data.regions import FLAG_NO_PATH
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.measures import measure

MOTIONS = ("still", "moving", "no path")
KIND = ["group", "label", "motion"]  # what the figures can be split by


class Futures:
    """Each prediction with what followed it. Points are x + iy, from the agent at the stamp.

    A *tube* is one published mode of one prediction. Steps that were not seen are NaN.

    Attributes:
        tubes: The table, as (tubes, times).
        first, owner: The first tube of each prediction, and the prediction of each tube.
        now, top: The likeliest mode's row at the stamp, (futures,), and later, (futures, steps).
        predicted, errors, truth, least_errors, areas, outside, extent: See `Measures`.
        seen, misses: How many steps were seen, and at how many the agent was in no region.
    """

    def __init__(self, outcomes: Array, settings: Settings, moving_speed: float | None) -> None:
        self._moving_speed = moving_speed
        self.settings, self.tubes = settings, outcomes.reshape(-1, settings.steps + 1)
        is_first = self.tubes["mode"][:, 0] == 0
        self.first, self.owner = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        likeliest, found = self.tubes.take(self.first, axis=0), measure(self.tubes, self.first)
        self.now, self.top = likeliest[:, 0], likeliest[:, 1:]
        self.predicted, self.errors, self.truth = found.predicted, found.errors, found.truth
        self.least_errors, self.areas = found.least_errors, found.areas
        self.outside, self.extent = found.outside, found.extent
        self.is_seen = ~np.isnan(self.truth.real)
        self.seen = self.is_seen.sum(axis=1)
        self.misses = self.seen - self.top["held"].sum(axis=1)
        self.complete, self.status = self.seen == settings.steps, self.top["status"].max(axis=1)
        self.pathless, self.fallback = self.now["flags"] & FLAG_NO_PATH > 0, self.status == FALLBACK

    def only(self, chosen: Array) -> "Futures":
        if chosen.all():
            return self
        tubes = self.tubes.compress(chosen[self.owner], axis=0)
        return Futures(tubes, self.settings, self._moving_speed)

    def least(self, values: Array) -> Array:
        """Over each prediction's modes, from (tubes,) to (futures,)."""
        return np.minimum.reduceat(values, self.first)

    @functools.cached_property
    def who(self) -> dict[str, Array]:
        """The columns of KIND, and the `agent`, by its first id so that it counts once in all.

        Unless another `moving_speed` is given, moving is as in the groups, which have hysteresis.
        """
        settings, group = self.settings, self.now["group"].copy()
        moving = self.now["speed"] > (self._moving_speed or settings.moving_speed)
        if "motion" in settings.group_by and not self._moving_speed:
            cuts = settings.speed_cuts
            moving = band_of(len(cuts) + 1, group) > cuts.index(settings.moving_speed)
        motion = np.where(self.pathless, MOTIONS.index("no path"), moving).astype(np.int8)
        agent = np.asarray(id_hash(self.now["first_id"].T), np.int32)
        return {"group": group, "label": self.now["label"].copy(), "motion": motion, "agent": agent}

    @functools.cached_property
    def velocity(self) -> Array:
        """At the stamp: as reported, or else as predicted for the first step."""
        reported = self.now["vx"] + 1j * self.now["vy"]
        predicted = self.predicted[self.first, 0] / self.settings.step
        return np.where(np.isfinite(reported), reported, predicted)  # type: ignore[no-any-return]


def lengths(offsets: Array) -> Array:
    """Several times quicker than `abs`, which guards against overflow."""
    return np.sqrt(offsets.real**2 + offsets.imag**2)  # type: ignore[no-any-return]

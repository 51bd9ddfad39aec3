"""A table of outcomes as arrays over its predictions, from which every figure is worked out."""

import functools
import math

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import id_hash
from conformal_ros.core.data.group_index import band_of
from conformal_ros.core.data.records import FALLBACK
from conformal_ros.core.data.regions import FLAG_NO_PATH, FLAG_SETTING_OFF, SHAPE_BOX
from conformal_ros.jit import Array

MOTIONS = ("still", "moving", "no path")
KIND = ["group", "label", "motion"]  # what the figures can be split by

_POINTS = 251  # spread evenly over the unit disc and square, as a golden-ratio lattice
_SPREAD = (np.arange(_POINTS) + 0.5) / _POINTS, np.arange(_POINTS) * (math.sqrt(5) - 1) / 2 % 1
_IN_DISC = np.sqrt(_SPREAD[0]) * np.exp(2j * np.pi * _SPREAD[1])
_IN_SQUARE = 2 * _SPREAD[0] - 1 + 1j * (2 * _SPREAD[1] - 1)
_LATTICE = np.array([_IN_DISC, _IN_SQUARE], np.complex64)  # by the row's `shape`


class Futures:
    """Each prediction with what followed it. Points are x + iy, from the agent at the stamp.

    A *tube* is one published mode of one prediction. Steps that were not seen are NaN.

    Attributes:
        tubes: The table, as (tubes, times).
        first, owner: The first tube of each prediction, and the prediction of each tube.
        now, top: The likeliest mode's row at the stamp, (futures,), and later, (futures, steps).
        truth: Where the agent went, (futures, steps).
        centres, predicted: Of the regions, and the predictor's own points, (tubes, steps).
        errors: Metres from those points to the agent; infinite for the region for setting off.
        seen, misses: How many steps were seen, and at how many the agent was in no region.
    """

    def __init__(self, outcomes: Array, settings: Settings, moving_speed: float | None) -> None:
        self._moving_speed = moving_speed
        self.settings, self.tubes = settings, outcomes.reshape(-1, settings.steps + 1)
        self._modes = self.tubes["mode"][:, 0].copy()
        self.first, self.owner = np.flatnonzero(self._modes == 0), np.cumsum(self._modes == 0) - 1
        likeliest, self._rows = self.tubes.take(self.first, axis=0), self.tubes[:, 1:]
        self.now, self.top = likeliest[:, 0], likeliest[:, 1:]
        x, y = self.now["x"][:, None], self.now["y"][:, None]
        self.truth = vectors(self.top["true_x"] - x, self.top["true_y"] - y)
        self.centres = vectors(self._rows["x"] - x[self.owner], self._rows["y"] - y[self.owner])
        self.predicted = self.centres - vectors(self._rows["shift_x"], self._rows["shift_y"])
        self.errors = lengths(self.truth[self.owner] - self.predicted)
        self.errors[self.tubes["flags"][:, 0] & FLAG_SETTING_OFF > 0] = np.inf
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
        """Over each prediction's modes, from (tubes, ...) to (futures, ...)."""
        return self._over_modes(np.minimum, values)

    def tubes_of(self, future: int) -> Array:
        return self.tubes[self.owner == future]  # type: ignore[no-any-return]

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
        reported = vectors(self.now["vx"], self.now["vy"])
        predicted = self.predicted[self.first, 0] / self.settings.step
        return np.where(np.isfinite(reported), reported, predicted)

    @functools.cached_property
    def least_errors(self) -> Array:
        """Of whichever mode is nearest at each step, (futures, steps)."""
        return self.least(self.errors)

    @functools.cached_property
    def areas(self) -> Array:
        """Of the union over modes, in m², (futures, steps).

        The estimate is unbiased: a mode adds its area if a random point of it is in no earlier one.
        """
        (axes, length, width), shape = self._regions, self.tubes["shape"][:, :1]
        areas = np.where(shape == SHAPE_BOX, np.float32(4), np.float32(np.pi)) * length * width
        later = np.flatnonzero(self._modes)
        unit = _LATTICE[
            shape[later], np.random.default_rng(0).integers(_POINTS, size=areas[later].shape)
        ]
        points = vectors(unit.real * length[later], unit.imag * width[later]) * axes[later]
        points += self.centres[later]
        for back in range(1, int(self._modes.max()) + 1):
            has = self._modes[later] >= back
            later, points = later[has], points[has]
            areas[later] *= self._reach(later - back, points) > 1
        return self._over_modes(np.add, areas)

    def metres_outside(self) -> Array:
        """How far each agent got from its nearest region, along the line from that one's centre."""
        tubes = np.flatnonzero(self.misses[self.owner])
        truth, outside = self.truth[self.owner[tubes]], np.zeros(self.errors.shape, np.float32)
        beyond = 1 - 1 / np.maximum(self._reach(tubes, truth), 1)
        outside[tubes] = np.nan_to_num(lengths(truth - self.centres[tubes]) * beyond)
        return self.least(outside).max(axis=1)  # type: ignore[no-any-return]

    @functools.cached_property
    def _regions(self) -> tuple[Array, Array, Array]:
        """Each one's direction and half axes."""
        yaw, length, width = (self._rows[n].copy() for n in ("yaw", "half_length", "half_width"))
        return vectors(np.cos(yaw), np.sin(yaw)), length, width

    def _reach(self, tubes: Array, points: Array) -> Array:
        """How far points are from the centres of some tubes' regions, where 1 is the edge."""
        axes, length, width = (each[tubes] for each in self._regions)
        local = (points - self.centres[tubes]) * axes.conj()
        u, v = abs(local.real) / length, abs(local.imag) / width
        is_box = self.tubes["shape"][tubes, :1] == SHAPE_BOX
        return np.where(is_box, np.maximum(u, v), np.sqrt(u * u + v * v))  # type: ignore[no-any-return]

    def _over_modes(self, combine: np.ufunc, values: Array) -> Array:
        """As `reduceat`, which is slow along the first axis."""
        result: Array = values[self.first]
        for mode in range(1, int(self._modes.max()) + 1):
            tubes = np.flatnonzero(self._modes == mode)
            result[self.owner[tubes]] = combine(result[self.owner[tubes]], values[tubes])
        return result


def vectors(x: Array, y: Array) -> Array:
    result = np.empty(x.shape, np.complex64)
    result.real, result.imag = x, y
    return result


def lengths(offsets: Array) -> Array:
    """Several times quicker than `abs`, which guards against overflow."""
    return np.sqrt(offsets.real**2 + offsets.imag**2)  # type: ignore[no-any-return]

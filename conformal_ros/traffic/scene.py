"""A predictor's paths for tracked agents, and from those the frames that the engine takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from conformal_ros.core.data.arrays import frame_from_arrays
from conformal_ros.core.data.frame import Frame
from conformal_ros.jit import Array
from conformal_ros.traffic.motion import RATE, Motion, log_uniform, noise
from conformal_ros.traffic.trackers import Tracked, Tracker, track


@dataclass(frozen=True)
class Predictor:
    """The defaults give one path at constant velocity."""

    modes: int = 1
    follows_lanes: bool = False  # and its other modes change lanes
    foresight: float = 0.0  # the share of the true change of course that it foresees
    scatter: float = 0.0  # of its paths, as a share of their length
    bias: float = 0.0  # of its speed, likewise


@dataclass
class Scene:
    motion: Motion
    tracker: Tracker
    tracked: Tracked
    leads: Array  # (steps,) seconds
    paths: Array  # (frames, agents, modes, steps); NaN where there is none
    probabilities: Array  # (frames, agents, modes)

    def arrays(self, n: int) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Frame n, as the arguments of `frame_from_arrays` and `prediction_cloud`."""
        tracked, here = self.tracked, self.tracked.ids[n] >= 0
        details = {"probabilities": self.probabilities[n, here], "yaws": tracked.yaws[n, here]}
        if self.tracker.classifies:
            details["labels"] = self.motion.labels[here].tolist()
        if self.tracker.reports_velocity:
            details["velocities"] = xy(tracked.velocities[n, here])
        ids, places = tracked.ids[n, here].tolist(), xy(tracked.places[n, here])
        return (ids, places, xy(self.paths[n, here]), self.leads), details

    def frames(self) -> Iterator[Frame]:
        for n in range(0, len(self.paths), self.tracker.every):
            arrays, details = self.arrays(n)
            yield frame_from_arrays(1 + n / RATE, *arrays, **details)


def xy(points: npt.ArrayLike) -> Array:
    return np.stack([np.real(points), np.imag(points)], axis=-1)


def random_predictor(random: np.random.Generator) -> Predictor:
    kind, modes = random.random(), int(random.integers(2, 5))
    if kind < 0.45:
        return Predictor()
    if kind < 0.65:
        return Predictor(modes - 1, follows_lanes=True)
    foresight = random.choice([0, 0, random.uniform(0, 0.6)])
    return Predictor(
        modes, False, foresight, log_uniform(random, 0.02, 0.25), random.normal(0, 0.05)
    )


def scene_of(
    random: np.random.Generator,
    motion: Motion,
    tracker: Tracker,
    predictor: Predictor,
    leads: Array,
) -> Scene:
    tracked = track(random, motion, tracker)
    shape, velocities = (*motion.ids.shape, predictor.modes), tracked.velocities[..., None, None]
    moves = velocities * leads * np.ones((predictor.modes, 1))
    if predictor.follows_lanes and motion.lanes:
        change = np.array([0, -1, 1])[: predictor.modes, None] * np.minimum(leads / 4, 1) ** 2
        drivers = np.isin(motion.labels, (1, 2)) & abs(motion.velocities).any(axis=0)
        metres = np.nan_to_num(abs(moves[:, : np.count_nonzero(drivers)]))
        on_lanes = motion.lanes(metres, change * np.minimum(metres / 10, 1))
        moves[:, drivers] = np.where(
            np.isnan(on_lanes + moves[:, drivers]), moves[:, drivers], on_lanes
        )
    if predictor.foresight:
        moves += predictor.foresight * np.nan_to_num(_true_moves(motion, leads)[:, :, None] - moves)
    scatter = (
        predictor.scatter * noise(random, *shape) * np.where(np.arange(predictor.modes), 1, 0.5)
    )
    moves = moves * (1 + predictor.bias) + scatter[..., None] * np.sqrt(leads / leads[-1]) * (
        moves + 0.1 * leads
    )
    probabilities = -np.sort(-random.dirichlet(np.ones(predictor.modes), shape[:2]), axis=-1)
    return Scene(
        motion, tracker, tracked, leads, tracked.places[..., None, None] + moves, probabilities
    )


def _true_moves(motion: Motion, leads: Array) -> Array:
    frames = np.arange(len(motion.ids))
    later = np.minimum(frames[:, None] + np.round(leads * RATE).astype(int), frames[-1])
    moves = motion.places[later] - motion.places[:, None]
    return np.where(motion.ids[later] == motion.ids[:, None], moves, np.nan).transpose(0, 2, 1)

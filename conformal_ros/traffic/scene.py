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
    forks: bool = False  # or they turn off at junctions; off the road, they fan out
    ties: bool = False  # all modes are equally probable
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
    if kind < 0.35:
        return Predictor()
    if kind < 0.5:
        return Predictor(modes - 1, follows_lanes=True)
    if kind < 0.75:
        return Predictor(modes + 1, follows_lanes=True, forks=True, ties=random.random() < 0.4)
    foresight = random.choice([0, 0, random.uniform(0, 0.6)])
    scatter, bias = log_uniform(random, 0.02, 0.25), random.normal(0, 0.05)
    return Predictor(modes, foresight=foresight, scatter=scatter, bias=bias)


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
    if predictor.forks:  # each agent has its own other ways to go
        angles = random.uniform(-1.6, 1.6, shape[1:]) * (np.arange(predictor.modes) > 0)
        moves *= np.exp(1j * angles)[..., None]
    if predictor.follows_lanes and motion.lanes:
        # With forks, the modes are straight on, left, right, straight on again, and a lane change.
        turn, change = (
            ([0, 1, -1, 0, 0], [0, 0, 0, 0, 1]) if predictor.forks else ([0] * 3, [0, -1, 1])
        )
        turns, changes = np.array([turn, change])[:, : predictor.modes, None]
        metres = abs(moves[:, : motion.drivers])
        blend = changes * np.minimum(leads / 4, 1) ** 2 * np.minimum(metres / 10, 1)
        moves[:, : motion.drivers] = motion.lanes(metres, blend, turns)
    if predictor.foresight:
        moves += predictor.foresight * np.nan_to_num(_true_moves(motion, leads)[:, :, None] - moves)
    scatter = (
        predictor.scatter * noise(random, *shape) * np.where(np.arange(predictor.modes), 1, 0.5)
    )
    moves = moves * (1 + predictor.bias) + scatter[..., None] * np.sqrt(leads / leads[-1]) * (
        moves + 0.1 * leads
    )
    probabilities = -np.sort(-random.dirichlet(np.ones(predictor.modes), shape[:2]), axis=-1)
    if predictor.ties:  # then any of them may come first
        moves = moves[:, :, random.permutation(predictor.modes)]
        probabilities[:] = 1 / predictor.modes
    if predictor.forks:  # and each agent is offered only some
        moves[:, :, 1:][:, random.random(shape[1:])[:, 1:] < 0.25] = np.nan
    return Scene(
        motion, tracker, tracked, leads, tracked.places[..., None, None] + moves, probabilities
    )


def _true_moves(motion: Motion, leads: Array) -> Array:
    frames = np.arange(len(motion.ids))
    later = np.minimum(frames[:, None] + np.round(leads * RATE).astype(int), frames[-1])
    moves = motion.places[later] - motion.places[:, None]
    return np.where(motion.ids[later] == motion.ids[:, None], moves, np.nan).transpose(0, 2, 1)

"""Grade what the node published against the traffic itself."""

from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.frame import agent_ids
from conformal_ros.core.data.regions import SHAPE_BOX
from conformal_ros.jit import Array
from conformal_ros.traffic.motion import RATE
from conformal_ros.traffic.scene import Scene


class Graded(NamedTuple):
    """Arrays are (frames, agents), up to the last frame whose future is known."""

    truth: Array  # and times, from now to the horizon; x + iy
    complete: Array  # the agent stayed to the horizon
    held: Array  # and at every step it was in the region of one of its modes
    radius: Array  # of its first mode at the horizon

    def coverage(self, start: float, end: float, agents: Array) -> float:
        span = slice(round(start * RATE), round(end * RATE)), agents
        return float(self.held[span].sum() / self.complete[span].sum())

    def median_radius(self, start: float, end: float, agents: Array) -> float:
        return float(np.nanmedian(self.radius[round(start * RATE) : round(end * RATE), agents]))


def owners(tubes: Array, ids: Array) -> Array:
    """(tubes, agents): whether the tube is that agent's. A carried tube is nobody's."""
    return (tubes["id"][:, :1] == agent_ids(ids.tolist())).all(axis=2)  # type: ignore[no-any-return]


def grade(scene: Scene, answers: list[Array]) -> Graded:
    """`answers` are the published tubes of each frame."""
    ahead = np.round(np.append(0, scene.leads) * RATE).astype(int)
    frames, ids = np.arange(len(answers) - ahead[-1]), scene.tracked.ids
    truth = scene.motion.places[frames[:, None] + ahead].transpose(0, 2, 1)
    complete = (ids[frames] >= 0) & (ids[frames] == ids[frames + ahead[-1]])
    held, radius = np.zeros(truth[..., 1:].shape, bool), np.full(complete.shape, np.nan)
    for n in frames:
        tube, agent = np.nonzero(owners(answers[n], ids[n]))
        rows = answers[n][tube, 1:]
        error = (truth[n, agent, 1:] - rows["x"] - 1j * rows["y"]) * np.exp(-1j * rows["yaw"])
        u, v = abs(error.real) / rows["half_length"], abs(error.imag) / rows["half_width"]
        inside = np.where(rows["shape"] == SHAPE_BOX, np.maximum(u, v), np.hypot(u, v)) <= 1
        np.logical_or.at(held[n], agent, inside)
        last, first = rows[:, -1], rows["mode"][:, 0] == 0
        radius[n, agent[first]] = np.sqrt(last["half_length"] * last["half_width"])[first]
    return Graded(truth, complete, complete & held.all(axis=2), radius)

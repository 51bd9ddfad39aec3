"""Telling a tracker that has hung, and only re-stamps its last message, from a scene at rest."""

import numpy as np

from conformal_ros.core.data.frame import Frame
from conformal_ros.jit import Array

_MOVING = 0.5  # m/s
_TOO_MANY_TO_STOP = 3  # agents, dead and in the same instant


def repeats_positions(frame: Frame, last: Frame) -> bool:
    """Whether a later frame has the same agents in exactly the same places."""
    new, old = frame.agents, last.agents
    same = frame.stamp > last.stamp and 0 < len(new) == len(old)
    same = same and new["x"].tobytes() == old["x"].tobytes()
    return same and all(new[name].tobytes() == old[name].tobytes() for name in ("y", "id"))


def should_have_moved(frame: Frame, last: Frame, predictions: Array) -> bool:
    """By the reported velocities; or without any, by those that the tracks had in `last`."""
    reported = np.hypot(frame.agents["vx"], frame.agents["vy"])
    if np.isfinite(reported).any():
        return bool((reported > _MOVING).any())
    moved = frame.agents[np.hypot(predictions["last_vx"], predictions["last_vy"]) > _MOVING]
    if len(moved) >= _TOO_MANY_TO_STOP:
        return True
    # One simulated robot may stop dead, but its path then stops too.
    paths = frame.paths[moved["first_path"][moved["paths"] > 0]]
    paths = paths[paths["points"] > 1]
    first = paths["first_point"]
    t, x, y, _ = (frame.points[first + paths["points"] - 1] - frame.points[first]).T
    unchanged = frame.points.tobytes() == last.points.tobytes()
    return unchanged and bool((np.hypot(x, y) > _MOVING * t).any())

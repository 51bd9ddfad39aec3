"""Telling a tracker that has hung, and only re-stamps its last message, from a scene at rest."""

import numpy as np

from conformal_ros.core.data.frame import Frame
from conformal_ros.jit import Array

_MOVING, _FAST = 0.5, 3.0  # m/s
_SEVERAL = 3  # agents; fewer can stop dead in the same instant, if they are simulated


def repeats_positions(frame: Frame, last: Frame) -> bool:
    """Whether a later frame has the same agents in exactly the same places."""
    new, old = frame.agents, last.agents
    same = frame.stamp > last.stamp and 0 < len(new) == len(old)
    same = same and new["x"].tobytes() == old["x"].tobytes()
    return same and all(new[name].tobytes() == old[name].tobytes() for name in ("y", "id"))


def should_have_moved(frame: Frame, last: Frame, predictions: Array) -> bool:
    """Given that the positions repeat. `predictions` have the tracks' velocities as of `last`."""
    agents = frame.agents
    reported = np.hypot(agents["vx"], agents["vy"])
    if ((reported > _MOVING) & (agents["observed"] > 0) & np.isfinite(agents["x"])).any():
        return True
    if frame.points.tobytes() != last.points.tobytes():
        return False
    # Someone who waits to cross also has a path that moves, but slowly, and was not moving before.
    moved = np.hypot(predictions["last_vx"], predictions["last_vy"]) > _MOVING
    foreseen = _path_speeds(frame)
    if (moved & (foreseen > _MOVING)).any() or np.count_nonzero(foreseen > _FAST) >= _SEVERAL:
        return True
    return bool(np.count_nonzero(moved & np.isnan(foreseen) & np.isnan(reported)) >= _SEVERAL)


def _path_speeds(frame: Frame) -> Array:
    """The mean speed along each agent's first path, or NaN."""
    speeds = np.full(len(frame.agents), np.nan)
    (having,) = np.nonzero(frame.agents["paths"])
    paths = frame.paths[frame.agents["first_path"][having]]
    having, paths = having[paths["points"] > 1], paths[paths["points"] > 1]
    first = paths["first_point"]
    t, x, y, _ = (frame.points[first + paths["points"] - 1] - frame.points[first]).T
    speeds[having] = np.hypot(x, y) / np.maximum(t, 1e-9)
    return speeds

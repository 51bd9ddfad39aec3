"""Which agents a planner leaves out: those that it names, and those that follow the ego."""

from collections.abc import Iterable

import numpy as np

from conformal_ros.core.data.frame import agent_ids
from conformal_ros.jit import Array
from conformal_ros.planning.lanes import Ego

_SLACK = 0.5  # metres that a follower may be out of line, and m/s at which it may drift sideways


def are_named(tubes: Array, names: Iterable[object]) -> Array:
    """For each tube, whether its agent has one of these names or ids."""
    ids = agent_ids([names] if isinstance(names, str | bytes) else names)
    ours, theirs = (np.ascontiguousarray(each).view(np.uint64) for each in (tubes["id"][:, 0], ids))
    return (ours[:, None] == theirs).all(axis=2).any(axis=1)  # type: ignore[no-any-return]


def are_followers(tubes: Array, lead: float, poses: Array, ego: Ego) -> Array:
    """For each tube, whether its agent is behind the ego, in line with it, and not cutting across.

    That is judged at the candidates' first poses, which are `lead` seconds after the table's stamp.
    Nobody follows an ego that may reverse.
    """
    starts, facing = poses[:, 0, 0] + 1j * poses[:, 0, 1], np.exp(1j * poses[:, 0, 2]).mean()
    start, facing = starts.mean(), facing / max(abs(facing), 1e-9)
    second = poses[:, min(1, poses.shape[1] - 1)]
    if (((second[:, 0] + 1j * second[:, 1] - starts) * facing.conjugate()).real < -0.01).any():
        return np.zeros(len(tubes), bool)
    is_top = tubes["mode"][:, 0] == 0
    now, soon = tubes[is_top, 0], tubes[is_top, 1]
    place = (now["x"] + 1j * now["y"] - start) * facing.conjugate()
    velocity = ((soon["x"] + 1j * soon["y"] - start) * facing.conjugate() - place) / soon["t"]
    place += velocity * lead
    behind = place.real < -abs(starts - start).max() - (now["body_length"] + ego.length) / 4
    in_line = abs(place.imag) < (now["body_width"] + ego.width) / 2 + ego.radius + _SLACK
    keeps_in_line = abs(velocity.imag) < np.maximum(velocity.real / 2, _SLACK)
    return (behind & in_line & keeps_in_line)[np.cumsum(is_top) - 1]  # type: ignore[no-any-return]

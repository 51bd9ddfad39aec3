"""Which agents a planner leaves out: those that it names, and those that follow the ego."""

import cmath
from collections.abc import Iterable

import numpy as np

from conformal_ros.core.data.frame import agent_ids
from conformal_ros.jit import Array, inlined, kernel
from conformal_ros.planning.lanes import Ego
from conformal_ros.planning.support import box_of, box_reach

_SLACK = 0.5  # metres that a follower may be out of line, and m/s at which it may drift sideways


def are_named(tubes: Array, names: Iterable[object]) -> Array:
    """For each tube, whether its agent has one of these names or ids."""
    ids = agent_ids([names] if isinstance(names, str | bytes) else names)
    ours, theirs = (np.ascontiguousarray(each).view(np.uint64) for each in (tubes["id"][:, 0], ids))
    return (ours[:, None] == theirs).all(axis=2).any(axis=1)  # type: ignore[no-any-return]


def are_followers(tubes: Array, lead: float, poses: Array, ego: Ego) -> Array:
    """For each tube, whether its agent is wholly behind the ego, in line, and not cutting across.

    That is judged at the candidates' first poses, which are `lead` seconds after the table's stamp.
    Nobody follows an ego whose tail ever gets behind where it starts, as in reversing or turning.
    """
    follows = np.zeros(len(tubes), bool)
    _find_followers(tubes, float(lead), poses, ego, follows)
    return follows


@kernel
def _find_followers(tubes: Array, lead: float, poses: Array, ego: Ego, follows: Array) -> None:
    start, facing, scatter = 0j, 0j, 0.0
    for path in poses:
        start += complex(path[0, 0], path[0, 1]) * (1 / len(poses))
        facing += cmath.rect(1 / len(poses), path[0, 2])
    to_ours = facing.conjugate() * (1 / max(abs(facing), 1e-9))
    for path in poses:
        first = complex(path[0, 0], path[0, 1])
        tail = _tail(path[0, 2], to_ours, ego)
        for t in range(1, len(path)):
            ahead = ((complex(path[t, 0], path[t, 1]) - first) * to_ours).real + tail + 0.01
            if ahead <= (ego.length + ego.width) / 2 and ahead < _tail(path[t, 2], to_ours, ego):
                return
        scatter = max(scatter, abs(first - start))
    for i in range(len(tubes)):
        now, soon = tubes[i, 0], tubes[i, 1]
        velocity = complex(soon.x - now.x, soon.y - now.y) * to_ours * (1 / soon.t)
        place = (complex(now.x, now.y) - start) * to_ours + velocity * lead
        behind = place.real < -scatter - (now.body_length + ego.length) / 2 - ego.radius
        in_line = abs(place.imag) < (now.body_width + ego.width) / 2 + ego.radius + _SLACK
        keeps_in_line = abs(velocity.imag) < max(velocity.real / 2, _SLACK)
        follows[i] = follows[i - 1] if now.mode else behind and in_line and keeps_in_line


@inlined
def _tail(yaw: float, to_ours: complex, ego: Ego) -> float:
    """How far the ego's box reaches behind its centre, along the way that it faces at the start."""
    return box_reach(box_of(yaw, ego.length / 2, ego.width / 2), to_ours.real, -to_ours.imag)

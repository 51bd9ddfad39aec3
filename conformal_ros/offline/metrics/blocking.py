"""What regions cost: how many of the paths that were really driven they would have forbidden.

Each moving vehicle serves in turn as the ego. Its path is blocked if, at some step, its body
touches the body of an agent ahead of it, placed anywhere in that agent's region. Fixed margins
around the predicted points are tried in the same way.
"""

import math

import numpy as np
import pandas as pd

from conformal_ros.config.settings import CLASSES
from conformal_ros.core.data.geometry import is_longer, length_of, norm
from conformal_ros.core.data.regions import FLAG_NO_PATH, FLAG_SETTING_OFF, SHAPE_BOX
from conformal_ros.jit import Array, Record, inlined, kernel
from conformal_ros.offline.metrics.futures import KIND, Futures, lengths

_DISCS = np.array([(1.0, 0), (2, 0), (4, 0), (0, 0.5), (0, 1), (0, 2)])  # metres, and m/s of lead
MARGINS = [f"{metres:g} m" if metres else f"{rate:g} m/s × lead" for metres, rate in _DISCS]
_IS_VEHICLE = np.isin(CLASSES, ("car", "truck", "bus", "trailer"))
_DRIVES, _WALKS = 2.0, 0.5  # m/s, above which a vehicle, or another agent, can be an ego
_MOST_EGOS = 64  # of one message, on average
HEADED = 0.2  # metres that an ego must move in a step for its heading to follow its path

# Its tubes, the agents of its message, its place and direction, and how far all of it reaches.
_AGENT = np.dtype(
    [
        ("tubes", "i8", (2,)),
        ("scene", "i8", (2,)),
        ("place", "c16"),
        ("facing", "c16"),
        ("reach", "f8"),
    ]
)


def margins_that_hold(f: Futures) -> dict[str, Array]:
    """Whether each of MARGINS held a complete future at every step."""
    held = (f.least_errors[:, None] <= _radii(f)).all(axis=2)
    return dict(zip(MARGINS, np.where(f.complete, held.T, np.nan), strict=True))


def _radii(f: Futures) -> Array:
    return _DISCS[:, :1] + _DISCS[:, 1:] * f.settings.step * np.arange(1, f.settings.steps + 1)  # type: ignore[no-any-return]


class Blocking:
    """The paths that were tried.

    Attributes:
        paths: How many they are.
        vehicles: Whether the egos are vehicles.
        blocked: How many of them the regions, and then each of MARGINS, block up to each step.
            Only agents with a path count.
    """

    def __init__(self, steps: int) -> None:
        self.paths, self.vehicles = 0, False
        self.blocked = np.zeros((1 + len(MARGINS), steps), np.int64)
        self._blockers: list[Array] = []

    def take_blockers(self) -> pd.DataFrame:
        """Each `path` that regions block within the horizon, with the KIND of their agent."""
        rows, self._blockers = np.vstack([np.zeros((0, 4), np.int32), *self._blockers]), []
        return pd.DataFrame(rows, columns=["path", *KIND])

    def egos_of(self, f: Futures) -> Array:
        """The futures that can serve as egos."""
        speeds = lengths(f.velocity) * (f.complete & ~f.pathless)
        speeds[f.top["renamed"][:, -1]] = 0  # nobody drove such a path
        drives = _IS_VEHICLE[f.now["label"]] & (speeds > _DRIVES)
        if drives.any() and not self.vehicles:  # others only stand in while no vehicle has driven
            self.paths, self.blocked[:], self._blockers, self.vehicles = 0, 0, [], True
        return np.flatnonzero(drives if self.vehicles else speeds > _WALKS)

    def add(self, f: Futures, egos: Array) -> None:
        if not len(egos):
            return
        agents, radii = _agents(f), _radii(f)
        start, end = agents["scene"][egos].T
        lots = np.random.default_rng(self.paths).random(len(egos))
        egos = egos[lots * np.bincount(start)[start] < _MOST_EGOS]
        blocked = np.zeros((len(egos), *self.blocked.shape), bool)
        pairs = np.empty((int((end - start).sum()), 2), np.int32)
        first = np.zeros(len(self.blocked), int)
        path, agent = pairs[: _try_paths(f.tubes, agents, egos, radii, first, blocked, pairs)].T
        kinds = np.column_stack([path + self.paths, *(f.who[name][agent] for name in KIND)])
        is_new = np.diff(kinds, axis=0, prepend=-1).any(axis=1)  # repeats would only take memory
        self._blockers.append(kinds[is_new].astype(np.int32))
        self.paths, self.blocked = self.paths + len(egos), self.blocked + blocked.sum(axis=0)


def _agents(f: Futures) -> Array:
    agents, messages = np.empty(len(f.now), _AGENT), f.now["message"]
    agents["tubes"] = np.column_stack([f.first, np.append(f.first[1:], len(f.tubes))])
    is_new = np.append(True, messages[1:] != messages[:-1])
    edges, scene = np.append(np.flatnonzero(is_new), len(agents)), np.cumsum(is_new)
    agents["scene"] = np.column_stack([edges[scene - 1], edges[scene]])
    agents["place"], agents["facing"] = f.now["x"] + 1j * f.now["y"], np.exp(1j * f.now["body_yaw"])
    agents["reach"] = f.extent + _radii(f).max() + f.now["body_length"] + f.now["body_width"]
    return agents


@kernel
def _try_paths(
    tubes: Array,
    agents: Array,
    egos: Array,
    radii: Array,
    first: Array,
    blocked: Array,
    pairs: Array,
) -> int:
    """Fill `blocked`, and `pairs` of a path and an agent that blocks it. Returns how many pairs."""
    count, steps = 0, radii.shape[1]
    for path, e in enumerate(egos):
        ego = agents[e]
        for o in range(ego.scene[0], ego.scene[1]):
            offset = agents[o].place - ego.place
            behind = (offset * ego.facing.conjugate()).real <= 0  # it must keep its own distance
            if behind or is_longer(offset, ego.reach + agents[o].reach):
                continue
            until = _meet(tubes, ego, agents[o], radii, first)
            if first[0] < until == steps:
                pairs[count, 0], pairs[count, 1] = path, o
                count += 1
            if tubes[agents[o].tubes[0], 0].flags & FLAG_NO_PATH:
                continue
            for bound in range(len(first)):
                for step in range(first[bound], until):
                    blocked[path, bound, step] = True
    return count


@inlined
def _meet(tubes: Array, ego: Record, other: Record, radii: Array, first: Array) -> int:
    """Set the `first` step at which each of the other's bounds is in the ego's way.

    Returns the step at which the two overlap in the recording itself, so that no bound is to blame.
    """
    steps, ours, theirs = radii.shape[1], tubes[ego.tubes[0]], tubes[other.tubes[0]]
    bulk = 0.75 * (
        ours[0].body_length + ours[0].body_width + theirs[0].body_length + theirs[0].body_width
    )
    first[:] = steps
    for step in range(steps):
        place = _true_place(ours[step + 1])
        moved, apart = place - _true_place(ours[step]), place - _true_place(theirs[step + 1])
        heading = moved * (1 / length_of(moved)) if is_longer(moved, HEADED) else ego.facing
        bodies = ours[0], heading, theirs[0], other.facing
        if not is_longer(apart, bulk) and _gap(apart, other.facing, bodies) == 0:
            return step
        room = bulk + max(radii[2, step], radii[5, step])  # the widest margins
        for i in range(other.tubes[0], other.tubes[1]):
            row = tubes[i, step + 1]
            offset, shift = place - complex(row.x, row.y), complex(row.shift_x, row.shift_y)
            size = row.half_length + row.half_width + abs(row.shift_x) + abs(row.shift_y)
            if is_longer(offset, room + size):
                continue
            axis = complex(math.cos(row.yaw), math.sin(row.yaw))
            gap, margin = _gap(offset, axis, bodies), length_of(_gap(offset + shift, axis, bodies))
            u, v = gap.real / row.half_length, gap.imag / row.half_width
            if norm(u, v, row.shape == SHAPE_BOX) <= 1:
                first[0] = min(first[0], step)
            if not row.flags & FLAG_SETTING_OFF:  # which is no prediction
                for m in range(len(radii)):
                    first[m + 1] = min(first[m + 1], step if margin <= radii[m, step] else steps)
    return steps  # type: ignore[no-any-return]


@inlined
def _true_place(row: Record) -> complex:
    return complex(row.true_x, row.true_y)


@inlined
def _gap(
    offset: complex, axis: complex, bodies: tuple[Record, complex, Record, complex]
) -> complex:
    """The room along and across `axis` between two agents, each given with its direction."""
    local = offset * axis.conjugate()
    taken = _extent(bodies[0], bodies[1], axis) + _extent(bodies[2], bodies[3], axis)
    return complex(max(abs(local.real) - taken.real, 0.0), max(abs(local.imag) - taken.imag, 0.0))


@inlined
def _extent(agent: Record, direction: complex, axis: complex) -> complex:
    """Half of the body's bounding box: along `axis`, and across it."""
    turn = direction * axis.conjugate()
    cos, sin = abs(turn.real) / 2, abs(turn.imag) / 2
    length, width = agent.body_length, agent.body_width
    return complex(length * cos + width * sin, length * sin + width * cos)

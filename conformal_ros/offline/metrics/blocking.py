"""What regions cost: how many of the paths that were really driven they would have forbidden.

Each moving vehicle serves in turn as the ego. Its path is blocked if, at some step, its body
touches the body of an agent ahead of it, placed anywhere in that agent's region. Fixed margins
around the predicted points are tried in the same way.
"""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.config.settings import CLASSES
from conformal_ros.core.data.frame import is_angle, is_place
from conformal_ros.core.data.geometry import norm, predictor_error
from conformal_ros.core.data.method import lead_of
from conformal_ros.core.data.records import Batch, region_index, region_of
from conformal_ros.jit import Array, Record, inlined, kernel
from conformal_ros.offline.metrics.grading import band_and_kind

# Discs: metres, and metres per second of lead.
MARGINS = np.array([(1.0, 0), (2, 0), (4, 0), (0, 0.5), (0, 1), (0, 2)])
_BOUNDS = 1 + len(MARGINS)  # the regions, and then each margin
_VEHICLES = [CLASSES.index(name) for name in ("car", "truck", "bus", "trailer")]
_DRIVES, _WALKS = 2.0, 0.5  # m/s, above which a vehicle, or another agent, can be an ego
_MOST_EGOS = 64  # of one message
_HEADED = 0.2  # metres that an ego must move in a step for its heading to follow its path

# An agent in the way of a path. It blocks the leads from step `first` until before step `until`,
# at which the two overlap in the recording itself, so that the bounds are not to blame.
CONFLICT = np.dtype(
    [
        ("path", "i4"),
        *((name, "i2") for name in ("row", "kind", "until")),  # row and kind are the agent's
        ("first", "i2", (_BOUNDS,)),
        ("pathless", "?"),
    ],
    align=True,
)


class Blocking(NamedTuple):
    paths: int
    conflicts: Array  # CONFLICT

    def blocked(self, step: int, among: Array, bound: int = 0) -> int:
        """The paths that are blocked up to `step` by the conflicts that `among` selects."""
        blocks = (self.conflicts["first"][:, bound] <= step) & (step < self.conflicts["until"])
        return len(np.unique(self.conflicts["path"][blocks & among]))


class Scenes:
    """Gathers the predictions of chosen messages as they close, and tries each ego among them."""

    def __init__(self, method: Record, moving_speed: float) -> None:
        self._method, self._moving = method, moving_speed
        self._open: dict[int, tuple[int, list[Batch]]] = {}  # by message: its source and parts
        self._paths, self._conflicts, self._vehicles = 0, [np.zeros(0, CONFLICT)], False

    def add(self, source: int, batch: Batch, closed: Array) -> None:
        """Copy the `closed` predictions, which are of one message, with their regions."""
        steps, width = self._method["steps"], int((closed["kept"] - closed["first_mode"]).max())
        modes = closed["first_mode"] + np.arange(width)[:, None]
        where = region_index(closed, np.arange(steps)[:, None, None], modes).transpose(2, 0, 1)
        regions = batch.regions.take(where.ravel(), mode="wrap")
        closed["first_region"] = np.arange(len(closed)) * steps * width - closed["first_mode"]
        closed["stride"] = width
        _, parts = self._open.setdefault(int(closed["message"][0]), (source, []))
        parts.append(Batch(closed, regions))

    @property
    def waiting(self) -> list[int]:
        return list(self._open)

    def finish(self, message: int) -> None:
        source, parts = self._open.pop(message)
        scene, method = _joined(parts), self._method
        agents, speeds = scene.predictions, np.zeros(len(scene.predictions))
        _speeds(scene, method, speeds)
        speeds *= (agents["seen"] == method["steps"]) & ~agents["pathless"]
        egos = np.flatnonzero(np.isin(agents["label"], _VEHICLES) & (speeds > _DRIVES))
        if len(egos) and not self._vehicles:  # others only stand in while no vehicle has driven
            self._paths, self._conflicts, self._vehicles = 0, self._conflicts[:1], True
        if not self._vehicles:
            egos = np.flatnonzero(speeds > _WALKS)
        if len(egos) > _MOST_EGOS:
            egos = np.random.default_rng(message).choice(egos, _MOST_EGOS, replace=False)
        found = np.zeros(len(egos) * len(agents), CONFLICT)
        found = found[: _find_conflicts(scene, egos, method, self._moving, found)].copy()
        found["path"] += self._paths
        found["row"] += source * method["bands"]
        self._paths += len(egos)
        self._conflicts.append(found)

    def result(self) -> Blocking:
        for message in self.waiting:
            self.finish(message)
        return Blocking(self._paths, np.concatenate(self._conflicts, dtype=CONFLICT))


def _joined(parts: list[Batch]) -> Batch:
    predictions, regions = parts[0]
    size = sum(len(part.regions) for part in parts)
    ring, start = np.zeros(1 << size.bit_length(), regions.dtype), 0
    for part in parts:
        part.predictions["first_region"] += start
        ring[start : start + len(part.regions)] = part.regions
        start += len(part.regions)
    return Batch(np.concatenate([p.predictions for p in parts], dtype=predictions.dtype), ring)


@inlined
def true_place(batch: Batch, prediction: Record, step: int) -> complex:
    """Where the agent was at a step that was seen. Step -1 is the stamp."""
    if step < 0:
        return complex(prediction.x, prediction.y)
    region = region_of(batch, prediction, step, 0)
    return complex(region.x + region.error_x, region.y + region.error_y)


@inlined
def velocity_of(batch: Batch, prediction: Record, method: Record) -> complex:
    """As reported, or else as predicted for the first step."""
    if is_place(prediction.vx, prediction.vy):
        return complex(np.float64(prediction.vx), np.float64(prediction.vy))
    predicted = _predicted_place(region_of(batch, prediction, 0, 0))
    return (predicted - true_place(batch, prediction, -1)) / method.step  # type: ignore[no-any-return]


@inlined
def margins_that_hold(batch: Batch, prediction: Record, method: Record) -> int:
    """A bit for each of MARGINS that holds a complete future at every step."""
    held = (1 << len(MARGINS)) - 1
    for step in range(method.steps):
        error = math.inf
        for mode in range(prediction.kept):
            error = min(error, predictor_error(region_of(batch, prediction, step, mode)))
        for m in range(len(MARGINS)):
            if error > _radius(m, method, step):
                held &= ~(1 << m)
    return held


@inlined
def _radius(margin: int, method: Record, step: int) -> float:
    return MARGINS[margin, 0] + MARGINS[margin, 1] * lead_of(method, step)  # type: ignore[no-any-return]


@inlined
def _predicted_place(region: Record) -> complex:
    return complex(region.x - region.shift_x, region.y - region.shift_y)


@kernel
def _speeds(scene: Batch, method: Record, speeds: Array) -> None:
    for i in range(len(speeds)):
        speeds[i] = abs(velocity_of(scene, scene.predictions[i], method))


@kernel
def _find_conflicts(
    scene: Batch, egos: Array, method: Record, moving_speed: float, found: Array
) -> int:
    count = 0
    for path in range(len(egos)):
        ego = scene.predictions[egos[path]]
        facing = _facing(scene, ego)
        for other in scene.predictions:
            if (other.x - ego.x) * facing.real + (other.y - ego.y) * facing.imag <= 0:
                continue  # an agent behind must keep its own distance
            conflict = found[count]
            if _meet(scene, ego, other, method, conflict):
                conflict.path, conflict.pathless = path, other.pathless
                conflict.row, conflict.kind = band_and_kind(other, method, moving_speed)
                count += 1
    return count


@inlined
def _meet(scene: Batch, ego: Record, other: Record, method: Record, conflict: Record) -> bool:
    """Fill in the steps of `conflict`. Returns whether any bound is in the ego's way."""
    own, theirs, met = _facing(scene, ego), _facing(scene, other), False
    conflict.until = method.steps
    for bound in range(_BOUNDS):
        conflict.first[bound] = method.steps
    for step in range(method.steps):
        place = true_place(scene, ego, step)
        moved = place - true_place(scene, ego, step - 1)
        bodies = ego, moved / abs(moved) if abs(moved) > _HEADED else own, other, theirs
        if step < other.seen:
            along, across = _gaps(place - true_place(scene, other, step), theirs, bodies)
            if along + across == 0:
                conflict.until = step
                break
        for mode in range(other.first_mode, other.kept):
            region = region_of(scene, other, step, mode)
            axis = complex(np.float64(region.cos), np.float64(region.sin))
            along, across = _gaps(place - complex(region.x, region.y), axis, bodies)
            if norm(along / region.half_length, across / region.half_width, region.box) <= 1:
                conflict.first[0], met = min(conflict.first[0], step), True
            if mode >= 0:  # the region for setting off has no predicted point
                along, across = _gaps(place - _predicted_place(region), axis, bodies)
                for m in range(len(MARGINS)):
                    if norm(along, across, False) <= _radius(m, method, step):
                        conflict.first[m + 1], met = min(conflict.first[m + 1], step), True
    return met


@inlined
def _facing(scene: Batch, agent: Record) -> complex:
    yaw = np.float64(agent.yaw if is_angle(agent.yaw) else region_of(scene, agent, 0, 0).body_yaw)
    return complex(math.cos(yaw), math.sin(yaw))


@inlined
def _gaps(
    offset: complex, axis: complex, bodies: tuple[Record, complex, Record, complex]
) -> tuple[float, float]:
    """The room along and across `axis` between two agents, each given with its direction."""
    local = offset * axis.conjugate()
    taken = _extent(bodies[0], bodies[1], axis) + _extent(bodies[2], bodies[3], axis)
    return max(abs(local.real) - taken.real, 0.0), max(abs(local.imag) - taken.imag, 0.0)


@inlined
def _extent(agent: Record, direction: complex, axis: complex) -> complex:
    """Half of the body's bounding box: along `axis`, and across it."""
    turn = direction * axis.conjugate()
    cos, sin = abs(turn.real) / 2, abs(turn.imag) / 2
    length, width = agent.body_length, agent.body_width
    return complex(length * cos + width * sin, length * sin + width * cos)

"""What regions cost: how many of the paths that were really driven they would have forbidden.

Each moving vehicle serves in turn as the ego. Its path is blocked if, at some step, its body
touches the body of an agent ahead of it, placed anywhere in that agent's region. Fixed margins
around the predicted points are tried in the same way.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from conformal_ros.config.settings import CLASSES
from conformal_ros.core.data.frame import is_angle, is_place
from conformal_ros.core.data.geometry import norm, predictor_error
from conformal_ros.core.data.method import lead_of
from conformal_ros.core.data.records import Batch, region_of
from conformal_ros.jit import Array, Record, inlined, kernel
from conformal_ros.offline.metrics.grading import band_and_kind

# Discs: metres, and metres per second of lead.
MARGINS = np.array([(1.0, 0), (2, 0), (4, 0), (0, 0.5), (0, 1), (0, 2)])
_BOUNDS = 1 + len(MARGINS)  # the regions, and then each margin
_IS_VEHICLE = np.isin(CLASSES, ("car", "truck", "bus", "trailer"))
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
        return int(np.count_nonzero(np.bincount(self.conflicts["path"][blocks & among])))


class _Survey(NamedTuple):
    """Of each agent in a scene."""

    speeds: Array
    facings: Array  # unit vectors, x + iy
    reach: Array  # (agents, steps) metres from its top region's centre, within which it can block


class Scenes:
    """Gathers the predictions of chosen messages as they close, and tries each ego among them."""

    def __init__(self, method: Record, moving_speed: float) -> None:
        self._method, self._moving = method, moving_speed
        self._open: dict[int, tuple[int, list[Batch]]] = {}  # by message: its source and parts
        self._paths, self._conflicts, self._vehicles = 0, [np.zeros(0, CONFLICT)], False

    def add(self, source: int, batch: Batch, closed: Array) -> None:
        """Copy the `closed` predictions, which are of one message, with their regions."""
        steps = int(self._method["steps"])
        modes = sum((closed["kept"] - closed["first_mode"]).tolist())
        part = Batch(closed, np.empty(steps * modes, batch.regions.dtype))
        _copy_regions(batch, steps, part)
        _, parts = self._open.setdefault(int(closed["message"][0]), (source, []))
        parts.append(part)

    @property
    def waiting(self) -> list[int]:
        return list(self._open)

    def finish(self, message: int) -> None:
        source, parts = self._open.pop(message)
        scene, method = _as_one(parts), self._method
        agents, shape = scene.predictions, (len(scene.predictions), method["steps"])
        survey = _Survey(np.zeros(shape[0]), np.zeros(shape[0], complex), np.zeros(shape))
        _survey(scene, method, survey)
        speeds = survey.speeds * ((agents["seen"] == method["steps"]) & ~agents["pathless"])
        egos = np.flatnonzero(_IS_VEHICLE[agents["label"]] & (speeds > _DRIVES))
        if len(egos) and not self._vehicles:  # others only stand in while no vehicle has driven
            self._paths, self._conflicts, self._vehicles = 0, self._conflicts[:1], True
        if not self._vehicles:
            egos = np.flatnonzero(speeds > _WALKS)
        if len(egos) > _MOST_EGOS:
            egos = np.random.default_rng(message).choice(egos, _MOST_EGOS, replace=False)
        found = np.zeros(len(egos) * len(agents), CONFLICT)
        found = joined([found[: _find_conflicts(scene, survey, egos, method, self._moving, found)]])
        found["path"] += self._paths
        found["row"] += source * method["bands"]
        self._paths += len(egos)
        self._conflicts.append(found)

    def result(self) -> Blocking:
        for message in self.waiting:
            self.finish(message)
        return Blocking(self._paths, joined(self._conflicts))


def joined(parts: Sequence[Array], length: int = 0) -> Array:
    """Records end to end, and zeros up to `length`. numpy would copy them field by field."""
    count = sum(map(len, parts))
    whole = np.zeros(max(count, length), parts[0].dtype)
    np.concatenate([part.view(np.uint8) for part in parts], out=whole[:count].view(np.uint8))
    return whole


@kernel
def _copy_regions(batch: Batch, steps: int, part: Batch) -> None:
    """Fill in the regions of `part`, whose predictions then refer to those and not to `batch`."""
    count = 0
    for prediction in part.predictions:
        first = count - prediction.first_mode
        for step in range(steps):
            for mode in range(prediction.first_mode, prediction.kept):
                part.regions[count] = region_of(batch, prediction, step, mode)
                count += 1
        prediction.first_region, prediction.stride = first, prediction.kept - prediction.first_mode


def _as_one(parts: list[Batch]) -> Batch:
    size = 0
    for part in parts:
        part.predictions["first_region"] += size
        size += len(part.regions)
    predictions, regions = zip(*parts, strict=True)
    return Batch(joined(predictions), joined(regions, 1 << size.bit_length()))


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
    predicted = predicted_place(region_of(batch, prediction, 0, 0))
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
def predicted_place(region: Record) -> complex:
    return complex(region.x - region.shift_x, region.y - region.shift_y)


@kernel
def _survey(scene: Batch, method: Record, survey: _Survey) -> None:
    for i in range(len(scene.predictions)):
        agent = scene.predictions[i]
        survey.speeds[i] = abs(velocity_of(scene, agent, method))
        survey.facings[i] = _facing(scene, agent)
        for step in range(method.steps):
            survey.reach[i, step] = _reach(scene, agent, method, step) + _bulk(agent)


@inlined
def _reach(scene: Batch, agent: Record, method: Record, step: int) -> float:
    """How far its true place, its regions and its margins can lie from its top region's centre."""
    top, margin = region_of(scene, agent, step, 0), 0.0
    for m in range(len(MARGINS)):
        margin = max(margin, _radius(m, method, step))
    reach = norm(top.error_x, top.error_y, False) if step < agent.seen else 0.0
    for mode in range(agent.first_mode, agent.kept):
        region = region_of(scene, agent, step, mode)
        size = norm(region.half_length, region.half_width, False)
        size = max(size, norm(region.shift_x, region.shift_y, False) + margin)
        reach = max(reach, norm(region.x - top.x, region.y - top.y, False) + size)
    return 1.01 * reach  # for rounding


@inlined
def _bulk(agent: Record) -> float:
    """More than the half diagonal of the body's bounding box on any axes."""
    return 0.75 * (agent.body_length + agent.body_width)  # type: ignore[no-any-return]


@kernel
def _find_conflicts(
    scene: Batch, survey: _Survey, egos: Array, method: Record, moving_speed: float, found: Array
) -> int:
    count = 0
    for path in range(len(egos)):
        ego, facing = scene.predictions[egos[path]], survey.facings[egos[path]]
        for i in range(len(scene.predictions)):
            other = scene.predictions[i]
            if (other.x - ego.x) * facing.real + (other.y - ego.y) * facing.imag <= 0:
                continue  # an agent behind must keep its own distance
            conflict = found[count]
            if _meet(scene, survey, egos[path], i, method, conflict):
                conflict.path, conflict.pathless = path, other.pathless
                conflict.row, conflict.kind = band_and_kind(other, method, moving_speed)
                count += 1
    return count


@inlined
def _meet(scene: Batch, survey: _Survey, e: int, o: int, method: Record, conflict: Record) -> bool:
    """Fill in the steps of `conflict`. Returns whether any bound of agent o is in ego e's way."""
    ego, other, met = scene.predictions[e], scene.predictions[o], False
    own, theirs = survey.facings[e], survey.facings[o]
    conflict.until = method.steps
    for bound in range(_BOUNDS):
        conflict.first[bound] = method.steps
    for step in range(method.steps):
        place, top = true_place(scene, ego, step), region_of(scene, other, step, 0)
        near = survey.reach[o, step] + _bulk(ego)
        if (place.real - top.x) ** 2 + (place.imag - top.y) ** 2 > near**2:
            continue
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
                along, across = _gaps(place - predicted_place(region), axis, bodies)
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

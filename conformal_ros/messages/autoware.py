"""Autoware's PredictedObjects and TrackedObjects, decoded from their bytes in one kernel.

rclpy takes a hundred times longer to build such a message than the engine takes to bound it.
Every length is checked against the bytes that remain before anything is read.
"""

import math
import struct
from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.frame import (
    AGENT,
    MAX_AGENTS,
    MAX_MODES,
    PATH,
    YAW,
    Frame,
    T,
    X,
    Y,
    is_place,
    too_many,
)
from conformal_ros.core.data.geometry import direction
from conformal_ros.errors import InputError
from conformal_ros.jit import Array, Record, inlined, kernel
from conformal_ros.messages.cdr import PREFIX, cut_short, read_header

PREDICTED, TRACKED, TRACKED_AUTO = range(3)
LAYOUTS = {
    "autoware_perception_msgs/msg/PredictedObjects": PREDICTED,
    "autoware_auto_perception_msgs/msg/PredictedObjects": PREDICTED,
    "autoware_perception_msgs/msg/TrackedObjects": TRACKED,
    "autoware_auto_perception_msgs/msg/TrackedObjects": TRACKED_AUTO,
}
BOUNDING_BOX, CYLINDER, POLYGON = range(3)
_POSE, _POSE_WITH_COVARIANCE, _TWIST_WITH_COVARIANCE = 7 * 8, 43 * 8, 42 * 8  # bytes
_CUT_SHORT, _TOO_MANY_MODES = -1, -2


class Wire(NamedTuple):
    """A message after its prefix, viewed as each type that it holds."""

    u8: Array
    u32: Array
    f32: Array
    f64: Array


class Decoded(NamedTuple):
    agents: Array
    paths: Array
    points: Array
    offsets: Array  # (agents, 4) of the object, its pose, its shape and the shape's dimensions


def read_objects(raw: bytes, layout: int, horizon: float = math.inf) -> Frame:
    """Decode a message. Each path is kept up to its first pose at or past `horizon`."""
    return _decode(raw, layout, horizon)[0]


def with_boxes(raw: bytes, sizes: Array) -> bytes:
    """A PredictedObjects message with each shape a box of at least `sizes`, (objects, 2).

    Nothing else changes, and an object whose sizes are NaN does not change at all.
    """
    known = ~np.isnan(sizes[:, 0])
    types, dimensions = _decode(raw, PREDICTED, 0.0)[1][known, 2:].T
    message = np.frombuffer(raw, np.uint8).copy()
    wire, xy = _wire(message), dimensions[:, None] // 8 + np.arange(2)
    wire.u8[types] = BOUNDING_BOX
    wire.f64[xy] = np.fmax(wire.f64[xy], sizes[known])
    return message.tobytes()


def with_objects(raw: bytes, earlier: bytes, rows: Array) -> tuple[bytes, Array]:
    """For each table row, copy its agent's object from `earlier`, moved to the row's position.

    Returns the PredictedObjects message, and which of the rows had an object.
    """
    old, offsets = _decode(earlier, PREDICTED, 0.0)
    index_of = {agent_id.tobytes(): i for i, agent_id in enumerate(old.agents["id"])}
    found = np.array([row["id"].tobytes() in index_of for row in rows])
    count_at, present = _aligned(read_header(raw)[2], 4), _decode(raw, PREDICTED, 0.0)[1]
    message = bytearray(raw[: PREFIX + (present[-1, 3] + 24 if len(present) else count_at + 4)])
    struct.pack_into("<I", message, PREFIX + count_at, len(present) + found.sum())
    for row in rows[found]:
        i = index_of[row["id"].tobytes()]
        start, pose, _, dimensions = PREFIX + offsets[i]
        classes = struct.unpack_from("<I", earlier, start + 20)[0]
        message += earlier[start : start + 24 + 8 * classes]
        message += bytes(-(len(message) - PREFIX) % 8)
        rest = bytearray(earlier[pose : dimensions + 24])
        _move(rest, row["x"] - old.agents["x"][i], row["y"] - old.agents["y"][i])
        message += rest
    return bytes(message), found


def _move(motion: bytearray, dx: float, dy: float) -> None:
    """Translate a PredictedObject's pose and paths, given its bytes from the pose on."""
    f64, at = np.frombuffer(motion, np.float64), _POSE_WITH_COVARIANCE + 2 * _TWIST_WITH_COVARIANCE
    f64[:2] += dx, dy
    (paths,), at = struct.unpack_from("<I", motion, at), at + 4
    for _ in range(paths):
        (poses,) = struct.unpack_from("<I", motion, at)
        at = _aligned(at + 4, 8) if poses else at + 4
        f64[at // 8 : at // 8 + 7 * poses].reshape(-1, 7)[:, :2] += dx, dy
        at += poses * _POSE + 12


@inlined
def _wire(raw: Array) -> Wire:
    u8 = raw[PREFIX:]
    words, doubles = u8[: len(u8) & -4], u8[: len(u8) & -8]
    return Wire(u8, words.view(np.uint32), words.view(np.float32), doubles.view(np.float64))


def _decode(raw: bytes, layout: int, horizon: float) -> tuple[Frame, Array]:
    stamp, frame_id, at = read_header(raw)
    at = _aligned(at, 4)
    if PREFIX + at + 4 > len(raw):
        raise cut_short(raw)
    (count,) = struct.unpack_from("<I", raw, PREFIX + at)
    if count * _POSE_WITH_COVARIANCE > len(raw):
        raise cut_short(raw)
    if count > MAX_AGENTS:
        raise too_many("agents", count, MAX_AGENTS)
    out = Decoded(
        np.empty(count, AGENT),
        np.empty(count * MAX_MODES, PATH),
        np.empty((len(raw) // _POSE, 4)),
        np.empty((count, 4), np.int64),
    )
    end, paths, points = _read_all(np.frombuffer(raw, np.uint8), at + 4, layout, horizon, out)
    if end == _TOO_MANY_MODES:
        raise InputError(f"an agent has more than {MAX_MODES} modes, the limit", "too large")
    if end < 0 or len(raw) - PREFIX - end > 7:  # more than padding is left: it is not our layout
        raise cut_short(raw)
    return Frame(stamp, frame_id, out.agents, out.paths[:paths], out.points[:points]), out.offsets


@kernel
def _read_all(
    raw: Array, at: int, layout: int, horizon: float, out: Decoded
) -> tuple[int, int, int]:
    """The offset after the last object, or an error, and the counts of paths and points."""
    wire, paths, points = _wire(raw), 0, 0
    for i in range(len(out.agents)):
        agent = out.agents[i]
        out.offsets[i, 0] = at
        at = _read_identity(wire, at, agent)
        out.offsets[i, 1] = _aligned(at, 8)
        if at >= 0:
            at = _read_motion(wire, at, layout, agent)
        if at < 0:
            return at, 0, 0
        agent.first_path, agent.paths = paths, 0
        if layout == PREDICTED:
            modes = _count(wire, at, 16)
            if modes < 0 or modes > MAX_MODES:
                return _CUT_SHORT if modes < 0 else _TOO_MANY_MODES, 0, 0
            agent.paths, at = modes, at + 4
            for _ in range(modes):
                out.paths[paths].first_point = points
                at = _read_path(wire, at, horizon, out.paths[paths], out.points)
                if at < 0:
                    return at, 0, 0
                points += out.paths[paths].points
                paths += 1
        else:
            at += 2 if layout == TRACKED else 1  # orientation_availability, is_stationary
        at = _read_shape(wire, at, agent, out.offsets[i, 2:])
        if at < 0:
            return at, 0, 0
    return at, paths, points


@inlined
def _aligned(at: int, size: int) -> int:
    return (at + size - 1) & -size


@inlined
def _count(wire: Wire, at: int, element_size: int) -> int:
    """The length of the sequence at an aligned offset, if that many elements can follow."""
    if at + 4 > len(wire.u8):
        return _CUT_SHORT
    count: int = wire.u32[at >> 2] + 0  # widened to a signed 64-bit integer
    return count if at + 4 + count * element_size <= len(wire.u8) else _CUT_SHORT


@inlined
def _yaw(f64: Array, pose: int) -> float:
    """The direction of the x axis of a pose's quaternion, which need not be normalised."""
    x, y, z, w = f64[pose + 3], f64[pose + 4], f64[pose + 5], f64[pose + 6]
    cos, sin = w * w + x * x - y * y - z * z, 2 * (w * z + x * y)
    return direction(sin, cos) if 0 < abs(cos) + abs(sin) < math.inf else math.nan


@inlined
def _read_identity(wire: Wire, at: int, agent: Record) -> int:
    """object_id, existence_probability and classification."""
    classes = _count(wire, at + 20, 8)
    if classes < 0:
        return _CUT_SHORT
    for half in range(2):
        low, high = wire.u32[(at >> 2) + 2 * half], wire.u32[(at >> 2) + 2 * half + 1]
        agent.id[half] = np.uint64(low) | np.uint64(high) << np.uint64(32)
    at += 24
    agent.label, best = 0, -math.inf
    for _ in range(classes):
        probability = wire.f32[(at >> 2) + 1]
        if probability > best:
            agent.label, best = wire.u8[at], probability
        at += 8
    return at


@inlined
def _read_motion(wire: Wire, at: int, layout: int, agent: Record) -> int:
    """The pose, the twist, which is in the object's frame, and the acceleration."""
    pose = _aligned(at, 8)
    twist = pose + _POSE_WITH_COVARIANCE + (8 if layout == TRACKED_AUTO else 0)
    end = twist + 2 * _TWIST_WITH_COVARIANCE
    if end > len(wire.u8):
        return _CUT_SHORT
    agent.x, agent.y, agent.observed = wire.f64[pose >> 3], wire.f64[(pose >> 3) + 1], 1
    agent.yaw = _yaw(wire.f64, pose >> 3)
    yaw = 0.0 if math.isnan(agent.yaw) else agent.yaw
    cos, sin = math.cos(yaw), math.sin(yaw)
    forward, left = wire.f64[twist >> 3], wire.f64[(twist >> 3) + 1]
    agent.vx, agent.vy = cos * forward - sin * left, sin * forward + cos * left
    return end


@inlined
def _read_path(wire: Wire, at: int, horizon: float, path: Record, points: Array) -> int:
    poses = _count(wire, at, _POSE)
    first = _aligned(at + 4, 8) if poses > 0 else at + 4
    tail = first + poses * _POSE  # time_step and confidence
    if poses < 0 or tail + 12 > len(wire.u8):
        return _CUT_SHORT
    time_step = np.int32(wire.u32[tail >> 2]) + wire.u32[(tail >> 2) + 1] * 1e-9
    path.probability = wire.f32[(tail >> 2) + 2]
    path.points = kept = min(poses, 2)
    while kept < poses and (kept - 1) * time_step < horizon:
        path.points = kept = kept + 1
    f64, row, finite = wire.f64[first >> 3 : tail >> 3], np.uint64(path.first_point), True
    for k in range(kept):
        point = points[row + np.uint64(k)]
        point[T], point[X], point[Y] = k * time_step, f64[7 * k], f64[7 * k + 1]
        point[YAW] = _yaw(f64, 7 * k)
    for k in range(poses):
        finite &= is_place(f64[7 * k], f64[7 * k + 1])
    if not finite:  # even past the horizon, it shows that the predictor failed
        points[path.first_point, X] = math.nan
    return tail + 12


@inlined
def _read_shape(wire: Wire, at: int, agent: Record, offsets: Array) -> int:
    footprint = _aligned(at + 1, 4)
    corners = _count(wire, footprint, 12)
    dimensions = _aligned(footprint + 4 + 12 * corners, 8)
    if corners < 0 or dimensions + 24 > len(wire.u8):
        return _CUT_SHORT
    offsets[0], offsets[1] = at, dimensions
    agent.length, agent.width = wire.f64[dimensions >> 3], wire.f64[(dimensions >> 3) + 1]
    if wire.u8[at] == CYLINDER:
        agent.width = agent.length
    elif wire.u8[at] == POLYGON and corners:
        agent.length = agent.width = 0.0
        for corner in range((footprint >> 2) + 1, (footprint >> 2) + 1 + 3 * corners, 3):
            agent.length = max(agent.length, 2 * abs(wire.f32[corner]))
            agent.width = max(agent.width, 2 * abs(wire.f32[corner + 1]))
    return dimensions + 24

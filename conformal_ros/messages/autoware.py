"""Autoware's PredictedObjects, decoded from its bytes in one kernel.

rclpy takes a hundred times longer to build such a message than the engine takes to bound it.
Every length is checked against the bytes that remain before anything is read.
"""

import math
import struct
from typing import NamedTuple

import numpy as np

from conformal_ros.config.settings import Settings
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
    too_many,
)
from conformal_ros.errors import InputError
from conformal_ros.jit import Array, Record, inlined, kernel
from conformal_ros.messages.cdr import PREFIX, Wire, aligned, cut_short, read_header, wire_of
from conformal_ros.messages.definition import Definitions
from conformal_ros.messages.geometry import (
    Locate,
    in_own_frame,
    placed_point,
    placed_yaw,
    quaternion_of,
)

BOUNDING_BOX, CYLINDER, POLYGON = range(3)
POSE_BYTES, POSE_WITH_COVARIANCE, TWIST_WITH_COVARIANCE = 7 * 8, 43 * 8, 42 * 8  # bytes
_CUT_SHORT, _TOO_MANY_MODES = -1, -2


class Decoded(NamedTuple):
    agents: Array
    paths: Array
    points: Array
    offsets: Array  # (agents, 4) of the object, its pose, its shape and the shape's dimensions


class ObjectsReader:
    """Keeps each path up to its first pose at or past the horizon."""

    def __init__(
        self, definitions: Definitions, type_name: str, topic: str, settings: Settings
    ) -> None:
        self._horizon = settings.horizon

    def __call__(self, raw: bytes, locate: Locate) -> Frame:
        return decode_objects(raw, locate, self._horizon)[0]


def decode_objects(
    raw: bytes, locate: Locate = in_own_frame, horizon: float = math.inf
) -> tuple[Frame, Array]:
    """The frame, and the offsets of `Decoded`."""
    stamp, frame_id, at = read_header(raw)
    at = aligned(at, 4)
    if PREFIX + at + 4 > len(raw):
        raise cut_short(raw)
    (count,) = struct.unpack_from("<I", raw, PREFIX + at)
    if count * POSE_WITH_COVARIANCE > len(raw):
        raise cut_short(raw)
    if count > MAX_AGENTS:
        raise too_many("agents", count, MAX_AGENTS)
    placement = locate(stamp, frame_id)
    out = Decoded(
        np.empty(count, AGENT),
        np.empty(count * MAX_MODES, PATH),
        np.empty((len(raw) // POSE_BYTES, 4)),
        np.empty((count, 4), np.int64),
    )
    end, paths, points = _read_all(
        np.frombuffer(raw, np.uint8), at + 4, placement.pose, horizon, out
    )
    if end == _TOO_MANY_MODES:
        raise InputError(f"an agent has more than {MAX_MODES} modes, the limit", "too large")
    if end < 0 or len(raw) - PREFIX - end > 7:  # more than padding is left: it is not our layout
        raise cut_short(raw)
    stamp, frame_id, pose = placement
    sent = None
    if len(pose):
        numbers = np.frombuffer(raw, "<f8", (len(raw) - PREFIX) // 8, PREFIX)
        sent = numbers[out.offsets[:, 1:2] // 8 + np.arange(3)]
    frame = Frame(stamp, frame_id, out.agents, out.paths[:paths], out.points[:points], sent=sent)
    return frame, out.offsets


@kernel
def _read_all(
    raw: Array, at: int, frame: Array, horizon: float, out: Decoded
) -> tuple[int, int, int]:
    """The offset after the last object, or an error, and the counts of paths and points."""
    wire, paths, points = wire_of(raw), 0, 0
    for i in range(len(out.agents)):
        agent = out.agents[i]
        out.offsets[i, 0] = at
        at = _read_identity(wire, at, agent)
        out.offsets[i, 1] = aligned(at, 8)
        if at >= 0:
            at = _read_motion(wire, at, frame, agent)
        if at < 0:
            return at, 0, 0
        modes = _count(wire, at, 16)
        if modes < 0 or modes > MAX_MODES:
            return _CUT_SHORT if modes < 0 else _TOO_MANY_MODES, 0, 0
        agent.first_path, agent.paths, at = paths, modes, at + 4
        for _ in range(modes):
            out.paths[paths].first_point = points
            at = _read_path(wire, at, frame, horizon, out.paths[paths], out.points)
            if at < 0:
                return at, 0, 0
            points += out.paths[paths].points
            paths += 1
        at = _read_shape(wire, at, agent, out.offsets[i, 2:])
        if at < 0:
            return at, 0, 0
    return at, paths, points


@inlined
def _count(wire: Wire, at: int, element_size: int) -> int:
    """The length of the sequence at an aligned offset, if that many elements can follow."""
    if at + 4 > len(wire.u8):
        return _CUT_SHORT
    count: int = wire.u32[at >> 2] + 0  # widened to a signed 64-bit integer
    return count if at + 4 + count * element_size <= len(wire.u8) else _CUT_SHORT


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
def _read_motion(wire: Wire, at: int, frame: Array, agent: Record) -> int:
    """The pose, the twist, which is in the object's frame, and the acceleration."""
    pose = aligned(at, 8)
    twist = pose + POSE_WITH_COVARIANCE
    end = twist + 2 * TWIST_WITH_COVARIANCE
    if end > len(wire.u8):
        return _CUT_SHORT
    agent.x, agent.y = placed_point(frame, wire.f64, pose >> 3)
    agent.yaw, agent.observed = placed_yaw(frame, quaternion_of(wire.f64, (pose >> 3) + 3)), 1
    yaw = 0.0 if math.isnan(agent.yaw) else agent.yaw
    cos, sin = math.cos(yaw), math.sin(yaw)
    forward, left = wire.f64[twist >> 3], wire.f64[(twist >> 3) + 1]
    agent.vx, agent.vy = cos * forward - sin * left, sin * forward + cos * left
    return end


@inlined
def _read_path(
    wire: Wire, at: int, frame: Array, horizon: float, path: Record, points: Array
) -> int:
    poses = _count(wire, at, POSE_BYTES)
    first = aligned(at + 4, 8) if poses > 0 else at + 4
    tail = first + poses * POSE_BYTES  # time_step and confidence
    if poses < 0 or tail + 12 > len(wire.u8):
        return _CUT_SHORT
    time_step = np.int32(wire.u32[tail >> 2]) + wire.u32[(tail >> 2) + 1] * 1e-9
    path.probability = wire.f32[(tail >> 2) + 2]
    path.points = kept = min(poses, 2)
    while kept < poses and (kept - 1) * time_step < horizon:
        path.points = kept = kept + 1
    f64, row = wire.f64[first >> 3 : tail >> 3], np.uint64(path.first_point)
    for k in range(kept):
        point = points[row + np.uint64(k)]
        point[T], point[YAW] = k * time_step, placed_yaw(frame, quaternion_of(f64, 7 * k + 3))
        point[X], point[Y] = placed_point(frame, f64, 7 * k)
    return tail + 12


@inlined
def _read_shape(wire: Wire, at: int, agent: Record, offsets: Array) -> int:
    footprint = aligned(at + 1, 4)
    corners = _count(wire, footprint, 12)
    dimensions = aligned(footprint + 4 + 12 * corners, 8)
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

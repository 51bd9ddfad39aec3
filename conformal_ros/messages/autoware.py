"""Autoware's PredictedObjects, decoded from its bytes in one kernel. Only this knows their layout.

rclpy takes a hundred times longer to build such a message than the engine takes to bound it.
Every length is checked against the bytes that remain before anything is read.
"""

import math
import struct
from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.frame import AGENT, PATH, YAW, Frame, T, X, Y
from conformal_ros.core.data.records import blank
from conformal_ros.jit import Array, Arrays, Record, inlined, kernel
from conformal_ros.messages.cdr import PREFIX, Wire, aligned, cut_short, read_header, wire_of
from conformal_ros.messages.geometry import (
    Locate,
    in_own_frame,
    placed_point,
    placed_yaw,
    quaternion_of,
)

BOUNDING_BOX, CYLINDER, POLYGON = range(3)
POSE_BYTES = 7 * 8
_POSE_WITH_COVARIANCE, _TWIST_WITH_COVARIANCE, _EMPTY_PATH = 43 * 8, 42 * 8, 16  # bytes
_CUT_SHORT = -1

# Where an object's parts are, in bytes after the message's prefix.
PARTS = np.dtype(
    [
        ("start", "i8"),
        ("classes_end", "i8"),  # padding follows, up to the pose
        ("pose", "i8"),
        ("shape", "i8"),  # its type
        ("footprint", "i8"),  # x, y and z of each corner, after their number
        ("corners", "i8"),  # how many; 0 unless the shape is a polygon, and they are finite
        ("dimensions", "i8"),
        ("end", "i8"),
    ]
)


class Objects(NamedTuple):
    """A message, and where everything is in it."""

    frame: Frame
    raw: bytes
    first: int  # the offset of the first object, which follows their number
    parts: Array  # (agents,) PARTS
    path_spans: Array  # (paths, 2): the offsets between which each path has its poses


def decode_objects(raw: bytes, locate: Locate = in_own_frame, horizon: float = math.inf) -> Objects:
    """The frame has each path up to its first pose at or past the horizon."""
    stamp, frame_id, at = read_header(raw)
    first = aligned(at, 4) + 4
    if PREFIX + first > len(raw):
        raise cut_short(raw)
    (count,) = struct.unpack_from("<I", raw, PREFIX + first - 4)
    if count * _POSE_WITH_COVARIANCE > len(raw):
        raise cut_short(raw)
    stamp, frame_id, pose = locate(stamp, frame_id)
    agents, parts, most = blank(count, AGENT), blank(count, PARTS), len(raw) // _EMPTY_PATH
    paths, spans = blank(most, PATH), np.empty((most, 2), np.int64)
    points = np.empty((len(raw) // POSE_BYTES, 4))
    out = agents, parts, paths, spans, points
    end, modes, poses = _read_all(np.frombuffer(raw, np.uint8), first, pose, horizon, out)
    if end < 0 or len(raw) - PREFIX - end > 7:  # more than padding is left: it is not our layout
        raise cut_short(raw)
    sent = None
    if len(pose):
        numbers = np.frombuffer(raw, "<f8", (len(raw) - PREFIX) // 8, PREFIX)
        sent = numbers[parts["pose"][:, None] // 8 + np.arange(3)]
    frame = Frame(stamp, frame_id, agents, paths[:modes], points[:poses], sent=sent)
    return Objects(frame, raw, first, parts, spans)


@inlined
def footprint_of(parts: Record) -> slice:
    """Where `Wire.f32` has x, y and z of each corner of an object's polygon."""
    return slice(parts["footprint"] >> 2, (parts["footprint"] >> 2) + 3 * parts["corners"])


@kernel
def _read_all(
    raw: Array, at: int, frame: Array, horizon: float, out: Arrays
) -> tuple[int, int, int]:
    """The offset after the last object, or an error, and the counts of paths and points."""
    (agents, all_parts, all_paths, spans, all_points), wire, paths, points = out, wire_of(raw), 0, 0
    for i in range(len(agents)):
        agent, parts = agents[i], all_parts[i]
        # The id, the probability of existence and the classes. Then the pose, the twist and the
        # acceleration, whose sizes are fixed.
        classes = _count(wire, at + 20, 8)
        parts.start, parts.classes_end = at, at + 24 + 8 * classes
        parts.pose = aligned(parts.classes_end, 8)
        at = parts.pose + _POSE_WITH_COVARIANCE + 2 * _TWIST_WITH_COVARIANCE
        modes = _count(wire, at, _EMPTY_PATH)
        if classes < 0 or modes < 0:
            return _CUT_SHORT, 0, 0
        _read_identity(wire, parts, agent)
        _read_motion(wire, parts.pose, frame, agent)
        agent.first_path, agent.paths, at = paths, modes, at + 4
        for _ in range(modes):
            poses = _count(wire, at, POSE_BYTES)
            first = aligned(at + 4, 8) if poses > 0 else at + 4
            tail = first + poses * POSE_BYTES  # time_step and confidence
            at = tail + 12
            if poses < 0 or at > len(wire.u8):
                return _CUT_SHORT, 0, 0
            path, spans[paths, 0], spans[paths, 1] = all_paths[paths], first, tail
            path.first_point, path.probability = points, wire.f32[(tail >> 2) + 2]
            path.points = _read_poses(wire, first, tail, frame, horizon, all_points[points:])
            paths, points = paths + 1, points + path.points
        parts.shape, parts.footprint = at, at + 8
        corners = _count(wire, at + 4, 12)
        parts.dimensions = aligned(parts.footprint + 12 * corners, 8)
        parts.end = at = parts.dimensions + 24
        if corners < 0 or at > len(wire.u8):
            return _CUT_SHORT, 0, 0
        parts.corners = corners if wire.u8[parts.shape] == POLYGON else 0
        _read_shape(wire, parts, agent)
    return at, paths, points


@inlined
def _count(wire: Wire, at: int, element_size: int) -> int:
    """The length of the sequence at an aligned offset, if that many elements can follow."""
    if at + 4 > len(wire.u8):
        return _CUT_SHORT
    count: int = wire.u32[at >> 2] + 0  # widened to a signed 64-bit integer
    return count if at + 4 + count * element_size <= len(wire.u8) else _CUT_SHORT


@inlined
def _read_identity(wire: Wire, parts: Record, agent: Record) -> None:
    words = wire.u32[parts.start >> 2 :]
    for half in range(2):
        agent.id[half] = np.uint64(words[2 * half]) | np.uint64(words[2 * half + 1]) << np.uint64(
            32
        )
    agent.label, best = 0, -math.inf
    for at in range(parts.start + 24, parts.classes_end, 8):
        probability = wire.f32[(at >> 2) + 1]
        if probability > best:
            agent.label, best = wire.u8[at], probability


@inlined
def _read_motion(wire: Wire, pose: int, frame: Array, agent: Record) -> None:
    """The pose, and the twist, which is in the object's frame."""
    agent.x, agent.y = placed_point(frame, wire.f64, pose >> 3)
    agent.yaw, agent.observed = placed_yaw(frame, quaternion_of(wire.f64, (pose >> 3) + 3)), 1
    yaw = 0.0 if math.isnan(agent.yaw) else agent.yaw
    cos, sin, twist = math.cos(yaw), math.sin(yaw), (pose + _POSE_WITH_COVARIANCE) >> 3
    forward, left = wire.f64[twist], wire.f64[twist + 1]
    agent.vx, agent.vy = cos * forward - sin * left, sin * forward + cos * left


@inlined
def _read_poses(
    wire: Wire, first: int, tail: int, frame: Array, horizon: float, points: Array
) -> int:
    """Returns how many were kept."""
    time_step = np.int32(wire.u32[tail >> 2]) + wire.u32[(tail >> 2) + 1] * 1e-9
    poses, f64 = (tail - first) // POSE_BYTES, wire.f64[first >> 3 : tail >> 3]
    kept = min(poses, 2)
    while kept < poses and (kept - 1) * time_step < horizon:
        kept += 1
    for k in range(kept):
        points[k, T], (points[k, X], points[k, Y]) = k * time_step, placed_point(frame, f64, 7 * k)
    for k in range(kept):
        points[k, YAW] = placed_yaw(frame, quaternion_of(f64, 7 * k + 3))
    return kept


@inlined
def _read_shape(wire: Wire, parts: Record, agent: Record) -> None:
    dimensions, footprint = wire.f64[parts.dimensions >> 3 :], wire.f32[footprint_of(parts)]
    agent.length, agent.width = (0.0, 0.0) if len(footprint) else (dimensions[0], dimensions[1])
    if wire.u8[parts.shape] == CYLINDER:
        agent.width = agent.length
    for k in range(0, len(footprint), 3):
        agent.length = max(agent.length, 2 * abs(footprint[k]))
        agent.width = max(agent.width, 2 * abs(footprint[k + 1]))
        if not math.isfinite(footprint[k] + footprint[k + 1]):
            parts.corners = 0

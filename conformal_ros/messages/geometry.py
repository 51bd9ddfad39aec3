"""Stamps and poses, from either rclpy's messages or rosbags'."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from conformal_ros.core.data.arrays import frame_from_columns
from conformal_ros.core.data.frame import Frame, agent_ids
from conformal_ros.core.data.method import SECOND

Message: TypeAlias = Any


def nanoseconds(time: Message) -> int:
    return int(time.sec) * SECOND + int(time.nanosec)


def planar(position: Message, q: Message) -> tuple[float, float, float]:
    """x, y and yaw, which is NaN for a zero quaternion."""
    cos, sin = q.w * q.w + q.x * q.x - q.y * q.y - q.z * q.z, 2 * (q.w * q.z + q.x * q.y)
    return position.x, position.y, math.atan2(sin, cos) if cos or sin else math.nan


def timed_poses(
    header: Message,
    names: Sequence[str],
    times: Sequence[float],
    poses: Sequence[Sequence[tuple[float, ...]]],
) -> Frame:
    """A frame from `poses[time][agent]`, each x, y, yaw and optionally vx, vy.

    If the times do not increase, as in a plan without timing, only the present means anything.
    """
    if (np.diff(times) <= 0).any():
        now = int(np.abs(times).argmin())
        times, poses = [times[now]], [poses[now]]
    table = np.array(poses, float).reshape(len(times) * len(names), -1 if names and times else 3)
    columns = dict(zip(("x", "y", "yaw", "vx", "vy"), table.T, strict=False))
    columns |= {"id": np.tile(agent_ids(names), (len(times), 1)), "t": np.repeat(times, len(names))}
    return frame_from_columns(nanoseconds(header.stamp), header.frame_id, columns)

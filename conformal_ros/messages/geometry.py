"""Poses in three dimensions, and how a message's are placed in the plane of the fixed frame.

A pose is seven numbers, as in ROS: x, y, z, and a quaternion's x, y, z, w.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from conformal_ros.core.data.geometry import direction
from conformal_ros.jit import Array, inlined

Message: TypeAlias = Any  # of rclpy or of rosbags
Vector: TypeAlias = tuple[float, float, float]
Quaternion: TypeAlias = tuple[float, float, float, float]
AXES = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
IN_PLACE = np.zeros(0)  # in place of the pose of a frame that is the fixed one


class Placement(NamedTuple):
    """When a message was measured, and where its frame then was."""

    stamp: int
    frame_id: str  # the fixed frame
    pose: Array = IN_PLACE  # of the message's frame in that one


class Locate(Protocol):
    def __call__(self, stamp: int | None, frame_id: str, whole: str = "", /) -> Placement:
        """From a header's stamp and frame. A message that has no header gives None and "".

        A part with a header of its own gives the fixed frame of the `whole` message.
        """


def in_own_frame(stamp: int | None, frame_id: str, whole: str = "") -> Placement:
    return Placement(stamp or 0, frame_id)


@inlined
def quaternion_of(numbers: Any, first: int) -> Quaternion:
    return numbers[first], numbers[first + 1], numbers[first + 2], numbers[first + 3]


@inlined
def multiplied(a: Quaternion, b: Quaternion) -> Quaternion:
    return (
        a[3] * b[0] + a[0] * b[3] + a[1] * b[2] - a[2] * b[1],
        a[3] * b[1] - a[0] * b[2] + a[1] * b[3] + a[2] * b[0],
        a[3] * b[2] + a[0] * b[1] - a[1] * b[0] + a[2] * b[3],
        a[3] * b[3] - a[0] * b[0] - a[1] * b[1] - a[2] * b[2],
    )


@inlined
def rotated(q: Quaternion, v: Vector) -> Vector:
    """By a unit quaternion."""
    x, y, z = (
        2 * (q[1] * v[2] - q[2] * v[1]),
        2 * (q[2] * v[0] - q[0] * v[2]),
        2 * (q[0] * v[1] - q[1] * v[0]),
    )
    return (
        v[0] + q[3] * x + q[1] * z - q[2] * y,
        v[1] + q[3] * y + q[2] * x - q[0] * z,
        v[2] + q[3] * z + q[0] * y - q[1] * x,
    )


def composed(a: Sequence[Any], b: Sequence[Any]) -> tuple[Any, ...]:
    """The pose `b`, which is given relative to `a`. Each number may also be an array."""
    turn = quaternion_of(a, 3)
    x, y, z = rotated(turn, (b[0], b[1], b[2]))
    return a[0] + x, a[1] + y, a[2] + z, *multiplied(turn, quaternion_of(b, 3))


def inverted(pose: Sequence[float]) -> tuple[float, ...]:
    back = -pose[3], -pose[4], -pose[5], pose[6]
    return *rotated(back, (-pose[0], -pose[1], -pose[2])), *back


@inlined
def placed_vector(frame: Array, v: Vector) -> Vector:
    return rotated(quaternion_of(frame, 3), v) if len(frame) else v


@inlined
def placed_point(frame: Array, numbers: Array, first: int) -> tuple[float, float]:
    """x and y in the fixed frame of the point at `numbers[first]`, given its `frame`'s pose."""
    if not len(frame):
        return numbers[first], numbers[first + 1]
    x, y, _ = placed_vector(frame, (numbers[first], numbers[first + 1], numbers[first + 2]))
    return frame[0] + x, frame[1] + y


@inlined
def placed_yaw(frame: Array, q: Quaternion) -> float:
    """The direction of a quaternion's x axis in the fixed plane; NaN for a zero quaternion."""
    x, y, z, w = multiplied(quaternion_of(frame, 3), q) if len(frame) else q
    cos, sin = w * w + x * x - y * y - z * z, 2 * (w * z + x * y)
    return direction(sin, cos) if 0 < abs(cos) + abs(sin) < math.inf else math.nan

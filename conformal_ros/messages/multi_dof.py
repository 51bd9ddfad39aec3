"""trajectory_msgs/MultiDOFJointTrajectory: each joint is an agent."""

import math

from conformal_ros.core.data.frame import MAX_AGENTS, Frame, too_many
from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.messages.geometry import Message, nanoseconds, planar, timed_poses


def read_trajectory(message: Message, name: str) -> Frame:
    agents = len(message.joint_names)
    if agents > MAX_AGENTS:
        raise too_many("agents", agents, MAX_AGENTS)
    counts = {len(point.transforms) for point in message.points} or {0}
    if counts != {agents}:
        raise InputError(
            f"{agents} joint_names need as many transforms in each point, "
            f"not {min(counts - {agents})}"
        )
    times = [nanoseconds(point.time_from_start) / SECOND for point in message.points]
    return timed_poses(message.header, message.joint_names, times, [*map(_poses, message.points)])


def _poses(point: Message) -> list[tuple[float, ...]]:
    poses = [planar(pose.translation, pose.rotation) for pose in point.transforms]
    if len(point.velocities) != len(poses):
        return [(*pose, math.nan, math.nan) for pose in poses]
    return [(*p, v.linear.x, v.linear.y) for p, v in zip(poses, point.velocities, strict=True)]

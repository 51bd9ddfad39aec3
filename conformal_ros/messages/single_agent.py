"""Messages about one agent, which goes by `name`: Path, Odometry and PoseStamped."""

import math

from conformal_ros.core.data.frame import Frame
from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.messages.geometry import Message, nanoseconds, planar, timed_poses


def read_path(message: Message, name: str) -> Frame:
    frame_id, stamp = message.header.frame_id, nanoseconds(message.header.stamp)
    frames = {pose.header.frame_id.lstrip("/") for pose in message.poses}
    if others := frames - {"", frame_id.lstrip("/")}:
        raise InputError(f"a path in '{frame_id}' has poses in '{min(others)}'", "frame")
    if not message.poses:  # the agent is still there, wherever it was last seen
        return timed_poses(message.header, [name], [math.nan], [[(math.nan,) * 3]])
    stamps = [nanoseconds(pose.header.stamp) for pose in message.poses]
    times = [(at - stamp) / SECOND if any(stamps) else 0.0 for at in stamps]
    poses = [[planar(pose.pose.position, pose.pose.orientation)] for pose in message.poses]
    return timed_poses(message.header, [name], times, poses)


def read_odometry(message: Message, name: str) -> Frame:
    return _one_pose(message.header, message.child_frame_id or name, message.pose.pose)


def read_pose(message: Message, name: str) -> Frame:
    return _one_pose(message.header, name, message.pose)


def _one_pose(header: Message, name: str, pose: Message) -> Frame:
    return timed_poses(header, [name], [0.0], [[planar(pose.position, pose.orientation)]])

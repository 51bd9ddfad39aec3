"""The ego's own plan: Autoware's and Nav2's Trajectory, and nav_msgs/Path with times or without."""

from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.jit import Array
from conformal_ros.messages.decoder import Decoder, header_of
from conformal_ros.messages.definition import Definitions
from conformal_ros.messages.readers import NAV_PATH

_AUTOWARE = "points.pose", "points.longitudinal_velocity_mps"  # it does not fill in the times
PLAN_TYPES = {
    "autoware_planning_msgs/msg/Trajectory": _AUTOWARE,
    "autoware_auto_planning_msgs/msg/Trajectory": _AUTOWARE,
    "nav2_msgs/msg/Trajectory": ("points.pose", "points.time_from_start"),
    NAV_PATH: ("poses.pose", "poses.header.stamp"),
}
_FASTEST = 100.0  # m/s. Some planners stamp each pose as they compute it, which is no timing


class Plan(NamedTuple):
    """Either `times` or `speeds` is empty."""

    stamp: int
    frame_id: str
    poses: Array  # (points, 7)
    times: Array  # (points,) seconds after the stamp
    speeds: Array  # (points,) m/s, negative in reverse


class PlanReader:
    """A plan without times or speeds is driven at `speed`."""

    def __init__(self, definitions: Definitions, type_name: str, speed: float) -> None:
        if type_name not in PLAN_TYPES:
            raise InputError(
                f"'plan_topic' is a {type_name}; use one of {', '.join(PLAN_TYPES)}", "type"
            )
        self._type, self._speed = type_name, speed
        self._decoder = Decoder(definitions, type_name, ["header", *PLAN_TYPES[type_name]])

    def __call__(self, raw: bytes) -> Plan:
        header, poses, timing = self._decoder.read(raw).values()
        (stamp, frame_id), none = header_of(raw, header), np.zeros(0)
        if not len(poses) or not np.isfinite(poses.sum() + timing.sum()):
            raise InputError("a plan needs at least one pose, and finite numbers", "plan")
        frame_id, poses = frame_id.lstrip("/"), poses.reshape(-1, 7).copy()
        if PLAN_TYPES[self._type] is _AUTOWARE:
            return Plan(stamp, frame_id, poses, none, timing.copy())

        times = timing[::2] - timing[0] + (timing[1::2] - timing[1]) / SECOND
        length = np.hypot(*np.diff(poses[:, :2], axis=0).T).sum()
        if length <= _FASTEST * times[-1] and (times[1:] >= times[:-1]).all():
            first = int(timing[0]) * SECOND + int(timing[1])
            if self._type == NAV_PATH:  # its times are absolute, if they are given
                stamp = stamp or first
                first = first - stamp if first else 0
            if not length or times[-1] + first / SECOND > 0:  # or they are on another clock
                return Plan(stamp, frame_id, poses, times + first / SECOND, none)
        if not self._speed:
            raise InputError("the plan has no times: set 'robot_speed' to drive it at", "plan")
        if not poses[:-1, 5].any():  # a grid planner gives a heading only to the goal
            poses[:, 3:] = 0
        return Plan(stamp, frame_id, poses, none, np.full(len(poses), self._speed))

"""MultiDOFJointTrajectory and Path: each agent has one path, and all share its times."""

import math

import numpy as np

from conformal_ros.core.data.arrays import AT_STAMP, check_leads
from conformal_ros.core.data.frame import AGENT, PATH, YAW, Frame, T, X, Y, agent_ids
from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.jit import Array, kernel
from conformal_ros.messages.decoder import Decoder, header_of, text_of, texts
from conformal_ros.messages.definition import Definitions
from conformal_ros.messages.geometry import (
    Locate,
    Placement,
    placed_point,
    placed_vector,
    placed_yaw,
    quaternion_of,
)

TRAJECTORY = "trajectory_msgs/msg/MultiDOFJointTrajectory"


class TrajectoryReader:
    """trajectory_msgs/MultiDOFJointTrajectory: each joint is an agent."""

    def __init__(self, definitions: Definitions) -> None:
        points = ("transforms", "transforms#", "velocities", "velocities#", "time_from_start")
        paths = ["header", "joint_names", *(f"points.{name}" for name in points)]
        self._decoder = Decoder(definitions, TRAJECTORY, paths)

    def __call__(self, raw: bytes, locate: Locate) -> Frame:
        header, names, poses, counts, twists, twist_counts, times = self._decoder.read(raw).values()
        agents = len(names) // 2
        if wrong := (set(counts.tolist()) or {0}) - {agents}:
            raise InputError(
                f"{agents} joint_names need as many transforms in each point, not {min(wrong):.0f}"
            )
        leads, velocities = times[::2] + times[1::2] / SECOND, twists[:0]
        if agents and twist_counts[now := int(abs(leads).argmin())] == agents:
            velocities = twists[6 * int(twist_counts[:now].sum()) :]
        placement = locate(*header_of(raw, header))
        return _frame(placement, agent_ids(texts(raw, names)), leads, poses, velocities)


class PathReader:
    """nav_msgs/Path: one agent, which goes by the topic's name. Each pose has its own stamp."""

    def __init__(self, definitions: Definitions, type_name: str, topic: str) -> None:
        paths = ["header", "poses.header.stamp", "poses.header.frame_id", "poses.pose"]
        self._decoder, self._id = Decoder(definitions, type_name, paths), agent_ids([topic])

    def __call__(self, raw: bytes, locate: Locate) -> Frame:
        header, stamps, frames, poses = self._decoder.read(raw).values()
        stamp, frame_id = header_of(raw, header)
        named = {(text_of(name) or frame_id).lstrip("/") for name in set(texts(raw, frames))}
        if len(named) > 1:
            raise InputError(f"a path has poses in '{min(named)}' and '{max(named)}'", "frame")
        frame_id = min(named - {frame_id.lstrip("/")}, default=frame_id)
        leads = stamps[::2] - header[0] + (stamps[1::2] - header[1]) / SECOND
        if not len(poses):  # the agent is still there, wherever it was last seen
            leads, poses = np.full(1, np.nan), np.full(7, np.nan)
        elif not np.count_nonzero(stamps):
            leads[:] = 0
        return _frame(locate(stamp, frame_id), self._id, leads, poses, poses[:0])


def _frame(placement: Placement, ids: Array, leads: Array, poses: Array, twists: Array) -> Frame:
    """`poses` has seven numbers for each time and agent; `twists` has six for each agent, or none.

    If the times do not increase, as in a plan without timing, only the present means anything.
    """
    now, remark = int(abs(leads).argmin()) if len(leads) else 0, ""
    tracks_only = len(leads) == 1 and not leads[0]
    if np.count_nonzero(leads[1:] <= leads[:-1]):
        leads, poses, now = leads[now : now + 1], poses[7 * len(ids) * now :], 0
        remark = "the poses have no increasing stamps, so only the present one is used"
    check_leads(leads, "the time after the header's stamp")
    agents, paths = np.empty(len(ids), AGENT), np.empty(len(ids), PATH)
    agents["id"], points = ids.view("<u8"), np.empty((len(ids) * len(leads), 4))
    _fill(leads, now, poses, twists, placement.pose, agents, paths, points)
    stamp, frame_id, pose = placement
    sent = poses.reshape(-1, 7)[now * len(ids) :][: len(ids), :3].copy() if len(pose) else None
    return Frame(stamp, frame_id, agents, paths, points, None, None, tracks_only, remark, sent)


@kernel
def _fill(
    leads: Array,
    now: int,
    poses: Array,
    twists: Array,
    frame: Array,
    agents: Array,
    paths: Array,
    points: Array,
) -> None:
    for i in range(len(agents)):
        agent, path, first = agents[i], paths[i], i * len(leads)
        path.first_point, path.points, path.probability = first, len(leads), 1.0
        for k in range(len(leads)):
            point, pose = points[first + k], 7 * (k * len(agents) + i)
            point[T], point[YAW] = leads[k], placed_yaw(frame, quaternion_of(poses, pose + 3))
            point[X], point[Y] = placed_point(frame, poses, pose)
        present = points[first + now]
        agent.x, agent.y, agent.yaw = present[X], present[Y], present[YAW]
        agent.observed, agent.label = abs(leads[now]) <= AT_STAMP, 0
        agent.first_path, agent.paths = i, 1
        agent.vx = agent.vy = agent.length = agent.width = math.nan
        if len(twists):
            linear = twists[6 * i], twists[6 * i + 1], twists[6 * i + 2]
            agent.vx, agent.vy, _ = placed_vector(frame, linear)

"""The rig's side of every topic and service."""

import array
import math
import time
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import rclpy
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped, TransformStamped, Twist
from nav_msgs.msg import OccupancyGrid, Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan, PointCloud2
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from conformal_nav2.robot import BEAMS, RANGE, Robot, distance_to_walls
from conformal_nav2.scenes import PERSON, Crossing
from conformal_nav2.stack import PATIENCE
from conformal_ros import prediction_cloud
from conformal_ros.jit import Array

_CELL, _BORDER = 0.05, 4 + 4j  # of the map, which reaches this far beyond the start and the goal


def _header(nanoseconds: int, frame: str) -> Header:
    return Header(stamp=Time(sec=nanoseconds // 10**9, nanosec=nanoseconds % 10**9), frame_id=frame)


def pose(place: complex, yaw: float) -> PoseStamped:
    message = PoseStamped(header=_header(0, "map"))
    message.pose.position.x, message.pose.position.y = float(place.real), float(place.imag)
    message.pose.orientation.z, message.pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
    return message


def tracks(ids: Array, places: Array) -> dict[str, Any]:
    """What the tracker says, as `prediction_cloud` takes it."""
    return {
        "ids": ids.tolist(),
        "positions": places.view(float).reshape(-1, 2),
        "labels": ["pedestrian"] * len(ids),
        "sizes": np.full((len(ids), 2), 2 * PERSON),
    }


class Link:
    def __init__(self) -> None:
        self.node, self._executor = (
            rclpy.create_node("rig", start_parameter_services=False),
            SingleThreadedExecutor(),
        )
        self._executor.add_node(self.node)
        self._clients: dict[str, Any] = {}
        make, latched = (
            self.node.create_publisher,
            QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL),
        )
        self._clock, self._tf = make(Clock, "/clock", 1), make(TFMessage, "/tf", 10)
        self._odom, self._scan = make(Odometry, "/odom", 1), make(LaserScan, "/scan", 1)
        self._map = make(OccupancyGrid, "/map", latched)
        self._tracks = make(PointCloud2, "/people/tracks", 1)
        fixed = TransformStamped(header=_header(0, "map"), child_frame_id="odom")
        site = TransformStamped(
            header=_header(0, "map"), child_frame_id="site"
        )  # another fixed one
        site.transform.translation.x, site.transform.rotation = 100.0, pose(0, 2.0).pose.orientation
        make(TFMessage, "/tf_static", latched).publish(TFMessage(transforms=[fixed, site]))
        self._moving = TFMessage(transforms=[TransformStamped(child_frame_id="base_link")])
        self._odometry = Odometry(child_frame_id="base_link")
        self.commands: list[Twist] = []
        self.table: bytes | None = None  # the latest regions
        self.node.create_subscription(Twist, "/cmd_vel", self.commands.append, 10)
        self.node.create_subscription(
            PointCloud2, "/conformal/regions", self._take_table, 1, raw=True
        )

    def _take_table(self, raw: bytes) -> None:
        self.table = raw

    def spin(self, seconds: float) -> None:
        self._executor.spin_once(seconds)

    def wait(
        self, done: Callable[[], object], meanwhile: Callable[[], None] = lambda: None
    ) -> None:
        deadline = time.monotonic() + PATIENCE
        while not done():
            if time.monotonic() > deadline:
                raise TimeoutError("no answer; see the logs")
            meanwhile()
            self.spin(0.02)

    def request(self, name: str, kind: Any, **fields: Any) -> Any:
        """The future of a service's answer."""
        if name not in self._clients:
            self._clients[name] = self.node.create_client(kind, name)
            self.wait(self._clients[name].service_is_ready)
        return self._clients[name].call_async(kind.Request(**fields))

    def call(self, name: str, kind: Any, **fields: Any) -> Any:
        self.wait((future := self.request(name, kind, **fields)).done)
        return future.result()

    def send_goal(self, name: str, action: Any, **fields: Any) -> Any:
        """The future of an action's result. An ActionClient would also decode all the feedback."""
        key = action.Impl.SendGoalService.Request().goal_id
        key.uuid = list(uuid.uuid4().bytes)
        goal = action.Goal(**fields)
        self.call(f"{name}/_action/send_goal", action.Impl.SendGoalService, goal_id=key, goal=goal)
        return self.request(f"{name}/_action/get_result", action.Impl.GetResultService, goal_id=key)

    def show_robot(self, now: int, robot: Robot) -> None:
        (link,), odometry = self._moving.transforms, self._odometry
        link.header = odometry.header = _header(now, "odom")
        place, turn = odometry.pose.pose.position, odometry.pose.pose.orientation
        link.transform.translation.x = place.x = float(robot.place.real)
        link.transform.translation.y = place.y = float(robot.place.imag)
        turn.z, turn.w, link.transform.rotation = (
            math.sin(robot.yaw / 2),
            math.cos(robot.yaw / 2),
            turn,
        )
        odometry.twist.twist.linear.x, odometry.twist.twist.angular.z = robot.speed, robot.turn
        self._clock.publish(Clock(clock=link.header.stamp))
        self._tf.publish(self._moving)
        self._odom.publish(odometry)

    def show_scan(self, stamp: int, ranges: Array) -> None:
        scan = LaserScan(
            header=_header(stamp, "base_link"), range_max=RANGE, angle_increment=math.tau / BEAMS
        )
        scan.angle_max, scan.ranges = (
            math.tau - scan.angle_increment,
            array.array("f", ranges.tolist()),
        )
        self._scan.publish(scan)

    def show_tracks(self, now: int, ids: Array, places: Array) -> None:
        self._tracks.publish(prediction_cloud(_header(now, "odom"), **tracks(ids, places)))

    def show_map(self, crossing: Crossing) -> None:
        ends = np.array([crossing.start, crossing.goal])
        low, high = (complex(f(ends.real), f(ends.imag)) for f in (min, max))
        low, high = low - _BORDER, high + _BORDER
        centres = (
            np.arange(low.real, high.real, _CELL)
            + 1j * np.arange(low.imag, high.imag, _CELL)[:, None]
        )
        cells = np.int8(100) * (distance_to_walls(centres, crossing.walls) <= _CELL / 2 + 1e-9)
        grid = OccupancyGrid(header=_header(0, "map"), data=array.array("b", cells.tobytes()))
        grid.info.resolution, (grid.info.height, grid.info.width) = _CELL, cells.shape
        grid.info.origin = pose(low - _CELL * (0.5 + 0.5j), 0).pose
        self._map.publish(grid)

"""A small planner: the fastest straight line towards the goal that stays out of the regions."""

import numpy as np
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2

from conformal_ros import Ego, NoRegionsError, RegionReader

ROBOT = Ego(radius=0.3)
TOP_SPEED = 1.2  # m/s, in any direction
TURNS = np.exp(2j * np.pi * np.arange(16) / 16)
OPTIONS = np.concatenate([[0], TOP_SPEED * TURNS, TOP_SPEED / 2 * TURNS])  # relative to the goal


def choose_velocity(
    reader: RegionReader, place: complex, goal: complex, now: float, look_ahead: float
) -> complex | None:
    """Places and velocities are x + iy. None means that even standing still is not clear."""
    leads = np.linspace(0, look_ahead, round(look_ahead / 0.2) + 1)[1:]
    velocities = OPTIONS * (goal - place) / abs(goal - place)
    paths = place + velocities[:, None] * leads
    poses = np.stack([paths.real, paths.imag, np.zeros(paths.shape)], axis=-1)
    clear = (reader.clearance(poses, now + leads, now, ROBOT).distance > 0).all(axis=1)
    if not clear.any():
        return None
    return complex(velocities[clear][OPTIONS[clear].real.argmax()])


class CrowdPlanner(Node):
    """Answers each odometry message with a velocity, for a robot that never turns its body."""

    def __init__(self, goal: complex, look_ahead: float = 1.2) -> None:
        super().__init__("crowd_planner")
        self.goal, self.look_ahead = goal, look_ahead
        self.reader = RegionReader(max_age=0.3)
        self.commands = self.create_publisher(Twist, "cmd_vel", 1)
        self.create_subscription(PointCloud2, "conformal/regions", self.reader.update, 1)
        self.create_subscription(Odometry, "odom", self.plan, 1)

    def plan(self, odometry: Odometry) -> None:
        position, stamp = odometry.pose.pose.position, odometry.header.stamp
        place, now = complex(position.x, position.y), stamp.sec + stamp.nanosec * 1e-9
        velocity = None
        if abs(self.goal - place) > 0.3:
            try:
                velocity = choose_velocity(self.reader, place, self.goal, now, self.look_ahead)
            except NoRegionsError as error:
                self.get_logger().warning(f"stopping: {error}", throttle_duration_sec=5)
        command = Twist()
        command.linear.x, command.linear.y = (velocity or 0j).real, (velocity or 0j).imag
        self.commands.publish(command)

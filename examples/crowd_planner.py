"""A small sampling planner: it weighs delay against risk, so it always has a best move.

Places and velocities are complex numbers, x + iy.
"""

from collections.abc import Callable

import numpy as np
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2

from conformal_ros import Ego, NoRegionsError, RegionReader

ROBOT = Ego(radius=0.3)
TOP_SPEED, ACCELERATION = 1.2, 1.5  # m/s and m/s², in any direction
ARRIVED = 0.5  # metres from the goal
WEIGHT = 20.0  # seconds of delay that are as bad as one unit of risk
LEADS = np.array([0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.6, 2.0, 2.4])
TURNS = np.exp(2j * np.pi * np.arange(16) / 16)
OPTIONS = np.concatenate(
    [[0], TOP_SPEED * TURNS, TOP_SPEED / 2 * TURNS[::2]]
)  # from the goal's way


def advance(
    velocity: np.ndarray, target: np.ndarray, seconds: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """The way travelled and the velocity reached, while accelerating towards a target velocity."""
    needed = abs(target - velocity) / ACCELERATION + 1e-9
    acceleration, ramp = (target - velocity) / needed, np.minimum(seconds, needed)
    way = velocity * seconds + acceleration * (ramp * (seconds - ramp / 2))
    return way, velocity + acceleration * ramp


def candidates(
    place: np.ndarray, velocity: np.ndarray, goal: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Target velocities, their poses at LEADS and their delays, each (options, robots, ...)."""
    towards = (goal - place) / abs(goal - place)
    targets = OPTIONS[:, None] * towards
    ways = advance(velocity[:, None], targets[..., None], LEADS)[0]
    poses = np.zeros((*ways.shape, 3))
    poses[..., 0], poses[..., 1] = ways.real + place.real[:, None], ways.imag + place.imag[:, None]
    return targets, poses, LEADS[-1] - (ways[..., -1] / towards).real / TOP_SPEED


def choose_target(
    risk: Callable[[np.ndarray], np.ndarray],
    place: np.ndarray,
    velocity: np.ndarray,
    goal: np.ndarray,
    weight: np.ndarray | float = WEIGHT,
) -> np.ndarray:
    """The velocity that each of several robots should reach for. `risk` rates poses at LEADS."""
    targets, poses, delays = candidates(place, velocity, goal)
    costs = delays + weight * risk(poses.reshape(-1, len(LEADS), 3)).reshape(delays.shape)
    return targets[costs.argmin(axis=0), np.arange(len(place))]


class CrowdPlanner(Node):
    """Answers each odometry message with a velocity, for a robot that never turns its body."""

    def __init__(self, goal: complex, period: float = 0.1) -> None:
        super().__init__("crowd_planner")
        self.goal, self.period, self.reader = np.array([goal]), period, RegionReader()
        self.commands = self.create_publisher(Twist, "cmd_vel", 1)
        self.create_subscription(PointCloud2, "conformal/regions", self.reader.update, 1)
        self.create_subscription(Odometry, "odom", self.plan, 1)

    def plan(self, odometry: Odometry) -> None:
        stamp, states = (
            odometry.header.stamp,
            (odometry.pose.pose.position, odometry.twist.twist.linear),
        )
        place, velocity = (np.array([complex(state.x, state.y)]) for state in states)
        now, target = stamp.sec + stamp.nanosec * 1e-9, np.zeros(1, complex)

        def risk(poses: np.ndarray) -> np.ndarray:
            return self.reader.risk(poses, now + LEADS, now, ROBOT)

        try:
            if abs(self.goal - place) > ARRIVED:
                target = choose_target(risk, place, velocity, self.goal)
        except NoRegionsError as error:
            self.get_logger().warning(f"stopping: {error}", throttle_duration_sec=5)
        command, (wanted,) = Twist(), advance(velocity, target, self.period)[1]
        command.linear.x, command.linear.y = float(wanted.real), float(wanted.imag)
        self.commands.publish(command)

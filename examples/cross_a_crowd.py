"""Closed loop over DDS: generated pedestrians, the conformal node, the planner and a robot.

python examples/cross_a_crowd.py
"""

import numpy as np
from crowd_planner import ARRIVED, ROBOT, CrowdPlanner
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry

from conformal_ros import Settings
from conformal_ros.demo.drive import running_node
from conformal_ros.traffic.motion import RATE
from conformal_ros.traffic.scene import Predictor, scene_of
from conformal_ros.traffic.town import square
from conformal_ros.traffic.trackers import Tracker

START, GOAL = -10 + 0j, 10 + 0j
WARM_UP = 20 * RATE  # frames in which the robot only watches
PERSON = 0.3  # radius, in metres


def main() -> None:
    random, place, closest = np.random.default_rng(0), START, np.inf
    traffic = square(random, seconds=90)
    scene = scene_of(random, traffic, Tracker(), Predictor(), leads=np.arange(1, 7) / 2)
    with running_node(Settings(horizon=3)) as stage:
        planner, commands, velocity = CrowdPlanner(GOAL), [], Twist().linear
        stage.executor.add_node(planner)
        odometry = stage.node.create_publisher(Odometry, "odom", 1)
        stage.node.create_subscription(Twist, "cmd_vel", commands.append, 1)
        stage.wait(
            lambda: odometry.get_subscription_count() and stage.node.count_publishers("cmd_vel")
        )
        for frame in range(WARM_UP + 60 * RATE):
            header = stage.predict(scene, frame).header
            if frame < WARM_UP:
                continue
            message = Odometry(header=header)
            message.pose.pose.position.x, message.pose.pose.position.y = place.real, place.imag
            message.twist.twist.linear = velocity
            odometry.publish(message)
            stage.wait(lambda: commands)
            velocity = commands.pop().linear
            place += complex(velocity.x, velocity.y) / RATE
            closest = min(
                closest, abs(traffic.places[frame + 1] - place).min() - ROBOT.radius - PERSON
            )
            if abs(GOAL - place) <= ARRIVED:
                seconds = (frame + 1 - WARM_UP) / RATE
                print(f"Reached the goal in {seconds:.1f} s; the closest pass was {closest:.2f} m.")
                return
    raise SystemExit("The robot did not reach the goal within a minute.")


if __name__ == "__main__":
    main()

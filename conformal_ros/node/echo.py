"""`conformal-ros echo`: region tables as text, where `ros2 topic echo` would show bytes."""

import math
import sys
import time
from argparse import Namespace

import rclpy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import PointCloud2

from conformal_ros.config.settings import CLASSES
from conformal_ros.core.data.frame import agent_name
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import (
    FLAG_CAPPED,
    FLAG_CARRIED,
    FLAG_NO_PATH,
    FLAG_ROUND_BODY,
    FLAG_SETTING_OFF,
    STATUS_NAMES,
    Regions,
)
from conformal_ros.display.text_table import render
from conformal_ros.messages.cloud import read_regions

_NUMBERS = ("probability", "t", "x", "y", "yaw", "half_length", "half_width")
_FLAGS = {
    FLAG_NO_PATH: "no path",
    FLAG_CAPPED: "capped",
    FLAG_SETTING_OFF: "setting off",
    FLAG_CARRIED: "carried",
    FLAG_ROUND_BODY: "round",
}


def run(args: Namespace) -> int:
    rclpy.init(args=["echo", *args.ros_args], signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("conformal_echo")
    clouds: list[PointCloud2] = []
    try:
        node.create_subscription(PointCloud2, args.topic, clouds.append, 1)
        hint_at = time.monotonic() + 3
        while True:
            rclpy.spin_once(node, timeout_sec=0.2)
            if time.monotonic() > hint_at and not node.count_publishers(args.topic):
                print(f"Nobody publishes {args.topic}; waiting.", file=sys.stderr)
                hint_at = math.inf
            if clouds:
                print(describe(read_regions(clouds.pop())), end="\n\n", flush=True)
                if args.once:
                    return 0
    finally:
        node.destroy_node()
        rclpy.shutdown()


def describe(regions: Regions) -> str:
    table = [["id", "class", "mode", *_NUMBERS, "shape", "status", "flags"]]
    table += [
        [
            agent_name(row["id"]),
            CLASSES[row["label"]],
            str(row["mode"]),
            *(f"{row[name]:.2f}" for name in _NUMBERS),
            ("ellipse", "box")[row["shape"]],
            STATUS_NAMES[row["status"]],
            ", ".join(name for flag, name in _FLAGS.items() if row["flags"] & flag),
        ]
        for row in regions.rows
    ]
    title = f"stamp {regions.stamp / SECOND:.3f}, frame {regions.frame_id}"
    return f"{title}\n{render(table)}" if len(regions.rows) else f"{title}: no agents"

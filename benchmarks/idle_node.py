"""The reference of the live benchmarks: `python idle_node.py [REPLY_FILE TYPE TOPIC...]`.

It answers each message on those topics with the file's bytes, where the real node would answer.
Without arguments, it exits once it has a node.
"""

import contextlib
import importlib
from pathlib import Path

import numba  # noqa: F401 (its import time is part of the reference)
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.utilities import remove_ros_args
from sensor_msgs.msg import PointCloud2


def answer(node, reply_file, type_name, *topics):
    reply, (package, _, name) = Path(reply_file).read_bytes(), type_name.split("/")
    kind = getattr(importlib.import_module(f"{package}.msg"), name)
    for topic in topics:
        suffix = node.resolve_topic_name(topic) if len(topics) > 1 else ""
        publish = node.create_publisher(PointCloud2, f"~/regions{suffix}", 10).publish
        node.create_subscription(kind, topic, lambda _, p=publish: p(reply), 10, raw=True)
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    rclpy.init()
    node = rclpy.create_node("conformal")
    print("ready", flush=True)
    if arguments := remove_ros_args()[1:]:
        answer(node, *arguments)
    node.destroy_node()
    rclpy.try_shutdown()

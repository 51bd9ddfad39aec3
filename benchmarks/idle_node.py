"""The references of the live benchmark: `python idle_node.py [REPLY_FILE]`.

With a file, it answers each message with the file's bytes. Without, it exits once it has a node.
"""

import contextlib
import sys
from pathlib import Path

import numba  # noqa: F401 (its import time is part of the reference)
import rclpy
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import PointCloud2

if __name__ == "__main__":
    rclpy.init()
    node = rclpy.create_node("conformal")
    print("ready", flush=True)
    if Path(sys.argv[1]).is_file():
        from autoware_perception_msgs.msg import PredictedObjects

        reply = Path(sys.argv[1]).read_bytes()
        publisher = node.create_publisher(PointCloud2, "~/regions", 10)
        node.create_subscription(
            PredictedObjects, "objects", lambda _: publisher.publish(reply), 10, raw=True
        )
        with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
            rclpy.spin(node)
    node.destroy_node()
    rclpy.try_shutdown()

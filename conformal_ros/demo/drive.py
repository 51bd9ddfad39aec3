"""Start the node, and play traffic to it over DDS as fast as it answers."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.method import SECOND
from conformal_ros.demo.host import stay_on_this_host
from conformal_ros.demo.traffic import RATE, Traffic
from conformal_ros.errors import InputError
from conformal_ros.jit import Array
from conformal_ros.messages.cloud import prediction_cloud

_QUIET = ["--ros-args", "--log-level", "error"]
_REGIONS = "/conformal/regions"


class Stage:
    """A constant-velocity predictor and the simulated clock, facing a running node."""

    def __init__(self, process: "subprocess.Popen[bytes]", settings: Settings) -> None:
        self.node, self.executor = rclpy.create_node("conformal_demo"), SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self._process, self._leads = process, settings.step * np.arange(1, settings.steps + 1)
        self._answers: list[PointCloud2] = []
        self._clock = self.node.create_publisher(Clock, "/clock", 1)
        self._predictions = self.node.create_publisher(PointCloud2, "/predictions", 10)
        self.node.create_subscription(PointCloud2, _REGIONS, self._answers.append, 10)
        self.wait(self._predictions.get_subscription_count, seconds=600)
        self.wait(lambda: self.node.count_publishers(_REGIONS))
        time.sleep(0.5)  # for the node's side of the discovery

    def wait(self, done: Callable[[], object], seconds: float = 30) -> None:
        deadline = time.monotonic() + seconds
        while not done():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise InputError("the node does not answer; its own output above may say why")
            self.executor.spin_once(timeout_sec=0.05)

    def predict(self, traffic: Traffic, frame: int) -> PointCloud2:
        """Publish one frame's predictions, and return the node's answer."""
        ids, places, velocities = (column[frame] for column in traffic)
        header = Header(frame_id="map")
        header.stamp.sec, header.stamp.nanosec = divmod(SECOND + frame * SECOND // RATE, SECOND)
        paths = _xy(places[:, None] + velocities[:, None] * self._leads)
        labels = ["pedestrian"] * len(ids)
        self._clock.publish(Clock(clock=header.stamp))
        self._predictions.publish(
            prediction_cloud(header, ids, _xy(places), paths, self._leads, labels=labels)
        )
        self.wait(lambda: self._answers)
        return self._answers.pop()


@contextlib.contextmanager
def running_node(settings: Settings) -> Iterator[Stage]:
    """The node in a process of its own, with the given alpha and grid, confined to this host."""
    stay_on_this_host()
    values = {name: getattr(settings, name) for name in ("alpha", "horizon", "step")}
    values |= {"use_sim_time": True, "input_timeout": 30}
    flags = [word for name, value in values.items() for word in ("-p", f"{name}:={value}")]
    with subprocess.Popen(
        [sys.executable, "-m", "conformal_ros", "node", *_QUIET, *flags]
    ) as process:
        try:
            rclpy.init(args=_QUIET, signal_handler_options=SignalHandlerOptions.NO)
            yield Stage(process, settings)
        finally:
            process.terminate()
            rclpy.try_shutdown()


def _xy(points: Array) -> Array:
    return np.stack([points.real, points.imag], axis=-1)

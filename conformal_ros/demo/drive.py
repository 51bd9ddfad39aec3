"""Start the node, and play traffic to it over DDS as fast as it answers."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.method import SECOND
from conformal_ros.demo.host import stay_on_this_host
from conformal_ros.errors import InputError
from conformal_ros.messages.cloud import prediction_cloud
from conformal_ros.traffic.motion import RATE
from conformal_ros.traffic.scene import Scene

_QUIET = ["--ros-args", "--log-level", "error"]
_REGIONS = "/conformal/regions"


class Stage:
    """A predictor's topic and the simulated clock, facing a running node."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self.node, self.executor = rclpy.create_node("conformal_demo"), SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self._process = process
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

    def predict(self, scene: Scene, frame: int) -> PointCloud2:
        """Publish one frame's predictions, and return the node's answer."""
        arrays, details = scene.arrays(frame)
        header = Header(frame_id="map")
        header.stamp.sec, header.stamp.nanosec = divmod(SECOND + frame * SECOND // RATE, SECOND)
        self._clock.publish(Clock(clock=header.stamp))
        self._predictions.publish(prediction_cloud(header, *arrays, **details))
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
            yield Stage(process)
        finally:
            process.terminate()
            rclpy.try_shutdown()

"""The node in a process of its own, and a peer that talks to it over DDS."""

import os
import subprocess
import sys
import time
import uuid

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.srv import GetState
from rcl_interfaces.srv import GetParameterTypes, SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2

from conformal_ros.node.input_topic import message_class
from support.warm_node import WarmNode

NODE = [sys.executable, "-m", "conformal_ros", "node"]


class Rig:
    """Topics are relative to a namespace of the rig's own. `command` is how it starts a node.

    With None, that is forked from a warm process.
    """

    def __init__(self, folder, command=NODE):
        self._command = command
        self.namespace, self.folder = f"/rig_{uuid.uuid4().hex[:8]}", folder
        self.peer, self.executor = (
            rclpy.create_node("peer", namespace=self.namespace),
            SingleThreadedExecutor(),
        )
        self.executor.add_node(self.peer)
        self.process, self.statuses, self._clients = None, {}, {}
        self._clock = None
        self.tables = self.listen(PointCloud2, "conformal/regions")
        self._diagnostics = self.peer.create_subscription(
            DiagnosticArray, "/diagnostics", self._note, 10
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.stop()
        self.executor.shutdown()
        self.peer.destroy_node()

    def start(self, *arguments, command=None, env=None, **parameters):
        flags = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
        arguments = ["--ros-args", "-r", f"__ns:={self.namespace}", *arguments, *flags]
        if command := command or self._command:
            self.spawn([*command, *arguments], env)
        else:
            self._forget()
            self.process = WarmNode(arguments, env or {}, self.folder)

    def _forget(self):
        self.statuses.clear()
        self._clients.clear()
        self._clock = None
        (self.folder / "node.log").write_text("")

    def spawn(self, command, env=None):
        self._forget()
        with (self.folder / "node.log").open("w") as log:
            env = {**os.environ, **(env or {})}
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=env, cwd=self.folder
            )

    def stop(self, signal=2):
        """Returns the exit code."""
        self.process.send_signal(signal)
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()

    @property
    def log(self):
        return (self.folder / "node.log").read_text()

    def wait(self, condition, seconds=180, running=True):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, f"timed out; {self.statuses}\n{self.log}"
            if running:
                assert self.process.poll() is None or condition(), f"the node exited\n{self.log}"
            self.executor.spin_once(timeout_sec=0.005)
        return result

    def idle(self, seconds):
        deadline = time.monotonic() + seconds
        self.wait(lambda: time.monotonic() > deadline)

    def settle(self):
        """Wait until the node has discovered all of the peer's publishers and subscriptions.

        They are announced in order, so it has once it answers a client that is newer than them.
        """
        client = self.peer.create_client(GetParameterTypes, "conformal/get_parameter_types")
        self.wait(client.service_is_ready)
        calls = []
        while not any(call.done() for call in calls):  # the first can be lost
            calls.append(client.call_async(GetParameterTypes.Request()))
            again = time.monotonic() + 0.1
            self.wait(lambda again=again: calls[-1].done() or time.monotonic() > again)
            assert len(calls) < 1800, f"the node does not answer\n{self.log}"
        self.peer.destroy_client(client)

    def listen(self, kind, topic, raw=True, **qos):
        received = []
        self.peer.create_subscription(
            kind, topic, received.append, QoSProfile(depth=1000, **qos), raw=raw
        )
        return received

    def publisher(
        self, type_name, topic="predictions", answered_on="conformal/regions", wait=True, **qos
    ):
        """One that the node has subscribed to, unless `wait` is false."""
        kind = message_class(type_name)
        publisher = self.peer.create_publisher(kind, topic, QoSProfile(depth=100, **qos))
        if wait:
            self.wait(publisher.get_subscription_count)
            self.wait(lambda: self.peer.count_publishers(f"{self.namespace}/{answered_on}"))
            self.settle()
        return publisher

    def ask(self, publisher, raw, answers=None):
        """Publish, and return the answer."""
        answers = self.tables if answers is None else answers
        count = len(answers)
        publisher.publish(raw)
        self.wait(lambda: len(answers) > count, 30)
        return answers[-1]

    def tell(self, publisher, raw):
        """Publish what gets no answer, and wait for the node to take it in.

        Its executor serves inputs before services. One turn may see the call and not yet
        the message, so it takes a second call to be sure.
        """
        publisher.publish(raw)
        self.call(GetState, "get_state")
        self.call(GetState, "get_state")

    def call(self, kind, name, **request):
        if name not in self._clients:
            self._clients[name] = self.peer.create_client(kind, f"conformal/{name}")
            self.wait(self._clients[name].service_is_ready)
            self.settle()
        future = self._clients[name].call_async(kind.Request(**request))
        self.wait(future.done)
        return future.result()

    def set(self, name, value):
        parameter = Parameter(name, value=value).to_parameter_msg()
        return self.call(SetParameters, "set_parameters", parameters=[parameter]).results[0]

    def set_clock(self, seconds):
        self._clock = self._clock or self.publisher("rosgraph_msgs/msg/Clock", "clock")
        self.tell(self._clock, Clock(clock=Time(seconds=seconds).to_msg()))

    def status(self, name, level, text=""):
        """Wait for a diagnostic, and return its values."""

        def found():
            matches = [s for n, s in self.statuses.items() if n.startswith(name)]
            return [s for s in matches if s.level == bytes([level]) and text in s.message]

        return {value.key: value.value for value in self.wait(found, 90)[0].values}

    def _note(self, message):
        for status in message.status:
            if status.name.startswith(self.namespace[1:]):
                self.statuses[status.name.partition(": ")[2]] = status

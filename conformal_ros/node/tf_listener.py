"""Subscriptions to /tf and /tf_static, and the time that messages wait for them."""

import functools
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.messages.tf import TF_MESSAGE
from conformal_ros.node.input_topic import definitions, message_class
from conformal_ros.pipeline import Pipeline

_QOS = {
    "/tf": QoSProfile(depth=100, reliability=ReliabilityPolicy.RELIABLE),
    "/tf_static": QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL),
}
_STOPPED = 3.0  # steady seconds without a tick, after which the node's clock has stopped


class WaitClock:
    """Seconds for `tf_timeout`: those of the node's clock, but no message waits for ever.

    So a jump back counts as time that has passed, and so does steady time once the clock stops.
    """

    def __init__(self) -> None:
        self._passed, self._reading, self._stops = 0.0, 0, 0.0

    def seconds(self, reading: int, steady: float) -> float:
        if reading != self._reading:
            self._passed += abs(reading - self._reading) / SECOND
            self._reading, self._stops = reading, steady + _STOPPED
        elif steady > self._stops:
            self._passed += steady - self._stops
            self._stops = steady
        return self._passed


class TfListener:
    """`missing` says why there are no subscriptions, if tf2_msgs is not installed."""

    def __init__(
        self, node: Node, pipeline: Pipeline, receive: Callable[[str, bytes], None]
    ) -> None:
        self._node, self._pipeline, self._receive, self.missing = node, pipeline, receive, ""
        self._subscriptions: dict[str, Any] = {}
        try:
            for topic in _QOS:
                pipeline.set_type(topic, TF_MESSAGE, definitions)
        except InputError as error:
            self.missing = str(error)

    def follow_need(self) -> None:
        """Hear /tf unless the inputs have shown that they do without, since it can be very busy."""
        settings = self._pipeline.settings
        topics = settings.prediction_topics + settings.observation_topics
        needed = {"/tf_static": True, "/tf": self._pipeline.locator.may_need_tf(topics)}
        for topic, need in needed.items():
            if topic in self._subscriptions and not need:
                self._node.destroy_subscription(self._subscriptions.pop(topic))
            elif topic not in self._subscriptions and need and not self.missing:
                self._subscribe(topic)

    def unsubscribe(self) -> None:
        while self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.popitem()[1])

    def _subscribe(self, topic: str) -> None:
        receive = functools.partial(self._receive, topic)
        self._subscriptions[topic] = self._node.create_subscription(
            message_class(TF_MESSAGE), topic, receive, _QOS[topic], raw=True
        )

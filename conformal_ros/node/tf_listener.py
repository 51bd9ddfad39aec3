"""Subscriptions to /tf and /tf_static."""

import functools
from collections.abc import Callable

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from conformal_ros.errors import InputError
from conformal_ros.messages.tf import TF_MESSAGE
from conformal_ros.node.input_topic import definitions, message_class
from conformal_ros.pipeline import Pipeline

_QOS = {
    "/tf": QoSProfile(depth=100, reliability=ReliabilityPolicy.RELIABLE),
    "/tf_static": QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL),
}


class TfListener:
    """`missing` says why there are none, if tf2_msgs is not installed."""

    def __init__(
        self, node: Node, pipeline: Pipeline, receive: Callable[[str, bytes], None]
    ) -> None:
        self._node, self._subscriptions, self.missing = node, [], ""
        try:
            kind = message_class(TF_MESSAGE)
        except InputError as error:
            self.missing = str(error)
            return
        for topic, qos in _QOS.items():
            pipeline.set_type(topic, TF_MESSAGE, definitions)
            callback = functools.partial(receive, topic)
            self._subscriptions.append(
                node.create_subscription(kind, topic, callback, qos, raw=True)
            )

    def close(self) -> None:
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)

"""Everything that exists while the node is configured, and the path of one message through it."""

import time
from collections.abc import Mapping
from typing import Any

from rclpy.node import Node

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.node.input_topic import InputTopic, definitions
from conformal_ros.node.inputs import Inputs
from conformal_ros.node.publishers import Publishers
from conformal_ros.node.statuses import OK, WARN, Health, Status
from conformal_ros.node.store import Store
from conformal_ros.node.tf_listener import TfListener, WaitClock
from conformal_ros.pipeline import Result

DEFAULT_TOPIC = "predictions"


class Session:
    def __init__(self, node: Node, settings: Settings) -> None:
        self._node = node
        self._active: Inputs | None = None  # the inputs, while they are being served
        topics = {
            "prediction_topics": self._resolved(settings.prediction_topics or (DEFAULT_TOPIC,)),
            "observation_topics": self._resolved(settings.observation_topics),
        }
        self.store = Store(settings.updated(topics))
        self._pipeline = self.store.pipeline
        ours = self._pipeline.settings
        self.unnamed = {name: getattr(ours, name) for name in settings.unnamed}  # as now in use
        types = dict(zip(ours.observation_topics, ours.observation_types, strict=False))
        types |= zip(ours.prediction_topics, ours.prediction_types, strict=False)
        self._pipeline.locator.clock = lambda: node.get_clock().now().nanoseconds
        self._inputs = {
            topic: InputTopic(node, topic, types.get(topic), ours, self._receive, self._prepare)
            for topic in ours.prediction_topics + ours.observation_topics
        }
        self._inputs[ours.prediction_topics[0]].may_search = not settings.prediction_topics
        self._tf: TfListener | None = None
        self._wait_clock = WaitClock()
        self._queued: dict[str, float] = {}  # by topic, the seconds that its last message queued
        self._publishers = Publishers(node, self._pipeline)
        self._health = Health()

    def activate(self) -> None:
        now = time.monotonic()
        for input_topic in self._inputs.values():
            input_topic.last_used = now
        self._tf = TfListener(self._node, self._pipeline, self._receive_tf)
        self._active = Inputs(self._node, self._inputs.values(), self._tf.catch_up)
        self.tick(now)

    def deactivate(self) -> None:
        if self._active:
            self._active.close()
        self._active = None
        if self._tf:
            self._tf.close()
        self._pipeline.restart()
        for topic in self._pipeline.topics:
            self._publishers.say_unknown(topic)

    def close(self) -> None:
        if self._active:
            self.deactivate()
        self.store.close()
        self._publishers.close()
        if self.store.status.level:
            self._node.get_logger().error(self.store.status.message)

    def retune(self, values: Mapping[str, Any]) -> None:
        before = self._pipeline.settings
        self._pipeline.retune(before.updated(values))
        if self._pipeline.settings.alphas != before.alphas:
            self._health.start_over(self._pipeline)

    def reset(self) -> None:
        self._pipeline.reset()
        self._health = Health()
        self.store.note_reset()

    def tick(self, now: float) -> None:
        if not self._active:
            return
        self._active.follow_graph()
        for topic, input_topic in self._inputs.items():
            silent = now - input_topic.last_used > self._pipeline.settings.input_timeout
            if silent and topic in self._pipeline.topics:
                self._publishers.say_unknown(topic)
        if self._tf:
            self._tf.follow_need()
        self._answer("/tf", None, now)
        if self._publishers.keepout:
            self._publishers.keepout.update()
        self.store.save_if_due(now)

    def statuses(self, now: float) -> list[Status]:
        if not self._active:
            return [Status("state", WARN, "not active"), self.store.status]
        timeout = self._pipeline.settings.input_timeout
        no_tf = self._tf.missing if self._tf and self._pipeline.problems.counts["frame"] else ""
        return [
            Status("state", OK, "active"),
            *([Status("tf", WARN, no_tf)] if no_tf else []),
            *(input_topic.status(now, timeout) for input_topic in self._inputs.values()),
            *([self._publishers.keepout.status()] if self._publishers.keepout else []),
            *self._health.statuses(self._pipeline, now),
            self.store.status,
        ]

    def _prepare(self, topic: str, type_name: str) -> None:
        self._pipeline.set_type(topic, type_name, definitions)
        self._publishers.advertise_grown(topic, type_name)

    def _receive(self, input_topic: InputTopic, raw: bytes, arrived: float) -> None:
        self._answer(input_topic.topic, raw, arrived)

    def _receive_tf(self, topic: str, raw: bytes) -> None:
        self._answer(topic, raw, time.monotonic())

    def _answer(self, topic: str, raw: bytes | None, arrived: float) -> None:
        """Take a message, if there is one, and then any that waited for a transform."""
        started, clock = time.monotonic(), self._pipeline.locator.clock()
        now, self._queued[topic] = self._wait_clock.seconds(clock, started), started - arrived

        try:
            if raw is not None:
                result = self._pipeline.answer(topic, raw, now)
                self._publish(result, started, clock, now)
            for result in self._pipeline.waited(now):
                self._publish(result, started, clock, now)
        except Exception as error:  # a fault of ours must cost one message, not the node
            self._pipeline.problems.note("internal", f"{topic}: failed on a message: {error!r}")

    def _publish(self, result: Result, started: float, clock: int, now: float) -> None:
        """The table goes first. The time is on the steady, the node's and the wait clock."""
        if result.regions:
            self._publishers.publish_regions(result.topic, result.regions)
            waited = self._queued[result.topic] + now - result.arrived
            self._health.note_latency(time.monotonic() - started + waited)
        topic, _, arrived, frame, _, trusted, regions, grown = self._pipeline.learn(result)
        if grown:
            self._publishers.publish_grown(topic, grown)
        if frame and trusted:
            waited = self._queued[topic] + now - arrived
            self._inputs[topic].note_used(started, (clock - frame.stamp) / SECOND, waited)
            if regions:
                self._publishers.publish_pictures(topic, regions)

    def _resolved(self, topics: tuple[str, ...]) -> list[str]:
        try:
            return [self._node.resolve_topic_name(topic) for topic in topics]
        except RuntimeError as error:
            raise InputError(f"one of {', '.join(topics)} is not a valid topic name") from error

"""Everything that exists while the node is configured, and the way of a message through it.

subscription → Inputs.receive → Session.answer → Pipeline.answer → Publishers → Pipeline.learn
"""

import time
from collections.abc import Mapping
from typing import Any

from rclpy.node import Node

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.node.input_topic import InputTopic, definitions
from conformal_ros.node.inputs import Inputs
from conformal_ros.node.plan_watch import PlanWatch
from conformal_ros.node.publishers import Publishers
from conformal_ros.node.statuses import OK, WARN, Health, Status
from conformal_ros.node.store import Store
from conformal_ros.node.tf_listener import TfListener, WaitClock
from conformal_ros.pipeline import Result

DEFAULT_TOPIC = "predictions"


class Session:
    """Times are steady seconds, but for the age of a stamp and the wait for TF."""

    def __init__(self, node: Node, given: Settings) -> None:
        self._node, self._active = node, False
        topics = {
            "prediction_topics": self._resolved(given.prediction_topics or (DEFAULT_TOPIC,)),
            "observation_topics": self._resolved(given.observation_topics),
        }
        plan = self._resolved((given.plan_topic,))[0] if given.plan_topic else ""
        self.store = Store(given.updated({**topics, "plan_topic": plan}))
        self._pipeline = self.store.pipeline
        self._pipeline.locator.clock = self._clock
        settings = self._pipeline.settings
        self.unnamed = {name: getattr(settings, name) for name in given.unnamed}  # as now in use

        self._inputs = Inputs(node, self.answer)
        self._topics = {
            name: InputTopic(node, name, settings, self._inputs.receive, self._prepare)
            for name in settings.prediction_topics + settings.observation_topics
        }
        self._topics[settings.prediction_topics[0]].may_search = not given.prediction_topics
        self._inputs.topics.extend(self._topics.values())
        self._tf, self._wait_clock = TfListener(node, self._pipeline, self._take_tf), WaitClock()
        self._publishers = Publishers(node, self._pipeline)
        self._health, plans = Health(), self._pipeline.plan_check
        self._plan_watch = PlanWatch(node, plans, self.answer) if plans else None

    def answer(self, topic: str, raw: bytes | None, arrived: float) -> None:
        """Answer a message, if there is one, and then those that waited for a transform."""
        now = self._wait_clock.seconds(self._clock(), time.monotonic())
        try:
            if raw is not None:
                self._publish(self._pipeline.answer(topic, raw, now), arrived)
            for result in self._pipeline.waited(now):
                self._publish(result, arrived - (now - result.arrived))
        except Exception as error:  # a fault of ours must cost one message, not the node
            self._pipeline.problems.note("internal", f"{topic}: failed on a message: {error!r}")

    def _publish(self, result: Result, arrived: float) -> None:
        """The table goes out before anything is learned or drawn."""
        if result.regions:
            self._publishers.publish_regions(result.topic, result.regions)
            self._health.note_latency(time.monotonic() - arrived)
        result = self._pipeline.learn(result)
        if self._plan_watch:
            self._plan_watch.show(result.check)
        if result.grown:
            self._publishers.publish_grown(result.topic, result.grown)
        if result.frame and result.trusted:
            now, age = time.monotonic(), (self._clock() - result.frame.stamp) / SECOND
            self._topics[result.topic].note_used(now, age, now - arrived)
            if result.regions:
                self._publishers.publish_pictures(result.topic, result.regions)

    def activate(self) -> None:
        self._active, now = True, time.monotonic()
        for topic in self._topics.values():
            topic.last_used = now
        self.tick(now)

    def deactivate(self) -> None:
        self._active = False
        self._tf.unsubscribe()
        for input_topic in self._topics.values():
            input_topic.unsubscribe()
        self._pipeline.restart()
        if self._plan_watch:
            self._plan_watch.stop()
        for topic in self._pipeline.topics:
            self._publishers.say_unknown(topic)

    def close(self) -> None:
        if self._active:
            self.deactivate()
        self._inputs.close()
        self.store.close()
        self._publishers.close()
        if self._plan_watch:
            self._plan_watch.close()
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
        self._tf.follow_need()  # first, so that transforms are handed over before messages
        self._inputs.follow_graph()
        for topic in self._pipeline.topics:
            if now - self._topics[topic].last_used > self._pipeline.settings.input_timeout:
                self._publishers.say_unknown(topic)
        self.answer("/tf", None, now)  # refuses the messages that have waited too long
        if self._publishers.keepout:
            self._publishers.keepout.update()
        if self._plan_watch:
            self._plan_watch.tick()
        self.store.save_if_due(now)

    def statuses(self, now: float) -> list[Status]:
        if not self._active:
            return [Status("state", WARN, "not active"), self.store.status]
        timeout = self._pipeline.settings.input_timeout
        no_tf = self._tf.missing and self._pipeline.problems.counts["frame"]
        return [
            Status("state", OK, "active"),
            *([Status("tf", WARN, self._tf.missing)] if no_tf else []),
            *(topic.status(now, timeout) for topic in self._topics.values()),
            *([self._publishers.keepout.status()] if self._publishers.keepout else []),
            *self._health.statuses(self._pipeline, now),
            self.store.status,
        ]

    def _clock(self) -> int:
        return int(self._node.get_clock().now().nanoseconds)

    def _prepare(self, topic: str, type_name: str) -> None:
        self._pipeline.set_type(topic, type_name, definitions)
        self._publishers.advertise_grown(topic, type_name)

    def _take_tf(self, topic: str, raw: bytes) -> None:
        self._inputs.note_tf()
        self.answer(topic, raw, time.monotonic())

    def _resolved(self, topics: tuple[str, ...]) -> list[str]:
        try:
            return [self._node.resolve_topic_name(topic) for topic in topics]
        except RuntimeError as error:
            raise InputError(f"one of {', '.join(topics)} is not a valid topic name") from error

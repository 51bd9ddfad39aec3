"""Everything that exists while the node is configured, and the path of one message through it."""

import time
from concurrent.futures import Future

from rclpy.node import Node

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import Regions
from conformal_ros.errors import InputError
from conformal_ros.node.health import OK, WARN, Health, Status
from conformal_ros.node.input_topic import InputTopic, deserialize
from conformal_ros.node.publishers import Publishers
from conformal_ros.node.store import Store
from conformal_ros.pipeline import Pipeline

DEFAULT_TOPIC = "predictions"


class Session:
    def __init__(self, node: Node, settings: Settings) -> None:
        self._node, self._active = node, False
        self._topics = {
            "prediction_topics": self._resolved(settings.prediction_topics or (DEFAULT_TOPIC,)),
            "observation_topics": self._resolved(settings.observation_topics),
        }
        ours = settings.updated(self._topics)
        self._store = Store(ours)
        self._pipeline = self._store.starting_pipeline()
        self.scale = self._pipeline.settings.scale  # which may be the calibration file's
        for advice in self._store.advice:
            node.get_logger().warning(advice)
        types = dict(zip(ours.observation_topics, ours.observation_types, strict=False))
        types |= zip(ours.prediction_topics, ours.prediction_types, strict=False)
        for topic, name in types.items():
            self._pipeline.set_type(topic, name)
        self._inputs = [
            InputTopic(node, topic, self._pipeline.types.get(topic), ours, self._receive)
            for topic in dict.fromkeys(ours.prediction_topics + ours.observation_topics)
        ]
        self._inputs[0].may_search = not settings.prediction_topics
        self._publishers = Publishers(node, self._pipeline)
        self._health = Health()

    def activate(self) -> None:
        self._active, now = True, time.monotonic()
        for input_topic in self._inputs:
            input_topic.last_used = now
        self.tick(now)

    def deactivate(self) -> None:
        self._active = False
        for input_topic in self._inputs:
            input_topic.close()
        for engine in self._pipeline.engines.values():
            engine.restart()
        for topic in self._pipeline.topics:
            self._publishers.say_unknown(topic)

    def close(self) -> None:
        if self._active:
            self.deactivate()
        self._store.close(self._pipeline)
        self._publishers.close()
        if self._store.status.level:
            self._node.get_logger().error(self._store.status.message)

    def retune(self, settings: Settings) -> None:
        alphas = self._pipeline.settings.alphas
        self._pipeline.retune(settings.updated(self._topics))
        if settings.alphas != alphas:
            self._health.start_over(self._pipeline, time.monotonic())
        self._publishers.settings = self._pipeline.settings

    def save(self) -> "Future[tuple[bool, str]]":
        return self._store.save(self._pipeline)

    def reset(self) -> None:
        types, self._pipeline = self._pipeline.types, Pipeline(self._pipeline.settings, deserialize)
        self._pipeline.types, self._health = types, Health()
        self._store.note_reset()

    def tick(self, now: float) -> None:
        if not self._active:
            return
        for input_topic in self._inputs:
            topic = input_topic.topic
            input_topic.follow_graph()
            if input_topic.type:
                self._pipeline.types[topic] = input_topic.type
                self._publishers.advertise_grown(topic, input_topic.type)
            silent = now - input_topic.last_used > self._pipeline.settings.input_timeout
            if silent and topic in self._pipeline.topics:
                self._publishers.say_unknown(topic)
        if self._publishers.keepout:
            self._publishers.keepout.check()
        self._store.save_if_due(self._pipeline, now)

    def statuses(self, now: float) -> list[Status]:
        if not self._active:
            return [Status("state", WARN, "not active"), self._store.status]
        timeout = self._pipeline.settings.input_timeout
        return [
            Status("state", OK, "active"),
            *(input_topic.status(now, timeout) for input_topic in self._inputs),
            *([self._publishers.keepout.status()] if self._publishers.keepout else []),
            *self._health.statuses(self._pipeline, now),
            self._store.status,
        ]

    def _receive(self, input_topic: InputTopic, raw: bytes, arrived: float) -> None:
        started, pipeline, topic = time.monotonic(), self._pipeline, input_topic.topic

        def deliver(regions: Regions) -> None:
            self._publishers.publish_regions(topic, regions)
            self._health.note_latency(time.monotonic() - arrived)

        try:
            frame, trusted, regions, grown = pipeline.receive(topic, raw, deliver)
            if grown:
                self._publishers.publish_grown(topic, grown)
            if frame and trusted:
                age = (self._node.get_clock().now().nanoseconds - frame.stamp) / SECOND
                input_topic.note_used(started, age, started - arrived)
                if regions:
                    self._publishers.publish_pictures(topic, regions)
        except Exception as error:  # a fault of ours must cost one message, not the node
            pipeline.problems.note("internal", f"{topic}: failed on a message: {error!r}")

    def _resolved(self, topics: tuple[str, ...]) -> list[str]:
        try:
            return [self._node.resolve_topic_name(topic) for topic in topics]
        except RuntimeError as error:
            raise InputError(f"one of {', '.join(topics)} is not a valid topic name") from error

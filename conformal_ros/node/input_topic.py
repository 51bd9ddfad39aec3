"""One input topic: a raw subscription that follows its publishers' type and reliability."""

import functools
import importlib
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from rclpy.node import Node, SubscriptionEventCallbacks
from rclpy.qos import QoSProfile, ReliabilityPolicy

from conformal_ros.config.settings import Settings
from conformal_ros.errors import InputError
from conformal_ros.messages.definition import Field, fields_of_class, full_name
from conformal_ros.messages.readers import PREDICTED_OBJECTS, likeliest_topics
from conformal_ros.node.statuses import ERROR, OK, WARN, Status

DEPTH = 10  # messages; under overload the oldest are dropped, so no backlog grows
DDS_DEPTH = 100  # messages that can arrive during one answer and still be counted
_RECENT = 5  # the share of dropped messages is taken over this many statuses, a second apart


def message_class(type_name: str) -> Any:
    package, _, name = type_name.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.msg"), name)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"the type {type_name} is missing: install {package} and source its workspace", "type"
        ) from error


def definitions(type_name: str) -> list[Field]:
    return fields_of_class(message_class(type_name))


class InputTopic:
    """`follow_graph` subscribes once the type is known, and again when publishers change.

    Attributes:
        name: Its name in the pipeline.
        waiting: The messages to answer, each with the steady time at which it arrived.
        may_search: If nobody publishes `name`, take the graph's only topic of agents.
        last_used: When a message was last accepted with a trustworthy stamp, in steady seconds.
    """

    def __init__(
        self,
        node: Node,
        name: str,
        settings: Settings,
        receive: Callable[["InputTopic", bytes], None],
        prepare: Callable[[str, str], None],
    ) -> None:
        self.name, self.may_search, self.last_used = name, False, 0.0
        self._node, self._settings, self._receive = node, settings, receive
        self._prepare = prepare  # is told the topic and its type before any message comes
        types = dict(zip(settings.observation_topics, settings.observation_types, strict=False))
        types |= zip(settings.prediction_topics, settings.prediction_types, strict=False)
        self._given_types = {full_name(types[name])} if name in types else set()
        self.subscription: Any = None
        self.waiting: deque[tuple[bytes, float]] = deque(maxlen=DEPTH)
        self._subscribed: tuple[str, str, bool] | None = None  # topic, type, reliable
        self._problem = ""
        self._publishers = self._received = self._received_when_used = self._dropped = 0
        self._earlier = deque([(0, 0)], maxlen=_RECENT)  # received and dropped, at each status
        self._age = self._waited = 0.0

    def unsubscribe(self) -> None:
        if self.subscription:
            self._node.destroy_subscription(self.subscription)
        self.subscription = self._subscribed = None
        self.waiting.clear()

    def put(self, raw: bytes) -> None:
        self._received += 1
        self._dropped += len(self.waiting) == DEPTH
        self.waiting.append((raw, time.monotonic()))

    def note_used(self, now: float, age: float, waited: float) -> None:
        """The stamp was `age` seconds behind the node's clock, `waited` of them in the node."""
        self.last_used, self._received_when_used = now, self._received
        self._age, self._waited = age, waited

    def follow_graph(self) -> None:
        self._problem = ""
        try:
            wanted = self._wanted()
            if wanted and wanted != self._subscribed:
                self._subscribe(*wanted)
        except InputError as error:
            self._problem = str(error)

    def status(self, now: float, timeout: float) -> Status:
        topic, kind, reliable = self._subscribed or (self.name, "", None)
        quiet = now - self.last_used
        received, dropped = self._earlier[0]
        self._earlier.append((self._received, self._dropped))
        share = (self._dropped - dropped) / max(self._received - received, 1)
        overloaded = share > 0 or self._age > timeout >= self._age - self._waited
        if self._problem:
            level, message = ERROR, self._problem
        elif overloaded and (self.waiting or quiet <= timeout):
            level = ERROR if max(quiet, self._age) > timeout else WARN
            message = (
                f"overload: {share:.1%} of recent messages were dropped, and tables are "
                f"{self._age:.2f} s old; send fewer messages or agents, or give the node more CPU"
            )
        elif quiet > timeout:
            cause = "its publishers send nothing" if self._publishers else "nobody publishes it"
            if self._received > self._received_when_used:
                cause = "its messages are refused or repeated, or their stamps do not advance"
            level, message = ERROR, f"silent for {quiet:.0f} s: {cause}"
        elif abs(self._age) > timeout:
            level = WARN
            message = (
                f"clock mismatch: stamps are {abs(self._age):.1f} s "
                f"{'behind' if self._age > 0 else 'ahead of'} the node's clock; check use_sim_time"
            )
        elif self._publishers > 1 and self.name in self._settings.prediction_topics:
            level = WARN
            message = (
                f"{self._publishers} publishers: each table holds only the agents of one message, "
                "so give each predictor a topic of its own"
            )
        else:
            level, message = OK, "receiving" if self._received else "waiting"
        values = {
            "type": kind,
            "reliable": reliable,
            "messages": self._received,
            "dropped": self._dropped,
            "dropped_share": share,
            "age_s": self._age,
        }
        return Status(f"input {topic}", level, message, values)

    def _wanted(self) -> tuple[str, str, bool] | None:
        topic, kind, _ = self._subscribed or (self.name, "", None)
        unpublished = self.may_search and not self._node.count_publishers(self.name)
        if unpublished and kind not in PREDICTED_OBJECTS:  # a tracker's topic is second best
            topic = self._only_likely_topic() or topic
        publishers = self._node.get_publishers_info_by_topic(topic)
        self._publishers = len(publishers)
        types = {publisher.topic_type for publisher in publishers} | self._given_types
        if len(types) > 1:
            raise InputError(f"conflicting types: {', '.join(sorted(types))}")
        if not types or (self._subscribed and not publishers):
            return None
        kind = full_name(types.pop())

        offered = {publisher.qos_profile.reliability for publisher in publishers}
        reliable = ReliabilityPolicy.BEST_EFFORT not in offered
        if self._settings.reliability == "reliable" and not reliable:
            self._problem = "incompatible QoS: a publisher is best effort; set 'reliability: auto'"
        if self._settings.reliability != "auto":
            reliable = self._settings.reliability == "reliable"
        return topic, kind, reliable

    def _only_likely_topic(self) -> str | None:
        types = {
            topic: kinds[0]
            for topic, kinds in self._node.get_topic_names_and_types()
            if topic not in (*self._settings.observation_topics, self._settings.plan_topic)
            and self._node.count_publishers(topic)
        }
        found, sure = likeliest_topics(types, self._settings)
        if len(found) > 1 or (found and not sure):
            raise InputError(f"set 'prediction_topics' to one of {', '.join(found)}")
        return found[0] if found else None

    def _subscribe(self, topic: str, kind: str, reliable: bool) -> None:
        message = message_class(kind)
        self._prepare(self.name, kind)
        self.unsubscribe()
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        qos = QoSProfile(depth=DDS_DEPTH, reliability=policy)
        try:
            receive = functools.partial(self._receive, self)
            # No QoS events: they slow the executor, and `status` names an incompatible QoS.
            events = SubscriptionEventCallbacks(use_default_callbacks=False)
            self.subscription = self._node.create_subscription(
                message, topic, receive, qos, raw=True, event_callbacks=events
            )
        except Exception as error:  # the type's native support can be broken in many ways
            raise InputError(f"cannot subscribe as {kind}: {error}") from error
        self._subscribed = topic, kind, reliable

"""The input topics together: when each message is answered, and which are dropped.

A message is normally answered in its subscription's callback. Under overload, more would then pile
up in DDS, which neither says how many it holds nor counts those that it drops. So after every
`_WORK` seconds of answering, the node *catches up*: callbacks only put their message into the
topic's own short queue, which is answered once DDS has no more.
"""

import math
import time
from collections import deque
from collections.abc import Callable

from rclpy.node import Node

from conformal_ros.node.input_topic import DDS_DEPTH, InputTopic

_WORK = 0.02  # seconds
_FEWEST_A_TICK = 10  # subscribed topics whose publishers are looked up
_MOST_TICKS = 10  # until each has had its turn


class Inputs:
    """`answer` gets a topic's name, a message, and the steady time at which that arrived."""

    def __init__(self, node: Node, answer: Callable[[str, bytes, float], None]) -> None:
        self.topics: deque[InputTopic] = deque()
        self._node, self._answer = node, answer
        self._worked, self._passes = 0.0, 0  # since catching up last ended, and last began
        self._heard: set[str] = set()  # the topics that had a message in this pass
        # In each pass, the executor hands over one message of every topic, and then calls this.
        self._next_pass = node.create_guard_condition(self._catch_up)

    def close(self) -> None:
        self._node.destroy_guard_condition(self._next_pass)

    def receive(self, topic: InputTopic, raw: bytes) -> None:
        """The subscriptions' callback."""
        topic.put(raw)
        if self._worked > _WORK:
            self._heard.add(topic.name)
        else:
            self._answer_oldest(topic)

    def note_tf(self) -> None:
        """Messages need the transforms of their time, so TF must catch up before any of them."""
        self._heard.add("/tf")

    def follow_graph(self) -> None:
        """Those that have a subscription take turns, since a look-up searches the whole graph."""
        count = max(_FEWEST_A_TICK, math.ceil(len(self.topics) / _MOST_TICKS))
        for place, topic in enumerate(self.topics):
            if place < count or not topic.subscription:
                topic.follow_graph()
        self.topics.rotate(-count)

    def _answer_oldest(self, topic: InputTopic) -> None:
        started = time.monotonic()
        self._answer(topic.name, *topic.waiting.popleft())
        self._worked += time.monotonic() - started
        if self._worked > _WORK:
            self._next_pass.trigger()

    def _catch_up(self) -> None:
        heard, self._heard = self._heard, set()
        self._passes += 1
        overdue = self._passes % DDS_DEPTH == 0  # or an endless flood would never be answered
        for topic in self.topics:
            if topic.waiting and (overdue or not heard & {topic.name, "/tf"}):
                self._answer_oldest(topic)
        if any(topic.waiting for topic in self.topics):
            self._next_pass.trigger()
        else:
            self._worked, self._passes = 0.0, 0

"""All the input topics, as one entity of the executor.

rclpy's executor spends more on each callback than a small message costs to read, and goes through
every entity each time that it waits. So the inputs share one callback and have no QoS events.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from rclpy.node import Node
from rclpy.waitable import NumberOfEntities, Waitable

from conformal_ros.node.input_topic import InputTopic

_FEWEST_A_TICK = 10  # subscribed topics whose publishers are looked up
_MOST_TICKS = 10  # until each has had its turn


class Inputs(Waitable):
    """Each turn answers one message of every topic that has any, so timers and services go on.

    The executor serves this before its own subscriptions. `before_turn` takes the messages of
    those that must come earlier.
    """

    def __init__(
        self, node: Node, topics: Iterable[InputTopic], before_turn: Callable[[], None]
    ) -> None:
        super().__init__(node.default_callback_group)
        self._node, self._topics, self._before_turn = node, list(topics), before_turn
        self._in_turn = deque(self._topics)
        self._places: list[tuple[InputTopic, int]] = []  # in the wait set
        self._ready: list[InputTopic] = []
        node.add_waitable(self)

    def close(self) -> None:
        self._node.remove_waitable(self)
        for topic in self._topics:
            topic.close()

    def follow_graph(self) -> None:
        """Those that have a subscription take turns, since a look-up searches the whole graph."""
        count = max(_FEWEST_A_TICK, math.ceil(len(self._topics) / _MOST_TICKS))
        for place, topic in enumerate(self._in_turn):
            if place < count or not topic.subscription:
                topic.follow_graph()
        self._in_turn.rotate(-count)

    def __enter__(self) -> None:
        """No handle needs holding: subscriptions are destroyed only on the executor's thread."""

    def __exit__(self, *_: object) -> None:
        pass

    def get_num_entities(self) -> NumberOfEntities:
        return NumberOfEntities(num_subs=len(self._topics))  # room for them, used or not

    def add_to_wait_set(self, wait_set: Any) -> None:
        self._places = [
            (topic, wait_set.add_subscription(topic.subscription.handle))
            for topic in self._topics
            if topic.subscription
        ]

    def is_ready(self, wait_set: Any) -> bool:
        self._ready = [
            topic
            for topic, place in self._places
            if topic.waiting or wait_set.is_ready("subscription", place)
        ]
        return bool(self._ready)

    def take_data(self) -> list[InputTopic]:
        return self._ready

    async def execute(self, ready: list[InputTopic]) -> None:
        self._before_turn()
        for topic in ready:
            topic.answer_oldest()
        if any(topic.waiting for topic in ready):
            self._node.executor.wake()

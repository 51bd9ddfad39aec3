"""The plan check's topics, and its status, by which a vehicle can be stopped."""

import math
import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Float32
from visualization_msgs.msg import MarkerArray

from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.messages.markers import write_contact
from conformal_ros.node.diagnostics import Diagnostics
from conformal_ros.node.input_topic import definitions, message_class
from conformal_ros.node.statuses import ERROR, OK, Status
from conformal_ros.planning.plan_check import Check, PlanCheck

_HOLD = 0.5  # seconds for which all must be well before the status clears


class PlanWatch:
    """`answer` gets the topic, a plan's bytes, and the steady time at which they arrived."""

    def __init__(
        self, node: Node, plans: PlanCheck, answer: Callable[[str, bytes, float], None]
    ) -> None:
        self._node, self._plans, self._answer = node, plans, answer
        self._probability = node.create_publisher(Float32, "~/contact_probability", 1)
        self._marker = node.create_publisher(MarkerArray, "~/contact_marker", 1)
        self._diagnostics = Diagnostics(node)  # its own, since it is ten times as frequent
        self._subscription: Any = None
        self._subscribed: tuple[str, bool, bool] | None = None  # type, reliable, latched
        self._problem = self._failure = ""
        self._checked_at = self._failed_at = -math.inf

    def close(self) -> None:
        self._diagnostics.close()
        for publisher in self._probability, self._marker:
            self._node.destroy_publisher(publisher)

    def stop(self) -> None:
        self._subscribe(None)
        self._problem = "the node is not active"
        self._report()

    def tick(self) -> None:
        """Call this ten times a second."""
        try:
            self._follow_graph()
            self._problem = ""
        except InputError as error:
            self._problem = str(error)
        self._report()

    def show(self, check: Check | None) -> None:
        """Publish a new check, if there is one, and at once a status that has turned bad."""
        if check:
            self._checked_at = time.monotonic()
        elif self._plans.latest:
            return
        was_failing, unknown = self._failure, self._judge()
        if self._failure and not was_failing:
            self._report()
        if check and not unknown:
            self._probability.publish(Float32(data=check.said))
            if self._marker.get_subscription_count():
                pose = check.poses[check.worst].tolist() if check.agent else None
                lifetime = round(self._plans.settings.input_timeout * SECOND)
                look = pose, self._plans.ego, check.said, bool(self._failure)
                self._marker.publish(write_contact(check.stamp, check.frame_id, lifetime, *look))

    def _judge(self) -> bool:
        """Raise, hold or clear the failure. Returns whether the probability is unknown."""
        now, check = time.monotonic(), self._plans.latest
        failure = unknown = self._unknown(now)
        if check and not unknown and not check.said <= self._plans.settings.contact_limit:
            whom = (
                f"'{check.agent}' in {check.leads[check.worst]:.1f} s" if check.agent else "someone"
            )
            failure = f"the plan touches {whom} with probability {check.said:.3f}"
        if failure:
            self._failure, self._failed_at = failure, now
        elif now - self._failed_at > _HOLD:
            self._failure = ""
        return bool(unknown)

    def _report(self) -> None:
        check, books = self._plans.latest, self._plans.books
        if self._judge():  # a reader of the last value must not take silence for safety
            self._probability.publish(Float32(data=1.0))
            check = None
        values = {
            "probability": check.said if check else 1.0,
            "limit": self._plans.settings.contact_limit,
            "agent": check.agent if check else "",
            "time_s": float(check.leads[check.worst]) if check and check.agent else "",
            "theta": books.theta,
            "plans_judged": books.plans,
            "contacts": books.touched,
            "contacts_expected": books.said,
        }
        level, text = (ERROR, self._failure) if self._failure else (OK, "within the limit")
        self._diagnostics.publish([Status("plan check", level, text, values)], time.monotonic())

    def _unknown(self, now: float) -> str:
        """Why nothing can be said now. Steady time counts too, since simulated time can stop."""
        if self._problem or self._plans.objection:
            return self._problem or self._plans.objection
        try:
            self._plans.require_fresh(self._node.get_clock().now().nanoseconds)
        except InputError as error:
            return f"{error} by the node's clock"
        quiet = now - self._checked_at
        return "the inputs have stopped" if quiet > self._plans.settings.input_timeout else ""

    def _follow_graph(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self._plans.settings.plan_topic)
        if len(types := {publisher.topic_type for publisher in publishers}) > 1:
            raise InputError(f"'plan_topic' has conflicting types: {', '.join(sorted(types))}")
        offers = [publisher.qos_profile for publisher in publishers]
        reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offers)
        latched = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offers)
        if types and (wanted := (types.pop(), reliable, latched)) != self._subscribed:
            self._subscribe(wanted)

    def _subscribe(self, wanted: tuple[str, bool, bool] | None) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._subscribed = None
        if wanted:
            (kind, reliable, latched), topic = wanted, self._plans.settings.plan_topic
            self._plans.set_type(kind, definitions)
            qos = QoSProfile(depth=1)  # only the newest plan matters
            if not reliable:
                qos.reliability = ReliabilityPolicy.BEST_EFFORT
            if latched:
                qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
            self._subscription = self._node.create_subscription(
                message_class(kind),
                topic,
                lambda raw: self._answer(topic, raw, time.monotonic()),
                qos,
                raw=True,
            )
            self._subscribed = wanted

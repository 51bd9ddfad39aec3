"""Statuses onto /diagnostics, and the bad ones into the log without flooding it."""

import math
from collections.abc import Sequence

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from conformal_ros.node.statuses import ERROR, OK, WARN, Status

PERIOD, _LOG_PERIOD = 0.95, 30.0  # seconds


class Diagnostics:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._published = -math.inf
        self._logged: dict[tuple[str, int], float] = {}
        self._cleared: dict[str, Status] = {}  # for every name that was ever published

    def close(self) -> None:
        self._node.destroy_publisher(self._publisher)

    def is_due(self, now: float) -> bool:
        return now - self._published >= PERIOD

    def publish(self, statuses: Sequence[Status], now: float) -> None:
        """Log first, so that whoever sees a status finds it in the log already."""
        self._log(statuses, now)
        self._published = now
        # A monitor keeps a status that stops coming at its last level, or calls it stale.
        self._cleared |= {s.name: Status(s.name, OK, "no longer applies") for s in statuses}
        current = self._cleared | {status.name: status for status in statuses}
        message = DiagnosticArray(status=[self._converted(s) for s in current.values()])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)

    def _log(self, statuses: Sequence[Status], now: float) -> None:
        for name, level, text, _ in statuses:
            if level and now - self._logged.get((name, level), -math.inf) >= _LOG_PERIOD:
                self._logged[name, level] = now
                # rclpy refuses two severities from one line of source, hence two calls.
                if level == ERROR:
                    self._node.get_logger().error(f"{name}: {text}")
                if level == WARN:
                    self._node.get_logger().warning(f"{name}: {text}")

    def _converted(self, status: Status) -> DiagnosticStatus:
        node = self._node.get_fully_qualified_name().lstrip("/")
        return DiagnosticStatus(
            level=bytes([status.level]),
            name=f"{node}: {status.name}",
            message=status.message,
            hardware_id=node,
            values=[KeyValue(key=key, value=_text(v)) for key, v in status.values.items()],
        )


def _text(value: object) -> str:
    return f"{round(value, 4):.12g}" if isinstance(value, float) else str(value)

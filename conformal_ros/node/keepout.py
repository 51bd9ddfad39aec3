"""The keepout mask as a topic. Nav2 never checks a mask's age, so that is done here."""

import array
import math
from collections.abc import Sequence

import numpy as np
from nav_msgs.msg import OccupancyGrid
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import Regions
from conformal_ros.messages.tf import NoTransformError, Transforms
from conformal_ros.node.statuses import ERROR, OK, WARN, Status
from conformal_ros.planning.graded_mask import Robot, graded_mask
from conformal_ros.planning.keepout import Mask, blocked_mask, keepout_mask, mask_radius

_POST_DATED = 3.0  # seconds by which a localiser such as AMCL may stamp its transform ahead
_UNHEARD = (
    "nobody subscribes to the mask, so it protects nothing: the costmap needs the keepout filter, "
    "and that needs conformal_filter_info_server"
)
_NO_OPINION = np.int8(-1)  # for cells with no cost. Nav2 would take 0 to mean that unknown is free


class Keepout:
    """Shows the regions while every source and the robot are up to date, and else forbids all.

    A mask holds every source, so it is not drawn for each message. It is drawn once all sources
    have a new table, or by the next `update`, which the node calls ten times a second.
    """

    def __init__(
        self, node: Node, settings: Settings, topics: Sequence[str], transforms: Transforms
    ) -> None:
        self._node, self._settings, self._transforms = node, settings, transforms
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._publisher = node.create_publisher(OccupancyGrid, "~/keepout", latched)
        self._tables: dict[str, Regions | None] = dict.fromkeys(topics)
        self._undrawn: set[str] = set()  # the topics whose table is newer than the mask
        self._frame_id, self._blocked_for = settings.first_frame, ""
        self._published_in = ""  # the frame of the mask that Nav2 holds
        # A graded mask looks far ahead, which is no reason to trust old input for longer.
        self._max_age = min(settings.keepout_lead, 1.0 if settings.robot_speed else math.inf)
        self.update()

    def close(self) -> None:
        """Nav2 keeps the last mask, so the one that blocks must get there."""
        self._publisher.wait_for_all_acked(Duration(seconds=1))
        self._node.destroy_publisher(self._publisher)

    def show(self, topic: str, regions: Regions) -> None:
        # Nav2 ignores a mask whose frame TF cannot find, and TF knows no leading slash.
        self._tables[topic], self._frame_id = regions, regions.frame_id.lstrip("/")
        self._undrawn.add(topic)
        if self._blocked_for or len(self._undrawn) == len(self._tables):
            self.update()

    def forget(self, topic: str) -> None:
        self._tables[topic] = None
        self.update()

    def update(self) -> None:
        """Forbid everything if the tables cannot be shown, and else draw them if any is new."""
        now = self._node.get_clock().now().nanoseconds
        if reason := self._objection(now):
            self._block(reason, now)
        elif self._undrawn:
            tables = [table for table in self._tables.values() if table]
            self._undrawn.clear()
            try:
                self._publish(self._draw(tables, now), min(table.stamp for table in tables))
                self._blocked_for = ""
            except Exception as error:  # a fault of ours must not leave an old mask in place
                self._block(f"the mask could not be drawn: {error!r}", now)

    def status(self) -> Status:
        if not self._publisher.get_subscription_count():
            return Status("keepout", WARN, _UNHEARD)
        if self._blocked_for:
            return Status("keepout", ERROR, f"everything is forbidden: {self._blocked_for}")
        return Status("keepout", OK, "showing the regions")

    def _block(self, reason: str, now: int) -> None:
        if not self._blocked_for or self._published_in != self._frame_id:
            self._publish(blocked_mask(self._settings.keepout_cells), now)
        self._blocked_for = reason

    def _draw(self, tables: list[Regions], now: int) -> Mask:
        settings = self._settings
        grid = settings.keepout_lead, settings.keepout_resolution, settings.keepout_cells
        radius = mask_radius(settings)
        if not settings.robot_speed:
            return keepout_mask(tables, *grid, radius)
        return graded_mask(
            tables, now, Robot(self._robot_place(), settings.robot_speed, radius), *grid
        )

    def _robot_place(self) -> complex:
        x, y, *_ = self._transforms.pose(self._settings.robot_frame, self._frame_id)
        return complex(x, y)

    def _objection(self, now: int) -> str:
        frames = set()
        for topic, table in self._tables.items():
            if table is None:
                return f"no input on {topic}"
            if abs(age := (now - table.stamp) / SECOND) > self._max_age:
                return f"the regions of {topic} are {age:.1f} s old, past {self._max_age:g} s"
            frames.add(table.frame_id.lstrip("/"))
        if len(frames) > 1:
            return f"one mask cannot be in {' and '.join(sorted(frames))}"
        return self._objection_to_robot(now) if self._settings.robot_speed else ""

    def _objection_to_robot(self, now: int) -> str:
        try:
            self._robot_place()
        except NoTransformError as error:
            return f"'robot_frame' cannot be placed: {error}"
        stamp = self._transforms.oldest_link(self._settings.robot_frame, self._frame_id)
        age = 0.0 if stamp is None else (now - stamp) / SECOND
        fresh = -_POST_DATED <= age <= self._max_age
        return "" if fresh else f"the robot's pose in TF is {age:.1f} s old"

    def _publish(self, mask: Mask, stamp: int) -> None:
        cells = mask.cells + _NO_OPINION * (mask.cells == 0)
        grid = OccupancyGrid(data=array.array("b", cells.tobytes()))
        grid.header.frame_id = self._published_in = self._frame_id
        grid.header.stamp.sec, grid.header.stamp.nanosec = divmod(stamp, SECOND)
        grid.info.resolution = mask.resolution
        grid.info.height, grid.info.width = mask.cells.shape
        grid.info.origin.position.x, grid.info.origin.position.y = mask.x, mask.y
        self._publisher.publish(grid)

"""The keepout mask as a topic. Nav2 never checks a mask's age, so that is done here."""

import array
import math
from collections.abc import Sequence

from nav_msgs.msg import OccupancyGrid
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import Regions
from conformal_ros.node.health import ERROR, OK, Status
from conformal_ros.planning.keepout import Mask, blocked_mask, keepout_mask


class Keepout:
    """Shows the regions while those of every source reach the present, and else forbids all."""

    def __init__(self, node: Node, settings: Settings, topics: Sequence[str]) -> None:
        self._node, self._settings = node, settings
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._publisher = node.create_publisher(OccupancyGrid, "~/keepout", latched)
        self._tables: dict[str, Regions | None] = dict.fromkeys(topics)
        self._frame_id, self._blocked_for = settings.target_frame or settings.fixed_frames[0], ""
        self._published_in = ""  # the frame of the mask that Nav2 holds
        self.check()

    def close(self) -> None:
        """Nav2 keeps the last mask, so the one that blocks must get there."""
        self._publisher.wait_for_all_acked(Duration(seconds=1))
        self._node.destroy_publisher(self._publisher)

    def show(self, topic: str, regions: Regions) -> None:
        # Nav2 ignores a mask whose frame TF cannot find, and TF knows no leading slash.
        self._tables[topic], self._frame_id = regions, regions.frame_id.lstrip("/")
        if self.check():
            tables, settings = [t for t in self._tables.values() if t], self._settings
            grid = settings.keepout_resolution, settings.keepout_cells
            # Nav2 reads the mask at the centre of the costmap cell that the robot's centre is in,
            # which is up to half a diagonal away.
            margin = settings.robot_radius + settings.keepout_resolution / math.sqrt(2)
            mask = keepout_mask(tables, settings.keepout_lead, *grid, margin)
            self._publish(mask, min(table.stamp for table in tables))
            self._blocked_for = ""

    def forget(self, topic: str) -> None:
        self._tables[topic] = None
        self.check()

    def check(self) -> bool:
        """Whether the tables can be shown. If not, everything is forbidden."""
        now = self._node.get_clock().now().nanoseconds
        if reason := self._objection(now):
            if not self._blocked_for or self._published_in != self._frame_id:
                self._publish(blocked_mask(self._settings.keepout_cells), now)
            self._blocked_for = reason
        return not reason

    def status(self) -> Status:
        if self._blocked_for:
            return Status("keepout", ERROR, f"everything is forbidden: {self._blocked_for}")
        return Status("keepout", OK, "showing the regions")

    def _objection(self, now: int) -> str:
        frames = set()
        for topic, table in self._tables.items():
            if table is None:
                return f"no input on {topic}"
            if abs(age := (now - table.stamp) / SECOND) > self._settings.keepout_lead:
                return f"the regions of {topic} are {age:.1f} s old, past 'keepout_lead'"
            frames.add(table.frame_id.lstrip("/"))
        return f"one mask cannot be in {' and '.join(sorted(frames))}" if len(frames) > 1 else ""

    def _publish(self, mask: Mask, stamp: int) -> None:
        grid = OccupancyGrid(data=array.array("b", mask.cells.tobytes()))
        grid.header.frame_id = self._published_in = self._frame_id
        grid.header.stamp.sec, grid.header.stamp.nanosec = divmod(stamp, SECOND)
        grid.info.resolution = mask.resolution
        grid.info.height, grid.info.width = mask.cells.shape
        grid.info.origin.position.x, grid.info.origin.position.y = mask.x, mask.y
        self._publisher.publish(grid)

"""What the node publishes, and what it says while it knows nothing."""

import array
from collections.abc import Sequence
from typing import Any

from nav_msgs.msg import OccupancyGrid
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

from conformal_ros.core.method import SECOND
from conformal_ros.core.regions import Regions
from conformal_ros.errors import InputError
from conformal_ros.messages.cloud import write_regions
from conformal_ros.messages.markers import write_markers, write_notice
from conformal_ros.node.inlet import DEPTH, message_class
from conformal_ros.pipeline import GROWN_OBJECTS, REGIONS, Pipeline
from conformal_ros.planning.keepout import Mask, blocked_mask, keepout_mask


class Outlets:
    def __init__(self, node: Node, pipeline: Pipeline) -> None:
        self.settings = pipeline.settings
        self._node, self._publishers = node, list[Any]()
        self._grown_names = {t: pipeline.output_topic(GROWN_OBJECTS, t) for t in pipeline.topics}
        self._grown: dict[str, Any] = {}  # made when the input's type is known
        self._regions, self._markers = (
            {
                t: self._publisher(kind, pipeline.output_topic(name, t), depth)
                for t in pipeline.topics
            }
            for kind, name, depth in ((PointCloud2, REGIONS, DEPTH), (MarkerArray, "markers", 1))
        )
        self._fresh: dict[str, Regions] = {}
        self._frame_id, self._place = self.settings.fixed_frames[0], (0.0, 0.0)  # as last seen
        self._keepout, self._blocked = None, False
        if self.settings.keepout_lead:
            latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            self._keepout = self._publisher(OccupancyGrid, "keepout", latched)
            self._block()

    def close(self) -> None:
        if self._keepout:  # Nav2 keeps the last mask, so the last must be the one that blocks
            self._keepout.wait_for_all_acked(Duration(seconds=1))
        for publisher in self._publishers:
            self._node.destroy_publisher(publisher)

    def publish_regions(self, topic: str, regions: Regions) -> None:
        self._regions[topic].publish(write_regions(regions))

    def publish_grown(self, topic: str, type_name: str, raw: bytes) -> None:
        if topic not in self._grown:
            self._grown[topic] = self._publisher(
                message_class(type_name), self._grown_names[topic], 1
            )
        self._grown[topic].publish(raw)

    def publish_pictures(self, topic: str, regions: Regions) -> None:
        """The keepout mask and the markers, which carry no age that their readers check."""
        self._fresh[topic], self._frame_id = regions, regions.frame_id
        if len(regions.rows):
            self._place = float(regions.rows["x"][0]), float(regions.rows["y"][0])
        if self._keepout and len(self._fresh) == len(self._regions):
            tables, settings = list(self._fresh.values()), self.settings
            if len({table.frame_id.lstrip("/") for table in tables}) > 1:
                self._block()
                frames = " and ".join(f"'{table.frame_id}'" for table in tables)
                raise InputError(f"one keepout mask cannot be in {frames}", "frame")
            mask = keepout_mask(
                tables, settings.keepout_lead, settings.keepout_resolution, settings.keepout_cells
            )
            self._publish_mask(mask, min(table.stamp for table in tables))
            self._blocked = False
        if self._markers[topic].get_subscription_count():
            lifetime = round(self.settings.input_timeout * SECOND)
            self._markers[topic].publish(write_markers(regions, lifetime))

    def say_unknown(self, topics: Sequence[str]) -> None:
        """Tables just stop, and their stamps tell their age. A mask and markers must say more."""
        for topic in topics:
            self._fresh.pop(topic, None)
            self._block()
            if self._markers[topic].get_subscription_count():
                text = f"No input on {topic}: agents are unknown"
                self._markers[topic].publish(
                    write_notice(text, self._frame_id, self._place, SECOND // 2)
                )

    def _block(self) -> None:
        if self._keepout and not self._blocked:
            mask = blocked_mask(*self._place, self.settings.keepout_cells)
            self._publish_mask(mask, self._node.get_clock().now().nanoseconds)
        self._blocked = True

    def _publish_mask(self, mask: Mask, stamp: int) -> None:
        assert self._keepout
        grid = OccupancyGrid(data=array.array("b", mask.cells.tobytes()))
        grid.header.frame_id = self._frame_id
        grid.header.stamp.sec, grid.header.stamp.nanosec = divmod(stamp, SECOND)
        grid.info.resolution = mask.resolution
        grid.info.height, grid.info.width = mask.cells.shape
        grid.info.origin.position.x, grid.info.origin.position.y = mask.x, mask.y
        self._keepout.publish(grid)

    def _publisher(self, kind: Any, name: str, qos: Any) -> Any:
        self._publishers.append(self._node.create_publisher(kind, f"~/{name}", qos))
        return self._publishers[-1]

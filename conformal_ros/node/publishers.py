"""What the node publishes, and what it says while it knows nothing."""

from collections.abc import Sequence
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import Regions
from conformal_ros.messages.cloud import write_regions
from conformal_ros.messages.inputs import PREDICTED_OBJECTS
from conformal_ros.messages.markers import write_markers, write_notice
from conformal_ros.node.input_topic import DEPTH, message_class
from conformal_ros.node.keepout import Keepout
from conformal_ros.pipeline import Pipeline
from conformal_ros.storage.calibration_file import GROWN_OBJECTS, REGIONS


class Publishers:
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
        self._frame_id, self._place = self.settings.fixed_frames[0], (0.0, 0.0)  # as last seen
        wanted = self.settings.keepout_lead
        self.keepout = Keepout(node, self.settings, pipeline.topics) if wanted else None

    def close(self) -> None:
        if self.keepout:
            self.keepout.close()
        for publisher in self._publishers:
            self._node.destroy_publisher(publisher)

    def publish_regions(self, topic: str, regions: Regions) -> None:
        self._regions[topic].publish(write_regions(regions))

    def advertise_grown(self, topic: str, type_name: str) -> None:
        """Give an input's grown objects a publisher of its type, if they have none.

        Discovery takes time, so a publisher made for the first message would lose that message.
        """
        wanted = self.settings.grown_objects_lead and topic in self._grown_names
        if not wanted or type_name not in PREDICTED_OBJECTS:
            return
        kind = message_class(type_name)
        if old := self._grown.get(topic):
            if old.msg_type is kind:
                return
            self._publishers.remove(old)
            self._node.destroy_publisher(old)
        self._grown[topic] = self._publisher(kind, self._grown_names[topic], 1)

    def publish_grown(self, topic: str, raw: bytes) -> None:
        self._grown[topic].publish(raw)

    def publish_pictures(self, topic: str, regions: Regions) -> None:
        """The keepout mask and the markers, which carry no age that their readers check."""
        self._frame_id = regions.frame_id
        if len(regions.rows):
            self._place = float(regions.rows["x"][0]), float(regions.rows["y"][0])
        if self.keepout:
            self.keepout.show(topic, regions)
        if self._markers[topic].get_subscription_count():
            lifetime = round(self.settings.input_timeout * SECOND)
            self._markers[topic].publish(write_markers(regions, lifetime))

    def say_unknown(self, topics: Sequence[str]) -> None:
        """Tables just stop, and their stamps tell their age. A mask and markers must say more."""
        for topic in topics:
            if self.keepout:
                self.keepout.forget(topic)
            if self._markers[topic].get_subscription_count():
                text = f"No input on {topic}: agents are unknown"
                self._markers[topic].publish(
                    write_notice(text, self._frame_id, self._place, SECOND // 2)
                )

    def _publisher(self, kind: Any, name: str, depth: int) -> Any:
        self._publishers.append(self._node.create_publisher(kind, f"~/{name}", depth))
        return self._publishers[-1]

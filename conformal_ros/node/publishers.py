"""The node's output topics."""

from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import Regions
from conformal_ros.messages.cloud import write_regions
from conformal_ros.messages.inputs import PREDICTED_OBJECTS
from conformal_ros.messages.markers import write_markers, write_notice
from conformal_ros.node.input_topic import DEPTH, message_class, without_events
from conformal_ros.node.keepout import Keepout
from conformal_ros.pipeline import Pipeline
from conformal_ros.storage.calibration_file import GROWN_OBJECTS, REGIONS


class Publishers:
    def __init__(self, node: Node, pipeline: Pipeline) -> None:
        self.settings = pipeline.settings
        self._node = node
        self._grown_names = {t: pipeline.output_topic(GROWN_OBJECTS, t) for t in pipeline.topics}
        self._grown: dict[str, Any] = {}  # made when the input's type is known
        self._regions, self._markers = {}, {}
        for topic in pipeline.topics:
            regions, markers = (pipeline.output_topic(name, topic) for name in (REGIONS, "markers"))
            self._regions[topic] = self._advertise(PointCloud2, regions, DEPTH)
            self._markers[topic] = self._advertise(MarkerArray, markers, 1)
        self._frame_id, self._place = (
            self.settings.target_frame or self.settings.fixed_frames[0],
            (0.0, 0.0),
        )  # as last seen
        self.keepout: Keepout | None = None
        if self.settings.keepout_lead:
            self.keepout = Keepout(
                node, self.settings, pipeline.topics, pipeline.locator.transforms
            )

    def close(self) -> None:
        if self.keepout:
            self.keepout.close()
        for publisher in (*self._regions.values(), *self._markers.values(), *self._grown.values()):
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
            self._node.destroy_publisher(old)
        self._grown[topic] = self._advertise(kind, self._grown_names[topic], 1)

    def publish_grown(self, topic: str, raw: bytes) -> None:
        self._grown[topic].publish(raw)

    def publish_pictures(self, topic: str, regions: Regions) -> None:
        """The keepout mask and the markers. Nav2 and RViz show these without checking their age."""
        self._frame_id = regions.frame_id
        if len(regions.rows):
            self._place = float(regions.rows["x"][0]), float(regions.rows["y"][0])
        if self.keepout:
            self.keepout.show(topic, regions)
        if self._markers[topic].get_subscription_count():
            lifetime = round(self.settings.input_timeout * SECOND)
            self._markers[topic].publish(write_markers(regions, lifetime))

    def say_unknown(self, topic: str) -> None:
        """Block the mask and show a notice. Tables just stop, since readers check their stamps."""
        if self.keepout:
            self.keepout.forget(topic)
        if self._markers[topic].get_subscription_count():
            text = f"No input on {topic}: agents are unknown"
            notice = write_notice(text, self._frame_id, self._place, SECOND // 2)
            self._markers[topic].publish(notice)

    def _advertise(self, kind: Any, name: str, depth: int) -> Any:
        return without_events(self._node, self._node.create_publisher(kind, f"~/{name}", depth))

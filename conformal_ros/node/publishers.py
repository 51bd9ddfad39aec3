"""The node's output topics."""

from typing import Any

from rclpy.node import Node, PublisherEventCallbacks
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import Regions
from conformal_ros.messages.cloud import write_regions
from conformal_ros.messages.markers import write_markers, write_notice
from conformal_ros.messages.readers import PREDICTED_OBJECTS
from conformal_ros.node.input_topic import DEPTH, message_class
from conformal_ros.node.keepout import Keepout
from conformal_ros.pipeline import Pipeline
from conformal_ros.storage.calibration_file import GROWN_OBJECTS, REGIONS

# With more topics, only the subscriber logs an incompatible QoS. The executor goes through every
# publisher's events each time that it waits, which would cost more than the messages do.
_FEW = 3


class Publishers:
    def __init__(self, node: Node, pipeline: Pipeline) -> None:
        self._node, self._pipeline, settings = node, pipeline, pipeline.settings
        self._grown: dict[str, Any] = {}  # made when the input's type is known
        self._regions, self._markers = {}, {}
        for topic in pipeline.topics:
            self._regions[topic] = self._advertise(PointCloud2, REGIONS, topic, DEPTH)
            self._markers[topic] = self._advertise(MarkerArray, "markers", topic, 1)
        self._frame_id, self._place = settings.first_frame, (0.0, 0.0)  # as last seen
        self.keepout: Keepout | None = None
        if settings.keepout_lead:
            self.keepout = Keepout(node, settings, pipeline.topics, pipeline.locator.transforms)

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
        wanted = self._pipeline.settings.grown_objects_lead and topic in self._regions
        if not wanted or type_name not in PREDICTED_OBJECTS:
            return
        kind = message_class(type_name)
        if old := self._grown.get(topic):
            if old.msg_type is kind:
                return
            self._node.destroy_publisher(old)
        self._grown[topic] = self._advertise(kind, GROWN_OBJECTS, topic, 1)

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
            lifetime = round(self._pipeline.settings.input_timeout * SECOND)
            self._markers[topic].publish(write_markers(regions, lifetime))

    def say_unknown(self, topic: str) -> None:
        """Block the mask and show a notice. Tables just stop, since readers check their stamps."""
        if self.keepout:
            self.keepout.forget(topic)
        if self._markers[topic].get_subscription_count():
            text = f"No input on {topic}: agents are unknown"
            notice = write_notice(text, self._frame_id, self._place, SECOND // 2)
            self._markers[topic].publish(notice)

    def _advertise(self, kind: Any, output: str, topic: str, depth: int) -> Any:
        name = self._pipeline.output_topic(output, topic)
        events = PublisherEventCallbacks(use_default_callbacks=len(self._pipeline.topics) <= _FEW)
        return self._node.create_publisher(kind, f"~/{name}", depth, event_callbacks=events)

"""The formats in which trackers publish, as paths to their fields. Users add theirs in YAML."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from conformal_ros.config.settings import CLASSES, Settings
from conformal_ros.messages.definition import full_name
from conformal_ros.messages.markers import MARKERS


@dataclass(frozen=True)
class TrackFormat:
    """Paths are dotted, and start at an element of `list`. An empty one means no such field."""

    list: str = ""  # with none, the message is one agent
    id: str = ""  # text, a number or a UUID
    position: str = ""  # two or three numbers
    orientation: str = ""  # a quaternion, or a yaw
    velocity: str = ""
    velocity_frame: str = "header"  # or "body"
    size: str = ""  # along the body's axes
    outline: str = ""  # a list of points in the body's frame, which the size must hold
    label: str = ""
    label_score: str = ""  # the best one counts, if `label` is in a list
    default_class: str = "unknown"
    # For the built-in formats only.
    class_numbers: tuple[str, ...] = ()  # the class for each value of a numeric label
    size_order: tuple[int, ...] = ()  # where length, width and height are, if not in that order
    namespace: str = ""  # tells apart agents that have the same id
    solid: bool = False  # the size is a SolidPrimitive's, whose last of one or two is a radius


_AUTOWARE = TrackFormat(
    "objects",
    id="object_id",
    position="kinematics.pose_with_covariance.pose.position",
    orientation="kinematics.pose_with_covariance.pose.orientation",
    velocity="kinematics.twist_with_covariance.twist.linear",
    velocity_frame="body",
    size="shape.dimensions",
    outline="shape.footprint.points",
    label="classification.label",
    label_score="classification.probability",
    class_numbers=CLASSES,
)
ODOMETRY, POSE = "nav_msgs/msg/Odometry", "geometry_msgs/msg/PoseStamped"
TRACK_FORMATS = {
    "autoware_perception_msgs/msg/TrackedObjects": _AUTOWARE,
    "autoware_auto_perception_msgs/msg/TrackedObjects": _AUTOWARE,
    "vision_msgs/msg/Detection3DArray": TrackFormat(
        "detections",
        id="id",
        position="bbox.center.position",
        orientation="bbox.center.orientation",
        size="bbox.size",
        label="results.hypothesis.class_id",
        label_score="results.hypothesis.score",
    ),
    "nav2_dynamic_msgs/msg/ObstacleArray": TrackFormat(
        "obstacles", id="uuid", position="position", velocity="velocity", size="size"
    ),
    "people_msgs/msg/People": TrackFormat(
        "people", id="name", position="position", velocity="velocity", default_class="pedestrian"
    ),
    "zed_msgs/msg/ObjectsStamped": TrackFormat(
        "objects",
        id="label_id",
        position="position",
        velocity="velocity",
        size="dimensions_3d",
        size_order=(2, 0, 1),  # it gives width, height and length
        label="label",
    ),
    "derived_object_msgs/msg/ObjectArray": TrackFormat(
        "objects",
        id="id",
        position="pose.position",
        orientation="pose.orientation",
        velocity="twist.linear",
        size="shape.dimensions",
        solid=True,
        label="classification",
        class_numbers=(
            *["unknown"] * 4,
            "pedestrian",
            "bicycle",
            "car",
            "truck",
            "motorcycle",
            "car",
            "hazard",
            "hazard",
        ),
    ),
    MARKERS: TrackFormat(
        "markers",
        id="id",
        namespace="ns",
        position="pose.position",
        orientation="pose.orientation",
        size="scale",
        label="ns",
    ),
    ODOMETRY: TrackFormat(
        id="child_frame_id",
        position="pose.pose.position",
        orientation="pose.pose.orientation",
        velocity="twist.twist.linear",
        velocity_frame="body",
    ),
    POSE: TrackFormat(position="pose.position", orientation="pose.orientation"),
}


def format_of(type_name: str, settings: Settings) -> TrackFormat | None:
    """A type's built-in format, changed by `track_fields` if those are for it."""
    given = {name: value for name, value in settings.track_fields.items() if value}
    named = given.pop("type", "")
    if not given or (full_name(named) != type_name if named else type_name in (ODOMETRY, POSE)):
        return TRACK_FORMATS.get(type_name)
    changes: dict[str, Any] = {
        n.replace("class", "label") if n.startswith("class") else n: "" if v == "none" else v
        for n, v in given.items()
    }
    return dataclasses.replace(TRACK_FORMATS.get(type_name, TrackFormat()), **changes)

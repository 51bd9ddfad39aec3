"""The formats in which trackers publish, as paths to their fields. Users add theirs in YAML."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from conformal_ros.config.settings import CLASSES, Settings
from conformal_ros.messages.definition import full_name
from conformal_ros.messages.markers import MARKERS
from conformal_ros.messages.tf import TF_MESSAGE

AUTOMATIC = "auto"


@dataclass(frozen=True)
class TrackFormat:
    """Paths are dotted, and start at an element of `list`. An empty one means no such field."""

    list: str = ""  # with none, the message is one agent
    id: str = ""  # text, a number or a UUID
    id_prefix: str = ""  # elements with other ids are not agents
    position: str = ""  # two or three numbers, or a list of points round the agent
    frame: str = AUTOMATIC  # an agent's own; by default the nearest to its position, if any
    stamp: str = AUTOMATIC
    tracked: str = ""  # a number or flag that is 1 if the position was measured
    orientation: str = ""  # a quaternion, or a yaw
    velocity: str = ""
    velocity_frame: str = "header"  # or "body"
    size: str = ""  # along the body's axes
    radius: str = ""
    outline: str = ""  # a list of points in the body's frame, which the size must hold
    label: str = ""  # of several, the first that is known
    label_score: str = ""  # the best one counts, if `label` is in a list
    default_class: str = "unknown"
    # For the built-in formats only.
    class_numbers: tuple[str, ...] = ()  # the class for each value of a numeric label
    size_order: tuple[int, ...] = ()  # where length, width and height are, if not in that order
    namespace: str = ""  # tells apart agents that have the same id
    size_is_turned: bool = False  # its publishers rotate the size into the frame, as a vector
    kind: str = ""  # of shape
    # For kinds that are no boxes: which number of the size gives the diameter, and by what factor.
    diameters: Mapping[float, tuple[int, int]] | None = None
    action: str = ""  # a marker's
    optional: tuple[str, ...] = ()  # paths that some versions of the type lack


_AUTOWARE = TrackFormat(
    "objects",
    id="object_id",
    position="kinematics.pose_with_covariance.pose.position",
    orientation="kinematics.pose_with_covariance.pose.orientation",
    velocity="kinematics.twist_with_covariance.twist.linear",
    velocity_frame="body",
    size="shape.dimensions",
    outline="shape.footprint.points",
    kind="shape.type",
    diameters={1: (0, 1)},  # a cylinder
    optional=("shape.type",),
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
        "obstacles",
        id="uuid",
        position="position",
        velocity="velocity",
        size="size",
        size_is_turned=True,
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
        label="sublabel, label",
        tracked="tracking_state",
        optional=("sublabel", "tracking_state"),
    ),
    "derived_object_msgs/msg/ObjectArray": TrackFormat(
        "objects",
        id="id",
        position="pose.position",
        orientation="pose.orientation",
        velocity="twist.linear",
        size="shape.dimensions",
        outline="shape.polygon.points",
        kind="shape.type",
        diameters={2: (0, 2), 3: (1, 2), 4: (1, 2), 5: (0, 0)},  # sphere, cylinder, cone, prism
        optional=("shape.polygon.points",),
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
        kind="type",
        action="action",
    ),
    TF_MESSAGE: TrackFormat(
        "transforms",
        id="child_frame_id",
        position="transform.translation",
        orientation="transform.rotation",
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


_BY_NAME = {name.rpartition("/")[2]: name for name in TRACK_FORMATS}


def known_type(type_name: str) -> str:
    """The built-in type of the same name in any package, since packages get renamed and forked."""
    return _BY_NAME.get(type_name.rpartition("/")[2], "")


def format_of(type_name: str, settings: Settings) -> TrackFormat | None:
    """A type's built-in format, changed by `track_fields` if those are for it."""
    given = {name: value for name, value in settings.track_fields.items() if value}
    named, built_in = given.pop("type", ""), TRACK_FORMATS.get(known_type(type_name))
    if not given or (full_name(named) != type_name if named else type_name in (ODOMETRY, POSE)):
        return built_in
    if not built_in or (type_name not in TRACK_FORMATS and {"list", "position"} <= given.keys()):
        built_in = TrackFormat()  # a whole mapping, of a type that may only share the name
    if "radius" in given.get("size", "").rpartition(".")[2] and "," not in given["size"]:
        given |= {"radius": given["size"], "size": "none"}
    changes: dict[str, Any] = {
        n.replace("class", "label") if n.startswith("class") else n: "" if v == "none" else v
        for n, v in given.items()
    }
    return dataclasses.replace(built_in, **changes)

"""The message layouts that we can read, and the check that a bag's are the same."""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from conformal_ros.errors import InputError
from conformal_ros.messages.geometry import Message

_POSE = "geometry_msgs/PoseWithCovariance {}pose_with_covariance"
_TWIST = "geometry_msgs/TwistWithCovariance {}twist_with_covariance"
_ACCELERATION = "geometry_msgs/AccelWithCovariance {}acceleration_with_covariance"


def autoware_definitions(package: str) -> dict[str, str]:
    """The text of each .msg file of one of Autoware's two generations, without constants."""
    tracked = [field.format("") for field in (_POSE, _TWIST, _ACCELERATION)]
    tracked.insert(1 if "_auto_" in package else 3, "uint8 orientation_availability")
    fields = {
        "ObjectClassification": ["uint8 label", "float32 probability"],
        "Shape": [
            "uint8 type",
            "geometry_msgs/Polygon footprint",
            "geometry_msgs/Vector3 dimensions",
        ],
        "PredictedPath": [
            "geometry_msgs/Pose[] path",
            "builtin_interfaces/Duration time_step",
            "float32 confidence",
        ],
        "PredictedObjectKinematics": [
            *(field.format("initial_") for field in (_POSE, _TWIST, _ACCELERATION)),
            "PredictedPath[] predicted_paths",
        ],
        "TrackedObjectKinematics": [*tracked, "bool is_stationary"],
    }
    for kind in ("PredictedObject", "TrackedObject"):
        fields[kind] = [
            "unique_identifier_msgs/UUID object_id",
            "float32 existence_probability",
            "ObjectClassification[] classification",
            f"{kind}Kinematics kinematics",
            "Shape shape",
        ]
        fields[f"{kind}s"] = ["std_msgs/Header header", f"{kind}[] objects"]
    return {f"{package}/msg/{name}": "\n".join(lines) + "\n" for name, lines in fields.items()}


@functools.cache
def typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY)
    for package in ("autoware_perception_msgs", "autoware_auto_perception_msgs"):
        for name, text in autoware_definitions(package).items():
            store.register(get_types_from_msg(text, name))
    return store


def deserialize(raw: bytes, type_name: str) -> Message:
    return typestore().deserialize_cdr(raw, type_name)


def check_definition(topic: str, type_name: str, definition: str) -> None:
    """Refuse a topic whose embedded definition, if it has one, is not the layout that we read."""
    if not definition.strip():
        return
    known = typestore().fielddefs
    try:
        theirs = list(_layout({**known, **_parse(definition, type_name)}, type_name))
    except Exception as error:  # the parser has no one exception
        raise InputError(
            f"{topic}: the bag's definition of {type_name} cannot be parsed"
        ) from error
    for found, expected in itertools.zip_longest(
        theirs, _layout(known, type_name), fillvalue="nothing"
    ):
        if found != expected:
            raise InputError(
                f"{topic}: the bag's {type_name} has {found} where the known layout has "
                f"{expected}; convert the bag to the released definition"
            )


def _parse(definition: str, type_name: str) -> dict[str, Any]:
    sections = re.split(r"^=+\nIDL: .*$", definition, flags=re.MULTILINE)
    if len(sections) == 1 and not re.search(r"^module \w+ *\{", definition, re.MULTILINE):
        return dict(get_types_from_msg(definition, type_name))
    texts = (re.sub(r"^#include.*$", "", section, flags=re.MULTILINE) for section in sections)
    return {k: v for text in texts if text.strip() for k, v in get_types_from_idl(text).items()}


def _layout(types: Mapping[str, Any], type_name: str, prefix: str = "") -> Iterator[str]:
    """Each primitive field in wire order, such as 'float64 objects[].shape.dimensions.x'."""
    for name, (kind, details) in types[type_name][1]:
        if kind in (Nodetype.ARRAY, Nodetype.SEQUENCE):
            name += f"[{details[1]}]" if kind == Nodetype.ARRAY else "[]"
            kind, details = details[0]
        if kind == Nodetype.NAME:
            yield from _layout(types, details, f"{prefix}{name}.")
        else:
            yield f"'{details[0]} {prefix}{name}'"

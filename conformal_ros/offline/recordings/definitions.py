"""The definitions of message types: those in a bag, and those that we know."""

import functools
import itertools
import re
from collections.abc import Mapping
from typing import Any

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from conformal_ros.errors import InputError
from conformal_ros.messages.definition import SEQUENCE, Definitions, Field
from conformal_ros.messages.readers import PREDICTED_OBJECTS
from conformal_ros.offline.recordings.tracker_types import PLANNER_TYPES, TRACKER_TYPES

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
    for package, types in (TRACKER_TYPES | PLANNER_TYPES).items():
        for name, fields in types.items():
            store.register(get_types_from_msg(fields.replace("; ", "\n"), f"{package}/msg/{name}"))
    return store


def definitions_in(topic: str, type_name: str, embedded: str) -> Definitions:
    """Those that a bag embeds for a topic, if any, and else the ones that we know."""
    try:
        theirs = _parse(embedded, type_name) if embedded.strip() else {}
    except Exception as error:  # the parser has no one exception
        raise InputError(
            f"{topic}: the bag's definition of {type_name} cannot be parsed"
        ) from error
    definitions = functools.partial(_fields, {**typestore().fielddefs, **theirs})
    if type_name in PREDICTED_OBJECTS:
        _check_layout(topic, definitions, type_name, type_name)
    return definitions


def known_definitions(type_name: str) -> list[Field]:
    return _fields(typestore().fielddefs, type_name)


def _fields(types: Mapping[str, Any], type_name: str) -> list[Field]:
    if type_name not in types:
        raise InputError(
            f"the bag has no definition of {type_name}; 'ros2 bag convert' to mcap embeds it",
            "type",
        )
    fields = []
    for name, (kind, details) in types[type_name][1]:
        length = None
        if kind in (Nodetype.ARRAY, Nodetype.SEQUENCE):
            length = details[1] if kind == Nodetype.ARRAY else SEQUENCE
            kind, details = details[0]
        fields.append(Field(name, details if kind == Nodetype.NAME else details[0], length))
    return fields


def _check_layout(topic: str, definitions: Definitions, theirs: str, ours: str) -> None:
    """PredictedObjects has a decoder of its own, so another layout would be misread."""
    pairs = definitions(theirs), known_definitions(ours)
    for found, known in itertools.zip_longest(*pairs, fillvalue=Field("field", "no", None)):
        if "/" in found.kind and "/" in known.kind and found._replace(kind=known.kind) == known:
            _check_layout(topic, definitions, found.kind, known.kind)  # of whichever package
        elif found != known:
            raise InputError(
                f"{topic}: the bag's {theirs} differs from the known layout at '{found.kind} "
                f"{found.name}'; convert the bag to the released definition"
            )


def _parse(definition: str, type_name: str) -> dict[str, Any]:
    sections = re.split(r"^=+\nIDL: .*$", definition, flags=re.MULTILINE)
    if len(sections) == 1 and not re.search(r"^module \w+ *\{", definition, re.MULTILINE):
        return dict(get_types_from_msg(definition, type_name))
    texts = (re.sub(r"^#include.*$", "", section, flags=re.MULTILINE) for section in sections)
    return {k: v for text in texts if text.strip() for k, v in get_types_from_idl(text).items()}

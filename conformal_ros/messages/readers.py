"""Which message types can be read, and by what. A tracker's type is a row in track_formats.py."""

import re
import zlib
from collections.abc import Callable, Mapping

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import Frame
from conformal_ros.errors import InputError
from conformal_ros.messages.autoware import decode_objects
from conformal_ros.messages.cloud import CLOUD, TableReader
from conformal_ros.messages.definition import PRIMITIVES, Definitions, full_name
from conformal_ros.messages.geometry import Locate
from conformal_ros.messages.markers import MARKERS
from conformal_ros.messages.tf import TF_MESSAGE
from conformal_ros.messages.timed_poses import TRAJECTORY, PathReader, TrajectoryReader
from conformal_ros.messages.track_formats import (
    ODOMETRY,
    POSE,
    TRACK_FORMATS,
    format_of,
    known_type,
)
from conformal_ros.messages.track_rounds import RoundReader
from conformal_ros.messages.tracks import TrackReader

Reader = Callable[[bytes, Locate], Frame | None]  # None if the message says nothing yet

NAV_PATH = "nav_msgs/msg/Path"
SINGLE_AGENT = (NAV_PATH, ODOMETRY, POSE)
PREDICTED_OBJECTS = tuple(
    f"autoware_{generation}perception_msgs/msg/PredictedObjects" for generation in ("", "auto_")
)
_AUTOWARE_LAYOUT = 0xFDC12112  # the CRC-32 of their `_layout`
READERS = (*PREDICTED_OBJECTS, CLOUD, TRAJECTORY, NAV_PATH)  # the types that carry paths


def reader_for(definitions: Definitions, type_name: str, topic: str, settings: Settings) -> Reader:
    if type_name == CLOUD:
        return TableReader(definitions, type_name, topic, settings)
    if type_name == TRAJECTORY:
        return TrajectoryReader(definitions)
    if type_name == NAV_PATH:
        return PathReader(definitions, type_name, topic)
    if type_name in PREDICTED_OBJECTS or (
        type_name.endswith("/PredictedObjects")
        and zlib.crc32(_layout(definitions, type_name).encode()) == _AUTOWARE_LAYOUT
    ):
        return lambda raw, locate: decode_objects(raw, locate, settings.horizon).frame
    if layout := format_of(type_name, settings):
        if type_name == TF_MESSAGE and not layout.id_prefix:
            remedy = "set 'track_fields.id_prefix' to how the agents' frames begin, such as body_"
            raise InputError(f"{topic} is TF, which has the robot's frames too; {remedy}", "type")
        reader = TrackReader(definitions, type_name, topic, layout, settings)
        return RoundReader(reader) if type_name == TF_MESSAGE else reader
    if type_name.endswith(("/DetectedObjects", "/PoseArray")):
        reason = "which has no ids, so no prediction could be compared with where its agent went"
        raise InputError(f"{topic} is a {type_name}, {reason}; use a tracker's topic", "type")
    if mapped := settings.track_fields["type"]:
        raise InputError(f"{topic} is a {type_name}, but 'track_fields.type' is {mapped}", "type")
    raise InputError(
        f"{topic} is a {type_name}; map its fields with 'track_fields', or use one of "
        + ", ".join([*READERS, *TRACK_FORMATS]),
        "type",
    )


def _layout(definitions: Definitions, kind: str) -> str:
    """The names, lengths and primitives of all that a type holds, without the packages' names."""
    if "/" not in kind:
        return PRIMITIVES.get(kind, kind)
    return str([(f.name, f.length, _layout(definitions, f.kind)) for f in definitions(kind)])


def likeliest_topics(types: Mapping[str, str], settings: Settings) -> tuple[list[str], bool]:
    """The topics to choose from when none is given, and whether their type surely holds agents.

    Predictions come before tracks. Markers, paths and trajectories are often something else.
    """
    theirs = {
        t: kind
        for t, kind in types.items()
        if not re.search("/grown_objects|/conformal/markers", t)
    }
    unsure = (MARKERS, *(kind for kind in READERS if kind != CLOUD))
    tracks = {
        kind
        for kind in theirs.values()
        if kind in TRACK_FORMATS or kind == full_name(settings.track_fields["type"])
    }
    others = {MARKERS, ODOMETRY, POSE, TF_MESSAGE}
    tracks -= others
    forks = {
        kind
        for kind in theirs.values()
        if known_type(kind) not in ("", *others) or kind.endswith("/PredictedObjects")
    }
    for kinds in (PREDICTED_OBJECTS, tracks, forks, unsure):
        if topics := [topic for topic, kind in theirs.items() if kind in kinds]:
            return topics, kinds is not unsure
    return [], False

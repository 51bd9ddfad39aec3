"""Trackers' messages and TF, written as their own publishers fill them."""

from typing import NamedTuple

from support import wire

DETECTIONS, MARKERS = "vision_msgs/msg/Detection3DArray", "visualization_msgs/msg/MarkerArray"
OBSTACLES, PEOPLE = "nav2_dynamic_msgs/msg/ObstacleArray", "people_msgs/msg/People"
ZED, DERIVED = "zed_msgs/msg/ObjectsStamped", "derived_object_msgs/msg/ObjectArray"
TF = "tf2_msgs/msg/TFMessage"
TYPES = (wire.TRACKED, DETECTIONS, OBSTACLES, PEOPLE, ZED, DERIVED, MARKERS)


class Track(NamedTuple):
    """In the message's frame. Only Autoware takes the velocity in the body's."""

    id: int
    position: tuple
    velocity: tuple = (0, 0, 0)
    orientation: tuple = (0, 0, 0, 1)
    size: tuple = (0.5, 0.5, 1.8)
    car: bool = False  # or else a pedestrian


def named(numbers):
    return dict(zip("xyzw", map(float, numbers), strict=False))


def _element(type_name, header, track):
    position, velocity, size = named(track.position), named(track.velocity), named(track.size)
    pose = {"position": position, "orientation": named(track.orientation)}
    uuid = {"uuid": list(str(track.id).encode().ljust(16, b"\0"))}
    word = "car" if track.car else "person"
    if type_name == DETECTIONS:
        results = [
            {"hypothesis": {"class_id": c, "score": s}} for c, s in (("bus", 0.1), (word, 0.9))
        ]
        return {"id": str(track.id), "results": results, "bbox": {"center": pose, "size": size}}
    if type_name == OBSTACLES:
        return {"uuid": uuid, "position": position, "velocity": velocity, "size": size}
    if type_name == PEOPLE:
        return {"name": str(track.id), "position": position, "velocity": velocity}
    if type_name == ZED:
        length, width, height = track.size
        about = {"label": "Vehicle" if track.car else "Person", "label_id": track.id}
        about |= {"tracking_state": 1}
        motion = {"position": track.position, "velocity": track.velocity}
        return about | motion | {"dimensions_3d": [width, height, length]}
    if type_name == DERIVED:
        about = {"id": track.id, "classification": 6 if track.car else 4}
        shape = {"type": 1, "dimensions": track.size}
        return about | {"pose": pose, "twist": {"linear": velocity}, "shape": shape}
    if type_name == MARKERS:
        return {
            "header": header,
            "ns": word,
            "id": track.id,
            "type": 1,
            "pose": pose,
            "scale": size,
        }
    kinematics = {
        "pose_with_covariance": {"pose": pose},
        "twist_with_covariance": {"twist": {"linear": velocity}},
    }
    classes = [{"label": 1 if track.car else 7, "probability": 1.0}]
    about = {"object_id": uuid, "classification": classes, "shape": {"dimensions": size}}
    return about | {"kinematics": kinematics}


def tracks(type_name, seconds, agents, frame_id="map"):
    header = wire.header(seconds, frame_id)
    elements = [_element(type_name, header, track) for track in agents]
    if type_name == MARKERS:
        return wire.serialise(MARKERS, {"markers": elements})
    field = {DETECTIONS: "detections", OBSTACLES: "obstacles", PEOPLE: "people"}.get(type_name)
    return wire.serialise(type_name, {"header": header, field or "objects": elements})


def tf(seconds, *links):
    """Each link is a parent, a child, and the seven numbers of the child's pose."""
    transforms = [
        {
            "header": wire.header(seconds, parent),
            "child_frame_id": child,
            "transform": {"translation": named(pose[:3]), "rotation": named(pose[3:])},
        }
        for parent, child, pose in links
    ]
    return wire.serialise(TF, {"transforms": transforms})

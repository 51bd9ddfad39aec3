"""Messages and bags, serialised by rosbags."""

import dataclasses

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.interfaces import Nodetype
from rosbags.rosbag2 import StoragePlugin, Writer

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.arrays import prediction_columns
from conformal_ros.messages.geometry import in_own_frame
from conformal_ros.messages.readers import reader_for
from conformal_ros.offline.recordings.definitions import known_definitions, typestore
from support.streams import LEADS, RATE

STORE = typestore()
OBJECTS = "autoware_perception_msgs/msg/PredictedObjects"
TRACKED = "autoware_perception_msgs/msg/TrackedObjects"
CLOUD = "sensor_msgs/msg/PointCloud2"
TRAJECTORY = "trajectory_msgs/msg/MultiDOFJointTrajectory"
PATH, ODOMETRY, POSE = "nav_msgs/msg/Path", "nav_msgs/msg/Odometry", "geometry_msgs/msg/PoseStamped"


def build(type_name, values, store=STORE):
    """A message from nested dicts and lists. What is left out is zero or empty."""

    def field(kind, details, value):
        if kind == Nodetype.NAME:
            return build(details, value or {}, store)
        if kind == Nodetype.BASE:
            return value if value is not None else "" if details[0] == "string" else 0
        (kind, element), length = details[0], details[1] if kind == Nodetype.ARRAY else 0
        if kind == Nodetype.BASE and element[0] != "string":
            return np.array([0] * length if value is None else value, element[0])
        return [field(kind, element, item) for item in value or [None] * length]

    fields = store.fielddefs[type_name][1]
    assert set(values) <= {name for name, _ in fields}, values
    return store.types[type_name](**{n: field(*kind, values.get(n)) for n, kind in fields})


def deserialize(raw, type_name):
    return STORE.deserialize_cdr(raw, type_name)


def serialise(type_name, values, store=STORE):
    return bytes(store.serialize_cdr(build(type_name, values, store), type_name))


def parse(raw, type_name):
    """Nested dicts and lists, which compare by value."""

    def plain(pairs):
        return {
            k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in pairs if k[0].islower()
        }

    return dataclasses.asdict(STORE.deserialize_cdr(raw, type_name), dict_factory=plain)


def time(seconds):
    return dict(zip(("sec", "nanosec"), divmod(round(seconds * 1e9), 10**9), strict=True))


def header(seconds, frame_id="map"):
    return {"stamp": time(seconds), "frame_id": frame_id}


def pose(place, yaw=0.0):
    """With a zero quaternion if `yaw` is None."""
    facing = {} if yaw is None else {"z": np.sin(yaw / 2), "w": np.cos(yaw / 2)}
    return {"position": {"x": place.real, "y": place.imag}, "orientation": facing}


def path(places, time_step=0.5, confidence=1.0, yaw=0.0):
    poses = [pose(place, yaw) for place in places]
    return {"path": poses, "time_step": time(time_step), "confidence": confidence}


def agent(name, place, paths=None, speed=0.0, yaw=0.0, label=1, shape=None):
    """A PredictedObject; or a TrackedObject, if `paths` is None."""
    prefix = "" if paths is None else "initial_"
    kinematics = {
        f"{prefix}pose_with_covariance": {"pose": pose(place, yaw)},
        f"{prefix}twist_with_covariance": {"twist": {"linear": {"x": speed}}},
    }
    return {
        "object_id": {"uuid": list(str(name).encode().ljust(16, b"\0"))},
        "classification": [] if label is None else [{"label": label, "probability": 1.0}],
        "kinematics": kinematics | ({} if paths is None else {"predicted_paths": paths}),
        "shape": shape or {"dimensions": {"x": 4.0, "y": 2.0, "z": 1.5}},
    }


def objects(seconds, agents, frame_id="map", type_name=OBJECTS):
    return serialise(type_name, {"header": header(seconds, frame_id), "objects": agents})


def cloud(seconds, columns, frame_id="map"):
    rows = np.zeros(len(columns["x"]), [(n, c.dtype, c.shape[1:]) for n, c in columns.items()])
    fields = []
    for name, column in columns.items():
        rows[name] = column
        datatype = ["-", "i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"].index(column.dtype.str[1:])
        place = {"offset": rows.dtype.fields[name][1], "count": int(np.prod(column.shape[1:]))}
        fields.append({"name": name, "datatype": datatype, **place})
    sizes = {"height": 1, "width": len(rows), "point_step": rows.itemsize, "row_step": rows.nbytes}
    content = {"fields": fields, "data": rows.view(np.uint8), **sizes}
    return serialise(CLOUD, {"header": header(seconds, frame_id), **content})


def encode(traffic, n, type_name, start=100.0):
    """Frame n of a crowd as any input type. Those for one agent get the first."""
    here, now, times = traffic.ids[n] >= 0, start + n / RATE, np.append(0, LEADS)
    names, velocities = traffic.ids[n, here], traffic.velocities[n, here]
    futures = traffic.places[n, here, None] + velocities[:, None] * times
    if type_name == CLOUD:
        arrays, details = traffic.arrays(n)
        return cloud(now, prediction_columns(*arrays, **details))
    if type_name.endswith("Objects"):
        predicted = type_name.endswith("PredictedObjects")
        agents = [
            agent(name, f[0], [path(f)] if predicted else None, abs(v), np.angle(v), label)
            for name, f, v, label in zip(
                names, futures, velocities, traffic.labels[here], strict=True
            )
        ]
        return objects(now, agents, type_name=type_name)
    if type_name == TRAJECTORY:
        points = [
            {
                "time_from_start": time(t),
                "transforms": [{"translation": pose(p)["position"]} for p in at],
            }
            for t, at in zip(times, futures.T, strict=True)
        ]
        content = {"joint_names": [str(name) for name in names], "points": points}
    elif type_name == PATH:
        timed = zip(times, futures[0], strict=True)
        content = {"poses": [{"header": header(now + t), "pose": pose(p)} for t, p in timed]}
    elif type_name == ODOMETRY:
        content = {"child_frame_id": str(names[0]), "pose": {"pose": pose(futures[0, 0])}}
    else:
        content = {"pose": pose(futures[0, 0])}
    return serialise(type_name, {"header": header(now), **content})


def write_bag(folder, messages, storage="mcap", definitions=None, first=0):
    """`messages` are (topic, type, bytes), received 10 ms apart long after their stamps."""
    with Writer(folder, version=9, storage_plugin=StoragePlugin[storage.upper()]) as bag:
        connections = {}
        for n, (topic, type_name, raw) in enumerate(messages, first):
            if topic not in connections:
                custom = (definitions or {}).get(topic)
                about = {"msgdef": custom, "rihs01": "RIHS01_" + "0" * 64} if custom else {}
                connections[topic] = bag.add_connection(topic, type_name, typestore=STORE, **about)
            bag.write(connections[topic], 10**18 + n * 10**7, raw)
    return folder


def crowd_messages(traffic, type_name=OBJECTS, topic="/objects"):
    return [(topic, type_name, encode(traffic, n, type_name)) for n in range(len(traffic.ids))]


def read_bag(folder, topic="/conformal/regions"):
    with AnyReader([folder]) as bag:
        return [bytes(raw) for c, _, raw in bag.messages() if c.topic == topic]


def frame_of(raw, type_name=OBJECTS, topic="/a", **settings):
    """What the product reads in a message, left in the message's own frame."""
    settings = Settings(**{"horizon": 60, "step": 0.5} | settings)
    return reader_for(known_definitions, type_name, topic, settings)(raw, in_own_frame)

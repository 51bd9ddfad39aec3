"""Generated traffic for the tutorials: a high street with signals, cars and people.

    python examples/street.py record monday --seed 1   # a bag, as Autoware would record it
    python examples/street.py publish                  # live, as a Python predictor would

The predictor has everyone carry on at constant velocity. One car is the ego, and its planner is
as careless: it plans to keep its speed, even towards a queue.
"""

import argparse
import time

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.rosbag2 import StoragePlugin, Writer

from conformal_ros import agent_ids, prediction_cloud
from conformal_ros.offline.recordings.definitions import typestore
from conformal_ros.traffic.motion import RATE
from conformal_ros.traffic.scene import Predictor, scene_of
from conformal_ros.traffic.town import PEDESTRIAN, high_street
from conformal_ros.traffic.trackers import Tracker

TYPES = {
    "/tf": "tf2_msgs/msg/TFMessage",
    "/perception/object_recognition/objects": "autoware_perception_msgs/msg/PredictedObjects",
    "/planning/trajectory": "autoware_planning_msgs/msg/Trajectory",
}
SECONDS, EGO, EVERY = 120, 0, 2  # every second frame is recorded, which is 5 Hz


def street(seed):
    random = np.random.default_rng(seed)
    motion = high_street(random, SECONDS, swerve=0.12)
    return scene_of(random, motion, Tracker(), Predictor(), leads=np.arange(1.0, 6))


def publish(scene):
    import rclpy
    from sensor_msgs.msg import PointCloud2
    from std_msgs.msg import Header

    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node("predictor")
    publisher = node.create_publisher(PointCloud2, "/predictions", 10)
    start = time.time()
    for n in range(len(scene.paths)):
        time.sleep(max(start + n / RATE - time.time(), 0))
        header = Header(frame_id="map", stamp=node.get_clock().now().to_msg())
        arrays, details = scene.arrays(n)
        publisher.publish(prediction_cloud(header, *arrays, **details))


def record(scene, folder):
    store, tracked = typestore(), scene.tracked
    with Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
        topics = [bag.add_connection(name, kind, typestore=store) for name, kind in TYPES.items()]
        for n in range(0, len(scene.paths), EVERY):
            stamp = 1_800_000_000 * 10**9 + n * 10**9 // RATE
            header = {"stamp": {"sec": stamp // 10**9, "nanosec": stamp % 10**9}, "frame_id": "map"}
            place, yaw = tracked.places[n, EGO], tracked.yaws[n, EGO]
            link = dict(zip(("translation", "rotation"), pose(place, yaw).values(), strict=True))
            speed = abs(tracked.velocities[n, EGO])
            plan = [pose(place + metres * np.exp(1j * yaw), yaw) for metres in range(0, 60, 5)]
            others = [k for k in np.flatnonzero(tracked.ids[n] >= 0) if k != EGO]
            messages = (
                {
                    "transforms": [
                        {"header": header, "child_frame_id": "base_link", "transform": link}
                    ]
                },
                {"header": header, "objects": [predicted_object(scene, n, k) for k in others]},
                {
                    "header": header,
                    "points": [{"pose": p, "longitudinal_velocity_mps": speed} for p in plan],
                },
            )
            for topic, values in zip(topics, messages, strict=True):
                raw = store.serialize_cdr(message(topic.msgtype, values), topic.msgtype)
                bag.write(topic, stamp, raw)


def predicted_object(scene, n, k):
    tracked, label = scene.tracked, scene.motion.labels[k]
    place, yaw = tracked.places[n, k], tracked.yaws[n, k]
    twist = tracked.velocities[n, k] * np.exp(-1j * yaw)
    path = [pose(point, yaw) for point in (place, *scene.paths[n, k, 0])]
    length, width = (0.6, 0.6) if label == PEDESTRIAN else (4.5, 1.8)
    return {
        "object_id": {"uuid": agent_ids([tracked.ids[n, k]])[0]},
        "classification": [{"label": label, "probability": 1.0}],
        "kinematics": {
            "initial_pose_with_covariance": {"pose": path[0]},
            "initial_twist_with_covariance": {
                "twist": {"linear": {"x": twist.real, "y": twist.imag}}
            },
            "predicted_paths": [{"path": path, "time_step": {"sec": 1}, "confidence": 1.0}],
        },
        "shape": {"dimensions": {"x": length, "y": width, "z": 1.5}},
    }


def pose(place, yaw):
    return {
        "position": {"x": place.real, "y": place.imag},
        "orientation": {"z": np.sin(yaw / 2), "w": np.cos(yaw / 2)},
    }


def message(type_name, values):
    """A rosbags message from nested dicts and lists. What they leave out is zero or empty."""
    fields = {}
    for name, (kind, details) in typestore().fielddefs[type_name][1]:
        if kind == Nodetype.BASE:
            fields[name] = values.get(name, 0)
        elif kind == Nodetype.NAME:
            fields[name] = message(details, values.get(name, {}))
        elif details[0][0] == Nodetype.NAME:
            fields[name] = [message(details[0][1], each) for each in values.get(name, [])]
        else:
            fields[name] = values.get(name, np.zeros(details[1]))
    return typestore().types[type_name](**fields)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["record", "publish"])
    parser.add_argument("bag", nargs="?", default="street", help="the folder to record into")
    parser.add_argument("--seed", type=int, default=0, help="each gives other traffic")
    args = parser.parse_args()
    if args.action == "record":
        record(street(args.seed), args.bag)
    else:
        publish(street(args.seed))

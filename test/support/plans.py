"""The ego's plan in each type that the plan check reads, and the ego's pose in TF."""

import numpy as np

from support import wire

AUTOWARE, NAV2 = "autoware_planning_msgs/msg/Trajectory", "nav2_msgs/msg/Trajectory"
TF = "tf2_msgs/msg/TFMessage"


def plan(type_name, stamp, places, times=0.0, speeds=0.0, yaws=0.0, frame_id="map"):
    """Places are complex. Each type takes what it has a field for."""
    points = []
    for place, time, speed, yaw in np.broadcast(places, times, speeds, yaws):
        point = {"pose": wire.pose(complex(place), yaw)}
        if type_name == wire.PATH:
            point["header"] = wire.header(stamp + time, frame_id)
        elif type_name == NAV2:
            point["time_from_start"] = wire.time(time)
        else:
            point["longitudinal_velocity_mps"] = speed
        points.append(point)
    field = "poses" if type_name == wire.PATH else "points"
    return wire.serialise(type_name, {"header": wire.header(stamp, frame_id), field: points})


def transform(stamp, place, yaw=0.0, child="base_link"):
    translation, rotation = wire.pose(complex(place), yaw).values()
    link = {"transform": {"translation": translation, "rotation": rotation}}
    link |= {"header": wire.header(stamp), "child_frame_id": child}
    return wire.serialise(TF, {"transforms": [link]})

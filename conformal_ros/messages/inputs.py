"""Which message types can be read, and by what."""

from collections.abc import Callable

from conformal_ros.core.data.frame import Frame
from conformal_ros.errors import InputError
from conformal_ros.messages import autoware, cloud, multi_dof, single_agent
from conformal_ros.messages.cdr import cut_short
from conformal_ros.messages.geometry import Message

Deserialize = Callable[[bytes, str], Message]  # rclpy's or rosbags'

_READERS = {
    cloud.CLOUD: cloud.read_predictions,
    "trajectory_msgs/msg/MultiDOFJointTrajectory": multi_dof.read_trajectory,
    "nav_msgs/msg/Path": single_agent.read_path,
    "nav_msgs/msg/Odometry": single_agent.read_odometry,
    "geometry_msgs/msg/PoseStamped": single_agent.read_pose,
}
PATH = "nav_msgs/msg/Path"
SINGLE_AGENT = (PATH, "nav_msgs/msg/Odometry", "geometry_msgs/msg/PoseStamped")
PREDICTED_OBJECTS = tuple(name for name in autoware.LAYOUTS if name.endswith("PredictedObjects"))
PREDICTION_TYPES = (*PREDICTED_OBJECTS, *list(_READERS)[:3])
OBSERVATION_TYPES = (*autoware.LAYOUTS, *_READERS)


def checked_type(topic: str, name: str, predicts: bool) -> str:
    """The full name of a topic's type, if the topic can be used in its role."""
    package, _, message = name.replace("/msg/", "/").partition("/")
    full, usable = f"{package}/msg/{message}", PREDICTION_TYPES if predicts else OBSERVATION_TYPES
    if full not in usable:
        role = "predictions" if predicts else "observations"
        raise InputError(f"{topic} is a {name}; {role} must be {', '.join(usable)}", "type")
    return full


def read_frame(
    raw: bytes, type_name: str, topic: str, horizon: float, deserialize: Deserialize
) -> Frame:
    if type_name in autoware.LAYOUTS:
        return autoware.read_objects(raw, autoware.LAYOUTS[type_name], horizon)
    try:
        message = deserialize(raw, type_name)
    except Exception as error:  # each library fails in its own ways
        raise cut_short(raw) from error
    return _READERS[type_name](message, topic)

"""The fields of trackers' and planners' types, for bags that embed no definitions, like Humble's.

Only the layouts are here, one type a line, with semicolons between the fields.
"""

_G, _HEADER = "geometry_msgs/", "std_msgs/Header header"
TRACKER_TYPES = {
    "vision_msgs": {
        "ObjectHypothesis": "string class_id; float64 score",
        "ObjectHypothesisWithPose": f"ObjectHypothesis hypothesis; {_G}PoseWithCovariance pose",
        "BoundingBox3D": f"{_G}Pose center; {_G}Vector3 size",
        "Detection3D": f"{_HEADER}; ObjectHypothesisWithPose[] results; "
        "BoundingBox3D bbox; string id",
        "Detection3DArray": f"{_HEADER}; Detection3D[] detections",
    },
    "nav2_dynamic_msgs": {
        "Obstacle": f"unique_identifier_msgs/UUID uuid; float32 score; {_G}Point position; "
        f"{_G}Vector3 velocity; {_G}Vector3 size; "
        "float64[9] position_covariance; float64[9] velocity_covariance",
        "ObstacleArray": f"{_HEADER}; Obstacle[] obstacles",
    },
    "people_msgs": {
        "Person": f"string name; {_G}Point position; {_G}Point velocity; float64 reliability; "
        "string[] tagnames; string[] tags",
        "People": f"{_HEADER}; Person[] people",
    },
    "zed_msgs": {
        "Keypoint2Di": "uint32[2] kp",
        "Keypoint2Df": "float32[2] kp",
        "Keypoint3D": "float32[3] kp",
        "BoundingBox2Di": "Keypoint2Di[4] corners",
        "BoundingBox2Df": "Keypoint2Df[4] corners",
        "BoundingBox3D": "Keypoint3D[8] corners",
        "Skeleton2D": "Keypoint2Df[70] keypoints",
        "Skeleton3D": "Keypoint3D[70] keypoints",
        "Object": "string label; int16 label_id; string sublabel; float32 confidence; "
        "float32[3] position; float32[6] position_covariance; float32[3] velocity; "
        "bool tracking_available; int8 tracking_state; int8 action_state; "
        "BoundingBox2Di bounding_box_2d; BoundingBox3D bounding_box_3d; float32[3] dimensions_3d; "
        "bool skeleton_available; int8 body_format; BoundingBox2Df head_bounding_box_2d; "
        "BoundingBox3D head_bounding_box_3d; float32[3] head_position; "
        "Skeleton2D skeleton_2d; Skeleton3D skeleton_3d",
        "ObjectsStamped": f"{_HEADER}; Object[] objects",
    },
    "derived_object_msgs": {
        "Object": f"{_HEADER}; uint32 id; uint8 detection_level; bool object_classified; "
        f"{_G}Pose pose; {_G}Twist twist; {_G}Accel accel; {_G}Polygon polygon; "
        "shape_msgs/SolidPrimitive shape; uint8 classification; uint8 classification_certainty; "
        "uint32 classification_age",
        "ObjectArray": f"{_HEADER}; Object[] objects",
    },
}
TRACKER_TYPES["zed_interfaces"] = TRACKER_TYPES["zed_msgs"]  # its older name

_POINT = f"builtin_interfaces/Duration time_from_start; {_G}Pose pose"
_NAV2_POINT = f"{_POINT}; {_G}Twist velocity; {_G}Accel acceleration; {_G}Wrench effort"
_TRAJECTORY = {"Trajectory": f"{_HEADER}; TrajectoryPoint[] points"}
_AUTOWARE = _TRAJECTORY | {
    "TrajectoryPoint": f"{_POINT}; float32 longitudinal_velocity_mps; "
    "float32 lateral_velocity_mps; float32 acceleration_mps2; float32 heading_rate_rps; "
    "float32 front_wheel_angle_rad; float32 rear_wheel_angle_rad"
}
PLANNER_TYPES = {
    "autoware_planning_msgs": _AUTOWARE,
    "autoware_auto_planning_msgs": _AUTOWARE,
    "nav2_msgs": _TRAJECTORY | {"TrajectoryPoint": _NAV2_POINT},
}

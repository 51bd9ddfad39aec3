# Beside Autoware. docs/tutorials/autoware.md sets up the plan check.
/**/conformal:
  ros__parameters:
    prediction_topics: [/perception/object_recognition/objects]
    # With the type given, the node's publishers exist before perception starts.
    prediction_types: [autoware_perception_msgs/msg/PredictedObjects]
    fixed_frames: [map]

    # No observation_topics: the predicted centre can differ from the tracker's, so the truth is
    # each object's own pose in later messages.
    alpha: 0.1
    horizon: 5.0
    step: 0.5

    # Learn on one drive, and start warm on the next.
    calibration_file: ~/.ros/conformal/autoware.npz

    # The plan check. autoware_diagnostics.yaml makes the car stop when it fails.
    plan_topic: /planning/trajectory
    plan_timeout: 1.0
    contact_limit: 0.05
    # These are the sample vehicle's. Work out yours from its vehicle_info.param.yaml.
    robot_length: 4.89 # wheel_base + front_overhang + rear_overhang
    robot_width: 1.896 # wheel_tread + left_overhang + right_overhang
    robot_offset: 1.345 # (wheel_base + front_overhang - rear_overhang) / 2

    # Republish the objects on ~/grown_objects, with shapes that hold the body for this many
    # seconds. Before a planner reads them, install autoware_monitor.yaml, so that the car stops if
    # they do.
    # grown_objects_lead: 1.0

# Every parameter at its default. Copy this file, and keep the lines that you change.
/**/conformal:
  ros__parameters:
    # Topics with predictions, or with tracks alone, to bound. With none, the only such topic.
    # prediction_topics: []

    # Message type of each prediction topic. With none, taken from the ROS graph.
    # prediction_types: []

    # Where agents really are. With none, their poses in later prediction messages.
    # observation_topics: []

    # Message type of each observation topic. With none, taken from the ROS graph.
    # observation_types: []

    # Reliability of the subscriptions; auto matches the publishers. (auto, reliable, best_effort)
    reliability: auto

    # Frames that do not move, with any prefix such as robot1/. TF moves others into one.
    fixed_frames: [map, odom, world]

    # The fixed frame of the regions. With none, the input's own if that is fixed, and else its
    # nearest fixed ancestor in TF.
    target_frame: ""

    # Seconds for which a message waits for a transform. (0 to 10)
    tf_timeout: 0.2

    # Seconds by which the inputs' stamps are later than their measurements. Outputs are stamped
    # that much earlier. (0 to 10)
    stamp_delay: 0.0

    # Where a tracker's message has each field, for a type or a layout that is not built in.
    # track_fields:
    #   type: ""
    #   list: ""
    #   id: ""
    #   id_prefix: ""
    #   position: ""
    #   frame: ""
    #   stamp: ""
    #   orientation: ""
    #   velocity: ""
    #   velocity_frame: ""
    #   size: ""
    #   radius: ""
    #   outline: ""
    #   tracked: ""
    #   class: ""
    #   class_score: ""
    #   default_class: ""

    # Further names or numbers that trackers give a class.
    # class_names:
    #   unknown: []
    #   car: []
    #   truck: []
    #   bus: []
    #   trailer: []
    #   motorcycle: []
    #   bicycle: []
    #   pedestrian: []
    #   animal: []
    #   hazard: []
    #   over_drivable: []
    #   under_drivable: []

    # In metres, for an agent that reports no size. (0.01 to 1000)
    body_length:
      unknown: 1.0
      car: 4.5
      truck: 8.0
      bus: 12.0
      trailer: 12.0
      motorcycle: 2.2
      bicycle: 1.8
      pedestrian: 0.6
      animal: 1.0
      hazard: 1.0
      over_drivable: 1.0
      under_drivable: 1.0

    # In metres, likewise. (0.01 to 1000)
    body_width:
      unknown: 1.0
      car: 1.8
      truck: 2.5
      bus: 2.6
      trailer: 2.6
      motorcycle: 0.9
      bicycle: 0.7
      pedestrian: 0.6
      animal: 0.6
      hazard: 1.0
      over_drivable: 1.0
      under_drivable: 1.0

    # Classes whose body is a disc, as wide as the larger of its length and width. (unknown, car,
    # truck, bus, trailer, motorcycle, bicycle, pedestrian, animal, hazard, over_drivable,
    # under_drivable)
    round_bodies: [pedestrian]

    # Allowed miss rate. (0.0001 to 0.9)
    alpha: 0.1

    # Allowed miss rate of one class; 0 means alpha. (0 to 0.9)
    class_alpha:
      unknown: 0.0
      car: 0.0
      truck: 0.0
      bus: 0.0
      trailer: 0.0
      motorcycle: 0.0
      bicycle: 0.0
      pedestrian: 0.0
      animal: 0.0
      hazard: 0.0
      over_drivable: 0.0
      under_drivable: 0.0

    # Last lead time, in seconds. If it is not given, that of calibration_file is taken, or else the
    # first multiple of step that reaches 3.3 s. (0.01 to 60)
    # horizon: 3.5

    # Seconds between regions. (0.01 to 60)
    step: 0.5

    # Most scores kept per group. (30 to 1e+06)
    window: 20000

    # What alpha bounds: a miss at any step (by one score, or at alpha / steps a step), a miss at
    # each step alone, or the share of steps missed. (tube, bonferroni, per_step, average)
    coverage: tube

    # How thresholds answer misses: by scaling them, by moving alpha, by the rolling window alone,
    # or not at all (split conformal, from calibration_file). (tracking, aci, none, frozen)
    adaptation: tracking

    # Speed of adaptation: the growth of the log size if every prediction in flight misses. (0.01 to
    # 10)
    gain: 1.0

    # With frozen adaptation, the chance that the calibration reaches its coverage; 0 is off. (0 to
    # 0.9999)
    confidence: 0.0

    # Shape of the regions. Ellipses and boxes lie along the path and learn their proportions.
    # (disc, ellipse, box)
    shape: ellipse

    # What sets a region's relative size: a small neural network or a linear model, which learn
    # online and also correct the centre; the lead time alone; or the predictor's own covariance or
    # quantiles. If it is not given, that of calibration_file is taken, or else network. (network,
    # learned, lead, covariance, quantiles)
    # scale: network

    # Level of the predictor's lower quantiles (the upper: 1 minus it), for the pinball loss.
    # (0.0001 to 0.5)
    quantile_level: 0.05

    # Which modes get regions: all, the most probable, or an adaptive prediction set. (all, top,
    # aps)
    modes: all

    # What splits agents into groups, each with its own coverage. (source, class, motion)
    group_by: [source, class, motion]

    # Speed above which an agent is moving, in m/s. (0.01 to 100)
    moving_speed: 0.35

    # Further speeds, in m/s, at which groups are split. (0.01 to 1000)
    # speed_bands: []

    # Smallest half axis, in metres. (0.001 to 100)
    min_radius: 0.05

    # In m/s. Times the lead, it is a class's largest half axis. (0.1 to 1000)
    top_speed:
      unknown: 40.0
      car: 40.0
      truck: 40.0
      bus: 40.0
      trailer: 40.0
      motorcycle: 40.0
      bicycle: 15.0
      pedestrian: 6.0
      animal: 40.0
      hazard: 40.0
      over_drivable: 40.0
      under_drivable: 40.0

    # In m/s². The fallback bound holds an agent of known velocity that stays within it. (0.01 to
    # 1000)
    top_acceleration:
      unknown: 6.0
      car: 6.0
      truck: 6.0
      bus: 6.0
      trailer: 6.0
      motorcycle: 6.0
      bicycle: 3.0
      pedestrian: 2.0
      animal: 6.0
      hazard: 6.0
      over_drivable: 6.0
      under_drivable: 6.0

    # In m/s². A vehicle that stands gets one more region, up to where this would take it, and a
    # little in reverse; 0 is off. (0 to 20)
    set_off_acceleration: 2.0

    # Seconds for which an established agent that is missing from the messages keeps its regions; 0
    # is off. (0 to 1)
    carry_time: 0.5

    # Calibration to start from, or none. The node also saves to it, unless it is frozen.
    calibration_file: ""

    # Seconds between saves of the calibration. (0.01 to 86400)
    save_period: 60.0

    # Configure and activate without a lifecycle manager.
    autostart: true

    # Seconds without usable input after which a topic counts as silent. (0.05 to 3600)
    input_timeout: 1.0

    # Republish Autoware objects with boxes that hold up to this lead time; 0 is off. (0 to 60)
    grown_objects_lead: 0.0

    # Publish a Nav2 keepout mask up to this lead time; 0 is off. (0 to 60)
    keepout_lead: 0.0

    # Cell size of the keepout mask, in metres. (0.01 to 10)
    keepout_resolution: 0.1

    # Fewest cells a side of the keepout mask. Nav2 needs at least as many as its costmap has. (100
    # to 2000)
    keepout_cells: 400

    # Metres from the robot's base frame to the furthest point of its body. The keepout mask is
    # grown by it, since Nav2 keeps only the robot's centre out. (0 to 20)
    robot_radius: 0.5

    # The robot's top speed in m/s. Above 0 the keepout mask is graded: each cell has the cost for
    # the time at which the robot could get there. A plan without times is driven at it. (0 to 100)
    robot_speed: 0.0

    # The robot's base frame, for the graded mask and the plan check.
    robot_frame: base_link

    # The robot's own plan, to check against the regions. With none, there is no check.
    plan_topic: ""

    # Probability of contact above which the plan check fails. (0.0001 to 1)
    contact_limit: 0.05

    # Seconds after its stamp at which a plan is stale; 0 is never, for one that is sent once. (0 to
    # 3600)
    plan_timeout: 2.0

    # Of the robot's body in the plan check, in metres. With 0, it is a disc of robot_radius. (0 to
    # 100)
    robot_length: 0.0

    # Likewise. (0 to 100)
    robot_width: 0.0

    # Metres by which the centre of that body is ahead of the plan's poses. (-50 to 50)
    robot_offset: 0.0

    # Names or UUIDs of agents that the plan check leaves out, such as the robot's own.
    # ignore_ids: []

    # Whether the plan check counts agents that follow the robot, and would react.
    count_followers: false

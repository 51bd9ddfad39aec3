# Our node, for a robot among people.
/**/conformal:
  ros__parameters:
    # The local costmap's global_frame comes first.
    fixed_frames: [odom, map]
    # People trackers often give no class, and the fallback for an unknown one is a car's.
    top_speed: {unknown: 6.0}
    # Several nodes on one computer each need a file of their own.
    calibration_file: ~/.ros/conformal/nav2.npz

# Merge this into your own parameters of Nav2. The critics before the last are the stock ones.
controller_server:
  ros__parameters:
    FollowPath:
      critics: [ConstraintCritic, CostCritic, GoalCritic, GoalAngleCritic, PathAlignCritic,
                PathFollowCritic, PathAngleCritic, PreferForwardCritic, ConformalCritic]

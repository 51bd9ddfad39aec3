# A mask with which Nav2 pays for coming near the regions, for controllers that cannot use our critic:
#
#   ros2 launch conformal_nav2 nav2.launch.py mask:=true topic:=/my/tracks
#
# Merge the last two sections into your own parameters of Nav2. It needs Nav2 1.1.20 on Humble,
# 1.3.10 on Jazzy, or 1.5.0; docs/nav2.md says why.
/**/conformal:
  ros__parameters:
    # Tracks or predictions, in any frame that TF connects to one of those below.
    prediction_topics: [/people/predictions]

    # The local costmap's global_frame comes first. Until there is input, the mask that forbids
    # everything is in that frame, which Nav2 can apply without TF.
    fixed_frames: [odom, map]

    # People trackers often give no class, and the fallback for an unknown one is a car's.
    top_speed: {unknown: 6.0}

    # Set these for your robot. With `robot_speed: 0` the mask is a wall, and needs no pose from TF.
    robot_frame: base_link
    robot_radius: 0.3 # to the furthest point of its body. Change inflation_radius below with it
    robot_speed: 1.0 # the controller's highest, in m/s

    horizon: 4.5 # a cell is judged until 1.4 s after the robot could reach it
    step: 0.5
    keepout_lead: 3.0 # at least as far as the controller looks ahead
    keepout_resolution: 0.05 # no finer than the costmap
    keepout_cells: 400 # at least the costmap's width and height, in its cells

conformal_filter_info_server:
  ros__parameters:
    type: 0 # keepout
    filter_info_topic: /conformal/filter_info
    mask_topic: /conformal/keepout
    base: 0.0
    multiplier: 1.0

local_costmap:
  local_costmap:
    ros__parameters:
      update_frequency: 10.0 # as often as the tracker
      # Your robot's radius and 5 cm. With less it would touch walls, and at the weight below,
      # much more would close every doorway.
      inflation_layer: {inflation_radius: 0.35}
      filters: [conformal_keepout] # after any that you have
      conformal_keepout:
        plugin: nav2_costmap_2d::KeepoutFilter
        enabled: true
        # If true, a robot inside the mask may drive anywhere in it, even while all is forbidden.
        override_lethal_cost: false
        filter_info_topic: /conformal/filter_info # after the node's namespace, if it has one

# At the stock weight of 3.81, the mask changes nothing. Raise your controller's weight on costs alike.
controller_server:
  ros__parameters:
    FollowPath:
      CostCritic: {cost_weight: 500.0}

# Nav2 pays for coming near the regions around a tracker's or a predictor's agents:
#
#   ros2 launch conformal_ros conformal.launch.py params_file:=nav2_keepout.yaml topic:=/my/tracks
#
# Give this file also to a costmap_filter_info_server (from nav2_map_server) that your lifecycle
# manager starts, and merge the costmap's section into your own. It needs Nav2 1.1.20 on Humble,
# 1.3.10 on Jazzy, or 1.5.0; docs/planners.md says why.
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
    robot_radius: 0.5 # from that frame to the furthest point of its body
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
      filters: [conformal_keepout] # after any that you have
      conformal_keepout:
        plugin: nav2_costmap_2d::KeepoutFilter
        enabled: true
        # If true, a robot inside the mask may drive anywhere in it, even while all is forbidden.
        override_lethal_cost: false
        filter_info_topic: /conformal/filter_info

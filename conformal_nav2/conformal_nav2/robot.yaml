# All that the simulation changes in Nav2's stock parameters, and in those of our node.
controller_server:
  ros__parameters:
    FollowPath:
      # The stock robot goes at 0.5 m/s. At twice that, it needs twice the path and twice the costmap.
      vx_max: 1.0
      vx_std: 0.3
      prune_distance: 3.4
      # As in MPPI's own defaults. Drawing and fresh noise would take half of the controller's time.
      visualize: false
      regenerate_noises: false
local_costmap:
  local_costmap:
    ros__parameters: {robot_radius: 0.3, width: 6, height: 6}
global_costmap:
  global_costmap:
    ros__parameters: {robot_radius: 0.3}
conformal:
  ros__parameters:
    prediction_topics: [/people/tracks]
    calibration_file: none
    robot_radius: 0.3
    robot_speed: 1.0

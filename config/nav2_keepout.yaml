# Nav2 keeps out of the regions. Give this file to the conformal node and to a
# costmap_filter_info_server (from nav2_map_server) that your lifecycle manager starts, and merge
# the costmap's section into your own.
/**/conformal:
  ros__parameters:
    prediction_topics: [/people/predictions]
    horizon: 2.0
    step: 0.5
    keepout_lead: 1.0
    keepout_resolution: 0.05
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
      filters: [conformal_keepout]
      conformal_keepout:
        plugin: nav2_costmap_2d::KeepoutFilter
        enabled: true
        filter_info_topic: /conformal/filter_info

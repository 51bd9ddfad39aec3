# Makes Autoware stop when ~/grown_objects does. This is no parameter file: in autoware_launch's
# config/system/component_state_monitor/topics.yaml, it REPLACES the entry with the same
# node_name_suffix.
#
# Keep the module and the suffix. Autoware's diagnostic graph finds the monitor by them, so an entry
# under a new name would stop nothing. Perception is still watched, since the node publishes only
# in answer to it.
- module: perception
  mode: [online, logging_simulation, planning_simulation]
  type: autonomous
  args:
    node_name_suffix: object_recognition_objects
    topic: /conformal/grown_objects
    topic_type: autoware_perception_msgs/msg/PredictedObjects
    best_effort: false
    transient_local: false
    warn_rate: 5.0 # Hz
    error_rate: 1.0 # Hz
    timeout: 1.0 # seconds

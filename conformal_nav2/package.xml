<?xml version="1.0"?>
<package format="3">
  <name>conformal_nav2</name>
  <version>0.3.0</version>
  <description>A critic for Nav2's MPPI that gives way to the agents in conformal_ros's regions</description>
  <maintainer email="maintainers@example.org">The conformal_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>

  <depend>nav2_mppi_controller</depend>
  <depend>pluginlib</depend>
  <depend>sensor_msgs</depend>

  <exec_depend>conformal_ros</exec_depend>

  <!-- For the mask. -->
  <exec_depend>nav2_lifecycle_manager</exec_depend>
  <exec_depend>nav2_map_server</exec_depend>

  <!-- For the demo. -->
  <exec_depend>nav2_bringup</exec_depend>
  <exec_depend>nav2_controller</exec_depend>
  <exec_depend>nav2_msgs</exec_depend>
  <exec_depend>nav2_navfn_planner</exec_depend>
  <exec_depend>nav2_planner</exec_depend>
  <exec_depend>python3-matplotlib</exec_depend>
  <exec_depend>python3-psutil</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>

"""ros2 launch conformal_ros conformal.launch.py params_file:=my.yaml"""

from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.substitutions import PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.substitutions import FindPackageShare

from launch import LaunchContext, LaunchDescription


def start_node(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    # Not `parameters=`, which only warns of a missing file and then runs on the defaults.
    arguments = ["--params-file", given["params_file"]]
    if given["use_sim_time"]:
        arguments += ["-p", f"use_sim_time:={given['use_sim_time']}"]
    node = Node(
        package="conformal_ros",
        executable="conformal_node",
        namespace=given["namespace"] or None,
        ros_arguments=arguments,
        output="screen",
    )
    return [node]


def generate_launch_description() -> LaunchDescription:
    defaults = PathJoinSubstitution([FindPackageShare("conformal_ros"), "config", "default.yaml"])
    return LaunchDescription(
        [
            DeclareLaunchArgument("params_file", default_value=defaults, description="Parameters"),
            DeclareLaunchArgument("namespace", default_value="", description="Of the node"),
            DeclareLaunchArgument(
                "use_sim_time", default_value="", description="true or false; overrides the file"
            ),
            OpaqueFunction(function=start_node),
        ]
    )

"""ros2 launch conformal_ros conformal.launch.py topic:=/tracks params_file:=my.yaml"""

from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction
from launch.substitutions import PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.substitutions import FindPackageShare

from conformal_ros.config.launch_arguments import likely_slips, node_arguments
from launch import LaunchContext, LaunchDescription

ARGUMENTS = {
    "namespace": "Of the node",
    "topic": "The tracker's or the predictor's topic; overrides the file",
    "target_frame": "The fixed frame of the regions; overrides the file, as any parameter does",
    "use_sim_time": "true or false; overrides the file",
}


def start_node(context: LaunchContext) -> list[Node | LogInfo]:
    given = context.launch_configurations
    node = Node(
        package="conformal_ros",
        executable="conformal_node",
        namespace=given["namespace"] or None,
        ros_arguments=node_arguments(given),
        output="screen",
    )
    return [*(LogInfo(msg=text) for text in likely_slips(given)), node]


def generate_launch_description() -> LaunchDescription:
    defaults = PathJoinSubstitution([FindPackageShare("conformal_ros"), "config", "default.yaml"])
    return LaunchDescription(
        [
            DeclareLaunchArgument("params_file", default_value=defaults, description="Parameters"),
            *(
                DeclareLaunchArgument(name, default_value="", description=text)
                for name, text in ARGUMENTS.items()
            ),
            OpaqueFunction(function=start_node),
        ]
    )

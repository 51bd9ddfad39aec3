"""ros2 launch conformal_ros conformal.launch.py topic:=/tracks params_file:=my.yaml"""

from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.substitutions import PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.substitutions import FindPackageShare

from launch import LaunchContext, LaunchDescription

# The launch arguments that override the file, each with its parameter and its description.
OVERRIDES = {
    "topic": ("prediction_topics", "The tracker's or the predictor's topic"),
    "target_frame": ("target_frame", "The fixed frame of the regions"),
    "use_sim_time": ("use_sim_time", "true or false"),
}


def start_node(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    # Not `parameters=`, which only warns of a missing file and then runs on the defaults.
    arguments = ["--params-file", given["params_file"]]
    for name, (parameter, _) in OVERRIDES.items():
        if given[name]:
            arguments += ["-p", f"{parameter}:={given[name]}"]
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
            *(
                DeclareLaunchArgument(
                    name, default_value="", description=f"{text}; overrides the file"
                )
                for name, (_, text) in OVERRIDES.items()
            ),
            OpaqueFunction(function=start_node),
        ]
    )

"""ros2 launch conformal_nav2 nav2.launch.py topic:=/tracks

Starts our node for the critic. With mask:=true, it starts the node with the keepout mask, and the
server that tells Nav2 of that. It also takes the arguments of conformal.launch.py. The default
`params_file` is critic.yaml, or with the mask nav2_keepout.yaml.
"""

from ament_index_python import get_package_share_path
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
)
from launch.conditions import IfCondition
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node

from launch import Action, LaunchContext, LaunchDescription

SERVER = "conformal_filter_info_server"


def start(context: LaunchContext) -> list[Action]:
    given, share = context.launch_configurations, get_package_share_path("conformal_ros")
    masked = IfCondition(given["mask"]).evaluate(context)
    for_critic = get_package_share_path("conformal_nav2") / "config/critic.yaml"
    file = given.get("params_file") or str(
        share / "config/nav2_keepout.yaml" if masked else for_critic
    )
    ours = PythonLaunchDescriptionSource(str(share / "launch/conformal.launch.py"))
    # In a group, and not declared here, so that Nav2's own `params_file` is left alone.
    node = GroupAction([IncludeLaunchDescription(ours, launch_arguments=[("params_file", file)])])
    if not masked:
        return [node]

    namespace = given.get("namespace", "").strip("/")
    prefix = f"/{namespace}/conformal" if namespace else "/conformal"
    topics = {"filter_info_topic": f"{prefix}/filter_info", "mask_topic": f"{prefix}/keepout"}
    common = {"namespace": namespace or None, "output": "screen"}
    server = Node(
        package="nav2_map_server",
        executable="costmap_filter_info_server",
        name=SERVER,
        parameters=[{"type": 0, "base": 0.0, "multiplier": 1.0, **topics}],
        **common,
    )
    manager = Node(
        package="nav2_lifecycle_manager",
        executable="lifecycle_manager",
        name="lifecycle_manager_conformal",
        parameters=[{"node_names": [SERVER], "autostart": True}],
        **common,
    )
    return [node, server, manager]


def generate_launch_description() -> LaunchDescription:
    mask = "Publish the keepout mask, for a controller that cannot use the critic"
    return LaunchDescription(
        [
            DeclareLaunchArgument("mask", default_value="false", description=mask),
            OpaqueFunction(function=start),
        ]
    )

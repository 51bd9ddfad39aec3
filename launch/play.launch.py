"""ros2 launch conformal_ros play.launch.py bag:=my_bag params_file:=my.yaml
ros2 launch conformal_ros play.launch.py replay:=out miss:=3

Plays a bag through the node, or what a replay wrote from just before a miss, and shows it in RViz.
"""

import tempfile

from ament_index_python import get_package_share_path
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
)
from launch.conditions import IfCondition
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node

from conformal_ros.config.playback import playback
from launch import Action, LaunchContext, LaunchDescription

ARGUMENTS = {
    "bag": ("", "The bag to play through the node"),
    "replay": ("", "Or the folder that 'conformal-ros replay --markers' wrote"),
    "miss": ("1", "Which of that replay's misses to start at"),
    "rate": ("1.0", "Playback speed"),
    "delay": ("5", "Seconds before playing"),
    "rviz": ("true", "Start RViz"),
}


def start(context: LaunchContext) -> list[Action]:
    given, share = context.launch_configurations, get_package_share_path("conformal_ros")
    player, view, needs_node = playback(given, (share / "config/conformal.rviz").read_text())
    with tempfile.NamedTemporaryFile("w", suffix=".rviz", delete=False) as file:
        file.write(view)
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", file.name],
        parameters=[{"use_sim_time": True}],
        condition=IfCondition(given["rviz"]),
    )
    node = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(share / "launch/conformal.launch.py")),
        launch_arguments=[("use_sim_time", "true")],
    )
    bag = ExecuteProcess(cmd=["ros2", "bag", "play", *player], output="screen")
    return [node, bag, rviz] if needs_node else [bag, rviz]


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start)])

"""ros2 launch conformal_ros play.launch.py bag:=my_bag params_file:=my.yaml

Plays a bag through the node on simulated time, and shows the regions in RViz.
"""

from launch.actions import DeclareLaunchArgument, ExecuteProcess, IncludeLaunchDescription
from launch.conditions import IfCondition
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.substitutions import FindPackageShare

from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    share = FindPackageShare("conformal_ros")
    node = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(
            PathJoinSubstitution([share, "launch", "conformal.launch.py"])
        ),
        launch_arguments={"use_sim_time": "true"}.items(),
    )
    options = ["--rate", LaunchConfiguration("rate"), "--delay", LaunchConfiguration("delay")]
    player = ExecuteProcess(
        cmd=["ros2", "bag", "play", LaunchConfiguration("bag"), *options, "--clock", "100"],
        output="screen",
    )
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", PathJoinSubstitution([share, "config", "conformal.rviz"])],
        parameters=[{"use_sim_time": True}],
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="The bag to play"),
            DeclareLaunchArgument("rate", default_value="1.0", description="Playback speed"),
            DeclareLaunchArgument("delay", default_value="5", description="Seconds before playing"),
            DeclareLaunchArgument("rviz", default_value="true", description="Start RViz"),
            node,
            player,
            rviz,
        ]
    )

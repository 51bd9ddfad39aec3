"""ros2 launch conformal_nav2 demo.launch.py out:=crossing.gif

Nav2's real controller crosses a generated crowd, without our critic and with it.
"""

import sys

from launch.actions import DeclareLaunchArgument, ExecuteProcess
from launch.substitutions import LaunchConfiguration

from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    demo = [sys.executable, "-m", "conformal_nav2.demo", "--out", LaunchConfiguration("out")]
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "out", default_value="nav2_demo.gif", description="The animation"
            ),
            ExecuteProcess(cmd=demo, name="demo", output="screen"),
        ]
    )

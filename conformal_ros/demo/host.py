"""Keeping ROS on this machine. By default, DDS announces every node to the whole network."""

import os
from pathlib import Path


def stay_on_this_host(domain: int | None = None) -> None:
    """Confine this process and its children. Call it before `rclpy.init`."""
    profile = str(Path(__file__).with_name("host_only.xml"))
    for name in (
        "ROS_DISCOVERY_SERVER",
        "ROS_STATIC_PEERS",
        "ROS_LOCALHOST_ONLY",
        "ROS2_EASY_MODE",
    ):
        os.environ.pop(name, None)
    os.environ.update(
        RMW_IMPLEMENTATION="rmw_fastrtps_cpp",
        ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT",
        FASTDDS_DEFAULT_PROFILES_FILE=profile,
        FASTRTPS_DEFAULT_PROFILES_FILE=profile,  # its name up to Jazzy; later ones warn of it
        ROS_DOMAIN_ID=str(1 + os.getpid() % 100 if domain is None else domain),
    )

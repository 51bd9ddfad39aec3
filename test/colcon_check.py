"""What `colcon test` runs: the installed programs, with only what package.xml names."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from ament_index_python import get_package_prefix
from rclpy.serialization import deserialize_message
from rclpy.time import Time
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from conformal_ros import prediction_cloud, read_regions
from support.streams import AHEAD, crowd, holds


@pytest.fixture
def prefix():
    return Path(get_package_prefix("conformal_ros"))


def test_the_installed_node_calibrates_and_bounds_a_crowd(rig, prefix):
    defaults = prefix / "share/conformal_ros/config/default.yaml"
    node = [prefix / "lib/conformal_ros/conformal_node"]
    rig.start("--params-file", defaults, command=node, horizon=3.0)
    publisher, traffic, tubes = rig.publisher("sensor_msgs/msg/PointCloud2"), crowd(20, 20), []
    for n in range(200 - AHEAD[-1]):
        header = Header(stamp=Time(nanoseconds=(1000 + n) * 10**8).to_msg(), frame_id="map")
        arrays, details = traffic.arrays(n)
        answer = rig.ask(publisher, prediction_cloud(header, *arrays, **details))
        tubes.append(read_regions(deserialize_message(answer, PointCloud2)).tubes[:, 1:])
    late = range(100, len(tubes))
    assert all((tubes[n]["status"] == 0).all() for n in late)
    assert np.mean([holds(tubes[n], traffic.places[n + AHEAD].T).all(axis=1) for n in late]) > 0.8
    assert rig.stop() == 0


def test_the_header_is_installed(prefix):
    assert "inline double risk(" in (prefix / "include/conformal_ros/regions.hpp").read_text()


def test_the_installed_command_lists_the_parameters(prefix):
    command = [prefix / "lib/conformal_ros/conformal-ros", "parameters", "--yaml"]
    defaults = prefix / "share/conformal_ros/config/default.yaml"
    assert subprocess.check_output(command, text=True) == defaults.read_text()


def test_the_launch_files_are_installed(prefix):
    sources = Path(__file__).parents[1] / "launch"
    installed = prefix / "share/conformal_ros/launch"
    assert {path.name: path.read_text() for path in installed.glob("*.py")} == {
        path.name: path.read_text() for path in sources.glob("*.py")
    }

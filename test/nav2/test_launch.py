"""The launch files, under the real `ros2 launch`."""

import re
import subprocess

from nav_msgs.msg import OccupancyGrid
from rclpy.qos import DurabilityPolicy

from support.needs import ROOT

LATCHED = {"raw": False, "durability": DurabilityPolicy.TRANSIENT_LOCAL}


def test_the_filter_is_told_of_a_mask_that_is_really_published(rig):
    from nav2_msgs.msg import CostmapFilterInfo

    command = ["ros2", "launch", "--noninteractive", "conformal_nav2", "nav2.launch.py"]
    rig.spawn([*command, "mask:=true", f"namespace:={rig.namespace}"])
    infos = rig.listen(CostmapFilterInfo, "conformal/filter_info", **LATCHED)
    masks = rig.listen(OccupancyGrid, rig.wait(lambda: infos)[0].filter_mask_topic, **LATCHED)
    assert set(rig.wait(lambda: masks)[0].data) == {100}  # nothing is known yet


def test_the_tutorials_demo_draws_both_crossings(own_domain, tmp_path):
    tutorial = (ROOT / "docs/tutorials/nav2.md").read_text()
    (command,) = re.findall(r"(?m)^ros2 launch .*", tutorial)
    output = subprocess.check_output(command.split(), cwd=tmp_path, text=True, timeout=600)
    assert re.search("With ConformalCritic: arrived .* clear", output), output
    assert (tmp_path / "crossing.gif").stat().st_size > 10**5

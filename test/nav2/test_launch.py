"""nav2.launch.py, under the real `ros2 launch`."""

from nav_msgs.msg import OccupancyGrid
from rclpy.qos import DurabilityPolicy

LATCHED = {"raw": False, "durability": DurabilityPolicy.TRANSIENT_LOCAL}


def test_the_filter_is_told_of_a_mask_that_is_really_published(rig):
    from nav2_msgs.msg import CostmapFilterInfo

    command = ["ros2", "launch", "--noninteractive", "conformal_nav2", "nav2.launch.py"]
    rig.spawn([*command, "mask:=true", f"namespace:={rig.namespace}"])
    infos = rig.listen(CostmapFilterInfo, "conformal/filter_info", **LATCHED)
    masks = rig.listen(OccupancyGrid, rig.wait(lambda: infos)[0].filter_mask_topic, **LATCHED)
    assert set(rig.wait(lambda: masks)[0].data) == {100}  # nothing is known yet

"""What Autoware and Nav2 get from the node, under the shipped configurations."""

import re

import numpy as np
import pytest
import shapely
import yaml
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from nav_msgs.msg import OccupancyGrid
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import PointCloud2

from conformal_ros import read_regions
from conformal_ros.config.parameter_file import load_settings
from conformal_ros.node.statuses import ERROR, OK
from support import type_support, wire
from support.needs import ROOT
from support.shapes import body, grown, region
from support.streams import crowd
from support.wire import CLOUD, OBJECTS, encode

AUTOWARE, NAV2 = ROOT / "config/autoware.yaml", ROOT / "config/nav2_keepout.yaml"
SWEPT = {"robot_speed": 0.0, "keepout_lead": 1.0}  # test_trackers.py has the graded mask
(MONITOR,) = yaml.safe_load((ROOT / "config/autoware_monitor.yaml").read_text())
WATCHED = MONITOR["args"]["topic"].lstrip("/")  # relative to the rig's namespace


def start_beside_autoware(rig, **parameters):
    given = {"prediction_topics": "objects", "calibration_file": "none", "grown_objects_lead": 1}
    rig.start("--params-file", AUTOWARE, env=type_support.environment(), **given | parameters)


def grown_publishers(rig):
    return rig.peer.get_publishers_info_by_topic(f"{rig.namespace}/{WATCHED}")


def test_the_topic_that_autoware_monitors_exists_before_perception_starts(rig, autoware):
    start_beside_autoware(rig)
    (publisher,) = rig.wait(lambda: grown_publishers(rig))
    assert publisher.topic_type == MONITOR["args"]["topic_type"]
    qos = publisher.qos_profile
    assert (qos.reliability == ReliabilityPolicy.BEST_EFFORT) == MONITOR["args"]["best_effort"]
    assert (qos.durability != DurabilityPolicy.VOLATILE) == MONITOR["args"]["transient_local"]


def test_the_monitor_has_the_name_that_autowares_diagnostic_graph_stops_for():
    name = "topic_state_monitor_{args[node_name_suffix]}: {module}_topic_status".format(**MONITOR)
    assert name == "topic_state_monitor_object_recognition_objects: perception_topic_status"
    assert "online" in MONITOR["mode"]
    assert 0 < MONITOR["args"]["timeout"] <= 1  # 0 turns the check off


def test_grown_objects_start_with_the_first_input_and_stop_with_the_last(rig, autoware):
    """One monitor can then watch both the node and perception."""
    start_beside_autoware(rig, prediction_types="[]")
    answers = rig.listen(autoware.PredictedObjects, WATCHED, raw=False)
    publisher = rig.publisher(OBJECTS, "objects", answered_on=WATCHED)
    assert len(rig.ask(publisher, encode(crowd(1, 2), 0, OBJECTS), answers).objects) == 2
    rig.statuses.clear()
    rig.status("input", ERROR, "its publishers send nothing")
    assert len(answers) == 1


@pytest.mark.parametrize(("kind", "lead"), [(OBJECTS, 0), (CLOUD, 1)])
def test_grown_objects_that_would_never_come_are_not_advertised(rig, autoware, kind, lead):
    start_beside_autoware(rig, prediction_types=kind, grown_objects_lead=lead)
    rig.ask(rig.publisher(kind, "objects"), encode(crowd(1, 1), 0, kind))
    assert not grown_publishers(rig)


def test_a_given_type_that_is_not_installed_is_named(rig):
    rig.start("--params-file", AUTOWARE, calibration_file="none", grown_objects_lead=1)
    rig.status("input", ERROR, "install autoware_perception_msgs")


def start_beside_nav2(rig, *arguments, **parameters):
    """Returns the list that the masks arrive in. The node's clock stands at 0."""
    given = {"prediction_topics": "predictions", "use_sim_time": True, "input_timeout": 600}
    given |= SWEPT
    rig.start("--params-file", NAV2, "-r", "/clock:=clock", *arguments, **given | parameters)
    topic = section("conformal_filter_info_server")["mask_topic"].lstrip("/")
    return rig.listen(OccupancyGrid, topic, raw=False, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def section(*names):
    found = yaml.safe_load(NAV2.read_text())
    for name in names:
        found = found[name]
    return found["ros__parameters"]


def person(seconds=0.1, frame_id="map"):
    """Standing still, with no class and no size."""
    times = np.arange(5) / 2
    columns = {"id": np.ones(5, "u4"), "t": times, "x": np.full(5, 3.0), "y": np.full(5, -2.0)}
    return wire.cloud(seconds, columns, frame_id)


def mask_for(rig, masks, raw):
    publisher = rig.publisher(CLOUD)
    rig.wait(lambda: masks)
    return rig.ask(publisher, raw, masks)


def forbidden(mask, points, costmap_resolution):
    """As Nav2 decides: by the mask's value at the centre of the costmap cell of each point."""
    centres = (np.floor(points / costmap_resolution + 0.4) + 0.1) * costmap_resolution
    origin, info = mask.info.origin.position, mask.info
    columns, rows = np.floor((centres - (origin.x, origin.y)) / info.resolution).astype(int).T
    inside = (columns >= 0) & (columns < info.width) & (rows >= 0) & (rows < info.height)
    return inside & (np.take(mask.data, rows * info.width + columns, mode="clip") == 100)


@pytest.mark.parametrize("changes", [{}, {"robot_radius": 1.5, "keepout_resolution": 0.4}])
def test_a_robot_whose_centre_nav2_allows_has_its_whole_body_outside_the_regions(rig, changes):
    settings = load_settings(NAV2).updated(SWEPT | changes)
    mask = mask_for(rig, start_beside_nav2(rig, **changes), person())
    rows = read_regions(deserialize_message(rig.wait(lambda: rig.tables)[0], PointCloud2)).rows
    row = rows[rows["t"] <= settings.keepout_lead][-1]  # it holds the earlier ones
    occupied = grown(region(row), body(row["body_length"], row["body_width"], row["body_yaw"]))

    robots = np.random.default_rng(0).uniform(-12, 12, (40_000, 2))
    gap = shapely.distance(occupied, shapely.points(robots)) - settings.robot_radius
    kept_out = forbidden(mask, robots, settings.keepout_resolution)
    assert settings.robot_radius > 0
    assert gap.min() < 0 < gap.max()
    assert kept_out[gap <= 0].all()
    assert gap[kept_out].max() < 3 * settings.keepout_resolution + 0.05


def test_a_person_with_no_class_is_not_bounded_like_a_car(rig):
    mask = mask_for(rig, start_beside_nav2(rig), person())
    area = mask.data.count(100) * mask.info.resolution**2
    assert np.pi * 6**2 < area < np.pi * 7.5**2  # a second's sprint; and with both bodies


def test_no_mask_has_a_frame_with_a_leading_slash(rig):
    masks = start_beside_nav2(rig, fixed_frames="[/odom, /map]")
    assert -1 in mask_for(rig, masks, person(frame_id="/map")).data
    assert rig.stop() == 0
    rig.wait(lambda: len(masks) == 3, 30, running=False)
    assert [mask.header.frame_id for mask in masks] == ["odom", "map", "map"]


def test_the_mask_that_forbids_everything_moves_to_the_frame_of_stale_input(rig):
    """The frame that it starts in is a guess, which this robot's TF does not have."""
    masks = start_beside_nav2(rig)
    mask = mask_for(rig, masks, person(seconds=50, frame_id="robot1/odom"))
    assert [mask.header.frame_id for mask in masks] == ["odom", "robot1/odom"]
    assert set(mask.data) == {100}


def test_the_shipped_filter_reads_our_mask_and_never_lets_the_robot_drive_in_it():
    costmap = section("local_costmap", "local_costmap")
    server, (name,) = section("conformal_filter_info_server"), costmap["filters"]
    assert costmap[name]["enabled"] is True
    assert costmap[name]["override_lethal_cost"] is False
    assert costmap[name]["filter_info_topic"] == server["filter_info_topic"]
    assert (server["type"], server["base"], server["multiplier"]) == (0, 0, 1)


def test_under_the_documented_manager_all_is_forbidden_until_there_is_input(rig, tmp_path):
    (text,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/nav2.md").read_text(), re.DOTALL)
    manager = yaml.safe_load(text)["lifecycle_manager_regions"]["ros__parameters"]
    assert (manager["node_names"][0], repr(manager["bond_timeout"])) == ("conformal", "0.0")
    (tmp_path / "managed.yaml").write_text(text)
    masks = start_beside_nav2(rig, "--params-file", "managed.yaml")

    for step, state in (("CONFIGURE", "inactive"), ("ACTIVATE", "active")):
        transition = Transition(id=getattr(Transition, f"TRANSITION_{step}"))
        assert rig.call(ChangeState, "change_state", transition=transition).success
        assert rig.call(GetState, "get_state").current_state.label == state
        assert set(rig.wait(lambda: masks)[-1].data) == {100}
    assert -1 in mask_for(rig, masks, person()).data
    rig.status("keepout", OK)

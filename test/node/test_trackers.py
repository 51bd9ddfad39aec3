"""The node as a process, over DDS: trackers' topics, and TF as robots publish it."""

import time

import numpy as np
import pytest
from nav_msgs.msg import OccupancyGrid
from rclpy.qos import DurabilityPolicy
from rclpy.serialization import deserialize_message
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from conformal_ros import Settings, read_regions
from conformal_ros.config.settings import CLASSES
from conformal_ros.node.statuses import ERROR, OK, WARN
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.runs.job import Replay, replay
from support import needs, trackers, type_support, wire
from support.trackers import DETECTIONS, TF, Track

LATCHED = {"durability": DurabilityPolicy.TRANSIENT_LOCAL}
OPTICAL = (0.3, 0.0, 1.0, -0.5, 0.5, -0.5, 0.5)  # on the robot; z looks ahead, and y down
MOUNT = trackers.tf(0, ("base_link", "camera", OPTICAL))


@pytest.fixture(scope="module")
def vision():
    needs.program("cmake")
    type_support.messages(type_support.TF)
    return type_support.messages(type_support.VISION)


def start(rig, *arguments, packages=(type_support.TF, type_support.VISION), **parameters):
    ours = ("-r", "/tf:=tf", "-r", "/tf_static:=tf_static", "-r", "/clock:=clock")
    rig.start(*arguments, *ours, env=type_support.environment(packages), **parameters)


def robot(seconds):
    """Its pose in odom, as it drives round a circle."""
    yaw = 0.4 * seconds
    return 2 * np.sin(yaw), 2 - 2 * np.cos(yaw), 0, 0, 0, np.sin(yaw / 2), np.cos(yaw / 2)


def odometry(seconds):
    return trackers.tf(seconds, ("odom", "base_link", robot(seconds)))


def people(seconds):
    """Where two walkers are in odom."""
    return np.array([[5 - 0.2 * seconds, 1, 0.9], [4, 0.3 * seconds - 2, 0.9]])


def seen(seconds):
    """They, as the camera's tracker reports them."""
    places = people(seconds)
    for pose in (robot(seconds), OPTICAL):
        places = Rotation.from_quat(pose[3:]).inv().apply(places - pose[:3])
    return trackers.tracks(DETECTIONS, seconds, [Track(*t) for t in enumerate(places)], "camera")


def regions(raw):
    return read_regions(deserialize_message(raw, PointCloud2))


def content(raw):
    table = regions(raw)
    return table.stamp, table.frame_id, table.rows.tobytes()


def assert_shows_the_people(raw, seconds):
    table = regions(raw)
    now = table.rows[table.rows["t"] == 0]
    assert (table.stamp, table.frame_id) == (round(seconds * 1e9), "odom")
    assert np.c_[now["x"], now["y"]] == pytest.approx(people(seconds)[:, :2], abs=0.01)


def test_a_tracker_in_an_optical_frame_is_found_placed_by_late_tf_and_replayed_alike(rig, vision):
    mount = rig.publisher(TF, "tf_static", wait=False, **LATCHED)
    mount.publish(MOUNT)  # before the node exists
    start(rig, horizon=1, tf_timeout=10)
    tf, tracker = rig.publisher(TF, "tf"), rig.publisher(DETECTIONS, "camera/tracks")
    sent, moments = [("/tf_static", TF, MOUNT)], iter(np.arange(0.987, 9, 0.03))
    known = 0
    for n, seconds in enumerate(np.arange(10, 50) / 10):
        sent.append(("/camera/tracks", DETECTIONS, seen(seconds)))
        rig.tell(tracker, sent[-1][2])
        assert len(rig.tables) == n  # TF has not reached its stamp
        while known < seconds:
            sent.append(("/tf", TF, odometry(known := next(moments))))
            tf.publish(sent[-1][2])
        assert_shows_the_people(rig.wait(lambda n=n: rig.tables[n:], 30)[0], seconds)

    bag = wire.write_bag(rig.folder / "bag", sent)
    replay(Replay(Input(bag), Settings(horizon=1), bag=rig.folder / "regions"))
    assert [*map(content, rig.tables)] == [*map(content, wire.read_bag(rig.folder / "regions"))]
    assert regions(rig.tables[-1]).rows["status"].max() < 2  # no longer the fallback


def test_in_a_slow_simulation_a_message_waits_for_tf_by_the_nodes_clock(rig, vision):
    start(rig, prediction_topics="tracks", use_sim_time=True, input_timeout=600, tf_timeout=0.05)
    tf, tracker = rig.publisher(TF, "tf"), rig.publisher(DETECTIONS, "tracks")
    rig.tell(rig.publisher(TF, "tf_static", **LATCHED), MOUNT)
    rig.tell(tf, odometry(9.98))
    rig.set_clock(10)
    rig.tell(tracker, seen(10))
    time.sleep(0.4)
    rig.tell(tf, odometry(10.02))
    assert_shows_the_people(rig.wait(lambda: rig.tables, 30)[0], 10)


def test_two_trackers_are_listed_for_the_user_to_choose(rig, vision):
    topics = [rig.publisher(DETECTIONS, name, wait=False).topic_name for name in ("front", "rear")]
    start(rig)
    for topic in topics:
        rig.status("input", ERROR, topic)
    rig.status("input", ERROR, "set 'prediction_topics' to one of")


def test_a_custom_type_is_mapped_in_yaml_and_a_wrong_path_is_named(rig, vision):
    (rig.folder / "my.yaml").write_text("""
        conformal:
          ros__parameters:
            track_fields:
              {type: vision_msgs/Walkers, list: walkers, id: number, position: place, class: kind}
            class_names: {bicycle: [rider]}
    """)
    start(rig, "--params-file", "my.yaml", **{"track_fields.velocity": "speed"})
    tracker = rig.publisher("vision_msgs/msg/Walkers", "walkers", wait=False)
    rig.status("input", ERROR, "no field 'speed' for 'walkers.speed'; it has number, kind, place")
    rig.stop()
    rig.peer.destroy_publisher(tracker)

    start(rig, "--params-file", "my.yaml", **{"track_fields.velocity": "pace"})
    walker = vision.Walker(number=7, kind="rider", place=[3.0, 4.0], pace=[0.0, 2.0])
    message = vision.Walkers(header=Header(frame_id="map"), walkers=[walker])
    message.header.stamp.sec = 100
    rows = regions(rig.ask(rig.publisher("vision_msgs/msg/Walkers", "walkers"), message)).rows
    (row,) = rows[rows["t"] == 1]
    assert (row["x"], row["y"]) == pytest.approx((3, 6), abs=0.3)
    assert CLASSES[row["label"]] == "bicycle"


def test_nav2s_mask_forbids_everything_while_tf_is_missing_or_has_stopped(rig, vision):
    masks = rig.listen(OccupancyGrid, "conformal/keepout", raw=False, **LATCHED)
    given = {"prediction_topics": "tracks", "use_sim_time": True, "input_timeout": 600}
    start(rig, "--params-file", needs.ROOT / "config/nav2_keepout.yaml", **given)
    tf, mount = rig.publisher(TF, "tf"), rig.publisher(TF, "tf_static", **LATCHED)
    tracker = rig.publisher(DETECTIONS, "tracks")

    def drive_to(seconds):
        """With two messages, since the first after a pause or a jump is not trusted."""
        rig.set_clock(seconds)
        for stamp in (seconds - 0.1, seconds):
            for moment in (stamp - 0.02, stamp + 0.02):
                rig.tell(tf, odometry(moment))
            assert_shows_the_people(rig.ask(tracker, seen(stamp)), stamp)
        rig.wait(lambda: masks[-1].header.stamp.sec == seconds and -1 in masks[-1].data, 30)

    rig.tell(mount, MOUNT)
    tracker.publish(seen(29))
    rig.status("refused input", ERROR, "TF has no parent of 'base_link'")
    assert [set(mask.data) for mask in masks] == [{100}]

    drive_to(30)
    rig.set_clock(31.5)
    tracker.publish(seen(31.5))
    rig.status("refused input", ERROR, "TF from 'odom' to 'base_link' ends at 30.020")
    rig.wait(lambda: set(masks[-1].data) == {100}, 30)
    assert len(rig.tables) == 2

    drive_to(32)
    drive_to(2)  # the bag loops
    rig.status("keepout", OK)
    assert {mask.header.frame_id for mask in masks} == {"odom"}


def test_nav2s_mask_forbids_everything_when_the_tracker_hangs_on_a_driving_robot(rig, vision):
    masks = rig.listen(OccupancyGrid, "conformal/keepout", raw=False, **LATCHED)
    given = {"prediction_topics": "tracks", "use_sim_time": True, "input_timeout": 600}
    start(rig, "--params-file", needs.ROOT / "config/nav2_keepout.yaml", **given)
    tf, tracker = rig.publisher(TF, "tf"), rig.publisher(DETECTIONS, "tracks")
    places = np.random.default_rng(0).normal([3, 1, 0], 0.03, (10, 3))
    for n, seconds in enumerate(10 + np.arange(30) / 10):
        rig.set_clock(seconds)
        rig.tell(tf, odometry(seconds))
        someone = [Track(1, places[min(n, 9)])]
        rig.tell(tracker, trackers.tracks(DETECTIONS, seconds, someone, "base_link"))
        if n == 9:
            rig.wait(lambda: -1 in masks[-1].data, 30)
    rig.status("refused input", ERROR, "the tracker has hung")
    rig.wait(lambda: set(masks[-1].data) == {100}, 30)


def test_input_in_a_fixed_frame_ends_the_subscription_to_tf_until_another_frame_comes(rig, vision):
    start(rig, tf_timeout=10)
    tf, tracker = rig.publisher(TF, "tf"), rig.publisher(DETECTIONS, "tracks")
    rig.tell(rig.publisher(TF, "tf_static", **LATCHED), MOUNT)
    rig.ask(tracker, trackers.tracks(DETECTIONS, 1, [Track(0, (5, 1, 0))], "odom"))
    rig.wait(lambda: not tf.get_subscription_count(), 30)

    tracker.publish(seen(2))
    rig.wait(lambda: rig.tables[1:] or tf.publish(odometry(2)), 30)
    assert regions(rig.tables[1]).stamp == 2 * 10**9


def test_without_tf2_msgs_a_sensors_frame_is_refused_with_the_remedy(rig, vision):
    start(rig, packages=[type_support.VISION])
    rig.publisher(DETECTIONS, "tracks").publish(seen(1))
    rig.status("tf", WARN, "install tf2_msgs")


def test_the_shipped_mask_is_graded_around_the_robot_and_forbids_all_without_its_pose(rig, vision):
    masks = rig.listen(OccupancyGrid, "conformal/keepout", raw=False, **LATCHED)
    given = {"prediction_topics": "tracks", "use_sim_time": True, "input_timeout": 600}
    start(rig, "--params-file", needs.ROOT / "config/nav2_keepout.yaml", **given)
    tf, tracker = rig.publisher(TF, "tf"), rig.publisher(DETECTIONS, "tracks")

    def see_someone(seconds):
        rig.set_clock(seconds)
        for stamp in (seconds - 0.1, seconds):
            rig.ask(tracker, trackers.tracks(DETECTIONS, stamp, [Track(1, (51, 0, 0))], "odom"))

    see_someone(10)
    rig.status("keepout", ERROR, "'robot_frame' cannot be placed")
    assert all(set(mask.data) == {100} for mask in masks)

    rig.tell(tf, trackers.tf(10.2, ("odom", "base_link", (50, 0, 0, 0, 0, 0, 1))))
    see_someone(10.2)
    rig.wait(lambda: -1 in masks[-1].data, 30)
    info, values = masks[-1].info, set(masks[-1].data)
    assert info.origin.position.x + info.width * info.resolution / 2 == pytest.approx(50, abs=0.1)
    assert len(values) > 20
    assert max(values) < 100

    see_someone(12)
    rig.status("keepout", ERROR, "the robot's pose in TF is 1.8 s old")
    rig.wait(lambda: set(masks[-1].data) == {100}, 30)

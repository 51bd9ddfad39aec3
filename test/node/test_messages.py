"""The node as a process, over DDS: what goes in and what comes out."""

import subprocess
import sys
import time

import numpy as np
import pytest
from nav_msgs.msg import OccupancyGrid
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy, qos_profile_sensor_data
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

from conformal_ros import Settings, read_regions
from conformal_ros.node.statuses import ERROR, OK, WARN
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.runs.job import Replay, replay
from support import type_support, wire
from support.streams import crowd
from support.wire import CLOUD, OBJECTS, ODOMETRY, PATH, TRACKED, TRAJECTORY, encode


def regions(raw):
    return read_regions(deserialize_message(raw, PointCloud2))


def content(raw):
    table = regions(raw)
    return table.stamp, table.frame_id, table.rows.tobytes()


@pytest.mark.parametrize(
    ("predicted", "observed"),
    [
        (OBJECTS, None),
        (TRAJECTORY, None),
        (PATH, None),
        (CLOUD, None),
        (OBJECTS, TRACKED),
        (PATH, ODOMETRY),
    ],
)
def test_live_and_replayed_regions_are_identical(rig, autoware, tmp_path, predicted, observed):
    topics = {"prediction_topics": f"{rig.namespace}/in"}
    topics |= {"observation_topics": f"{rig.namespace}/truth"} if observed else {}
    rig.start(env=type_support.environment(), horizon=1, **topics)
    publisher, observer = (
        rig.publisher(predicted, "in"),
        observed and rig.publisher(observed, "truth"),
    )
    traffic, sent = crowd(7, 4), []
    for n in range(70):
        if observer:
            sent.append((observer.topic_name, observed, encode(traffic, n, observed)))
            rig.tell(observer, sent[-1][2])
        sent.append((publisher.topic_name, predicted, encode(traffic, n, predicted)))
        rig.ask(publisher, sent[-1][2])

    bag = wire.write_bag(tmp_path / "bag", sent)
    replay(Replay(Input(bag), Settings(horizon=1, **topics), bag=tmp_path / "regions"))
    assert [*map(content, rig.tables)] == [*map(content, wire.read_bag(tmp_path / "regions"))]
    # A Path is one agent, whose six horizons are too little evidence for the status "calibrated".
    assert (regions(rig.tables[-1]).rows["status"] == int(predicted == PATH)).all()


def test_the_node_needs_nothing_that_is_only_for_offline_use(rig):
    absent = "rosbags mcap pandas matplotlib jinja2 scipy sklearn tqdm dask distributed"
    program = f"import sys; sys.modules.update(dict.fromkeys({absent.split()}));"
    rig.start(
        command=[
            sys.executable,
            "-c",
            f"{program} from conformal_ros.cli import node; sys.exit(node())",
        ]
    )
    assert len(regions(rig.ask(rig.publisher(CLOUD), encode(crowd(1, 3), 0, CLOUD))).tubes) == 3


def test_each_of_several_topics_has_its_own_table(rig):
    rig.start(prediction_topics="[a, b]")
    for topic, kind, agents in (("a", CLOUD, 2), ("b", TRAJECTORY, 3)):
        output = f"conformal/regions{rig.namespace}/{topic}"
        answers, publisher = rig.listen(PointCloud2, output), rig.publisher(kind, topic, output)
        assert (
            len(regions(rig.ask(publisher, encode(crowd(1, agents), 0, kind), answers)).tubes)
            == agents
        )


def test_publishers_that_start_late_restart_or_are_best_effort_are_received(rig):
    rig.start()
    rig.status("input", ERROR, "nobody publishes it")
    traffic = crowd(1, 3)
    for n, policy in enumerate([ReliabilityPolicy.RELIABLE] * 2 + [ReliabilityPolicy.BEST_EFFORT]):
        publisher = rig.publisher(CLOUD, reliability=policy)
        assert regions(rig.ask(publisher, encode(traffic, n, CLOUD))).stamp == (1000 + n) * 10**8
        rig.peer.destroy_publisher(publisher)


def test_a_looping_bag_keeps_the_calibration(rig):
    rig.start(horizon=1)
    publisher, traffic = rig.publisher(CLOUD), crowd(3, 5)
    statuses = [
        regions(rig.ask(publisher, encode(traffic, n % 30, CLOUD))).rows["status"].max()
        for n in range(90)
    ]
    assert statuses == [2] * 16 + [1] * 3 + [0] * 71  # borrowed while the evidence is thin
    assert rig.status("refused input", WARN, "time went back")["rewind"]


def test_a_flood_leaves_no_backlog(rig):
    """First ten times the rate; then a burst while one huge message keeps the node busy."""
    rig.start()
    publisher, traffic = rig.publisher(CLOUD), crowd(40, 100)
    raws = [encode(traffic, n, CLOUD) for n in range(400)]
    for raw in raws[:300]:  # ten times the rate, for three seconds
        publisher.publish(raw)
        rig.idle(0.01)
    rig.wait(lambda: rig.tables and regions(rig.tables[-1]).stamp == 129_900_000_000)
    rig.tables.clear()
    huge = wire.cloud(
        130,
        {
            "id": np.arange(800_000, dtype="u4") % 4000,
            "t": np.arange(800_000) // 4000 / 10,
            "x": np.zeros(800_000, "f4"),
            "y": np.zeros(800_000, "f4"),
        },
    )
    publisher.publish(huge)
    time.sleep(0.1)
    for raw in raws[301:]:
        publisher.publish(raw)
    rig.wait(lambda: rig.tables and regions(rig.tables[-1]).stamp == 139_900_000_000)
    assert len(rig.tables) < 60


def test_refused_input_is_counted_by_cause_and_the_node_goes_on(rig, autoware):
    rig.start(env=type_support.environment(), set_off_acceleration=0)
    publisher, good = rig.publisher(OBJECTS), wire.agent("a", 0, [])
    publisher.publish(wire.objects(1, [good])[:200])
    publisher.publish(wire.objects(2, [good], "base_link"))
    assert (
        len(regions(rig.ask(publisher, wire.objects(3, [good, wire.agent("b", np.nan, [])]))).tubes)
        == 1
    )
    counts = rig.status("refused input", ERROR, "no finite position")
    assert counts == {"malformed": "1", "frame": "1", "position": "1"}
    assert len(rig.tables) == 1
    assert rig.log.count("refused input") == 1


def masks_of(rig):
    latched = DurabilityPolicy.TRANSIENT_LOCAL
    return rig.listen(OccupancyGrid, "conformal/keepout", raw=False, durability=latched)


SIMULATED = ("-r", "/clock:=clock", "-p", "use_sim_time:=true")


def test_markers_and_the_mask_tell_of_silence(rig):
    masks, markers = masks_of(rig), rig.listen(MarkerArray, "conformal/markers", raw=False)
    rig.start(*SIMULATED, keepout_lead=0.5, input_timeout=2)
    publisher, raw = rig.publisher(CLOUD), encode(crowd(1, 1), 0, CLOUD)
    rig.set_clock(100)
    assert rig.wait(lambda: masks)[0].data.tolist() == 400**2 * [100]  # nothing is known yet

    mask = rig.ask(publisher, raw, masks)
    assert (set(mask.data), mask.header.stamp.sec, mask.header.frame_id) == ({-1, 100}, 100, "map")
    rig.wait(lambda: any(m.points for message in markers for m in message.markers))
    while len(masks) == 2:  # a frozen publisher is as bad as a silent one
        rig.ask(publisher, raw)
        rig.idle(0.2)
    assert set(masks[2].data) == {100}
    rig.wait(lambda: "No input" in markers[-1].markers[0].text)
    rig.status("input", ERROR, "stamps do not advance")

    assert -1 in rig.ask(publisher, encode(crowd(1, 1), 1, CLOUD), masks).data
    assert rig.stop() == 0
    rig.wait(lambda: set(masks[-1].data) == {100}, 30, running=False)


def test_the_mask_forbids_everything_while_its_regions_do_not_reach_the_present(rig):
    masks, traffic = masks_of(rig), crowd(1, 1)
    rig.start(*SIMULATED, keepout_lead=0.5, input_timeout=600)
    publisher = rig.publisher(CLOUD)
    rig.set_clock(100.25)
    rig.wait(lambda: masks)
    assert -1 in rig.ask(publisher, encode(traffic, 0, CLOUD), masks).data

    rig.set_clock(100.7)
    rig.wait(lambda: set(masks[-1].data) == {100})
    rig.ask(publisher, encode(traffic, 1, CLOUD))
    rig.status("keepout", ERROR, "0.6 s old")
    assert len(masks) == 3
    assert -1 in rig.ask(publisher, encode(traffic, 5, CLOUD), masks).data
    rig.status("keepout", OK)


def test_two_publishers_of_predictions_are_a_warning(rig):
    rig.start(input_timeout=600)
    rig.publisher(CLOUD)
    rig.publisher(CLOUD)
    assert rig.status("input", WARN, "2 publishers")["messages"] == "0"


def test_autoware_gets_its_objects_back_grown(rig, autoware):
    rig.start(env=type_support.environment(), grown_objects_lead=1, prediction_topics="objects")
    grown = rig.listen(autoware.PredictedObjects, "conformal/grown_objects", raw=False)
    publisher = rig.publisher(OBJECTS, "objects")
    rig.settle()
    (thing,) = rig.ask(publisher, encode(crowd(1, 1), 0, OBJECTS), grown).objects
    assert thing.shape.dimensions.x > 4 + 2 * 4.29  # the fallback bound at 1 s is 4.3 m
    assert len(thing.kinematics.predicted_paths[0].path) == 7


def test_without_a_topic_the_graphs_only_autoware_predictions_are_taken(rig, autoware):
    rig.start(env=type_support.environment())
    publisher = rig.publisher(OBJECTS, "perception/objects")
    assert len(regions(rig.ask(publisher, encode(crowd(1, 2), 0, OBJECTS))).tubes) == 2


def test_diagnostics_name_a_missing_type_bad_qos_and_a_wrong_type(rig, autoware):
    rig.start(prediction_topics="[objects, lossy, odom]", reliability="reliable")
    rig.peer.create_publisher(autoware.PredictedObjects, "objects", 1)
    rig.peer.create_publisher(OccupancyGrid, "odom", 1)
    rig.peer.create_publisher(PointCloud2, "lossy", qos_profile_sensor_data)
    rig.status(f"input {rig.namespace}/objects", ERROR, "install autoware_perception_msgs")
    rig.status(f"input {rig.namespace}/lossy", ERROR, "incompatible QoS")
    assert (
        rig.status(f"input {rig.namespace}/odom", ERROR, "is a nav_msgs/msg/OccupancyGrid")[
            "messages"
        ]
        == "0"
    )


def test_diagnostics_show_coverage_latency_and_a_clock_mismatch(rig):
    rig.start(input_timeout=20, horizon=3)
    publisher, traffic = rig.publisher(CLOUD), crowd(30, 20)
    for n in range(300):
        rig.ask(publisher, encode(traffic, n, CLOUD))
    rig.wait(lambda: rig.status("input", WARN)["messages"] == "300")
    rig.status("input", WARN, "clock mismatch")
    values = rig.status("coverage car, moving", OK)
    assert 0.85 < float(values["coverage"]) < 0.98
    assert (values["target"], float(values["fallback_share"])) == (
        "0.9",
        pytest.approx(0.1, abs=0.01),
    )
    assert 0.85 < float(values["coverage_of_complete_futures"]) < 0.98
    assert rig.set("alpha", 0.001).successful  # the old misses are not held against a new target
    rig.status("coverage car, moving", OK, "no recent outcomes")
    assert float(rig.status("latency", OK)["median_ms"]) > 0


def test_overload_is_named_and_every_message_is_answered_or_counted(rig):
    rig.start(input_timeout=3600, use_sim_time=True)
    publisher, traffic = rig.publisher(CLOUD), crowd(9, 300)
    for raw in [encode(traffic, n, CLOUD) for n in range(90)]:
        publisher.publish(raw)
    rig.status("input", WARN, "overload")
    values = rig.status("input", OK, "receiving")
    assert int(values["dropped"]) == 90 - len(rig.tables) > 0
    assert regions(rig.tables[-1]).stamp / 1e9 == pytest.approx(108.9)


def test_echo_prints_the_table(rig):
    rig.start(scale="learned")
    publisher = rig.publisher(CLOUD)
    command = [
        sys.executable,
        "-m",
        "conformal_ros",
        "echo",
        f"{rig.namespace}/conformal/regions",
        "--once",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as echo:
        rig.wait(lambda: rig.ask(publisher, encode(crowd(1, 1), 0, CLOUD)) and echo.poll() == 0)
        lines = echo.stdout.read().splitlines()
    assert lines[0] == "stamp 100.000, frame map"
    assert lines[8].split()[:5] + lines[8].split()[-3:] == [
        "0",
        "car",
        "0",
        "1.00",
        "3.00",
        "30.30",
        "ellipse",
        "fallback",
    ]


def test_a_hung_tracker_is_named_and_counts_as_silent(rig):
    rig.start()
    publisher, traffic = rig.publisher(CLOUD), crowd(1, 3)
    rig.ask(publisher, encode(traffic, 0, CLOUD))
    for n in range(1, 30):
        publisher.publish(encode(traffic, 0, CLOUD, start=100 + n / 10))
        rig.idle(0.1)
    assert rig.statuses[f"input {rig.namespace}/predictions"].message.startswith("silent")
    rig.status("refused input", ERROR, "the tracker has hung")
    assert len(rig.tables) == 10  # the first second of repeats is answered

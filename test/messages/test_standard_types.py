import uuid

import numpy as np
import pytest
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import JointState, PointCloud2
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from conformal_ros import (
    Engine,
    InputError,
    Settings,
    agent_ids,
    agent_name,
    prediction_cloud,
    read_regions,
)
from conformal_ros.messages.cloud import write_regions
from conformal_ros.messages.decoder import Decoder
from conformal_ros.messages.readers import READERS
from conformal_ros.node.input_topic import definitions
from support import wire
from support.streams import crowd
from support.wire import CLOUD, PATH, TRAJECTORY, deserialize, header, pose


def bound(raw, type_name):
    """With a scale that leaves each centre on its path."""
    return Engine(Settings(horizon=1, scale="learned")).step(wire.frame_of(raw, type_name)).tubes


@pytest.mark.parametrize("type_name", READERS)
def test_every_input_type_says_the_same(type_name):
    traffic = crowd(1, 3)
    tube = bound(wire.encode(traffic, 5, type_name), type_name)[0]
    expected = traffic.places[5, 0] + traffic.velocities[5, 0] * np.array([0, 0.5, 1])
    assert tube["x"] + 1j * tube["y"] == pytest.approx(expected)
    assert agent_name(tube["id"][0]) == ("/a" if type_name == PATH else "0")


@pytest.mark.parametrize("type_name", READERS)
def test_a_message_with_no_agents_gives_an_empty_table(type_name):
    assert len(bound(wire.serialise(type_name, {"header": header(1)}), type_name)) == 0


@pytest.mark.parametrize("type_name", READERS)
def test_bytes_cut_short_are_refused(type_name):
    with pytest.raises(InputError, match="cut short"):
        bound(wire.encode(crowd(1, 3), 5, type_name)[:-30], type_name)


def test_names_are_padded_or_hashed_and_uuids_kept():
    key = uuid.UUID(int=2**100 + 5)
    ids = agent_ids(["bus", "ä" * 8, "x" * 17, "x" * 18, key])
    assert [agent_name(i) for i in ids[:2]] == ["bus", "ä" * 8]
    assert len({i.tobytes() for i in ids}) == 5
    assert agent_name(ids[4]) == key.hex


def timed_path(stamps, frame_id=""):
    poses = [{"header": header(t, frame_id), "pose": pose(2.0 * n)} for n, t in enumerate(stamps)]
    return wire.serialise(PATH, {"header": header(10), "poses": poses})


@pytest.mark.parametrize(
    ("stamps", "x", "flags"),
    [
        ([9.5, 10.5, 11.5], [1, 2, 3], 0),
        ([10.5, 11], [-2, 0, 2], 0),
        ([0, 0, 0], [0, 0, 0], 1),
        ([10, 10, 10], [0, 0, 0], 1),
    ],
)
def test_a_path_is_read_by_the_stamps_of_its_poses(stamps, x, flags):
    (tube,) = bound(timed_path(stamps), PATH)
    assert (tube["x"].tolist(), tube["flags"][-1]) == (x, flags)


def test_a_pose_stamped_an_instant_after_its_header_is_an_observation():
    frame = wire.frame_of(timed_path([10.00005, 11]), PATH)
    assert frame.agents["observed"].tolist() == [1]


def test_an_agent_that_is_only_known_at_another_time_is_bounded_and_reported():
    engine = Engine(Settings(horizon=1))
    rows = engine.step(wire.frame_of(timed_path([11]), PATH)).rows
    assert (rows["flags"].tolist(), engine.problems.counts) == ([1, 1, 1], {"position": 1})


def test_times_on_another_clock_or_in_milliseconds_are_refused():
    poses = [{"header": header(t), "pose": pose(t)} for t in (0.0, 0.5, 1.0)]
    with pytest.raises(InputError, match="ends at -999, but must be seconds ahead"):
        bound(wire.serialise(PATH, {"header": header(1000), "poses": poses}), PATH)
    with pytest.raises(InputError, match="starts at 500, but must be seconds ahead"):
        bound(timed_path([10, 510, 1010]), PATH)


def test_a_path_whose_times_run_backwards_still_says_where_the_agent_is():
    (tube,) = bound(timed_path([12, 11, 10]), PATH)
    assert (tube["x"].tolist(), tube["flags"][-1]) == ([4, 4, 4], 1)


def test_a_path_is_in_the_frame_of_its_poses_which_must_agree():
    assert wire.frame_of(timed_path([10, 11], "odom"), PATH).frame_id == "odom"
    poses = [{"header": header(10, "odom")}, {"header": header(11, "")}]
    with pytest.raises(InputError, match="poses in 'map' and 'odom'"):
        bound(wire.serialise(PATH, {"header": header(10), "poses": poses}), PATH)


def test_a_trajectory_with_too_few_transforms_is_refused():
    values = {"header": header(1), "joint_names": ["a", "b"], "points": [{"transforms": [{}]}]}
    with pytest.raises(InputError, match="2 joint_names need as many transforms"):
        bound(wire.serialise(TRAJECTORY, values), TRAJECTORY)


@pytest.mark.parametrize("id_type", ["u4", "f4"])
def test_a_table_may_have_numbered_agents_in_any_order_and_any_types(id_type):
    columns = {
        "y": np.zeros(4, "i2"),
        "id": np.array([7, 3, 7, 3], id_type),
        "t": np.array([1, 0, 0, 1], "f4"),
    }
    tubes = bound(wire.cloud(1, {**columns, "x": np.array([2, 5, 0, 9], "f4")}), CLOUD)
    assert {agent_name(tube["id"][0]): tube["x"].tolist() for tube in tubes} == {
        "7": [0, 1, 2],
        "3": [5, 7, 9],
    }


def typed_cloud(rows, datatypes):
    places = zip(rows.dtype.fields.items(), datatypes, strict=True)
    fields = [{"name": n, "offset": at, "datatype": d, "count": 1} for (n, (_, at)), d in places]
    sizes = {"height": 1, "width": len(rows), "point_step": rows.itemsize, "row_step": rows.nbytes}
    content = {"fields": fields, "data": rows.view(np.uint8), **sizes}
    return wire.serialise(CLOUD, {"header": header(1), **content})


@pytest.mark.parametrize(("kind", "datatype", "first"), [("i8", 9, -(2**49)), ("u8", 10, 2**63)])
def test_a_table_may_have_64_bit_integers_and_bools(kind, datatype, first):
    layout = [("id", kind), ("t", kind), ("x", kind), ("y", "f4"), ("label", kind), ("mode", "?")]
    rows = [(first + n, t, 5 * n + t, 0, 7, True) for n in (0, 1) for t in (0, 1)]
    tubes = bound(typed_cloud(np.array(rows, layout), [*[datatype] * 3, 7, datatype, 11]), CLOUD)
    assert sorted(tube["x"].tolist() for tube in tubes) == [[0, 0.5, 1], [5, 5.5, 6]]
    assert {tube["label"][0] for tube in tubes} == {7}


@pytest.mark.parametrize("datatype", [0, 12])
def test_a_field_of_an_unknown_datatype_is_named(datatype):
    rows = np.zeros(1, [(name, "f4") for name in ("id", "t", "x", "y")])
    with pytest.raises(InputError, match=f"'y' has the datatype {datatype}"):
        bound(typed_cloud(rows, [7, 7, 7, datatype]), CLOUD)


@pytest.mark.parametrize("name", ["", "abcd"])
@pytest.mark.parametrize("points", [1, 2, 30])
def test_the_bytes_that_rclpy_leaves_after_empty_sequences_are_allowed(name, points):
    message = JointTrajectory(
        joint_names=[name], points=[JointTrajectoryPoint(effort=[2.0])] * points
    )
    decoder = Decoder(definitions, "trajectory_msgs/msg/JointTrajectory", ["points.effort"])
    assert decoder.read(serialize_message(message))["points.effort"].tolist() == [2] * points
    decoder = Decoder(definitions, "sensor_msgs/msg/JointState", ["position"])
    raw = serialize_message(JointState(name=[name] * points))
    assert decoder.read(raw)["position"].tolist() == []
    with pytest.raises(InputError, match="unknown layout"):
        decoder.read(raw + bytes(32))


def test_a_scan_or_our_own_output_is_refused_as_predictions():
    with pytest.raises(InputError, match="has no id, t among x, y, z"):
        bound(wire.cloud(1, dict.fromkeys("xyz", np.zeros(3, "f4"))), CLOUD)
    with pytest.raises(InputError, match="holds regions"):
        bound(write_regions(Engine().step(crowd(1, 1).frame(0))), CLOUD)


def test_the_helper_builds_what_the_arrays_say():
    traffic = crowd(1, 3)
    arrays, details = traffic.arrays(0)
    raw = serialize_message(prediction_cloud(Header(frame_id="map"), *arrays, **details))
    assert (
        bound(raw, CLOUD).tobytes()
        == Engine(Settings(horizon=1, scale="learned")).step(traffic.frame(0)).tubes.tobytes()
    )


@pytest.mark.parametrize("frame_id", ["map", "odom", "world", "r1/map"])
@pytest.mark.parametrize("agents", [0, 3])
def test_both_libraries_read_the_table_that_we_write(frame_id, agents):
    regions = Engine().step(crowd(1, agents).frame(3, frame_id=frame_id))
    raw = write_regions(regions)
    for cloud in (deserialize_message(raw, PointCloud2), deserialize(raw, CLOUD)):
        read = read_regions(cloud)
        assert (read.stamp, read.frame_id) == (100_300_000_000, frame_id)
        assert read.rows.tobytes() == regions.rows.tobytes()
        assert cloud.row_step == len(cloud.data) == cloud.width * cloud.point_step

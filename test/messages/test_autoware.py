import os
import struct
import subprocess
import sys

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from conformal_ros import Engine, InputError, Settings
from conformal_ros.config.settings import CLASSES
from conformal_ros.messages.geometry import in_own_frame
from conformal_ros.messages.readers import PREDICTED_OBJECTS, reader_for
from conformal_ros.offline.recordings.definitions import known_definitions
from support import needs, wire
from support.wire import OBJECTS, agent, objects, path

PLACES = st.builds(complex, st.floats(-1e6, 1e6), st.floats(-1e6, 1e6))
YAWS = st.floats(-3.14, 3.14)
PATHS = st.builds(
    path,
    st.lists(PLACES, max_size=4),
    st.sampled_from([0, 0.1, 1.5]),
    st.floats(0, 1, width=32),
    YAWS,
)
SHAPES = st.builds(
    lambda corners: {"footprint": {"points": [{}] * corners}, "dimensions": {"x": 3.0, "y": 1.5}},
    st.integers(0, 3),
)


def agents(predicted):
    paths = st.lists(PATHS, max_size=3) if predicted else st.none()
    labels = st.none() | st.integers(0, 255)
    return st.lists(
        st.builds(
            agent, st.integers(0, 10**15), PLACES, paths, st.floats(-9, 9), YAWS, labels, SHAPES
        ),
        max_size=4,
    )


def yaw_of(pose):
    return 2 * np.arctan2(pose.orientation.z, pose.orientation.w)


def assert_same(frame, message):
    """The decoder's frame against a message that rclpy or rosbags made."""
    assert frame.stamp == message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
    assert frame.frame_id == message.header.frame_id
    for ours, theirs in zip(frame.agents, message.objects, strict=True):
        motion = theirs.kinematics
        prefix = "initial_" * hasattr(motion, "predicted_paths")
        pose = getattr(motion, f"{prefix}pose_with_covariance").pose
        linear = getattr(motion, f"{prefix}twist_with_covariance").twist.linear
        velocity = complex(linear.x, linear.y) * np.exp(1j * yaw_of(pose))
        assert ours["id"].tobytes() == bytes(theirs.object_id.uuid)
        label = theirs.classification[0].label if len(theirs.classification) else 0
        assert ours["label"] == label or (label >= len(CLASSES) and ours["label"] == 0)
        assert (ours["x"], ours["y"]) == (pose.position.x, pose.position.y)
        assert complex(ours["vx"], ours["vy"]) == pytest.approx(velocity, abs=1e-3)
        assert (ours["length"], ours["width"]) == (
            theirs.shape.dimensions.x,
            theirs.shape.dimensions.y,
        )
        modes = frame.paths[ours["first_path"] :][: ours["paths"]]
        for mode, given_path in zip(modes, getattr(motion, "predicted_paths", []), strict=True):
            step = given_path.time_step.sec + given_path.time_step.nanosec / 1e9
            expected = [
                (k * step, p.position.x, p.position.y, yaw_of(p))
                for k, p in enumerate(given_path.path)
            ]
            found = frame.points[mode["first_point"] :][: mode["points"]]
            assert found == pytest.approx(np.reshape(expected, (-1, 4)), abs=1e-4, rel=0)
            assert mode["probability"] == given_path.confidence


@pytest.mark.parametrize(
    "type_name",
    [*PREDICTED_OBJECTS, *(n.replace("Predicted", "Tracked") for n in PREDICTED_OBJECTS)],
)
@given(st.data(), st.text("abc/", max_size=9))
def test_the_decoder_agrees_with_rosbags(type_name, data, frame_id):
    raw = objects(12.5, data.draw(agents("Predicted" in type_name)), frame_id, type_name)
    assert_same(wire.frame_of(raw, type_name), wire.STORE.deserialize_cdr(raw, type_name))


@pytest.mark.parametrize("type_name", [OBJECTS, wire.TRACKED])
@given(st.data(), st.text("abc/", max_size=9))
def test_the_decoder_agrees_with_rclpy(autoware, type_name, data, frame_id):
    from rclpy.serialization import deserialize_message, serialize_message

    raw = objects(12.5, data.draw(agents(type_name == OBJECTS)), frame_id, type_name)
    message = deserialize_message(raw, getattr(autoware, type_name.rpartition("/")[2]))
    assert_same(wire.frame_of(serialize_message(message), type_name), message)


def test_a_message_from_autoware_itself_is_bounded():
    values = yaml.safe_load(needs.data("data/autoware/predicted_objects.yaml").read_text())
    frame = wire.frame_of(wire.serialise(OBJECTS, values))
    assert_same(frame, wire.STORE.deserialize_cdr(wire.serialise(OBJECTS, values), OBJECTS))
    assert Engine(Settings(horizon=3)).step(frame).tubes.shape == (2 + 6, 7)


# Each centre stays on its path, and no mode is added.
AS_READ = Settings(horizon=2, scale="learned", set_off_acceleration=0)


def bound(*agents, engine=None, time=1):
    return (engine or Engine(AS_READ)).step(wire.frame_of(objects(time, agents), horizon=2)).tubes


@pytest.mark.parametrize(
    "paths",
    [
        [],
        [path([])],
        [path([5])],
        [path([5, 6, 7], time_step=0)],
        [path([5, 6, 7], time_step=-0.5)],
        [path([5, np.nan, 7])],
    ],
)
def test_an_unusable_path_counts_as_no_path(paths):
    (tube,) = bound(agent("a", 5, paths))
    assert (tube["flags"] == 1).all()
    assert (tube["x"] == 5).all()


@pytest.mark.parametrize("bad", [np.nan, complex(0, np.inf)])
def test_a_path_ends_where_it_stops_being_finite_and_the_others_stay(bad):
    paths = [path([0, 1, 2, bad, 9], 0.5, 0.6), path(1j * np.arange(5), 0.5, 0.4)]
    tubes = bound(agent("a", 0, paths), agent("b", 0, paths[1:]))
    assert tubes["x"] + 1j * tubes["y"] == pytest.approx(np.outer([1, 1j, 1j], range(5)))
    assert not tubes["flags"].any()


def test_paths_of_any_length_and_time_step_are_resampled():
    paths = [
        path(np.arange(81) * 0.2, 0.1, 0.5),
        path([], 0.5, 0.9),
        path([0, 0.7j], 0.7, 0.2),
        path([0, -3, -3], 1.5, 0.1),
    ]
    tubes = bound(agent("a", 0, paths))
    expected = [[0, 1, 2, 3, 4], [0, 0.5j, 1j, 1.5j, 2j], [0, -1, -2, -3, -3]]
    assert tubes["x"] + 1j * tubes["y"] == pytest.approx(np.array(expected))


@pytest.mark.parametrize("label", [None, 200])
def test_an_absent_or_strange_class_is_unknown(label):
    assert (bound(agent("a", 0, [], label=label))["label"] == 0).all()


def test_the_likeliest_class_counts():
    thing = agent("a", 0, [])
    thing["classification"] = [
        {"label": n, "probability": p} for n, p in [(1, 0.2), (7, 0.7), (2, 0.1)]
    ]
    assert (bound(thing)["label"] == 7).all()


def test_a_heading_that_flips_or_is_missing_gives_the_same_regions():
    def regions(yaws):
        engine = Engine(AS_READ)
        for n in range(80):
            place, yaw = 0.1 * np.sin(n), yaws[n % len(yaws)]
            tubes = bound(
                agent("a", place, [path([place] * 5, yaw=yaw)], yaw=yaw), engine=engine, time=n / 10
            )
        assert np.isfinite(tubes["body_yaw"]).all()
        return tubes[["x", "y", "yaw", "half_length", "half_width"]].tolist()

    assert regions([1.0]) == regions([1.0, 1.0 - np.pi]) == regions([None])


def test_a_reversing_car_is_moving():
    engine = Engine(AS_READ)
    (tube,) = bound(agent("a", 0, [], speed=-2, yaw=np.pi / 2), engine=engine)
    assert list(engine.tallies()) == ["car, moving, no path"]
    assert tube["y"][-1] == pytest.approx(-4)


def test_every_kind_of_shape_gives_a_body():
    polygon = {"type": 2, "footprint": {"points": [{"x": 1, "y": -0.25}, {"x": -2, "y": 0.125}]}}
    shapes = [{"type": 1, "dimensions": {"x": 0.5}}, polygon, {"type": 0}]
    tubes = bound(*(agent(n, 0, [], shape=shape) for n, shape in enumerate(shapes)))
    assert tubes["body_length"][:, 0].tolist() == [0.5, 4, 4.5]
    assert tubes["body_width"][:, 0] == pytest.approx([0.5, 0.5, 1.8])


def test_every_truncation_and_every_huge_length_is_refused():
    raw = objects(1, [agent("a", 0, [path([0, 1])])] * 2)
    read = reader_for(known_definitions, OBJECTS, "/a", Settings())
    for end in range(len(raw)):
        with pytest.raises(InputError, match="cut short"):
            read(raw[:end], in_own_frame)
    for length_at in (12, 20, 44, 1076, 1080):  # frame, objects, classes, paths, poses
        assert 0 < struct.unpack_from("<I", raw, length_at)[0] <= 4
        with pytest.raises(InputError, match="cut short"):
            read(raw[:length_at] + b"\xff" * 4 + raw[length_at + 4 :], in_own_frame)


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (objects(1, [agent("a", 0, [])]) + bytes(16), "unknown layout"),
        (b"\0\0" + objects(1, [])[2:], "little-endian"),
        (objects(1, [agent("a", 0, [path([])] * 65)]), "65 modes for one agent; the limit is 64"),
    ],
    ids=["longer", "big-endian", "modes"],
)
def test_what_would_be_misread_is_refused(raw, message):
    with pytest.raises(InputError, match=message):
        Engine().step(wire.frame_of(raw))


def test_mutated_messages_never_read_out_of_bounds():
    done = subprocess.run(
        [sys.executable, "-m", "support.fuzz", "10000"],
        env={**os.environ, "NUMBA_BOUNDSCHECK": "1", "PYTHONPATH": str(needs.ROOT / "test")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    accepted, refused = map(int, done.stdout.split()[::2])
    assert min(accepted, refused) > 1000

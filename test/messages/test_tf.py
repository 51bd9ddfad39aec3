"""TF against scipy, and what a pipeline does while a transform is late."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from conformal_ros import Settings
from conformal_ros.core.data.arrays import prediction_columns
from conformal_ros.messages.geometry import Placement
from conformal_ros.messages.inputs import READERS, reader_for
from conformal_ros.messages.tf import NoTransformError, Transforms
from conformal_ros.offline.recordings.definitions import known_definitions
from conformal_ros.pipeline import Pipeline
from support import wire
from support.streams import crowd
from support.trackers import PEOPLE, TF, Track, tf, tracks

STILL = (0, 0, 0, 0, 0, 0, 1)
TURNED = (10, 20, 0, 0, 0, np.sin(0.4), np.cos(0.4))  # by 0.8 rad


def matrix(pose):
    result = np.eye(4)
    result[:3, :3], result[:3, 3] = Rotation.from_quat(pose[3:]).as_matrix(), pose[:3]
    return result


@pytest.mark.parametrize("seed", range(20))
def test_a_chain_across_a_tree_is_interpolated_as_scipy_does(seed):
    random, transforms, expected = np.random.default_rng(seed), Transforms(), {}
    for parent, child in [("world", "map"), ("world", "odom"), ("odom", "base"), ("base", "eye")]:
        places, turns = random.normal(0, 9, (2, 3)), Rotation.random(2, random_state=random)
        for end in random.permutation(2):  # in any order, and with either sign of the quaternion
            pose = [*places[end], *random.choice([-1, 1]) * turns[end].as_quat()]
            transforms.add(parent, child, 1000 * end, pose, static=False)
        between = [*places.T @ [0.7, 0.3], *Slerp([0, 1000], turns)(300).as_quat()]
        expected[child] = matrix(between)
    chain = np.linalg.inv(expected["map"]) @ expected["odom"] @ expected["base"] @ expected["eye"]
    assert matrix(transforms.pose("eye", "map", 300)) == pytest.approx(chain, abs=1e-9)


@pytest.mark.parametrize(("stamp", "message"), [(9, "starts at"), (21, "ends at")])
def test_it_never_extrapolates(stamp, message):
    transforms = Transforms()
    for time in (10, 20):
        transforms.add("odom", "base", time, STILL, static=False)
    with pytest.raises(NoTransformError, match=f"'odom' to 'base' {message}"):
        transforms.pose("base", "odom", stamp)


@pytest.mark.parametrize("type_name", READERS)
def test_every_type_of_prediction_is_moved_whole(type_name):
    reader = reader_for(known_definitions, type_name, "/a", Settings())
    raw, placement = wire.encode(crowd(1, 3), 5, type_name), Placement(1, "odom", np.array(TURNED))
    own, moved = wire.frame_of(raw, type_name, horizon=3), reader(raw, lambda *_: placement)
    turn = np.exp(0.8j)
    expected = 10 + 20j + turn * (own.points[:, 1] + 1j * own.points[:, 2])
    assert moved.points[:, 1] + 1j * moved.points[:, 2] == pytest.approx(expected)
    assert moved.agents["yaw"] == pytest.approx(own.agents["yaw"] + 0.8, abs=1e-4, nan_ok=True)
    velocities = [frame.agents["vx"] + 1j * frame.agents["vy"] for frame in (own, moved)]
    assert velocities[1] == pytest.approx(turn * velocities[0], abs=1e-3, nan_ok=True)


def test_covariances_are_turned():
    columns = prediction_columns(["a"], [[0, 0]], [[[1, 0]]], [1], covariances=[[[4, 1, 2]]])
    reader = reader_for(known_definitions, wire.CLOUD, "/a", Settings())
    frame = reader(wire.cloud(1, columns), lambda *_: Placement(1, "map", np.array(TURNED)))
    turn = matrix(TURNED)[:2, :2]
    expected = (turn @ [[4, 1], [1, 2]] @ turn.T).ravel()[[0, 1, 3]]
    assert frame.covariance[-1] == pytest.approx(expected, abs=1e-5)


def listening(type_name=PEOPLE, **settings):
    pipeline = Pipeline(Settings(prediction_topics=["/p"], **settings))
    for topic, kind in (("/p", type_name), ("/tf", TF), ("/tf_static", TF)):
        pipeline.set_type(topic, kind, known_definitions)
    pipeline.receive("/tf_static", tf(0, ("base", "lidar", (1, 0, 0, 0, 0, 0, 1))))
    return pipeline


def drive(pipeline, *times):
    for time in times:
        pipeline.receive("/tf", tf(time, ("odom", "base", (time, 0, 0, 0, 0, 0, 1))))


def person(time):
    return tracks(PEOPLE, time, [Track(1, (2, 3, 0))], "lidar")


def test_a_message_waits_for_a_late_transform():
    drive(pipeline := listening(), 10.0)
    assert pipeline.receive("/p", person(10.05), arrived=0).regions is None
    assert not list(pipeline.release(0.1))
    drive(pipeline, 10.1)
    (answer,) = pipeline.release(0.15)
    assert answer.regions.frame_id == "odom"
    assert answer.regions.rows[0][["x", "y"]].tolist() == pytest.approx((13.05, 3))


@pytest.mark.parametrize(
    ("times", "settings", "cause"),
    [
        ([10.0], {}, "TF from 'odom' to 'base' ends at 10.000"),
        ([], {}, "TF has no parent of 'base'"),
        ([10, 11], {"target_frame": "map"}, "no link between 'lidar' (below 'odom') and 'map'"),
    ],
)
def test_it_gives_up_and_names_the_link(times, settings, cause):
    drive(pipeline := listening(**settings), *times)
    pipeline.receive("/p", person(10.05), arrived=0)
    assert [answer.regions for answer in pipeline.release(0.21)] == [None]
    assert cause in pipeline.problems.latest["frame"]


def test_late_stamps_are_placed_and_published_at_their_measurement():
    drive(pipeline := listening(stamp_delay=0.2), 10.0, 10.5)
    regions = pipeline.receive("/p", person(10.3)).regions
    assert (regions.stamp, regions.rows["x"][0]) == (10_100_000_000, pytest.approx(13.1))


def test_observations_are_moved_into_the_frame_of_the_predictions():
    pipeline = listening(observation_topics=["/o"], horizon=1)
    pipeline.set_type("/o", PEOPLE, known_definitions)
    pipeline.receive("/tf_static", tf(0, ("map", "odom", (5, 0, 0, 0, 0, 0, 1))))
    for time in 10 + np.arange(30) / 10:
        drive(pipeline, time)
        pipeline.receive("/p", tracks(PEOPLE, time, [Track(1, (time + 8, 3, 0), (1, 0, 0))]))
        pipeline.receive("/o", person(time))
    (tally,) = [t for t in pipeline.engine.tallies().values() if t["complete"]]
    assert (tally["complete"] > 15, tally["misses"], pipeline.problems.counts) == (True, 0, {})


def test_grown_objects_stay_in_their_input_frame():
    drive(pipeline := listening(wire.OBJECTS, grown_objects_lead=1.0), 10.0, 10.5)
    raw = wire.objects(10.1, [wire.agent("a", 2j, [wire.path([2j, 3j, 4j])])], "lidar")
    answer, given = pipeline.receive("/p", raw), wire.parse(raw, wire.OBJECTS)
    grown = wire.parse(answer.grown, wire.OBJECTS)
    assert (answer.regions.frame_id, grown["header"]) == ("odom", given["header"])
    assert grown["objects"][0]["kinematics"] == given["objects"][0]["kinematics"]


def test_a_stray_old_transform_is_not_interpolated_from():
    drive(pipeline := listening(tf_timeout=0), 100.0, 0.0, 100.1)
    assert pipeline.receive("/p", person(100.05)).regions is None
    assert "has a gap of 100 s" in pipeline.problems.latest["frame"]

"""TF against scipy and tf2's rules, and what a pipeline does with late or contradictory TF."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from conformal_ros import Settings
from conformal_ros.core.data.arrays import prediction_columns
from conformal_ros.messages.geometry import Placement
from conformal_ros.messages.readers import READERS, reader_for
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
    assert not list(map(pipeline.learn, pipeline.waited(0.1)))
    drive(pipeline, 10.1)
    (answer,) = map(pipeline.learn, pipeline.waited(0.15))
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
    assert [answer.regions for answer in map(pipeline.learn, pipeline.waited(0.21))] == [None]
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


def at(x, yaw=0.0):
    return x, 0, 0, 0, 0, np.sin(yaw / 2), np.cos(yaw / 2)


def ns(seconds):
    return round(seconds * 1e9)


def plain_lookup(heard, frame, stamp):
    """tf2's rules, from every transform ever heard. None where it has no answer."""
    if frame == "odom":
        return np.eye(4)
    newest = max((time for time, _, _ in heard[frame]), default=0)
    kept = {time: rest for time, *rest in heard[frame] if time >= newest - ns(10)}
    if not kept or not min(kept) <= stamp <= max(kept):
        return None
    t0, t1 = max(t for t in kept if t <= stamp), min(t for t in kept if t >= stamp)
    (parent, pose), (next_parent, next_pose) = kept[t0], kept[t1]
    if t0 != t1 and parent == next_parent:
        share, ends = (stamp - t0) / (t1 - t0), np.array([pose, next_pose])
        turn = Slerp([0, 1], Rotation.from_quat(ends[:, 3:]))(share)
        pose = [*[1 - share, share] @ ends[:, :3], *turn.as_quat()]
    above = plain_lookup(heard, parent, stamp)
    return None if above is None else above @ matrix(pose)


@pytest.mark.parametrize("seed", range(5))
def test_late_repeated_and_reparented_transforms_are_answered_by_tf2s_rules(seed):
    random, transforms, frames = np.random.default_rng(seed), Transforms(), ["odom", *"abc"]
    heard, parents, answered = {f: [] for f in frames}, dict.fromkeys(frames, "odom"), 0
    for tenth in range(1000, 1200):
        for place, child in enumerate(frames[1:], 1):
            if random.random() < 0.05:
                parents[child] = frames[random.integers(place)]
            # One in four is followed by a repeat, or by one that is up to 13 s late.
            for late in [0, random.choice([0, random.integers(130)])][
                : 1 + (random.random() < 0.25)
            ]:
                stamp, turn = ns((tenth - late) / 10), random.normal(size=4)
                pose = [*random.normal(size=3), *turn / np.linalg.norm(turn)]
                transforms.add(parents[child], child, stamp, pose, static=False)
                heard[child].append((stamp, parents[child], pose))
        stamp = ns(tenth / 10 - random.integers(-10, 230) / 20)
        frame, target = map(str, random.choice(frames, 2, replace=False))
        ours, theirs = (plain_lookup(heard, name, stamp) for name in (frame, target))
        if ours is not None and theirs is not None:
            answered += 1
            found = matrix(transforms.pose(frame, target, stamp))
            assert found == pytest.approx(np.linalg.inv(theirs) @ ours, abs=1e-6)
        elif ours is None:
            with pytest.raises(NoTransformError):
                transforms.pose(frame, "odom", stamp)
    assert answered > 80


def follow(transforms, times, offset=0.0):
    for time in times:
        transforms.add("odom", "base", ns(time), at(np.sin(time) + offset), static=False)


@pytest.mark.parametrize(
    "late", [[103.01], [103.01, 103.03], np.arange(101, 104, 0.1), [0], [1, 2]]
)
def test_late_transforms_leave_the_history_as_it_was(late):
    transforms = Transforms()
    for times in np.arange(5000, 5501) / 50, late, [110.02]:
        follow(transforms, times)
        assert transforms.pose("base", "odom", ns(108.01))[0] == pytest.approx(np.sin(108.01), 1e-4)
    for time in 100.51, 103.02, 110.01:
        assert transforms.pose("base", "odom", ns(time))[0] == pytest.approx(np.sin(time), 1e-4)


@pytest.mark.parametrize("ended", [3, 7, 30])
def test_after_a_restart_of_time_nothing_of_the_earlier_run_is_used(ended):
    transforms = Transforms()
    for run in range(3):
        follow(transforms, [run / 100], offset=run)
        for time in np.arange(1, 20 * ended) / 20 + run / 100:
            follow(transforms, [time], offset=run)
            x = transforms.pose("base", "odom", ns(time - 0.02))[0]
            assert x == pytest.approx(np.sin(time - 0.02) + run, abs=1e-3)
            assert transforms.oldest_link("base", "odom") == ns(time)
            with pytest.raises(NoTransformError, match="ends at"):
                transforms.pose("base", "odom", ns(time + 0.02))
    assert not transforms.take_faults()


def test_a_late_transform_after_a_restart_is_only_late():
    follow(transforms := Transforms(), [1000, *np.arange(90) / 10, 1.05, 9])
    assert transforms.pose("base", "odom", ns(5))[0] == np.sin(5)


@pytest.mark.parametrize(
    "transform",
    [
        lambda n: ("base", 5, at(n % 7)),
        lambda n: ("base", ns(n), at(1)),
        lambda n: (f"person_{n}", ns(n), at(1)),
        lambda n: (f"person_{n}", ns(n), at(np.nan)),
    ],
    ids=["one stamp", "new stamps", "new frames", "new invalid frames"],
)
def test_the_buffer_does_not_grow(transform):
    transforms, peaks = Transforms(), []
    tracemalloc.start()
    for part in range(2):
        for n in range(2500 * part, 2500 * (part + 1)):
            transforms.add("odom", *transform(n), static=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert peaks[1] - peaks[0] < 100_000  # bytes; 2,500 transforms take over 500,000


def complaints(*others, every=1):
    """Of a drive with a second publisher, which sends these links after some of the odometry."""
    pipeline = listening(tf_timeout=0)
    for n, time in enumerate(10 + np.arange(30) / 20):
        pipeline.receive("/tf", tf(time, ("odom", "base", at(time - 10))))
        if n % 10 == 0:
            pipeline.receive("/p", person(time))
        if n % every == 0:
            pipeline.receive("/tf", tf(time + 0.01, *(link(time - 10) for link in others)))
    return "; ".join(pipeline.problems.latest.values())


@pytest.mark.parametrize("every", [1, 5])
@pytest.mark.parametrize(
    ("link", "words"),
    [
        (lambda x: ("footprint", "base", STILL), "to 'base' gives it two parents"),
        (lambda x: ("odom", "base", at(x + 0.5)), "to 'base' has two publishers"),
        (lambda x: ("odom", "base", at(x, yaw=1)), "m and 57°"),
        (lambda x: ("lidar", "odom", STILL), "loop, from 'lidar' to 'odom' to 'base' to 'lidar'"),
        (
            lambda x: ("base", "base", STILL),
            "'base' to 'base' is ignored: a frame cannot be its own",
        ),
        (lambda x: ("", "base", STILL), "or have no name"),
        (lambda x: ("base", "lidar", STILL), "'base' to 'lidar' is on both /tf and /tf_static"),
        (
            lambda x: ("odom", "base", (0,) * 7),
            "'odom' to 'base' is ignored: (0, 0, 0, 0, 0, 0, 0)",
        ),
        (lambda x: ("odom", "base", (0, 0, 0, 0, 0, 0.7, 0.7)), "quaternion of length 1"),
        (lambda x: ("odom", "base", at(np.nan)), "must be finite"),
    ],
)
def test_a_tree_that_contradicts_itself_is_named(link, words, every):
    assert words in complaints(link, every=every)


def test_faults_of_links_that_no_message_needs_are_not_complained_of():
    links = ("base", "arm", STILL), ("lidar", "arm", STILL), ("base", "wheel", (0,) * 7)
    assert complaints(*(lambda _, link=link: link for link in links)) == ""


@pytest.mark.parametrize(
    ("link", "words"),
    [
        (("mast", "lidar", at(1)), "two parents, 'base' and 'mast'"),
        (("base", "lidar", at(1.5)), "disagree by 0.50 m"),
        (("base", "base", STILL), "its own parent"),
    ],
)
def test_latched_transforms_that_contradict_each_other_are_named(link, words):
    pipeline = listening(tf_timeout=0)
    pipeline.receive("/tf_static", tf(0, link, ("base", "mast", STILL)))
    pipeline.receive("/p", person(10))
    drive(pipeline, 10)
    pipeline.receive("/p", person(10))
    assert words in "; ".join(pipeline.problems.latest.values())


def test_publishers_on_two_clocks_are_named():
    follow(transforms := Transforms(), [5000, 1, 5000.1])
    transforms.pose("base", "odom", ns(5000.05))
    assert "'base' came 4999 s late" in transforms.take_faults()[0]


def test_noise_jumps_flipped_signs_and_a_hand_over_are_no_contradiction():
    random, transforms = np.random.default_rng(0), Transforms()
    for n in range(3000):
        x, y = random.normal(n // 100, 0.3, 2)
        noisy = x, y, 0, 0, 0, 0, 1
        for child, pose in ("noisy", noisy), ("signs", (0, 0, 0, 0, 0, 0, (-1) ** n)):
            transforms.add("odom", child, ns(n / 10), pose, static=False)
        transforms.add("signs" if 50 < n < 55 else "noisy", "box", ns(n / 10), STILL, static=False)
        transforms.pose("box", "signs")
    assert transforms.take_faults() == []

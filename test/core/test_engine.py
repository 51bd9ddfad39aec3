import copy
import dataclasses
import itertools

import numpy as np
import psutil
import pytest

from conformal_ros import Engine, InputError, Settings, agent_name, frame_from_arrays
from conformal_ros.core.data.frame import MAX_AGENTS, MAX_MODES
from conformal_ros.core.tracking import pending
from support.streams import LEADS, PLAIN, RATE, crowd, engine_of, holds, run, straight, total, xy

CALIBRATED, BORROWED, FALLBACK = range(3)

NO_PATH = np.full((1, 1, 2), np.nan)


def walker(time, place=None, name="a", speed=1.0, **details):
    place = complex(speed * time if place is None else place)
    return frame_from_arrays(
        time, [name], xy([place]), xy([place + speed * LEADS]), LEADS, **details
    )


def scores(engine):
    return int(engine.calibration.quantiles.windows.pushed.sum())


def warm(**settings):
    return run(crowd(10, 10), **settings).engine


def test_rows_run_by_agent_mode_and_time_with_the_likeliest_mode_first():
    paths = xy(np.array([[1, 2j], [-1, -2j]])[:, :, None] * LEADS)
    frame = frame_from_arrays(
        7, ["z", "a"], [[0, 0]] * 2, paths, LEADS, probabilities=[[1, 3], [4, 1]]
    )
    regions = engine_of(**PLAIN).step(frame)
    tubes = regions.tubes
    assert (regions.stamp, regions.frame_id) == (7 * 10**9, "map")
    assert [agent_name(row["id"]) for row in tubes[:, 0]] == ["z", "z", "a", "a"]
    assert tubes["mode"][:, 0].tolist() == [0, 1, 0, 1]
    assert tubes["probability"][:, -1] == pytest.approx([0.75, 0.25, 0.8, 0.2])
    assert (tubes["t"] == np.append(0, LEADS)).all()
    assert (tubes["x"] + 1j * tubes["y"])[:, -1].tolist() == [6j, 3, -3, -6j]


@pytest.mark.parametrize(("label", "speed"), [("pedestrian", 6), ("bicycle", 15), ("car", 40)])
def test_with_no_velocity_the_fallback_is_what_the_top_speed_allows(label, speed):
    rows = engine_of().step(walker(0, speed=0, labels=[label], velocities=[[0, 0]])).rows
    assert rows["half_length"].tolist() == rows["half_width"].tolist()
    assert rows["half_length"] == pytest.approx([0.05, *(speed * LEADS)])
    assert (rows["status"] == FALLBACK).all()


@pytest.mark.parametrize("known_from", ["report", "path", "track"])
@pytest.mark.parametrize(("label", "acceleration"), [("pedestrian", 2), ("car", 6)])
def test_with_a_velocity_the_fallback_is_what_acceleration_allows(label, acceleration, known_from):
    engine, details = engine_of(), {"labels": [label]}
    if known_from == "track":
        engine.step(frame_from_arrays(-0.1, ["a"], [[-0.2, 0]], **details))
    details |= {"velocities": [[2, 0]]} if known_from == "report" else {}
    frame = (
        walker(0, speed=2, **details)
        if known_from == "path"
        else frame_from_arrays(0, ["a"], [[0, 0]], **details)
    )
    rows = engine.step(frame).rows[1:]
    assert (rows["status"] == FALLBACK).all()
    for turn in np.exp(2j * np.pi * np.arange(8) / 8):
        assert holds(rows, 2 * LEADS + turn * acceleration * LEADS**2 / 2).all()
    assert rows["half_length"][-1] < acceleration * 4.5 + 10


@pytest.mark.parametrize(
    ("source", "label", "speed", "status"),
    [
        (0, "car", 4, CALIBRATED),
        (1, "car", 4, BORROWED),
        (0, "truck", 4, BORROWED),
        (0, "pedestrian", 4, FALLBACK),
        (0, "car", 0, BORROWED),
        (0, "car", 30, FALLBACK),
    ],
)
def test_a_new_group_borrows_from_its_kind_or_falls_back(source, label, speed, status):
    engine = run(
        crowd(10, 10), Engine(Settings(horizon=3, speed_bands=[20]), ["near", "far"])
    ).engine
    rows = engine.step(walker(110, speed=speed, labels=[label]), source).tubes[0]
    assert (rows["status"] == status).all()
    assert (rows["half_width"][-1] < 3) == (status != FALLBACK)


def test_a_window_shorter_than_the_rank_falls_back():
    statuses = run(crowd(12, 1), alpha=0.02).last["status"][:, 0]
    assert np.argmax(statuses != FALLBACK) == 3 * RATE + 49  # the frame after the 49th score


def test_the_boundary_is_inside():
    engine = Engine(Settings(horizon=1, step=1, adaptation="none", **PLAIN))
    for n in range(80):
        engine.step(frame_from_arrays(n, ["a"], [[3 * n, 4 * n]], [[[3 * n, 4 * n]]], [1]))
    assert total(engine, "weight") == 79
    assert total(engine, "misses") == 0


@pytest.mark.parametrize("offset", [383_000 + 3_948_996.1j, -5])
def test_sizes_do_not_depend_on_the_origin(offset):
    traffic = crowd(15, 10)
    moved = dataclasses.replace(traffic, places=traffic.places + offset)
    assert run(moved).last["half_length"] == pytest.approx(
        run(traffic).last["half_length"], rel=1e-5
    )


def test_a_bad_path_or_position_leaves_the_others_untouched():
    traffic = crowd(10, 5)

    def with_strangers(n):
        (ids, places, paths, leads), _ = traffic.arrays(n)
        strange = np.array([np.full((6, 2), np.nan), np.ones((6, 2)), np.full((6, 2), np.nan)])
        strange[1, 0, 0] = np.inf
        places = np.vstack([places, [[1, 2], [3, 4], [np.nan, 0]]])
        return frame_from_arrays(
            n / RATE, [*ids, "x", "y", "z"], places, np.vstack([paths, strange]), leads
        )

    clean, mixed = (engine_of(scale="learned") for _ in range(2))  # a network is shared
    for n in range(100):
        expected = clean.step(frame_from_arrays(n / RATE, *traffic.arrays(n)[0])).tubes
        tubes = mixed.step(with_strangers(n)).tubes
        assert tubes[:5].tobytes() == expected.tobytes()
        assert tubes["flags"][5:, -1].tolist() == [1, 1]
        assert (tubes["x"][5:].T == [1, 3]).all()
    assert mixed.problems.counts == {"position": 100}


def test_an_agent_without_a_path_is_bounded_from_its_velocity():
    engine = engine_of(**PLAIN)
    for n in range(100):
        frame = frame_from_arrays(n / 10, ["a"], [[n, 0]], NO_PATH, [3], velocities=[[10, 0]])
        rows = engine.step(frame).rows
    assert rows["x"] == pytest.approx(99 + 10 * rows["t"])
    assert rows["half_length"].max() < 1
    assert (rows["flags"] == 1).all()


def test_twins_both_get_regions_and_neither_is_learned_from():
    engine = engine_of(**PLAIN)
    for n in range(50):
        places = np.array([[0.0, 0], [50, 0]])
        tubes = engine.step(
            frame_from_arrays(n / 10, ["a", "a"], places, places[:, None], [3])
        ).tubes
    assert tubes["x"][:, -1].tolist() == [0, 50]
    assert (scores(engine), total(engine, "weight")) == (0, 0)
    assert engine.problems.counts == {"duplicate id": 100}


def test_no_truth_is_interpolated_across_a_gap():
    engine = Engine(Settings(horizon=8))
    for n in range(70):
        name, side = ("a", -1) if n == 0 or n >= 50 else ("b", 1)  # a is not on b's course
        answer = engine.step(walker(n / 10, 1e4 * n * side, name, speed=0))
        if n == 0:
            first = answer.predictions["serial"][0]
    assert answer.predictions["serial"][0] != first
    assert total(engine, "unresolved") == 1 + 5  # a's first, and b's last half second


def test_an_agent_that_leaves_weighs_the_share_seen_and_gives_no_score():
    engine = engine_of()
    for n in range(40):
        engine.step(walker(n / 2) if n < 4 else frame_from_arrays(n / 2, [], []))
    assert total(engine, "weight") == pytest.approx((3 + 2 + 1) / 6)
    assert (scores(engine), total(engine, "unresolved")) == (0, 1)


@pytest.mark.parametrize(("adaptation", "expected"), [("tracking", 3), ("none", 0)])
def test_an_agent_with_no_path_gives_its_score_even_if_it_leaves(adaptation, expected):
    engine = engine_of(adaptation=adaptation)
    for n in range(20):
        here = slice(n < 4)
        engine.step(frame_from_arrays(n / 2, ["a"][here], [[9 * n, 0]][here], NO_PATH[here], [3]))
    assert scores(engine) == expected


def test_outcomes_go_to_the_group_that_issued_the_region():
    engine = engine_of()
    for n in range(20):
        engine.step(walker(n / 2, labels=["bus" if n < 5 else 200]))
    weights = {name: tally["weight"] for name, tally in engine.tallies().items()}
    assert weights == {"bus, moving": 5, "unknown, moving": 9}


def test_an_agent_that_hovers_at_the_moving_speed_keeps_its_group():
    engine = engine_of()
    for n, speed in enumerate([0.3, 0.4, 0.3, 0.4, 0.26, 0.2, 0.3]):
        engine.step(walker(n / 10, 0, speed=speed))
    issued = {name: tally["issued"] for name, tally in engine.tallies().items()}
    assert issued == {"unknown, still": 3, "unknown, moving": 4}


def test_a_looping_bag_keeps_the_calibration_and_drops_what_waits():
    engine = warm()
    learned, again = scores(engine), crowd(10, 10, seed=1)
    for n in range(10):
        assert (engine.step(again.frame(n)).rows["status"] == CALIBRATED).all()
    assert scores(engine) == learned
    assert total(engine, "unresolved") == 300
    assert engine.problems.counts == {"stamp": 1, "rewind": 1}
    assert engine.calibration.groups.records["in_flight"].sum() == 90


@pytest.mark.parametrize("odd", [104.55, 104.9, 0, 50, 109, 1e9])
def test_one_odd_stamp_teaches_nothing_and_changes_nothing(odd):
    traffic, engine = crowd(10, 10), engine_of()
    for n in range(100):
        if n == 50:
            assert len(engine.step(frame_from_arrays(odd, *traffic.arrays(0)[0])).tubes) == 10
        tubes = engine.step(traffic.frame(n)).tubes
    assert np.array_equal(tubes[:, -1], run(traffic).last[-1])
    assert engine.problems.counts == {"stamp": 1}


def test_a_far_future_stamp_does_not_fade_the_peak_in_flight():
    engine = warm()
    peak = engine.calibration.groups.records["peak"].max()
    engine.step(walker(1e6, speed=4, labels=["car"]))
    assert engine.calibration.groups.records["peak"].max() == peak


def test_a_stamp_that_no_header_holds_is_refused():
    with pytest.raises(InputError, match="does not fit in a header"):
        engine_of().step(walker(2**31, 0))


def test_a_quiet_observation_topic_does_not_outlast_a_rewind():
    engine = engine_of(observation_topics=["busy", "quiet"])
    engine.observe(walker(500, name="other"), topic="quiet")
    for time in [500, *np.arange(100) / 10]:
        engine.observe(walker(time), topic="busy")
        engine.step(walker(time))
    assert scores(engine) == 69


def test_an_absurd_heading_is_ignored():
    frame = frame_from_arrays(0, ["a"], [[0, 0]])
    frame.agents["yaw"] = 1e308
    assert (engine_of().step(frame).rows["body_yaw"] == 0).all()


def test_stamps_that_are_all_zero_are_named():
    engine = engine_of()
    for _ in range(3):
        assert len(engine.step(walker(0)).rows) == 7
    assert "must set header.stamp" in engine.problems.latest["stamp"]


def test_a_slow_predictor_with_fast_observations_is_learned_from():
    engine = engine_of(observation_topics=["truth"])
    for n in range(300):
        engine.observe(walker(n / 10))
        if n % 20 == 0:
            engine.step(walker(n / 10))
    assert scores(engine) == 13  # all but the second, which came as a surprise, and the last


def test_one_message_a_second_is_enough_even_with_jitter():
    engine = engine_of()
    for time in np.arange(50) + np.random.default_rng(0).uniform(-0.02, 0.02, 50):
        engine.step(walker(time))
    assert (scores(engine) >= 46, total(engine, "unresolved")) == (True, 0)


def test_a_prediction_that_arrives_after_its_first_outcomes_is_still_judged():
    traffic, engine = crowd(20, 10), engine_of(observation_topics=["truth"])
    for n in range(200):
        engine.observe(traffic.frame(n))
        if n >= 8:
            engine.step(traffic.frame(n - 8))
    assert (scores(engine), total(engine, "unresolved")) == (1700, 0)


@pytest.mark.parametrize("frame_id", ["base_link", "", "map/base_link", "mymap"])
def test_a_frame_that_may_move_is_refused_by_name(frame_id):
    with pytest.raises(InputError, match=f"'{frame_id}' is not one of 'fixed_frames'"):
        engine_of().step(walker(0, frame_id=frame_id))


def test_frames_are_never_compared_with_one_another():
    engine = engine_of(observation_topics=["truth"])
    engine.step(walker(0, frame_id="robot1/odom"))
    with pytest.raises(InputError, match=r"'map'.*'robot1/odom'"):
        engine.observe(walker(0.5))
    engine.step(walker(0.1))
    assert "from 'robot1/odom' to 'map'" in engine.problems.latest["frame"]
    assert total(engine, "unresolved") == 1


def test_no_agents_give_an_empty_table():
    regions = engine_of().step(frame_from_arrays(0, [], []))
    assert len(regions.rows) == len(regions.tubes) == 0


def test_messages_up_to_the_limits_are_bounded_and_those_past_them_refused():
    def frame(agents, modes):
        return frame_from_arrays(
            0, range(agents), np.zeros((agents, 2)), np.ones((agents, modes, 1, 2)), [3]
        )

    assert len(engine_of().step(frame(MAX_AGENTS, 6)).tubes) == MAX_AGENTS * 6
    assert len(engine_of().step(frame(2, MAX_MODES)).tubes) == 2 * MAX_MODES
    for agents, modes, limit in [
        (MAX_AGENTS + 1, 1, 4096),
        (1, MAX_MODES + 1, 64),
        (3000, 64, 2**20),
    ]:
        with pytest.raises(InputError, match=f"the limit is {limit}"):
            engine_of().step(frame(agents, modes))


def test_a_full_queue_still_publishes_and_says_so(monkeypatch):
    monkeypatch.setattr(pending, "MAX_WAITING_REGIONS", 4096)
    result = run(crowd(10, 100))
    assert (result.last["half_length"] > 0).all()
    assert result.engine.problems.counts["overload"] > 0
    assert len(result.engine.sources[0].pending.queue.batch.regions) == 4096


def test_a_flood_of_ids_is_bounded_and_reported():
    engine = engine_of()
    for n in range(6):
        ids = range(4000 * n, 4000 * n + 4000)
        assert len(engine.step(frame_from_arrays(n / 10, ids, np.zeros((4000, 2)))).tubes) == 4000
    assert engine.problems.counts == {"overload": 24000 - 16384}


def test_alpha_changes_without_losing_the_calibration():
    traffic = crowd(30, 20)
    engine, sizes = run(traffic).engine, []
    for n, alpha in enumerate([0.3, 0.1, 0.01]):
        engine.retune(Settings(alpha=alpha))
        rows = engine.step(walker(130 + n / 10, speed=4, labels=["car"])).tubes[0]
        assert (rows["status"] == CALIBRATED).all()
        sizes.append(rows["half_length"][-1])
    assert sizes[0] < 0.9 * sizes[1] < 0.8 * sizes[2]
    with pytest.raises(InputError, match="'horizon' cannot change"):
        engine.retune(Settings(horizon=2))


def test_a_path_may_start_at_lead_zero_and_a_class_go_by_a_common_name():
    frame = frame_from_arrays(0, ["a"], [[0, 0]], [[[0, 0], [3, 0]]], [0, 3], labels=["Person"])
    (tube,) = engine_of(**PLAIN).step(frame).tubes
    assert (tube["x"].tolist(), tube["label"][0]) == (tube["t"].tolist(), 7)


@pytest.mark.parametrize(
    ("leads", "details", "message"),
    [
        ([1000, 2000], {}, "starts at 1000"),
        ([2, 1], {}, "increasing order"),
        ([1, 2], {"probabilities": [-3]}, "not their logs"),
    ],
)
def test_values_that_would_be_misread_are_refused(leads, details, message):
    with pytest.raises(InputError, match=message):
        frame_from_arrays(0, ["a"], [[0, 0]], np.ones((1, 2, 2)), leads, **details)


@pytest.mark.parametrize("agents", [0, 3])
def test_the_quick_frames_of_these_tests_are_those_of_frame_from_arrays(agents):
    traffic = crowd(1, agents, labels=7)
    (ids, places, paths, leads), details = traffic.arrays(4)
    pairs = [
        (traffic.frame(4), frame_from_arrays(100.4, ids, places, paths, leads, **details)),
        (straight(2.3, ids, traffic.places[4]), frame_from_arrays(2.3, ids, places)),
    ]
    for pair in pairs:
        quick, usual = (
            [each.tobytes() if isinstance(each, np.ndarray) else each for each in vars(f).values()]
            for f in pair
        )
        assert quick == usual


def test_arrays_of_the_wrong_shape_are_named():
    with pytest.raises(InputError, match=r"'paths' has shape \(1, 5, 2\)"):
        frame_from_arrays(0, ["a"], [[0, 0]], np.zeros((1, 5, 2)), LEADS)


def test_a_frozen_engine_needs_a_calibration_file():
    with pytest.raises(InputError, match="needs a 'calibration_file'"):
        engine_of(adaptation="frozen")


def test_hundreds_of_sources_take_little_memory():
    def frame(n):
        return frame_from_arrays(n / 10, ["a"], [[n / 10, 0]], [[[n / 10 + 1, 0]]], [1.0])

    Engine().step(frame(0))  # the kernels take memory too
    before, engine = psutil.Process().memory_info().rss, Engine(sources=[*map(str, range(200))])
    for each, source in itertools.product(map(frame, range(40)), range(200)):
        engine.step(each, source)
    assert total(engine, "complete") == 200 * 5
    assert psutil.Process().memory_info().rss - before < 200 * 0.5e6


def test_windows_that_could_outgrow_memory_are_refused():
    with pytest.raises(InputError, match="lower 'window'"):
        Engine(Settings(window=10**6, coverage="per_step"))


def test_a_copy_of_an_engine_is_refused_since_it_would_not_learn():
    with pytest.raises(TypeError, match="calibration file"):
        copy.deepcopy(Engine())

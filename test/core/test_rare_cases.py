"""What is rarer than alpha, and dear to cover, but what a planner most needs to know."""

import numpy as np
import pytest

from conformal_ros import frame_from_arrays
from support.cases import held_by, junction, tracked
from support.streams import AHEAD, LEADS, RATE, crowd, engine_of, run, xy

NO_PATH = 1
FORKS = {
    "likely straight on": ([0, 1], [0.7, 0.3]),
    "very likely straight on": ([0, -1], [0.9, 0.1]),
    "a tie": ([0, -1, 1], [1 / 3] * 3),
    "the last of 64 paths": ([0] * 62 + [-1, 1], [0.0145] * 62 + [0.01, 0.001]),
}


@pytest.mark.parametrize("fork", FORKS)
def test_a_car_that_takes_a_less_likely_path_is_held(fork):
    turners, everyone = junction(engine_of(), 220, *FORKS[fork], seed=0)
    assert len(turners) > 300
    assert turners.mean() >= 0.85
    assert everyone.mean() >= 0.885


def driven(speeds):
    """Metres along the heading, (frames, 1), from a speed for each frame."""
    return np.cumsum(speeds)[:, None] / RATE


def test_parked_cars_that_reverse_out_are_held():
    random, seconds = np.random.default_rng(0), np.arange(60 * RATE)[:, None] / RATE
    leaves, yaws = np.r_[random.uniform(20, 55, 8), [np.inf] * 32], random.uniform(-3, 3, 40)
    metres = np.cumsum(np.clip(seconds - leaves, 0, 1.5), axis=0) / RATE
    places = 10j * np.arange(40) - metres * np.exp(1j * yaws)
    places = places + 0.02 * random.normal(size=(*places.shape, 2)) @ [1, 1j]
    held = tracked(engine_of(), places, "car", yaws=np.tile(yaws, (len(places), 1)))
    assert np.nanmean(held[abs(seconds - leaves + 0.5) < 1.5]) >= 0.95


@pytest.mark.parametrize("way", [1, -1])
def test_a_forklift_that_has_reversed_is_held_whichever_way_it_sets_off(way):
    seconds = np.arange(25 * RATE) / RATE
    speeds = np.interp(seconds, [0, 3, 9, 12, 18, 21], [0, -2.5, -2.5, 0, 0, 2.5 * way])
    places = driven(speeds) * np.exp(0.7j)
    held = tracked(engine_of(), places, "truck", yaws=np.full(places.shape, 0.7))
    assert held[15 * RATE : 19 * RATE].all()


def test_a_car_that_has_just_driven_up_to_a_signal_is_not_expected_to_reverse():
    engine, speeds = engine_of(), np.interp(np.arange(200) / RATE, [5, 12], [12, 0])
    for n, (metres,) in enumerate(driven(speeds)):
        details = {"labels": ["car"], "yaws": [0]}
        box = engine.step(frame_from_arrays(n / RATE, ["a"], [[metres, 0]], **details)).tubes[
            -1, -1
        ]
    assert box["x"] - box["half_length"] == pytest.approx(metres - 0.2, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_cars_that_follow_their_predictions_exactly_are_never_missed(seed):
    random, engine = np.random.default_rng(seed), engine_of()
    starts = random.uniform(-40, 40, (10, 2)) @ [1, 1j]
    velocities = random.uniform(1, 15, 10) * np.exp(2j * np.pi * random.random(10))
    details = {"labels": [1] * 10, "velocities": xy(velocities), "yaws": np.angle(velocities)}
    for n in range(30 * RATE):
        places = starts + velocities * n / RATE
        paths = places[:, None] + velocities[:, None] * LEADS
        frame = frame_from_arrays(n / RATE, range(10), xy(places), xy(paths), LEADS, **details)
        assert held_by(engine.step(frame).tubes, paths).all(), n


@pytest.mark.parametrize(("label", "speed", "jump"), [(7, 1.3, 8j), (7, 1.3, -3), (1, 9, 6j)])
@pytest.mark.parametrize("every", [1, 5])
def test_a_jump_under_the_same_id_gives_a_new_tracks_regions(label, speed, jump, every):
    places, engines = crowd(26, 10, 0.1, speed=speed).places, (engine_of(), engine_of())
    places[20 * RATE :, 0] += jump
    for n in range(0, 20 * RATE + 5 * every, every):
        same, renamed = (
            engine.step(frame_from_arrays(n / RATE, ids, xy(places[n]), labels=[label] * 10)).tubes
            for engine, ids in zip(
                engines, (range(10), [99 * (n >= 200), *range(1, 10)]), strict=True
            )
        )
        assert same[0, -1]["flags"] == renamed[0, -1]["flags"]
        if n > 20 * RATE:
            last, truth = same[0, -1], places[n + AHEAD[-1], 0]
            assert abs(last["x"] + 1j * last["y"] - truth) < 3
            assert 0.5 < last["half_length"] / renamed[0, -1]["half_length"] < 2


@pytest.mark.parametrize("noise", [0.15, 0.3])
def test_noise_on_fast_cars_is_not_taken_for_jumps(noise):
    random, engine = np.random.default_rng(0), engine_of()
    places = crowd(30, 20, speed=np.linspace(33, 38, 20)).places
    places += noise * random.normal(size=(*places.shape, 2)) @ [1, 1j]
    for n, now in enumerate(places):
        tubes = engine.step(frame_from_arrays(n / RATE, range(20), xy(now), labels=[1] * 20)).tubes
        assert n == 0 or not (tubes["flags"] & NO_PATH).any()
    assert tubes["half_length"].max() < 10


def test_an_agent_that_keeps_outrunning_top_speed_is_followed():
    held = tracked(engine_of(), crowd(30, 5, speed=9).places, "pedestrian", every=5)
    assert np.nanmean(held[2 * RATE :]) > 0.85


def test_a_class_gets_the_same_regions_from_class_alpha_as_from_alpha():
    traffic = crowd(30, 20)
    by_class, by_all = run(traffic, class_alpha={"car": 0.01}), run(traffic, alpha=0.01)
    assert by_class.last.tobytes() == by_all.last.tobytes()

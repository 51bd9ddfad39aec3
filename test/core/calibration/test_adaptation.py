import numpy as np
import pytest

from conformal_ros import Engine, Settings, frame_from_arrays
from support.streams import LEADS, PLAIN, RATE, crowd, engine_of, run, straight, total


def standing(time, ids, places, lead):
    return straight(time, ids, places, np.zeros(len(ids), complex), leads=(lead,))


def tripling(seed, seconds):
    swerve = np.where(np.arange(seconds * RATE) < 60 * RATE, 0.15, 0.45)[:, None]
    return crowd(seconds, 40, swerve, seed)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_misses_return_to_alpha_within_ten_seconds_of_errors_tripling(seed):
    """test_network.py asks the same of the default scale."""
    assert run(tripling(seed, 103), scale="lead").miss_rate(70, 100) <= 1.2 * 0.1
    fixed = run(tripling(seed, 103), scale="lead", adaptation="none")
    assert fixed.miss_rate(70, 100) > 1.5 * 0.1


def test_sizes_overshoot_by_at_most_a_third_after_a_shift_and_settle():
    result, settled = run(tripling(0, 160)), run(crowd(100, 40, 0.45)).radius(60, 100)
    radii = [result.radius(start, start + 10) / settled for start in range(60, 150, 10)]
    assert (max(radii) < 4 / 3, max(radii[3:]) < 1.2) == (True, True)


def test_bursts_of_hard_traffic_are_not_discounted():
    traffic = crowd(600, 84, np.where(np.arange(84) < 4, 0.1, 0.4))
    frames = np.arange(600 * RATE)[:, None]
    traffic.ids[:, 4:] += 84 * (frames // (30 * RATE))
    traffic.ids[:, 4:] = np.where(frames % (30 * RATE) < 8 * RATE, traffic.ids[:, 4:], -1)
    assert run(traffic).miss_rate(30) <= 1.15 * 0.1


@pytest.mark.parametrize(("alpha", "seconds"), [(0.2, 80), (0.025, 150), (0.005, 300)])
def test_steady_traffic_is_missed_as_often_as_asked(alpha, seconds):
    result = run(crowd(seconds, 40), alpha=alpha)
    assert 0.6 * alpha < result.miss_rate(30) < 1.15 * alpha
    assert (result.last["alpha"] == np.float32(alpha)).all()


def test_the_tallies_are_those_of_the_published_regions_however_bad():
    rising = np.geomspace(0.02, 2, 100 * RATE)[:, None]
    result = run(crowd(100, 20, rising), adaptation="none", scale="learned")
    assert result.miss_rate() > 0.4
    assert total(result.engine, "misses") == np.nansum(result.missed.max(axis=2))


def test_a_spell_of_jumps_is_counted_capped_and_recovered_from():
    traffic, random = crowd(330, 20), np.random.default_rng(0)
    traffic.places[60 * RATE : 180 * RATE] += 30 * (random.random((120 * RATE, 20)) < 0.02)
    result = run(traffic)
    assert total(result.engine, "misses") == np.nansum(result.missed.max(axis=2))
    assert result.radius(120, 180) > 10 * result.radius(30, 60)
    assert result.last["half_length"].max() <= 40 * 3
    assert result.radius(300, 330) < 1.3 * result.radius(30, 60)


def test_an_hour_of_zero_error_does_not_shrink_regions_to_nothing():
    engine = Engine(Settings(horizon=1, step=1))
    for second in range(3602):
        rows = engine.step(standing(second, ["parked"], [0.001 * (second > 3600)], 1.0)).rows
    assert rows["half_width"].min() >= 0.05
    assert total(engine, "misses") == 0


def test_a_long_calm_does_not_wind_adaptation_down():
    """Without a lower limit on theta, an hour of hits would shrink the region to a miss."""
    engine = Engine(Settings(horizon=1, step=1, window=100, **PLAIN))
    for second in range(3600):  # a window that is never exceeded, as all its scores are equal
        rows = engine.step(standing(second, ["a"], [second % 2], 1.0)).rows
    assert total(engine, "misses") == 0
    assert 0.75 <= rows["half_length"][-1] <= 1.01


def adversary(settings, strategy, frames=3000, agents=5, delay=4, furthest=np.inf):
    """Each agent is put, `delay` steps on, just inside or just outside its published region.

    An agent is predicted once, and there is one step, so the adversary owns every outcome. It can
    go no further than `furthest` metres.
    """
    settings = Settings(horizon=delay / 10, step=delay / 10, observation_topics=["o"], **settings)
    engine, random, waiting, outcomes = Engine(settings), np.random.default_rng(0), [], []
    counts = np.broadcast_to(agents, frames).tolist()
    for n, count in enumerate(counts):
        if n >= delay:
            ids, rows = waiting.pop(0)
            fallback, empty = rows["status"] == 2, rows["half_length"] <= np.float32(0.001)
            miss = (strategy(n, random.random(len(ids))) & ~fallback) | empty
            reach = np.where(fallback, 1.0, rows["half_length"]) * np.where(
                miss, 1.01, random.uniform(0.9, 0.99, len(ids))
            )
            miss, reach = miss & (rows["half_length"] < furthest), np.minimum(reach, furthest)
            engine.observe(straight(n / 10, ids, reach))
            outcomes += miss.tolist()
        ids = [n * 100 + i for i in range(count)]
        rows = engine.step(standing(n / 10, ids, np.zeros(count), delay / 10)).tubes
        waiting.append((ids, rows[:, 1]))
    return engine, np.array(outcomes)


STRATEGIES = {
    "always": lambda n, lot: lot < 2,
    "never": lambda n, lot: lot < 0,
    "in bursts": lambda n, lot: lot < (n % 300 < 100),
    "at random": lambda n, lot: lot < 0.4,
}
EXTREME = {**PLAIN, "min_radius": 0.001, "top_speed": {"unknown": 1000}, "window": 200}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_aci_holds_its_bound_against_an_adversary(strategy):
    engine, missed = adversary({**EXTREME, "adaptation": "aci", "gain": 4}, STRATEGIES[strategy])
    in_flight = 5 * 4
    gamma = 0.1 * 4 / in_flight
    assert abs(missed.mean() - 0.1) <= (0.9 + gamma * in_flight) / (gamma * len(missed)) < 0.005
    assert total(engine, "unbounded") > 0 or strategy == "never"


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_tracking_misses_at_most_alpha_against_an_adversary_whose_errors_are_bounded(strategy):
    engine, missed = adversary(EXTREME, STRATEGIES[strategy], 900, furthest=5)
    assert missed.mean() <= 0.1 + 0.01
    assert total(engine, "saturated") == 0
    assert total(engine, "misses") == missed.sum()


@pytest.mark.parametrize("crowded", [False, True])
def test_the_bound_counts_predictions_however_their_number_varies(crowded):
    """Five agents, and at times fifty. Those of one kind of time are missed whenever possible."""
    agents = np.where(np.arange(3000) % 200 < 40, 50, 5)

    def strategy(n, lot):
        return lot < ((len(lot) == 50) == crowded)

    engine, missed = adversary(EXTREME, strategy, agents=agents, furthest=5)
    most_in_flight = 50 * 5
    assert missed.sum() <= 0.1 * len(missed) + most_in_flight * (3 + 3.1 / 1)
    assert total(engine, "saturated") == 0


def test_the_bound_lapses_at_the_size_cap_and_that_is_reported():
    engine, missed = adversary(EXTREME, STRATEGIES["always"], 900)
    assert missed.mean() > 0.9
    assert total(engine, "saturated") > 0.9 * missed.sum()


def test_a_missed_fallback_is_counted():
    engine = engine_of()
    for n in range(8):
        place = np.array([[500.0 * n, 0]])
        engine.step(frame_from_arrays(n / 2, ["rocket"], place, [place.repeat(6, 0)], LEADS))
    assert total(engine, "fallback_misses") == 7

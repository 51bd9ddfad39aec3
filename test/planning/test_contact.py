"""The probability of contact, whom it counts, and the books on it."""

import dataclasses

import numpy as np
import pytest
import scipy.stats
import shapely

from conformal_ros import Ego, Engine, RegionReader, Settings, agent_name, read_regions
from conformal_ros.messages.cloud import write_regions
from conformal_ros.planning.books import GAIN, Correction, touches
from support import wire
from support.shapes import body, table
from support.streams import RATE, crowd, engine_of

NOW = 1.7e9
CAR = Ego(4, 2)


def reader_of(*tubes):
    (reader := RegionReader()).update(table(NOW, *tubes))
    return reader


def probability(place, leads, *tubes, ego=CAR, yaw=0):
    poses = [[[place.real, place.imag, yaw]] * len(leads)]
    return reader_of(*tubes).contact_probability(poses, np.add(NOW, leads), NOW, ego)[0]


def mass(apart, both, spread):
    errors = scipy.stats.t(4, scale=0.02 + spread)
    return errors.cdf(both - apart) - errors.cdf(-both - apart)


@pytest.mark.parametrize("place", [0j, 2 + 1j, -4 + 0.5j, 1 - 2.5j])
def test_it_is_the_mass_of_students_t_inside_the_sum_of_the_bodies(place):
    tube = {"x": [0, 0], "half_length": [1, 5], "half_width": 2, "spread": 0.3}
    expected = mass(place.real, 2.5, 0.3 * 3) * mass(place.imag, 1.5, 0.3 * 2)
    assert probability(place, [0.5], tube) == pytest.approx(expected, rel=1e-3)


def test_a_mode_counts_by_its_worst_time_and_modes_add_up_and_agents_are_independent():
    passing, standing = {"x": [9, 3, 9]}, {"x": [2.6, 2.6, 2.6]}
    a, b = probability(0j, [1], passing), probability(0j, [0], standing)
    modes = passing | {"probability": 0.7}, standing | {"probability": 0.3, "mode": 1}
    assert probability(0j, [0, 1, 2], *modes) == pytest.approx(0.7 * a + 0.3 * b)
    assert probability(0j, [0, 1, 2], passing, standing) == pytest.approx(1 - (1 - a) * (1 - b))


def test_the_published_modes_stand_for_all_and_none_counts_for_nothing():
    here, away = {"x": [0, 0]}, {"x": [50, 50]}
    assert probability(0j, [1], here | {"probability": 0.4}) == probability(0j, [1], here)
    assert probability(0j, [1], away, here | {"probability": 0, "mode": 1}) > 0.002


def test_it_names_the_agent_that_adds_most_and_when():
    reader = reader_of({"x": [3, 3, 3], "name": "ann"}, {"x": [20, 1, -20], "name": "bob"})
    poses = np.zeros((2, 3, 3)) + np.array([0, 100])[:, None, None] * [0, 1, 0]
    found = reader.contact(poses, NOW + np.arange(3), NOW, CAR)
    assert (agent_name(found.agent[0]), found.time[0]) == ("bob", NOW + 1)
    assert (found.probability[1], found.agent[1].any(), np.isnan(found.time[1])) == (0, False, True)


def crossing(regions, offsets):
    """The probabilities of standing beside where each agent is predicted to be in 2 s."""
    (reader := RegionReader()).update(regions)
    now, rows = regions.stamp / 1e9, regions.tubes[:, 4]
    poses = [[[x, y + offset, 0]] for x, y in rows[["x", "y"]].tolist() for offset in offsets]
    found = reader.contact_probability(poses, [now + 2], now, Ego(radius=0.3))
    return found.reshape(-1, len(offsets))


@pytest.fixture(scope="module")
def walkers():
    traffic = crowd(30, 30, labels=7, speed=1.3)
    traffic.places += 40j * np.arange(30)
    return [traffic.frame(n) for n in range(30 * RATE)]


def last_regions(frames, **settings):
    engine = engine_of(**settings)
    return [engine.step(frame) for frame in frames][-1]


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"alpha": 0.01}, 0.03),
        ({"alpha": 0.3}, 0.03),
        ({"shape": "box"}, 0.15),
        ({"coverage": "bonferroni"}, 0.3),
        ({"scale": "learned"}, 0.3),
        ({"scale": "lead", "shape": "disc"}, 0.3),
    ],
)
def test_it_does_not_depend_on_the_settings_of_the_regions(walkers, settings, tolerance):
    usual, other = (crossing(last_regions(walkers, **s), [0, 0.6]) for s in ({}, settings))
    assert other.mean(axis=0) == pytest.approx(usual.mean(axis=0), rel=tolerance)


def test_a_fallback_region_does_not_read_as_safe(walkers):
    regions = last_regions(walkers[:3])
    assert (regions.rows["status"] == 2).all()
    centre, edge, beyond = crossing(regions, regions.rows["half_width"][4] * np.array([0, 1, 3])).T
    assert (centre.min() > 0.8, edge.min() > 0.05, beyond.max() < 0.01) == (True, True, True)


def test_a_table_with_no_spread_gives_much_the_same(walkers):
    regions = last_regions(walkers, alpha=0.02)
    cloud = wire.deserialize(write_regions(regions), wire.CLOUD)
    older = dataclasses.replace(cloud, fields=[f for f in cloud.fields if f.name != "spread"])
    ours, theirs = (
        crossing(each, [0, 0.6]).mean(axis=0) for each in (regions, read_regions(older))
    )
    assert theirs == pytest.approx(ours, rel=0.25)


AHEAD = np.column_stack([[0, 5, 10], np.zeros((3, 2))])[None]


@pytest.mark.parametrize("method", ["contact_probability", "risk", "clearance"])
@pytest.mark.parametrize(
    ("tube", "poses", "options", "counts"),
    [
        ({"x": [0, 5, 10]}, AHEAD, {"ignore": ["a"]}, False),
        ({"x": [0, 5, 10]}, AHEAD, {"ignore": "ab"}, True),
        ({"x": [-8, 1, 10]}, AHEAD, {}, True),
        ({"x": [-8, 1, 10]}, AHEAD, {"followers": False}, False),
        ({"x": [-8, 1, 10], "y": [3.5, 2, 0]}, AHEAD, {"followers": False}, True),  # the next lane
        ({"x": [10, 10, 10]}, AHEAD, {"followers": False}, True),
        ({"x": [-10, -10, -10]}, -AHEAD, {"followers": False}, True),  # the ego reverses
        (
            {"x": [-5] * 3},
            [[[0, 0, 0], [0, 0, 0], [-5, 0, 0]]],
            {"followers": False},
            True,
        ),  # later
        ({"x": [-2, 4, 10], "y": [1.7, 1.7, 0]}, AHEAD, {"followers": False}, True),  # alongside
    ],
)
def test_named_agents_and_followers_can_be_left_out(method, tube, poses, options, counts):
    found = getattr(reader_of(tube), method)(poses, NOW + np.arange(3), NOW, CAR, **options)
    assert (found.distance.min() < 0 if method == "clearance" else found[0] > 0.3) == counts


def test_someone_behind_counts_if_the_ego_swings_its_tail_on_the_spot():
    reader, square = reader_of({"x": [-2.6] * 3}), Ego(4, 4)
    poses = np.outer([0, 1], [0, 0.4, 0.8])[..., None] * [0, 0, 1]
    standing, turning = (
        reader.contact_probability([each], NOW + np.arange(3), NOW, square, followers=False)[0]
        for each in poses
    )
    assert (standing, turning > 0.3) == (0, True)


def test_touching_is_that_of_the_true_bodies():
    traffic, engine = (
        crowd(4, 6, labels=[1, 7] * 3),
        Engine(Settings(horizon=3), keep_outcomes=True),
    )
    yaws, random = np.arange(6.0), np.random.default_rng(0)
    for n in range(4 * RATE):
        engine.step(traffic.frame(n, yaws=yaws, sizes=[[3, 1]] * 6))
    tubes = engine.take_outcomes().reshape(-1, 7)
    places = traffic.places[10][random.integers(6, size=300)] + random.normal(0, 4, (300, 2)) @ [
        1,
        1j,
    ]
    poses = np.column_stack([places.real, places.imag, random.uniform(0, 7, 300)])[:, None]
    theirs = shapely.union_all(
        [
            shapely.Point(p.real, p.imag).buffer(1.5, 64)
            if a % 2
            else body(3, 1, a, p.real, p.imag)
            for a, p in enumerate(traffic.places[10])
        ]
    )
    expected = [body(4, 2, yaw, x, y).intersects(theirs) for x, y, yaw in poses[:, 0]]
    found = touches(tubes[tubes["message"][:, 0] == 1], np.ones(1), poses, CAR)
    assert 0.2 < np.mean(expected) < 0.8
    assert found.tolist() == expected


@pytest.mark.parametrize("delay", [0, 30])
def test_a_planner_that_seeks_out_errors_touches_no_more_often_than_was_said(delay):
    """Of its plans, the formula is worst for the one that it likes best."""
    random, correction, waiting = np.random.default_rng(0), Correction(), []
    formula = np.geomspace(1e-4, 0.3, 50)
    truth, uncorrected = np.minimum(6 * formula, 1), 0.0
    for _ in range(20_000):
        said = correction.raised(formula)
        chosen = max(np.searchsorted(said, 0.03) - 1, 0)
        waiting.append((said[chosen], random.random() < truth[chosen]))
        uncorrected += formula[chosen]
        if len(waiting) > delay:
            correction.record(*waiting.pop(0))
            assert correction.touched <= correction.said + correction.theta / GAIN + 1e-6
    assert 4 * uncorrected < correction.touched < 1.2 * correction.said


def test_the_bound_holds_even_if_every_plan_touches_and_the_formula_says_none_does():
    correction = Correction()
    for _ in range(20_000):
        correction.record(correction.raised(np.zeros(1))[0], True)
    assert correction.said > 0.95 * correction.touched

"""The graded cost, and the mask that is drawn from it."""

import numpy as np
import pytest

from conformal_ros import Ego, NoRegionsError, RegionReader
from conformal_ros.planning.graded_mask import Robot, graded_mask
from support.shapes import random_tubes, table

NOW = 1.7e9


def risk(places, leads, *tubes, ego=None):
    (reader := RegionReader()).update(table(NOW, *tubes))
    poses = [[[place.real, place.imag, 0]] * len(leads) for place in places]
    return reader.risk(poses, np.add(NOW, leads), NOW, ego or Ego())


def test_the_cost_is_twice_the_probability_discounted_with_time_and_summed_over_agents():
    tubes = {"x": [0, 0], "half_length": 3}, {"x": [2, 2], "name": "b"}
    each = []
    for tube in tubes:
        (reader := RegionReader()).update(table(NOW, tube))
        each += [*reader.contact_probability([[[1, 0, 0]]], [NOW + 0.8], NOW, Ego())]
    assert min(each) > 0.05
    assert risk([1], [0.8], *tubes) == pytest.approx([2 * 0.75**2 * sum(each)], rel=1e-5)


def test_a_truck_in_the_next_lane_is_no_overlap():
    truck = {"x": [6, 6], "y": 3.5, "body_length": 12, "body_width": 2.5, "half_width": 0.5}
    assert risk([0], [0], truck, ego=Ego(4.5, 1.8)) < 1e-3


def test_a_candidate_costs_the_same_in_any_batch_and_far_from_the_origin():
    random = np.random.default_rng(0)
    tubes, places = random_tubes(random, 20), random.uniform(0, 30, (1100, 2)) @ [1, 1j]
    together = risk(places, [0.5, 2], *tubes, ego=Ego(2, 1))
    moved = [tube | {"y": tube["y"] + 4e6} for tube in tubes]
    alone = [risk([place + 4e6j], [0.5, 2], *moved, ego=Ego(2, 1))[0] for place in places[::25]]
    assert together[::25] == pytest.approx(alone, rel=1e-3, abs=2e-4)


def test_an_empty_road_costs_nothing_and_silence_is_refused():
    assert risk([0], [9]).tolist() == [0]
    with pytest.raises(NoRegionsError):
        RegionReader().risk([[[0, 0, 0]]], [NOW], NOW, Ego())


def value_at(mask, place):
    return mask.cells[
        int((place.imag - mask.y) / mask.resolution), int((place.real - mask.x) / mask.resolution)
    ]


@pytest.mark.parametrize(
    ("robot", "age", "costly"), [(2j, 0, True), (0.1j, 0, False), (0.1j, 1.9, True)]
)
def test_a_cell_is_costly_only_if_the_robot_would_meet_the_agent_there(robot, age, costly):
    """The agent passes the origin after two seconds."""
    sizes = dict.fromkeys(("half_length", "half_width", "body_length", "body_width"), 0.3)
    passing = table(NOW, {"x": [-6, -3, 0, 3], **sizes})
    mask = graded_mask([passing], int((NOW + age) * 1e9), Robot(robot, 1.0, 0.3), 3.0, 0.1, 100)
    assert value_at(mask, 0j) > 4 if costly else value_at(mask, 0j) == 0
    assert min(mask.cells.shape) >= 100
    assert mask.cells.max() < 100


def test_the_mask_includes_the_robots_radius():
    still, now = table(NOW, {"x": [2, 2, 2], "half_length": 0.1, "half_width": 0.1}), int(NOW * 1e9)
    masks = [graded_mask([still], now, Robot(0j, 1.0, r), 2.0, 0.05, 100) for r in (0.0, 0.6)]
    assert [value_at(mask, 1 + 0j) > 4 for mask in masks] == [False, True]


def test_a_fast_agent_leaves_no_holes_in_the_mask():
    sizes = dict.fromkeys(("half_length", "half_width", "body_length", "body_width"), 0.5)
    fast = table(NOW, {"x": [-22.5, -7.5, 7.5, 22.5], "y": 1, **sizes})
    mask = graded_mask([fast], int(NOW * 1e9), Robot(0j, 1.0, 0.3), 3.0, 0.1, 100)
    assert min(value_at(mask, x + 1j) for x in np.linspace(-0.8, 0.8, 9)) > 8


@pytest.mark.parametrize(
    ("poses", "times", "message"),
    [
        ([[[0, 0, 0]]], np.float32([NOW]), "times as large as .* need float64"),
        (np.float32([[[0, 5e6, 0]]]), [NOW], "poses as large as .* need float64"),
        ([[[0, 0, 0]], [[0, 5e6, 0]]], [NOW], "must start within 10000 m"),
    ],
)
def test_numbers_that_would_be_rounded_are_refused(poses, times, message):
    (reader := RegionReader()).update(table(NOW, {"x": [0, 0]}))
    with pytest.raises(ValueError, match=message):
        reader.risk(poses, times, NOW, Ego())

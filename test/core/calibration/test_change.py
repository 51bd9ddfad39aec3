"""Coverage after the traffic changes, with few agents to learn from, and after a warm start."""

import numpy as np
import pytest

from conformal_ros import Engine, Settings
from support.cases import tracked, walking
from support.streams import GRID, RATE, crowd, engine_of, run

SEEDS = range(4)  # one person's two minutes are only 40 futures that do not overlap


@pytest.mark.parametrize("every", [1, 5])
@pytest.mark.parametrize("people", [1, 2])
def test_a_crowd_that_has_left_does_not_size_the_regions_of_one_person(people, every):
    engine = engine_of()
    tracked(engine, walking(123, 150, 0.04, seed=9), "pedestrian", every=every)
    held = tracked(engine, walking(603, people, 0.2, seed=0), "pedestrian", 120, every, 1000)
    assert np.nanmean(held[: 120 * RATE]) >= 0.8
    assert np.nanmean(held[120 * RATE :]) >= 0.885


@pytest.mark.parametrize("every", [1, 5])
def test_people_can_always_turn_however_straight_they_have_walked(every):
    held = []
    for seed in SEEDS:
        natural = walking(34, 1, 0.2, seed)
        straight = natural[0] + 1.3 * np.arange(-300 * RATE, 0)[:, None] / RATE
        places = np.concatenate([straight, natural])
        held.append(tracked(engine_of(), places, "pedestrian", every=every)[300 * RATE :])
    assert np.nanmean(held) >= 0.7


@pytest.mark.parametrize("agents", [3, 100])
def test_a_cold_start_has_no_dip_when_the_first_scores_arrive(agents):
    missed = [run(crowd(15, agents, seed=seed)).miss_rate(3, 10) for seed in SEEDS]
    assert np.mean(missed) < 0.115


def test_a_restart_from_its_own_file_has_no_dip(tmp_path):
    held = []
    for seed in SEEDS:
        places, first = walking(123, 8, 0.2, seed), engine_of()
        tracked(first, places[: 93 * RATE], "pedestrian")
        first.save(tmp_path / "c.npz")
        second = Engine(Settings(**GRID, calibration_file=str(tmp_path / "c.npz")))
        held.append(tracked(second, places[90 * RATE :], "pedestrian"))
    assert np.nanmean(held) >= 0.885

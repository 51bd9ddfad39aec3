"""Coverage after the traffic changes, with few agents to learn from, and after a warm start."""

import dataclasses

import numpy as np
import pytest

from conformal_ros import Engine, Settings
from support.cases import tracked, walking
from support.streams import GRID, RATE, crowd, engine_of, run

SEEDS = range(4)  # one person's two minutes are only 40 futures that do not overlap


@pytest.mark.parametrize(("people", "every"), [(1, 1), (1, 5), (2, 5)])
def test_a_crowd_that_has_left_does_not_size_the_regions_of_one_person(people, every):
    engine = engine_of()
    tracked(engine, walking(123, 150, 0.04, seed=9), "pedestrian", every=every)
    seconds = 300 if every == 1 else 600
    held = tracked(
        engine, walking(seconds + 3, people, 0.2, seed=0), "pedestrian", 120, every, 1000
    )
    assert np.nanmean(held[: 120 * RATE]) >= 0.8
    assert np.nanmean(held[120 * RATE :]) >= 0.885


def test_one_person_does_not_pay_for_the_misses_of_a_crowd_that_has_left():
    engine, swerve = engine_of(), np.where(np.arange(690) < 600, 0.04, 0.5)[:, None]
    run(crowd(69, 150, swerve), engine)
    lone = crowd(300, 1, seed=1)
    after = run(
        lone, engine, lambda n: dataclasses.replace(lone.frame(n), stamp=(1690 + n) * 10**8)
    )
    assert after.radius(240, 300) < 1.5 * run(lone).radius(240, 300)


@pytest.mark.parametrize(("every", "label"), [(1, "pedestrian"), (5, "pedestrian"), (5, "unknown")])
def test_people_can_always_turn_however_straight_they_have_walked(every, label):
    held, before = [], 300 * RATE if every > 1 else 90 * RATE  # over a minute, and 600 frames
    for seed in SEEDS:
        natural = walking(34, 1, 0.2, seed)
        straight = natural[0] + 1.3 * np.arange(-before, 0)[:, None] / RATE
        places = np.concatenate([straight, natural])
        held.append(tracked(engine_of(), places, label, every=every)[before:])
    assert np.nanmean(held) >= 0.7


@pytest.mark.parametrize("agents", [3, 100])
def test_a_cold_start_dips_by_under_five_points_when_the_first_scores_arrive(agents):
    missed = [run(crowd(15, agents, seed=seed)).miss_rate(3, 10) for seed in SEEDS]
    assert np.mean(missed) < 0.15


def test_a_restart_from_its_own_file_has_no_dip(tmp_path):
    held = []
    for seed in SEEDS:
        places, first = walking(123, 8, 0.2, seed), engine_of()
        tracked(first, places[: 93 * RATE], "pedestrian")
        first.save(tmp_path / "c.npz")
        second = Engine(Settings(**GRID, calibration_file=str(tmp_path / "c.npz")))
        held.append(tracked(second, places[90 * RATE :], "pedestrian"))
    assert np.nanmean(held) >= 0.885

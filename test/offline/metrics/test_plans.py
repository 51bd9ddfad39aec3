"""The probability of contact, as a replay tests it."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from conformal_ros import Settings
from conformal_ros.offline.metrics import audit, stand_ins
from conformal_ros.offline.metrics.gate import Requirements, plan_checks
from conformal_ros.offline.metrics.plan_figures import plan_figures
from conformal_ros.offline.metrics.summary import summarise
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.report import plots, tables
from conformal_ros.offline.runs.job import Replay, replay
from conformal_ros.pipeline import Pipeline
from support import wire
from support.plans import plan
from support.streams import GRID, LEADS, PLAIN, straight


def tried(starts, velocities, messages=30, labels=1):
    """The plans of agents that keep their velocity, at 2 Hz, once the regions are calibrated."""
    settings = Settings(**GRID, **PLAIN, prediction_topics=["/in"], alpha=0.3)
    pipeline, random = Pipeline(settings, keep_outcomes=True), np.random.default_rng(0)
    grader = audit.Audit("", pipeline.engine, audit.Graded(messages, 0, 18, None, True), None)
    starts, velocities = np.array(starts, complex), np.array(velocities, complex)
    for n in range(messages):
        places = starts + velocities * n / 2 + random.normal(0, 0.01, len(starts))
        frame = straight(100 + n / 2, range(len(starts)), places, velocities, labels)
        grader.record(0, pipeline.receive("/in", frame))
    return grader.finish().plans


@pytest.fixture
def every_ego(monkeypatch):
    monkeypatch.setattr(stand_ins, "_EGOS_A_MESSAGE", 100)


def test_neighbours_in_lanes_touch_only_in_variants_and_those_are_foreseen(every_ego):
    found = tried(4j * np.arange(4), [8] * 4)
    real, touching = found[found["real"]], found[found["touched"]]
    assert len(real) == 4 * 6  # messages 19 to 24 are counted, and have a whole future
    assert not real["touched"].any()
    assert real["said"].max() < 0.01
    assert len(touching) > 30
    assert np.median(touching["said"]) > 0.9
    assert np.median(touching["margins"][:, 0]) < 0 < real["margins"].min()


def test_a_real_path_through_a_parked_car_touches_it(every_ego):
    found = tried([0, 100], [8, 0])  # it gets there at 12.5 s, and plans start from 9 to 11.5 s
    real = found[found["real"]]
    assert real["touched"].tolist() == [True] * 6
    assert real["said"][1:].min() > 0.9


def test_a_second_track_on_the_ego_does_not_count(every_ego):
    found = tried([0, 0.5 + 0.5j], [8, 8])
    assert (len(found) > 0, found["touched"].any(), found["said"].max()) == (True, False, 0)


def test_a_follower_does_not_count_but_the_car_ahead_does(every_ego):
    found = tried([0, 8], [8, 8])
    each = [found["touched"][found["cluster"] == ego].any() for ego in set(found["cluster"])]
    assert sorted(each) == [False, True]


def test_walkers_do_not_stand_in_beside_a_vehicle(every_ego):
    assert len(set(tried([0, 50j], [8, 1], labels=[1, 7])["cluster"])) == 1


def test_the_number_of_egos_is_bounded_by_the_length_of_the_recording():
    egos = tried(30j * np.arange(5), [8] * 5, messages=200)["real"].sum()
    assert 0.05 * 200 < egos < 0.13 * 200


def drawn(count, factor=1.0, repeats=1, rare_factor=1.0):
    """The figures of plans that touch `factor` times as often as said, each repeated."""
    random, table = np.random.default_rng(0), np.zeros(count, stand_ins.PLAN)
    table["cluster"], table["real"] = np.arange(count), True
    table["said"] = said = random.choice([0.0, 0.01, 0.4], count)
    table["touched"] = random.random(count) < said * np.where(said < 0.1, rare_factor, factor)
    table["margins"] = random.random((count, 2))  # which know nothing
    return plan_figures(
        [SimpleNamespace(settings=Settings(), plans=table.repeat(repeats), unchecked_plans=0)]
    )


def states(figures, **limits):
    return {state for state, *_ in plan_checks(Requirements((), **limits), figures, 1)}


def test_the_figures_of_plans_that_touch_as_often_as_said():
    figures = drawn(6000)
    bands = [band for band in figures["bands"] if band["plans"]]
    assert [band["said"] for band in bands] == pytest.approx([0, 0.01, 0.4])
    assert [band["touched"] for band in bands] == pytest.approx([0, 0.01, 0.4], abs=0.025)
    # Of the contacts 40 in 41 are at 0.4, where 0.6 of 2.59 clear paths are.
    assert (figures["limit"], figures["refused"]) == (0.4, pytest.approx(0.6 / 2.59, abs=0.02))
    assert figures["rules"]["fixed margin"]["refused"] == pytest.approx(0.95, abs=0.03)
    assert f"95% of {figures['contacts']} contacts" in tables.plan_text(figures)
    assert len(plots.plans(figures).axes[1].lines) == 4
    assert states(figures, max_contact_ratio=1.2, max_refused=0.3) == {"holds"}
    assert states(figures, max_contact_ratio=1.0) == {"too little data"}
    assert states(figures, max_refused=0.2) == {"short"}


def test_contacts_that_outrun_what_was_said_fail_a_sign_off():
    assert "short" in states(drawn(1500, factor=2), max_contact_ratio=1.5)


def test_likely_contacts_do_not_hide_those_that_were_said_to_be_rare():
    figures = drawn(3000, factor=0.8, rare_factor=6)
    assert figures["ratio_interval"][1] < 1.5
    assert "short" in states(figures, max_contact_ratio=1.5)


def test_overlapping_plans_add_no_evidence():
    assert drawn(600, repeats=20)["ratio_interval"] == pytest.approx(drawn(600)["ratio_interval"])


@pytest.mark.parametrize("count", [0, 60])
def test_few_contacts_give_no_figure_and_no_sign_off(count):
    figures = json.loads(json.dumps(drawn(count, repeats=50), allow_nan=False))
    assert (figures["ratio"], figures["refused"], figures["rules"]) == (None, None, {})
    assert states(figures, max_contact_ratio=100, max_refused=1) == {"too little data"}


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    """A walker stands at the origin for 40 s. Plans pass it widely, but for 3 s they hit it."""
    messages, times, random = [], np.append(0, LEADS), np.random.default_rng(0)
    for time in np.arange(100, 140, 0.5):
        place = random.normal(0, 0.02, (1, 2))
        columns = wire.prediction_columns(
            ["ann"], place, np.tile(place, (1, 6, 1)), LEADS, labels=[7]
        )
        path = 2 * times - 4 + (0 if 124 <= time < 127 else 20j)
        messages.append(("/objects", wire.CLOUD, wire.cloud(time, columns)))
        messages.append(("/plan", wire.PATH, plan(wire.PATH, time, path, times)))
    return wire.write_bag(tmp_path_factory.mktemp("plans") / "bag", messages)


def replayed(path, topic, **job):
    return replay(Replay(Input(path), Settings(**GRID, **PLAIN, plan_topic=topic), **job))


def test_the_bags_own_plans_are_judged_after_the_warm_up(bag):
    figures = json.loads(json.dumps(summarise([replayed(bag, "plan", skip=20)])["plans"]))
    # Each of 6 plans is checked as it comes, and again against the next regions.
    assert (figures["topic"], figures["contacts"], figures["caught"]) == ("/plan", 12, 12)
    assert (figures["separate_contacts"], figures["refused"], figures["unchecked"]) == (1, 0, 0)
    assert figures["plans"] == pytest.approx(4 * (20 - 3), abs=4)
    assert figures["touching_plans"][0]["stamp"] == 124 * 10**9
    assert "caught 12 of the 12" in tables.plan_text(figures)
    assert states(figures, max_contact_ratio=2, max_refused=1) == {"too little data"}


def test_a_recording_without_the_plan_topic_says_so_and_uses_recorded_agents(bag, lanes):
    without, table = replayed(bag, "/other"), replayed(lanes, "/plan")
    for findings in (without, table):
        assert "recorded agents serve as egos" in findings.notes[-1]
        assert not findings.losses
    assert len(table.plans) > 0
    mixed = plan_figures([table, own := replayed(bag, "/plan")])
    assert (mixed["plans"], mixed["recordings"]) == (len(own.plans), 1)
    assert "only some" in str([*plan_checks(Requirements((), max_refused=1), mixed, 2)])


def test_tuning_ignores_plans(bag):
    assert not len(replayed(bag, "/plan", plans=False).plans)


@pytest.mark.usefixtures("no_pictures")
def test_the_command_reports_the_plans_and_signs_off_on_them(cli, bag, tmp_path):
    gate = "--sign-off", "pedestrian", "--max-contact-ratio", 2, "--max-refused", 0.5
    code, text = cli("replay", bag, "-p", "plan_topic:=/plan", "--out", tmp_path, *gate)
    assert code == 3
    for shown in (text, (tmp_path / "report.html").read_text()):
        assert "caught 12 of the 12" in shown
        assert "Not shown: plans: 1 separate contacts" in shown

"""The live diagnostics and the replay's verdict, against the truth and against each other."""

import math
import re

import numpy as np
import pytest

from conformal_ros import Settings
from conformal_ros.health import ERROR, OK, WARN, Monitor, chance
from conformal_ros.node.statuses import Health
from conformal_ros.offline.metrics.summary import summarise
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.runs.job import Replay, replay
from conformal_ros.pipeline import Pipeline
from support import needs, wire
from support.cases import held_by
from support.streams import AHEAD, GRID, PLAIN, RATE, Crowd, crowd, engine_of, not_carried


def live(traffic, every=1, tracked=None, **settings):
    """Each second's worst status of coverage, and which futures truly missed, or NaN."""
    pipeline = Pipeline(Settings(**GRID, prediction_topics=["/in"]).updated(settings))
    health, statuses, missed = Health(), [], np.full(traffic.ids.shape, np.nan)
    tracked, played, tables = tracked or traffic, np.arange(0, len(missed), every), []
    for n in played.tolist():
        tables.append(pipeline.receive("/in", tracked.frame(n)).regions.rows)
        if n % RATE == 0:
            groups = [s for s in health.statuses(pipeline, n / RATE) if "coverage" in s.name]
            statuses.append(max(groups, key=lambda status: status.level))
    played = played[played + AHEAD[-1] < len(missed)]
    n, agent = np.nonzero(tracked.ids[played] >= 0)
    futures = traffic.places[played[n, None] + AHEAD, agent[:, None]]
    missed[played[n], agent] = ~held_by(not_carried(tables, len(AHEAD)), futures)
    return statuses, missed


def replayed(folder, messages, skip=0, **settings):
    source = Input(wire.write_bag(folder / f"bag{skip}", messages))
    return summarise([replay(Replay(source, Settings(**GRID).updated(settings), skip))])


def bolting(seconds, agents, start, end):
    """Cars that for a while swerve far more than a fixed calibration has seen."""
    time = np.arange(seconds * RATE)[:, None] / RATE
    return crowd(seconds, agents, np.where((start <= time) & (time < end), 2.0, 0.1))


def first(statuses, level, after=0):
    return next(n for n, status in enumerate(statuses) if n >= after and status.level >= level)


@pytest.mark.parametrize(("futures", "misses"), [(3, 3), (20, 8), (400, 60)])
def test_the_chance_is_a_close_upper_bound_on_the_binomial_tail(futures, misses):
    counts = range(misses, futures + 1)
    tail = sum(math.comb(futures, k) * 0.1**k * 0.9 ** (futures - k) for k in counts)
    assert 0.999 * tail <= chance(misses / futures, futures, 0.1) < 10 * tail


@pytest.mark.parametrize("every", [1, 5])
def test_one_agent_that_keeps_missing_is_a_warning_and_then_an_error(every):
    statuses, missed = live(bolting(340, 1, 300, 340), every, adaptation="none", **PLAIN)
    assert np.nanmean(missed[300 * RATE : 320 * RATE]) > 0.8
    assert 303 < first(statuses, WARN, 300) < min(first(statuses, ERROR, 300), 316)
    assert "under-coverage" in statuses[-1].message


def test_the_replay_raises_what_the_node_raised_although_the_average_holds(tmp_path):
    traffic, settings = bolting(110, 25, 30, 33), {"adaptation": "none", **PLAIN}
    statuses, missed = live(traffic, **settings)
    assert np.nanmean(missed[29 * RATE : 33 * RATE]) > 0.8
    assert (statuses[29].level, statuses[-1].level) == (OK, OK)

    messages = wire.crowd_messages(traffic, wire.CLOUD)
    summary = replayed(tmp_path, messages, **settings)
    (error,) = [alarm for alarm in summary["diagnostics"] if alarm["level"] == ERROR]
    raised = first(statuses, ERROR)
    assert (error["start"], error["message"]) == (raised, statuses[raised].message)
    assert error["seconds"] == pytest.approx(sum(status.level == ERROR for status in statuses))
    assert (summary["verdict"]["state"], summary["verdict"]["short_groups"]) == ("short", [])
    assert replayed(tmp_path, messages, 40, **settings)["verdict"]["state"] == "holds"


@pytest.mark.parametrize(("agents", "seconds", "every"), [(1, 900, 5), (1, 200, 1), (100, 120, 5)])
def test_steady_traffic_raises_nothing(agents, seconds, every):
    statuses, missed = live(crowd(seconds, agents), every)
    assert 0.05 < np.nanmean(missed) < 0.12
    assert {status.level for status in statuses[30:]} == {OK}


@pytest.mark.parametrize(
    ("counts", "level", "words"),
    [
        ({"weight": 3000, "misses": 330, "futures": 100}, OK, "covering 89.0%"),
        ({"weight": 60, "misses": 30, "futures": 2}, OK, "can be chance"),
        ({"weight": 600, "misses": 244, "futures": 20}, WARN, "covering 59.3%"),
        ({"weight": 3000, "misses": 1220, "futures": 100}, ERROR, "covering 59.3%"),
        ({"weight": 3000, "misses": 300, "saturated": 1}, ERROR, "at its limit"),
        ({"closed": 500, "unresolved": 260}, WARN, "never resolved"),
        ({"issued": 500, "fallback": 400}, WARN, "fallback"),
    ],
)
def test_a_group_is_judged_on_its_recent_counts(counts, level, words):
    engine = engine_of()
    engine.step(crowd(1, 1).frame(0))
    earlier = dict.fromkeys([*engine.tallies()["car, moving"], "breaks"], 1e6)
    total = {name: 1e6 + counts.get(name, 0) for name in earlier} | {"alpha": 0.1}
    condition = Monitor({"car": earlier}).judge({"car": total}, 0.0)["car"]
    assert (condition.level, words in condition.message) == (level, True)


def turning_people(seconds, agents, gap):
    """People who now and then turn or change their pace, and a tracker that then loses them."""
    random, frames = np.random.default_rng(0), seconds * RATE
    turns = np.cumsum(
        (np.arange(frames)[:, None] + random.integers(120, size=agents)) % 120 == 0, 0
    )
    angles = np.cumsum(random.uniform(-1.5, 1.5, (frames, agents)), axis=0)
    courses = random.uniform(0.6, 1.8, (frames, agents)) * np.exp(1j * angles)
    truth = crowd(seconds, agents, 0.05, labels=7, speed=0)
    velocities = truth.velocities + np.take_along_axis(courses, turns, axis=0)
    places = 10j * np.arange(agents) + np.cumsum(velocities / RATE, axis=0)
    lost = turns != turns[np.maximum(np.arange(frames) - round(gap * RATE), 0)]
    ids = np.where(lost, -1, truth.ids + agents * turns)
    return (Crowd(places, velocities, each, truth.labels) for each in (truth.ids, ids))


@pytest.mark.parametrize(("agents", "seconds", "gap"), [(20, 60, 2), (2, 240, 1.2)])
def test_tracks_that_break_are_named_with_how_low_coverage_could_be(tmp_path, agents, seconds, gap):
    truth, tracked = turning_people(seconds, agents, gap)
    statuses, missed = live(truth, tracked=tracked)
    held, last = 1 - np.nanmean(missed[10 * RATE :]), statuses[-1]
    assert held < 0.8 < last.values["coverage"]
    assert (last.level, "tracks break" in last.message) == (WARN, True)
    assert float(re.search(r"as low as (.*)%", last.message)[1]) / 100 == pytest.approx(
        held, abs=0.08
    )

    verdict = replayed(tmp_path, wire.crowd_messages(tracked, wire.CLOUD))["verdict"]
    assert (verdict["state"], "Tracks break" in verdict["headline"]) == ("too little data", True)
    assert any("as low as" in line for line in verdict["details"])


def test_people_who_leave_where_others_come_in_are_no_breaks():
    """Each walks to the end of a corridor, and 1.2 s later another comes the opposite way."""
    traffic, frames = crowd(60, 10, 0.02, labels=7, speed=0), np.arange(60 * RATE)[:, None]
    velocities = traffic.velocities + np.where(frames // 80 % 2, -1.3, 1.3)
    ids = np.where(frames % 80 < 68, traffic.ids + 10 * (frames // 80), -1)
    places = 10j * np.arange(10) + np.cumsum(velocities * (ids >= 0) / RATE, axis=0)
    statuses, _ = live(Crowd(places, velocities, ids, traffic.labels))
    assert statuses[-1].values["broken_tracks"] == 0


def test_recorded_people_who_leave_the_view_are_no_breaks():
    source = Input(needs.data("data/tracks/hotel.txt"), 25)
    alarms = replay(Replay(source, Settings(**PLAIN))).alarms
    assert "breaks" not in {alarm.cause for alarm in alarms}


def test_a_tracker_that_hung_for_a_while_fails_the_verdict(tmp_path):
    traffic = crowd(20, 25)
    traffic.places[100:130], traffic.velocities[100:130] = (
        traffic.places[99],
        traffic.velocities[99],
    )
    verdict = replayed(tmp_path, wire.crowd_messages(traffic, wire.CLOUD))["verdict"]
    assert (verdict["state"], "the tracker hung" in verdict["headline"]) == ("short", True)


@pytest.mark.parametrize(
    ("seconds", "alpha", "status", "words"),
    [(30, 0.001, "borrowed", "extrapolated"), (9, 0.1, "fallback", "fallback")],
)
def test_the_headline_says_what_it_rests_on(tmp_path, seconds, alpha, status, words):
    summary = replayed(tmp_path, wire.crowd_messages(crowd(seconds, 25), wire.CLOUD), alpha=alpha)
    share, verdict = summary["blind_spots"][f"{status}_share"], summary["verdict"]
    assert (share > 0.3, verdict["state"]) == (True, "holds")
    assert re.search(f"{share:.1%} of the regions were [a-z ]*{words}", verdict["headline"])

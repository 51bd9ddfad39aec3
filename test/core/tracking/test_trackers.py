"""Trackers that rest, change ids, coast, or miss a detection."""

import dataclasses

import numpy as np
import pytest

from conformal_ros import RegionReader, agent_name, frame_from_arrays
from conformal_ros.core.data.regions import FLAG_ROUND_BODY
from conformal_ros.planning.lanes import Ego
from support.cases import held_by
from support.scenes import by_frame, futures_of, kitti, places_after
from support.streams import CARRIED, LEADS, RATE, crowd, engine_of, own_tubes, run, total, xy


def seen(time, places, velocities=0, **details):
    """Agents by name, predicted at constant velocity."""
    at = np.array(list(places.values()), complex)
    paths = xy(at[:, None] + np.broadcast_to(velocities, at.shape)[:, None] * LEADS)
    return frame_from_arrays(time, list(places), xy(at), paths, LEADS, **details)


@pytest.mark.parametrize("scene", ["parked", "stops dead", "waits to cross"])
def test_a_scene_at_rest_is_no_fault(scene):
    engine = engine_of()
    for n in range(100):
        x, moves = (min(n, 20) / 10, n < 20) if scene == "stops dead" else (0, scene != "parked")
        regions = engine.step(seen(n / 10, {"a": x, "b": 9j}, [moves, 0]))
    assert (regions.stamp, engine.problems.counts) == (99 * 10**8, {})
    assert total(engine, "complete") == 140


def test_a_fleet_that_stops_together_is_no_fault():
    engine = engine_of()
    for n in range(100):
        places = {name: min(n, 20) / 10 + 3j * name for name in range(5)}
        engine.step(seen(n / 10, places, n < 20))
    assert (engine.messages, engine.problems.counts) == (100, {})


def test_waypoints_that_stay_while_their_times_run_down_are_no_fault():
    engine = engine_of(observation_topics=["truth"])
    for n in range(50):
        engine.observe(seen(n / 10, {name: n / 10 + 3j * name for name in range(3)}))
        waypoints = xy(np.array([6, 9]) + 3j * np.arange(3)[:, None])
        nowhere, leads = np.full((3, 2), np.nan), np.array([6, 9]) - n / 10
        engine.step(frame_from_arrays(n / 10, range(3), nowhere, waypoints, leads))
    assert engine.messages == 50


def test_a_tracker_that_had_hung_before_the_start_is_named():
    engine = engine_of()
    for n in range(15):
        engine.step(frame_from_arrays(n / 10, "ab", [[0, 0], [0, 5]], velocities=[[8, 0]] * 2))
    assert engine.problems.counts == {"repeat": 9, "hung tracker": 5}


def test_old_predictions_are_judged_against_a_new_id_which_is_the_one_published():
    engine = engine_of(scale="lead")
    for n in range(200):
        x = n / 2 + 0.3 * (n >= 150)
        tubes = engine.step(seen(n / 10, {"old" if n < 150 else "new": x}, 5, labels=["car"])).tubes
        assert [agent_name(row["id"]) for row in tubes[:, 0]] == ["old" if n < 150 else "new"]
    assert (total(engine, "complete"), total(engine, "unresolved")) == (170, 0)
    assert total(engine, "complete_missed") > 15


@pytest.mark.parametrize(
    ("after", "label"),
    [
        ({"far": 25 + 3j}, "car"),
        ({"left": 25 + 0.5j, "right": 25 - 0.6j}, "car"),
        ({"person": 25}, "pedestrian"),
    ],
)
def test_an_unclear_match_is_not_made(after, label):
    engine = engine_of()
    for n in range(50):
        engine.step(seen(n / 10, {"old": n / 2}, 5, labels=["car"]))
    tubes = engine.step(seen(5, after, 5, labels=[label] * len(after))).tubes
    assert [agent_name(row["id"]) for row in tubes[:, 0]] == [*after, "old"]


def test_two_observers_with_their_own_ids_do_not_take_each_others_tracks():
    engine = engine_of(observation_topics=["lidar", "camera"])
    for n in range(100):
        engine.observe(seen(n / 10, {"a": n / 10}), topic="lidar")
        engine.step(seen(n / 10, {"a": n / 10}, 1))
        if n > 10:
            engine.observe(seen(n / 10 + 0.05, {"b": n / 10 + 0.05}), topic="camera")
    assert total(engine, "complete") == 70


def test_coverage_of_true_tracks_holds_when_ids_change_in_manoeuvres():
    """KITTI, from a tracker that starts a new id when an agent is 0.1 m off its course."""
    table, born, ages, switches = kitti(), {}, [], 0
    places, last, before = (places_after(table, -back) for back in range(3))
    surprises = abs(places - 2 * last + before) > 0.1
    for agent, n, new, off in zip(table["id"], table["n"], np.isnan(last), surprises, strict=True):
        switched = not new and off and n - born[agent] > 1
        born[agent], switches = n if new or switched else born[agent], switches + switched
        ages.append(n - born[agent])
    back, names = np.minimum(ages, 5), table["id"] * 10**6 + table["n"] - ages
    velocities = (places - places_after(table, -back)) * np.where(back, RATE / back.clip(1), np.nan)
    frames = (
        seen(time, dict(zip(ids.tolist(), at, strict=True)), v, labels=labels.tolist())
        for time, ids, at, v, labels in by_frame(table, names, places, velocities, table["class"])
    )
    engine, futures = engine_of(), futures_of(table)
    graded = (table["class"] == "car") & (abs(velocities) > 0.5) & np.isfinite(futures).all(axis=1)
    held = held_by(own_tubes(engine, frames), futures)[graded]
    tally = engine.tallies()["car, moving"]
    assert switches > 200
    assert np.mean(held) >= 0.885
    assert 1 - tally["complete_missed"] / tally["complete"] == pytest.approx(
        np.mean(held), abs=0.02
    )


def test_the_share_that_repeats_its_prediction_is_counted_and_a_simulator_calibrates():
    traffic = crowd(20, 10, np.where(np.arange(10) < 6, 0.0, 0.3))
    result = run(traffic)
    assert total(result.engine, "exact") / total(result.engine, "moving") == pytest.approx(
        0.6, abs=0.01
    )
    simulated = run(crowd(20, 10, 0.0))
    assert (simulated.last["status"][-1] == 0).all()
    assert (simulated.miss_rate(), simulated.radius(15, 20) < 0.3) == (0, True)


def without(traffic, agent, frames):
    ids = traffic.ids.copy()
    ids[frames, agent] = -1
    return dataclasses.replace(traffic, ids=ids)


def test_a_missing_agent_keeps_its_regions_for_half_a_second_and_is_flagged():
    whole = crowd(30, 10, labels=7, speed=1.3)
    traffic, engine, reader = without(whole, 0, slice(200, None)), engine_of(), RegionReader()
    for n in range(210):
        regions = engine.step(traffic.frame(n))
        carried = regions.tubes[regions.tubes["flags"][:, 0] & CARRIED > 0]
        assert len(carried) == (200 <= n < 205)
        if n == 199:
            last = regions.tubes[0]
        for tube in carried:
            assert (agent_name(tube["id"][0]), set(tube["flags"])) == (
                "0",
                {CARRIED | FLAG_ROUND_BODY},
            )
            later = tube["t"] + (n - 199) / RATE
            for name in ("x", "y", "half_length", "half_width"):
                assert tube[name][:-1] == pytest.approx(
                    np.interp(later, last["t"], last[name])[:-1], 1e-5
                )
            assert tube["half_length"][-1] > last["half_length"][-1]
            reader.update(regions)
            place, now = whole.places[n, 0], regions.stamp / 1e9
            assert reader.clearance([[[place.real, place.imag, 0]]], [now], now, Ego()).distance < 0


def test_an_agent_that_returns_is_judged_across_the_gap():
    engine = run(without(crowd(10, 2), 0, slice(50, 53))).engine
    assert (total(engine, "complete"), total(engine, "unresolved")) == (2 * 70 - 3, 0)


@pytest.mark.parametrize(
    ("settings", "seen_for", "period", "carried"),
    [
        ({}, 2, 0.1, 0),
        ({"carry_time": 0}, 9, 0.1, 0),
        ({"carry_time": 0.2}, 9, 0.1, 2),
        ({}, 9, 1, 1),
    ],
)
def test_how_long_an_agent_is_carried(settings, seen_for, period, carried):
    engine = engine_of(**settings)
    frames = [seen(n * period, {"a": n} if n < seen_for else {}) for n in range(20)]
    assert sum(len(engine.step(frame).tubes) for frame in frames) == seen_for + carried


def test_a_carried_agent_is_dropped_when_it_reappears_under_a_new_id():
    engine, names = engine_of(), []
    for n in range(15):
        places = {"old": n / 10} if n < 10 else {} if n < 12 else {"new": n / 10}
        names += [agent_name(row["id"]) for row in engine.step(seen(n / 10, places, 1)).tubes[:, 0]]
    assert names == ["old"] * 12 + ["new"] * 3


def test_a_restart_closes_every_prediction_even_one_not_yet_learned_from():
    engine, traffic = engine_of(), crowd(10, 5)
    for n in range(100):
        engine.answer(traffic.frame(n))
    engine.restart()
    assert (total(engine, "issued"), total(engine, "closed")) == (500, 500)
    assert not engine.calibration.groups.records["in_flight"].any()

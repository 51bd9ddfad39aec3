"""Situations, blocking, groups and published outputs, on traffic whose answers are known."""

import numpy as np
import pytest
import shapely

from conformal_ros import Settings, read_regions
from conformal_ros.offline.metrics import published
from conformal_ros.offline.metrics.summary import summarise
from conformal_ros.offline.metrics.verdict import is_doubtful, is_short
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.report import plots, tables
from conformal_ros.offline.runs.job import Replay, replay
from support import wire
from support.streams import AHEAD, LEADS, RATE, Crowd, crowd, holds


@pytest.fixture
def figures_of(tmp_path):
    def run(traffic, type_name=wire.CLOUD, **settings):
        bag = wire.write_bag(tmp_path / "bag", wire.crowd_messages(traffic, type_name))
        job = Replay(Input(bag), Settings(horizon=3, **settings), bag=tmp_path / "regions")
        return summarise([replay(job)])

    return run


def tables_in(folder):
    return [
        read_regions(wire.deserialize(r, wire.CLOUD)) for r in wire.read_bag(folder / "regions")
    ]


def driving(velocities, starts, label=1):
    places = starts + np.cumsum(velocities / RATE, axis=0)
    ids = np.tile(np.arange(places.shape[1]), (len(places), 1))
    return Crowd(places, velocities, ids, np.full(places.shape[1], label))


def test_each_manoeuvre_is_found_in_the_agent_that_makes_it(figures_of):
    t = np.arange(8 * RATE)[:, None] / RATE
    sets_off, brakes, turns = 4 * (t > 5), 4 * (t < 5), 4 * np.where(t < 5, 1, 1j)
    swerves = 20 + 3j * ((t > 4) & (t < 5))
    traffic = driving(np.hstack([sets_off, brakes, turns, swerves]), 100j * np.arange(4))
    found = figures_of(traffic)["by_situation"]
    for name in ("setting off", "braking", "turning", "changing lanes"):
        assert (found[name]["agents"], found[name]["promised"]) == (1, False)
    assert found["new track"]["trials"] == 4 * RATE


def test_a_less_likely_path_is_one_that_was_offered_taken_and_not_tied_at_the_top(tmp_path):
    """Each car drives along x at 10 m/s. An offer is a path's velocity and its probability."""
    offers = [
        {10j: 0.8, 10: 0.2},
        {10j: 0.6, -10j: 0.3, 7: 0.1},  # it is faster than the path that it takes
        {10: 0.8, 10j: 0.2},
        {10j: 0.5, 10: 0.5},
        {10j: 0.4, 10: 0.4, 9: 0.2},
        {10j: 0.8, -10j: 0.2},  # it takes neither
        {5: 0.8, 10: 0.2},  # only the timing differs
    ]
    times, messages = np.append(0, LEADS), []
    for n in range(8 * RATE):
        cars = []
        for i, offer in enumerate(offers):
            at = 10 * n / RATE + 100j * i
            paths = [wire.path(at + v * times, confidence=p) for v, p in offer.items()]
            cars.append(wire.agent(i, at, paths, 10))
        messages.append(("/objects", wire.OBJECTS, wire.objects(100 + n / RATE, cars)))
    bag = wire.write_bag(tmp_path / "bag", messages)
    summary = summarise([replay(Replay(Input(bag), Settings(horizon=3), bag=tmp_path / "regions"))])
    held = []
    for n, table in enumerate(tables_in(tmp_path)[: -3 * RATE]):
        agent = np.cumsum(table.tubes["mode"][:, 0] == 0) - 1
        inside = holds(table.tubes[:, 1:], 10 * (n / RATE + LEADS) + 100j * agent[:, None])
        held += [inside[agent == a].any(axis=0).all() for a in (0, 1)]
    found = summary["by_situation"]["less likely path"]
    assert (found["agents"], found["trials"]) == (2, len(held))
    assert found["coverage"] == pytest.approx(np.mean(held))


def test_situations_and_runs_are_those_of_the_published_regions(figures_of, tmp_path):
    traffic = crowd(30, 8, 0.4, speed=1.5)
    summary, missed = figures_of(traffic), []
    for n, table in enumerate(tables_in(tmp_path)[:-5]):
        due, tubes = n + AHEAD[n + AHEAD < len(traffic.ids)], table.tubes
        agent = np.cumsum(tubes["mode"][:, 0] == 0) - 1
        held = holds(tubes[:, 1 : len(due) + 1], traffic.places[due].T[agent])
        missed.append([not held[agent == a].any(axis=0).all() for a in range(8)])
    speed = abs(traffic.velocities[:-30])
    brakes = (speed > 1) & (abs(traffic.places[30:] - traffic.places[25:-5]) / 0.5 < speed / 2)
    braking = summary["by_situation"]["braking"]
    assert braking["trials"] == brakes.sum() > 0
    assert braking["coverage"] == pytest.approx(1 - np.array(missed)[: len(brakes)][brakes].mean())
    runs = [len(run) for row in np.transpose(missed) for run in bytes(row).split(b"\0")]
    assert summary["longest_runs"][0]["predictions"] == max(runs)
    assert summary["longest_runs"][0]["seconds"] == pytest.approx((max(runs) - 1) / RATE)


def test_blocking_is_that_of_the_published_boxes_and_of_the_margins(figures_of, tmp_path):
    """The ego follows in the next lane, with 1.7 m between the bodies."""
    traffic = driving(np.full((12 * RATE, 2), 10 + 0j), np.array([0, 1 + 3.5j]))
    summary, blocked = figures_of(traffic, shape="box"), []
    for n, table in enumerate(tables_in(tmp_path)[:-30]):
        row, ego = table.tubes[1, 1:], traffic.places[n + AHEAD, 0]
        x, y = row["half_length"] + 4.5, row["half_width"] + 1.8
        boxes = shapely.box(row["x"] - x, row["y"] - y, row["x"] + x, row["y"] + y)
        blocked.append(np.logical_or.accumulate(shapely.contains_xy(boxes, ego.real, ego.imag)))
    bounds, expected = summary["blocking"]["bounds"], np.mean(blocked, axis=0) / 2
    assert summary["blocking"]["paths"] == 2 * len(blocked)
    assert 0 < expected[-1] < 0.5
    assert bounds["regions"]["blocked"] == pytest.approx(expected)
    assert summary["overall"]["blocked"] == summary["by_group"]["car, moving"]["blocked"]
    assert summary["overall"]["blocked"] == pytest.approx(expected[-1])
    assert (bounds["1 m"]["blocked"], bounds["2 m"]["blocked"]) == ([0] * 6, [0.5] * 6)
    assert bounds["1 m/s × lead"]["blocked"] == list(0.5 * (LEADS > 1.7))


def test_margins_have_their_own_coverage_and_groups_their_speed_bands(figures_of):
    traffic = crowd(15, 8, speed=4)
    summary = figures_of(traffic, speed_bands=[4])
    now = np.arange(len(traffic.ids) - 30)
    predicted = traffic.places[now, None] + traffic.velocities[now, None] * LEADS[:, None]
    errors = abs(traffic.places[now[:, None] + AHEAD] - predicted)
    assert summary["blocking"]["bounds"]["2 m"]["coverage"] == pytest.approx(
        (errors <= 2).all(axis=1).mean()
    )
    groups = summary["by_group"]
    assert {"car, 0.35 to 4 m/s", "car, over 4 m/s"} <= set(groups)
    assert sum(group["predictions"] for group in groups.values()) == traffic.ids.size


def test_nothing_is_said_of_blocking_if_nobody_moves(figures_of):
    traffic = driving(np.zeros((5 * RATE, 2), complex), np.array([0, 9]))
    assert figures_of(traffic)["overall"]["blocked"] is None


@pytest.mark.parametrize(("trucks", "state"), [(1, "holds"), (6, "short")])
def test_a_small_group_far_below_its_target_is_named_and_weighed(figures_of, trucks, state):
    noise, labels = np.repeat([0.02, 1.0], [90, trucks]), [1] * 90 + [2] * trucks
    traffic = crowd(25, 90 + trucks, noise, labels=labels, speed=15)
    traffic.ids[: -6 * RATE, 90:] = -1  # two independent futures each
    summary = figures_of(traffic, group_by=[], scale="lead")
    verdict, theirs = summary["verdict"], summary["pooled_classes"]["truck, moving"]
    assert verdict["state"] == state
    assert (is_short(theirs), is_doubtful(theirs)) == (state == "short", state == "holds")
    assert any("truck, moving, at" in line for line in verdict["details"])
    note = tables.coverage_table("", {"": theirs})[1][-1]
    assert note
    assert note in [text.get_text() for text in plots.by_group(summary).axes[0].texts]


def test_grown_shapes_are_graded_as_published(figures_of, tmp_path):
    traffic = crowd(12, 6, speed=8)
    summary, held = figures_of(traffic, wire.OBJECTS, grown_objects_lead=1), []
    for n, raw in enumerate(wire.read_bag(tmp_path / "regions", "/conformal/grown_objects")[:-10]):
        for a, grown in enumerate(wire.deserialize(raw, wire.OBJECTS).objects):
            due, size = n + AHEAD[:2], grown.shape.dimensions
            turns = np.exp(1j * np.angle(traffic.velocities[due, a]))[:, None]
            body = traffic.places[due, a, None] + turns * [2 + 1j, 2 - 1j, -2 + 1j, -2 - 1j]
            poses = traffic.places[n, a] + traffic.velocities[n, a] * LEADS[:2, None]
            outside = abs((body - poses).real) - size.x / 2, abs((body - poses).imag) - size.y / 2
            held.append(np.max(outside) <= 1e-3)  # the paths' poses all have yaw 0
    figures = summary["published"]["grown shapes"]["overall"]
    assert figures["trials"] == len(held)
    assert figures["coverage"] == pytest.approx(np.mean(held))
    assert figures["coverage"] < 1


@pytest.mark.parametrize("forgets_the_robot", [False, True])
def test_a_mask_that_is_too_small_fails_the_verdict(figures_of, monkeypatch, forgets_the_robot):
    if forgets_the_robot:
        draw = published.keepout_mask
        monkeypatch.setattr(published, "keepout_mask", lambda *arguments: draw(*arguments[:-1]))
    summary = figures_of(crowd(10, 25, speed=8), wire.OBJECTS, keepout_lead=1, robot_radius=3)
    assert summary["published"]["keepout mask"]["overall"]["agents"] == 25
    assert ("keepout mask" in summary["verdict"]["short_groups"]) == forgets_the_robot

"""The critic in Nav2's real controller_server, in lock step. Source conformal_nav2 first."""

import contextlib
import signal

import numpy as np
import pytest

from support.needs import ROOT

CRITIC = ROOT / "conformal_nav2/config/critic.yaml"
TICKS = 20  # a second


@pytest.fixture(scope="module")
def lockstep(tmp_path_factory):
    from benchmarks.nav2 import build_lockstep

    return build_lockstep(tmp_path_factory.mktemp("lockstep"))


@pytest.fixture
def start(own_domain, ros, lockstep, tmp_path):
    from conformal_nav2.drive import Rig
    from conformal_nav2.stack import parameters

    with contextlib.ExitStack() as rigs:
        yield lambda *changes: rigs.enter_context(Rig(parameters(*changes), tmp_path, 0, lockstep))


def mppi(**values):
    return {"controller_server": {"ros__parameters": {"FollowPath": values}}}


def file_of_people(count=40):
    """They walk along y at 1.4 m/s, 5 s apart, and one meets a robot that does not give way."""
    from conformal_nav2.scenes import Crossing, People

    times, ids = (each.ravel() for each in np.meshgrid(np.arange(0, 8, 0.4), np.arange(count)))
    places = 1.4j * (times - 3.9) + np.random.default_rng(0).normal(0, 0.01, len(times))
    return Crossing(People(times + 5 * ids, ids, places), 100, -3 + 0j, 3 + 0j, 0)


def empty_hall():
    from conformal_nav2.scenes import doorways

    return doorways(1, 0)[0]


def speeds(outcome):
    return np.array(outcome.trajectory)[:, 3]


def test_without_the_critic_the_robot_meets_someone(start):
    assert start().cross(file_of_people()).contact


def test_it_gives_way_and_passes_a_doorway(start):
    (rig := start(CRITIC)).watch(file_of_people(), 60)
    crossed, door = rig.cross(file_of_people()), rig.cross(empty_hall())
    assert (crossed.arrived, crossed.contact) == (True, False)
    assert (door.arrived, door.wall_clearance > 0) == (True, True)


def test_it_gives_way_with_a_box_footprint_to_regions_in_another_frame(start):
    footprint = "[[0.5, 0.3], [0.5, -0.3], [-0.2, -0.3], [-0.2, 0.3]]"
    costmap = {"local_costmap": {"local_costmap": {"ros__parameters": {"footprint": footprint}}}}
    rig = start(CRITIC, costmap, {"conformal": {"ros__parameters": {"target_frame": "site"}}})
    rig.watch(file_of_people(), 60)
    crossed = rig.cross(file_of_people())
    assert b"site" in rig.link.table[:24]
    assert (crossed.arrived, crossed.contact) == (True, False)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP, None])
def test_the_robot_stops_within_a_second_of_the_last_regions(start, tmp_path, fault):
    rig = start(CRITIC)

    def fail(seconds):
        if seconds == 2:
            rig.tracking = False
            if fault:
                rig.processes.pop("conformal").child.send_signal(fault)

    outcome = rig.cross(empty_hall(), fail, patience=9)
    assert speeds(outcome)[2 * TICKS] > 0.7
    assert abs(speeds(outcome)[3 * TICKS :]).max() < 0.02
    assert len(outcome.aborts) >= 1  # the gap is a long one
    assert "past 'max_age'" in (tmp_path / "controller_server.log").read_text()


def test_a_short_gap_stops_the_robot_and_keeps_its_goal(start):
    """Even if MPPI's own model can hardly brake, and the server tolerates no failure."""
    strict = {"controller_server": {"ros__parameters": {"failure_tolerance": 0.0}}}
    rig = start(CRITIC, mppi(ax_min=-1.0), strict)
    outcome = rig.cross(empty_hall(), lambda t: setattr(rig, "tracking", not 2 <= t < 5))
    assert abs(speeds(outcome)[3 * TICKS : 5 * TICKS]).max() < 0.02
    assert (outcome.arrived, outcome.aborts) == (True, [])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (mppi(ConformalCritic={"topics": ["conformal/regions", "rear"]}), "/rear: no regions"),
        ({"conformal": {"ros__parameters": {"horizon": 2.0}}}, "the node's 'horizon'"),
    ],
)
def test_a_silent_source_or_a_short_horizon_is_named(start, tmp_path, change, reason):
    outcome = start(CRITIC, change).cross(file_of_people(), patience=2)
    assert abs(speeds(outcome)).max() < 0.02
    assert reason in (tmp_path / "controller_server.log").read_text()

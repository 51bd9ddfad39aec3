"""A tracker that has hung is named and teaches nothing. A healthy scene at rest is answered."""

import numpy as np
import pytest

from conformal_ros import Settings, agent_name, frame_from_arrays
from conformal_ros.core.data.arrays import prediction_columns
from conformal_ros.offline.recordings.definitions import known_definitions
from conformal_ros.pipeline import Pipeline
from support import trackers, wire
from support.streams import GRID, LEADS, crowd, engine_of, total, xy


def walk(seconds, agents, rate=10, speed=1.2, noise=0.0, memory=0.0):
    """Places on wide circles, (frames, agents). A filter keeps `memory` of each error."""
    time, agent = np.arange(seconds * rate)[:, None] / rate, np.arange(agents)
    errors = np.random.default_rng(0).normal(0, noise, (len(time), agents, 2)) @ [1, 1j]
    for n in range(1, len(time)):
        errors[n] += memory * (errors[n - 1] - errors[n])
    return 4 + 3j * agent + 20 * (np.exp(1j * (speed * time / 20 + agent + 0.5)) - 1) + errors


def frozen(places, frames):
    return np.vstack([places, places[-1:].repeat(frames, axis=0)])


def answered(engine, time, places, **details):
    frame = frame_from_arrays(100 + time, range(len(places)), xy(places), **details)
    return engine.step(frame).stamp == frame.stamp


@pytest.mark.parametrize(("rate", "memory"), [(2, 0), (2, 0.7), (10, 0), (30, 0.7)])
@pytest.mark.parametrize(("agents", "speed"), [(1, 1.2), (2, 0.2), (1, 0), (40, 1.2)])
def test_a_noisy_tracker_that_hangs_is_named_and_teaches_nothing(rate, agents, speed, memory):
    engine, places = engine_of(scale="lead"), walk(20, agents, rate, speed, 0.05, memory)
    assert all(answered(engine, n / rate, at) for n, at in enumerate(places[: 15 * rate]))
    learned, hung = total(engine, "weight"), range(15 * rate, 19 * rate)
    answers = [answered(engine, n / rate, places[hung[0] - 1]) for n in hung]
    assert answers == [n < rate - 1 for n in range(len(hung))]
    assert "has hung" in engine.problems.latest["hung tracker"]
    assert total(engine, "weight") == learned > 0
    assert all(answered(engine, n / rate, places[n]) for n in range(19 * rate, 20 * rate))
    assert engine.sources[0].trusted


@pytest.mark.parametrize("details", [{}, {"velocities": np.zeros((5, 2))}])
def test_smooth_tracks_that_freeze_while_their_paths_lead_on_have_hung(details):
    engine, places = engine_of(scale="lead"), walk(4, 5, speed=8)
    paths = places[..., None] + np.gradient(places, axis=0)[..., None] * 10 * LEADS
    answers = [
        answered(engine, n / 10, places[last], paths=xy(paths[last]), leads=LEADS, **details)
        for n, last in enumerate(np.minimum(np.arange(60), 39))
    ]
    assert answers == [n < 49 for n in range(60)]


@pytest.mark.parametrize("rate", [2, 10, 50])
@pytest.mark.parametrize(("agents", "stale"), [(1, 1), (2, 1), (6, 1), (6, 0), (6, None)])
@pytest.mark.parametrize("rounded", [np.complex128, np.complex64, lambda at: at.round(3)])
def test_a_simulator_whose_agents_all_stop_dead_is_answered(rate, agents, stale, rounded):
    engine, places = engine_of(scale="lead"), frozen(rounded(walk(4, agents, rate)), 3 * rate)
    velocities = np.gradient(places[: 4 * rate], axis=0) * rate
    for n, at in enumerate(places):
        velocity = (
            velocities[n] if n < 4 * rate else velocities[-1] * (range(agents) < np.r_[stale or 0])
        )
        details = {} if stale is None else {"velocities": xy(velocity)}
        assert answered(engine, n / rate, at, **details)
    assert not engine.problems.counts


@pytest.mark.parametrize("uneven", ["stamps", "sampling"])
def test_a_simulators_uneven_timing_is_not_taken_for_noise(uneven):
    engine, even = engine_of(scale="lead"), np.arange(130) / 10
    times = even + np.random.default_rng(0).uniform(-0.02, 0.02, 130)
    places = (times if uneven == "sampling" else even)[:100, None] * (1 + 0.7j) + [0, 5, 9j]
    assert all(answered(engine, *sent) for sent in zip(times, frozen(places, 30), strict=True))
    assert not engine.problems.counts


@pytest.mark.parametrize(("noise", "hung"), [(0, False), (0.05, True)])
@pytest.mark.parametrize("stops_at", [99, 100])
def test_random_walkers_that_report_their_stop_are_believed_unless_noisy(noise, hung, stops_at):
    engine, traffic = engine_of(scale="lead"), crowd(10, 3)
    for n, at in enumerate(frozen(traffic.places + walk(10, 3, 10, 0, noise), 30)):
        velocities = traffic.velocities[min(n, 99)] * [1, n < stops_at, n < stops_at]
        answered(engine, n / 10, at, velocities=xy(velocities))
    assert set(engine.problems.counts) == ({"repeat", "hung tracker"} if hung else set())


@pytest.mark.parametrize(("rate", "speed"), [(20, 1.0), (20, 0.6), (20, 0.05), (5, 1.3)])
@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("agents", [1, 3])
def test_a_tracker_on_a_grid_is_answered(rate, speed, noise, agents):
    engine, truth = engine_of(scale="lead"), frozen(walk(8, agents, rate, speed), 4 * rate)
    places = (truth + walk(12, agents, rate, 0, noise) - walk(12, agents, rate, 0)).round(1)
    for n, velocity in enumerate(np.gradient(truth, axis=0) * rate):
        assert answered(engine, n / rate, places[n], velocities=xy(velocity))
    assert not engine.problems.counts


@pytest.mark.parametrize("rate", [1, 2, 10])
def test_a_doubled_frame_is_answered_with_the_agent_that_it_misses(rate):
    engine, places = engine_of(carry_time=1), walk(40, 3, rate, 0.2, noise=0.05)[:40]
    for n, at in enumerate([*places[:30], places[30, :2], places[30, :2], *places[32:]]):
        frame = frame_from_arrays(n / rate, range(len(at)), xy(at))
        regions = engine.step(frame)
        assert regions.stamp == frame.stamp
        names = {agent_name(name) for name in regions.tubes["id"][:, 0]}
        assert len(names) == 3 or (n, rate) == (31, 1)  # which is past carry_time
    assert engine.problems.counts["repeat"] == 1
    assert "hung tracker" not in engine.problems.counts


def test_someone_who_stood_exactly_still_is_no_hang_when_the_others_leave():
    engine, places = engine_of(), walk(9, 2, noise=0.05)
    places[50:, 0] = places[50, 0]
    assert all(answered(engine, n / 10, at[: 2 if n < 55 else 1]) for n, at in enumerate(places))
    assert not engine.problems.counts


def test_someone_who_has_often_stood_exactly_still_may_do_so_again():
    engine, places = engine_of(), walk(8, 2, speed=0, noise=0.05)
    places[10:50, 0] = places[10, 0]
    places[60:, 0] = places[60, 0]
    assert all(answered(engine, n / 10, at[: 2 if n < 50 else 1]) for n, at in enumerate(places))
    assert not engine.problems.counts


def test_a_noise_free_tracker_that_hangs_is_given_away_by_its_velocities():
    engine, traffic = engine_of(), crowd(5, 30, 0.0, speed=8)
    for n, at in enumerate(frozen(traffic.places, 20)):
        answered(engine, n / 10, at, velocities=xy(traffic.velocities[min(n, 49)]))
    assert engine.problems.counts == {"repeat": 9, "hung tracker": 11}


@pytest.mark.parametrize("senders", [[[0, 1]], [[0], [1]]])
def test_a_hung_observer_is_named_and_teaches_nothing(senders):
    engine, places = engine_of(observation_topics=["truth"]), walk(12, 2, noise=0.03)
    learned = []
    for n, at in enumerate(frozen(places[:60], 60)):
        for ids in senders:
            engine.observe(frame_from_arrays(100 + n / 10, ids, xy(at[ids])), topic="truth")
        assert answered(engine, n / 10, places[n])
        learned.append(total(engine, "complete"))
    assert learned[-1] == learned[60] > 0
    assert engine.problems.latest["hung tracker"].startswith("truth: ")


def message(kind, time, places):
    """Agents in base_link, which are predicted to stay where they are."""
    header, futures = wire.header(time, "base_link"), places[:, None] + 0 * LEADS
    if kind == wire.OBJECTS:
        agents = [wire.agent(n, f[0], [wire.path(f)], label=7) for n, f in enumerate(futures)]
        return wire.objects(time, agents, "base_link")
    if kind == wire.CLOUD:
        columns = prediction_columns(range(len(places)), xy(places), xy(futures), LEADS)
        return wire.cloud(time, columns, "base_link")
    if kind == wire.PATH:
        poses = [
            {"header": wire.header(time + t, ""), "pose": wire.pose(places[0])} for t in (0, 3)
        ]
        return wire.serialise(kind, {"header": header, "poses": poses})
    tracks = [trackers.Track(n, (at.real, at.imag, 0)) for n, at in enumerate(places)]
    return trackers.tracks(kind, time, tracks, "base_link")


def from_a_robot(kind, robot, places):
    """The pipeline, and its answers to `places` in base_link while the robot is at `robot`."""
    pipeline, answers = (
        Pipeline(Settings(prediction_topics=["/p"], grown_objects_lead=1, **GRID)),
        [],
    )
    pipeline.set_type("/p", kind, known_definitions)
    pipeline.set_type("/tf", trackers.TF, known_definitions)
    for n, (at, seen) in enumerate(zip(robot, places, strict=True)):
        pose = (at.real, at.imag, 0, 0, 0, 0, 1)
        pipeline.receive("/tf", trackers.tf(100 + n / 10, ("odom", "base_link", pose)))
        answers.append(pipeline.receive("/p", message(kind, 100 + n / 10, seen)))
    return pipeline, answers


KINDS = [trackers.DETECTIONS, trackers.MARKERS, wire.OBJECTS, wire.CLOUD, wire.PATH]
DRIVES, JITTERS = 0.08 * np.arange(70), walk(7, 1, speed=0, noise=0.002)[:, 0]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("robot", "noise"), [(DRIVES, 0.03), (JITTERS, 0.03), (DRIVES, 0)])
def test_a_tracker_on_a_robot_is_judged_on_what_it_sent(kind, robot, noise):
    pipeline, answers = from_a_robot(kind, robot, frozen(walk(4, 2, noise=noise), 30))
    assert all(answer.trusted and answer.regions for answer in answers[:40])
    assert not any(answer.trusted for answer in answers[40 if noise else 43 :])
    assert not any(answer.regions or answer.grown for answer in answers[55:])
    assert [bool(e.problems.counts["hung tracker"]) for e in pipeline.engines.values()] == [
        True
    ] * 2


@pytest.mark.parametrize("kind", KINDS)
def test_jitter_in_the_odometry_is_not_the_trackers_noise(kind):
    _, answers = from_a_robot(kind, JITTERS, frozen(walk(4, 2), 30))
    assert all(answer.trusted and answer.regions for answer in answers)


def test_the_robots_own_path_may_always_start_at_its_origin():
    _, answers = from_a_robot(wire.PATH, DRIVES, np.zeros((70, 1), complex))
    assert all(answer.trusted and answer.regions for answer in answers)


@pytest.mark.parametrize(
    ("cause", "speed", "length", "remedy"),
    [
        ("speed", 12, 0.5, {"top_speed.pedestrian": 15}),
        ("size", 1, 3, {"body_length.pedestrian": 3}),
    ],
)
def test_a_warning_clears_when_its_limit_is_raised_live(cause, speed, length, remedy):
    pipeline, counts = Pipeline(Settings(prediction_topics=["/p"])), []
    details = {"labels": ["pedestrian"] * 5, "sizes": [[length, 0.5]] * 5}
    for n, at in enumerate(walk(12, 5, speed=speed)):
        if n == 40:
            pipeline.retune(pipeline.settings.updated(remedy))
        pipeline.receive("/p", frame_from_arrays(n / 10, range(5), xy(at), **details))
        counts.append(pipeline.problems.counts[cause])
    assert counts[-1] == counts[39] > 0

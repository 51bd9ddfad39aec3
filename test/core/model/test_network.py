"""`scale: network`: its gradients, what it earns, and that it cannot go wild."""

import dataclasses
import hashlib
from pathlib import Path

import numpy as np
import pytest

from conformal_ros import Engine, Settings, frame_from_arrays
from conformal_ros.core.model.network.layers import (
    WEIGHTS,
    backward,
    layers_of,
    new_memory,
    workspace_of,
)
from conformal_ros.core.model.network.training import (
    CURRENT,
    GRADIENT,
    batch_loss,
    draw_batch,
    new_learner,
)
from conformal_ros.jit import kernel
from conformal_ros.storage.prior import PRIOR
from conformal_ros.traffic import prior
from support import needs
from support.streams import LEADS, RATE, crowd, engine_of, run, total, xy


@pytest.fixture(scope="module")
def samples():
    """Of a road with lane changes as modes, and of a crowd."""
    scenes = map(prior.random_scene, range(5000, 5008))
    found = [prior.samples_of(scene.frames(), settings) for scene, settings in scenes]
    return np.concatenate(found, dtype=found[0].dtype)


@kernel
def loss_and_gradient(learner, memory, count, yardsticks):
    work, weights = workspace_of(memory), learner.weights
    loss = batch_loss(weights[CURRENT], learner, work, count, yardsticks)
    backward(layers_of(weights[CURRENT]), work, count, layers_of(weights[GRADIENT]))
    return loss


@kernel
def drawn(learner, work):
    return draw_batch(learner, workspace_of(work))


def batch_of(weights, samples):
    learner, work = new_learner(weights, samples), new_memory(weights.dtype)
    learner.state["stored"] = len(samples), 0
    return learner, work, drawn(learner, work)


def test_the_gradient_is_that_of_finite_differences(samples):
    assert len(set(samples["steps"])) > 1
    random = np.random.default_rng(0)
    learner, *batch = batch_of(random.normal(0, 0.04, WEIGHTS), samples)
    loss_and_gradient(learner, *batch, learner.terms)
    yardsticks = learner.terms.copy()
    yardsticks["length"], yardsticks["width"] = random.uniform(
        0.3, 2, (2, *yardsticks["length"].shape)
    )
    loss_and_gradient(learner, *batch, yardsticks)
    gradient, differences = learner.weights[GRADIENT] / batch[1], np.empty(WEIGHTS)
    for i in range(WEIGHTS):
        losses = []
        for nudge in (1e-6, -2e-6):
            learner.weights[CURRENT, i] += nudge
            losses.append(loss_and_gradient(learner, *batch, yardsticks))
        learner.weights[CURRENT, i] += 1e-6
        differences[i] = (losses[0] - losses[1]) / 2e-6
    assert all(abs(part).max() > 1e-3 for part in layers_of(gradient))
    np.testing.assert_allclose(gradient, differences, rtol=1e-4, atol=1e-6)


def test_training_lowers_the_loss_and_the_shipped_prior_fits_new_scenes(samples):
    def loss(weights):
        learner, *batch = batch_of(weights.astype(float), samples)
        losses = [
            loss_and_gradient(learner, *batch[:1], drawn(learner, batch[0]), learner.terms)
            for _ in range(50)
        ]
        return np.mean(losses)

    trained = prior.train(samples, 500)
    assert np.array_equal(trained, prior.train(samples, 500))
    assert max(loss(trained), loss(np.load(PRIOR))) < loss(np.zeros(WEIGHTS)) - 1


def test_the_shipped_prior_is_the_one_that_the_manual_names():
    digest = hashlib.sha256(Path(PRIOR).read_bytes()).hexdigest()
    assert digest in (needs.ROOT / "docs/development.md").read_text(encoding="utf-8")


def test_two_runs_give_the_same_bytes():
    traffic = crowd(20, 20, lifetime=8)
    assert run(traffic).last.tobytes() == run(traffic).last.tobytes()


def test_hard_agents_get_larger_regions_and_the_area_falls():
    traffic = crowd(120, 40, np.repeat([0.03, 0.4], [32, 8]))
    network, plain = run(traffic), run(traffic, scale="lead")
    assert network.miss_rate(20) < 0.115
    areas = [(r.last["half_length"] * r.last["half_width"])[600:] for r in (network, plain)]
    assert areas[0][:, 32:].mean() > 5 * areas[0][:, :32].mean()
    assert areas[0].mean() < 0.7 * areas[1].mean()


@pytest.mark.parametrize(("step", "horizon"), [(0.05, 5), (0.1, 0.1), (2, 20), (0.3, 4.2)])
@pytest.mark.parametrize("bare", [False, True])
def test_it_covers_on_any_grid_with_or_without_classes_and_velocities(step, horizon, bare):
    traffic, sizes = crowd(70, 20), []
    for scale in ("lead", "network"):
        engine = Engine(Settings(step=step, horizon=horizon, scale=scale, min_radius=0.001))
        for n in range(70 * RATE):
            arrays, details = traffic.arrays(n)
            rows = engine.step(
                frame_from_arrays(n / RATE, *arrays, **({} if bare else details))
            ).rows
        sizes.append(np.mean(rows["half_length"] * rows["half_width"]))
    assert total(engine, "misses") / total(engine, "weight") < 0.115
    assert (sizes[1] < 1.3 * sizes[0], engine.problems.counts) == (True, {})


def assert_sane(rows):
    assert all(np.isfinite(rows[name]).all() for name in ("x", "y", "yaw"))
    for axis in ("half_length", "half_width"):
        assert (np.float32(0.05) <= rows[axis]).all()
        assert (rows[axis] <= 40 * 3).all()


@pytest.mark.parametrize("poison", [np.nan, np.inf, 1e30, -5.0, "noise"])
def test_poisoned_weights_return_to_the_prior_and_that_is_said(poison):
    engine, traffic = run(crowd(20, 20)).engine, crowd(70, 20, seed=1)
    weights = np.random.default_rng(0).normal(0, 3, WEIGHTS) if poison == "noise" else poison
    engine.scale.model["network"][:] = engine.scale._learner.weights[CURRENT] = weights
    result = run(
        traffic, engine, lambda n: dataclasses.replace(traffic.frame(n), stamp=(1200 + n) * 10**8)
    )
    assert_sane(result.last)
    assert engine.problems.counts["network"] == 1
    assert "returned to its prior" in engine.problems.latest["network"]
    assert result.miss_rate(10) < 0.115
    assert result.radius(60, 70) < 1.5 * run(traffic).radius(60, 70)


def test_calibration_alone_keeps_coverage_with_weights_that_are_nonsense():
    engine = engine_of()
    engine.scale.trains = False
    engine.scale.model["network"][:] = np.random.default_rng(0).normal(0, 0.3, WEIGHTS)
    result = run(crowd(100, 20), engine)
    assert_sane(result.last)
    assert (result.miss_rate(10) < 0.115, engine.problems.counts) == (True, {})


def test_absurd_features_cost_only_their_own_agent():
    traffic, random = crowd(60, 20), np.random.default_rng(0)
    absurd = [np.nan, np.inf, -1e300, 1e-320, 9e8, 0]

    def frame(n):
        made = traffic.frame(n)
        for name in ("vx", "vy", "yaw", "length"):
            made.agents[name][0] = random.choice(absurd)
        made.paths["probability"][0] = random.choice(absurd)
        made.points[made.paths["first_point"][made.agents["first_path"][0]] + 3, 1] = random.choice(
            absurd
        )
        return made

    result = run(traffic, frame=frame, set_off_acceleration=0)
    assert_sane(result.last)
    assert result.miss_rate(10, agents=slice(1, None)) < 0.115
    assert "network" not in result.engine.problems.counts


def test_hours_of_parked_cars_do_not_spoil_it_for_traffic():
    engine, parked = run(crowd(60, 20)).engine, xy(20j * np.arange(20))
    frame = frame_from_arrays(0, range(20), parked, parked[:, None], [3], labels=["car"] * 20)
    for second in range(200, 200 + 3 * 3600):
        rows = engine.step(dataclasses.replace(frame, stamp=second * 10**9)).rows
    assert_sane(rows)
    assert rows["half_length"].max() < 0.2
    engine.restart()
    after, fresh = run(crowd(30, 20, seed=1), engine), run(crowd(30, 20, seed=1))
    assert after.miss_rate() < 0.13
    assert after.radius(10, 30) < 1.2 * fresh.radius(10, 30)
    assert "network" not in engine.problems.counts


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_coverage_returns_within_seconds_of_errors_tripling(seed):
    result = run(
        crowd(105, 40, np.where(np.arange(105 * RATE) < 60 * RATE, 0.15, 0.45)[:, None], seed)
    )
    assert result.miss_rate(62, 70) <= 0.22
    assert 0.04 <= result.miss_rate(70, 100) <= 0.12


def test_a_parked_car_with_a_noisy_speed_does_not_flicker():
    traffic, random = (
        crowd(60, 30, speed=np.repeat([0, 10], 15), swerve=np.repeat([0, 0.6], 15)),
        np.random.default_rng(0),
    )
    traffic.places += 0.04 * random.normal(size=(600, 30, 2)) @ [1, 1j]
    traffic.velocities[2:] = (traffic.places[2:] - traffic.places[:-2]) * RATE / 2

    def jumps(**settings):
        widths = run(traffic, **settings).last["half_width"][200:, :15]
        low, high = np.sort([widths[:-1], widths[1:]], axis=0)
        return np.mean((high > 2 * low) & (high > low + 1))

    assert jumps() < 0.01 < 0.05 < jumps(scale="learned")


def test_a_new_car_with_no_path_gets_a_region_along_its_heading():
    engine, random, waiting = engine_of(), np.random.default_rng(0), []
    for n in range(600):
        course = random.uniform(0, 15) * np.exp(2j * np.pi * random.random())
        waiting = [*waiting[-34:], (n, 300 * (n % 50), course)]
        born, starts, courses = map(np.array, zip(*waiting, strict=True))
        places = starts + courses * (n - born) / RATE
        paths = np.where((born == n)[:, None], np.nan, places[:, None] + courses[:, None] * LEADS)
        details = {"yaws": np.angle(courses), "labels": ["car"] * len(born)}
        tubes = engine.step(
            frame_from_arrays(n / RATE, born.tolist(), xy(places), xy(paths), LEADS, **details)
        ).tubes
    (last,) = tubes[tubes["flags"][:, 0] == 1, -1]
    assert (last["status"], np.exp(1j * last["yaw"])) == (
        0,
        pytest.approx(course / abs(course), abs=1e-5),
    )
    assert last["half_width"] < 5 < 15 < last["half_length"] < 45


def cars(time, count):
    places = 30j * np.arange(count) + 10 * time + 0.05 * np.sin(7 * time + np.arange(count))
    paths = places[:, None] + 10 * LEADS
    return places, paths


def car_frame(time, places, paths):
    count = len(places)
    details = {"yaws": [0] * count, "labels": ["car"] * count, "velocities": [[10, 0]] * count}
    return frame_from_arrays(time, list(range(count)), xy(places), xy(paths), LEADS, **details)


def test_the_first_moving_car_with_no_path_borrows_from_those_that_have_one():
    engine = engine_of()
    for n in range(200):
        engine.step(car_frame(n / RATE, *cars(n / RATE, 20)))
    places, paths = cars(200 / RATE, 21)
    paths[-1] = np.nan
    last = engine.step(car_frame(200 / RATE, places, paths)).tubes[-1, -1]
    assert (last["flags"], last["status"]) == (1, 1)
    assert last["half_width"] < min(last["half_length"], 10)


def test_it_trains_though_observations_come_faster_than_predictions():
    engine = engine_of(observation_topics=["tracks"])
    for time in np.arange(300) / RATE:
        engine.step(car_frame(time, *cars(time, 3)))
        for seen in (time, time + 0.5 / RATE):
            engine.observe(car_frame(seen, *cars(seen, 3)), topic="tracks")
    assert engine.scale._learner.state["steps"][0] > 200

"""The compiled engine against a plain version of it, as docs/method.md tells it."""

from types import SimpleNamespace

import numpy as np
import pytest

from conformal_ros import frame_from_arrays
from conformal_ros.core.model.network.layers import new_memory
from conformal_ros.core.model.network.training import (
    AVERAGE,
    CURRENT,
    GRADIENT,
    descend,
    new_learner,
)
from conformal_ros.storage.prior import load_prior
from support.plain_engine import WINDOW, Learned
from support.plain_network import SIDEWAYS, AdamW, Network
from support.streams import AHEAD, LEADS, RATE, crowd, engine_of, own_tubes, xy


def play(engine, plain, places, ids, paths, probabilities, velocities, yaws):
    """Arrays start with (frames, agents). Returns all tubes, and all plain predictions."""
    frames, issued, count = [], [], ids.shape[1]
    details = {"probabilities": np.tile(probabilities, (count, 1)), "labels": [plain.label] * count}
    for n in range(len(ids)):
        if yaws is not None:
            details |= {"velocities": xy(velocities[n]), "yaws": yaws[n]}
        arrays = ids[n].tolist(), xy(places[n]), xy(paths[n]), LEADS
        frames.append(frame_from_arrays(1 + n / RATE, *arrays, **details))
        agents = [
            SimpleNamespace(
                id=ids[n, a],
                place=places[n, a],
                paths=paths[n, a],
                probabilities=np.array(probabilities),
                velocity=None if yaws is None else velocities[n, a],
                yaw=None if yaws is None else yaws[n, a],
            )
            for a in range(count)
        ]
        issued += plain.step(n, agents)
    return own_tubes(engine, frames), issued


def assert_same_regions(tubes, issued):
    rows = tubes[:, 1:]
    centres, axes, headings = (
        np.concatenate([getattr(p, name) for p in issued])
        for name in ("centres", "axes", "headings")
    )
    np.testing.assert_allclose(rows["x"] + 1j * rows["y"], centres, 0, 1e-4)
    np.testing.assert_allclose(np.dstack([rows["half_length"], rows["half_width"]]), axes, 1e-4)
    np.testing.assert_allclose(np.exp(1j * rows["yaw"]), headings, 0, 1e-5)


def test_the_learned_scale_equals_the_plain_one():
    swerve = np.where(np.arange(40 * RATE) < 20 * RATE, 0.15, 0.5)[:, None]
    traffic = crowd(40, 8, swerve, lifetime=12, speed=8, across=0.5)
    velocities = traffic.velocities[..., None] * np.array([1.02, 0.98 + 0.02j])
    paths = traffic.places[..., None, None] + velocities[..., None] * LEADS
    engine, plain = engine_of(scale="learned", window=WINDOW, carry_time=0), Learned("car")
    scene = traffic.places, traffic.ids, paths, [0.7, 0.3], None, None
    assert_same_regions(*play(engine, plain, *scene))
    assert abs(plain.aspect) > 0.05 < abs(plain.growth)


def convoy(speed, gap, seconds=24):
    """Two files of three, at an angle to the axes, and the arguments of `play`.

    They calm down half way. The first is predicted exactly, and the last is replaced. Each is
    offered a path straight on, one that turns, and one that brakes.
    """
    random, time = np.random.default_rng(0), np.arange(seconds * RATE)[:, None] / RATE
    swerve = 0.04 * speed**0.5 * np.where(time < seconds / 2, 2, 1) * (np.arange(6) > 0)
    traffic, along = crowd(seconds, 6, swerve, speed=speed), np.exp(0.6j)
    replaced = (time > 9.95) & (np.arange(6) == 5)
    starts = gap * (np.arange(6) // 2 + 0.25j * (np.arange(6) % 2)) - 6j * replaced
    places = (traffic.places - traffic.places[0] + starts) * along
    velocities = traffic.velocities * along
    courses = np.array([LEADS, LEADS * np.exp(0.2j * LEADS), LEADS - 0.04 * LEADS**2])
    paths = places[..., None, None] + velocities[..., None, None] * courses
    reported = velocities * (1 + 0.03 * random.normal(size=(*places.shape, 2)) @ [1, 1j])
    yaws = np.angle(velocities) + random.normal(0, 0.02, places.shape)
    return places, traffic.ids + replaced, paths, [0.6, 0.3, 0.1], reported, yaws


@pytest.fixture(scope="module", params=[("car", 10, 12), ("pedestrian", 1.5, 1.5)], ids=str)
def fixed(request):
    """Engines with the same fixed weights, and what each made of a convoy."""
    label, *scene = request.param
    # The noise gives a say to the features that the prior ignores.
    weights = load_prior() + np.random.default_rng(0).normal(0, 0.02, 2496).astype(np.float32)
    engine = engine_of(window=WINDOW, carry_time=0)
    engine.scale.trains, engine.scale.model["network"][:] = False, weights
    tubes, issued = play(engine, Network(label, weights), *convoy(*scene))
    return SimpleNamespace(
        weights=weights, tubes=tubes, issued=issued, samples=engine.scale.samples()
    )


def test_the_network_with_fixed_weights_equals_the_plain_one(fixed):
    assert_same_regions(fixed.tubes, fixed.issued)
    features = np.concatenate([p.features for p in fixed.issued])
    assert np.count_nonzero(features.std(axis=0) > 1e-3) == 39  # the rest describe class and grid
    assert sum(p.missed for p in fixed.issued) > 10
    assert sum((p.centres == p.paths).all() for p in fixed.issued) > 200


def test_a_sample_has_the_features_and_the_errors_of_one_mode_of_its_prediction(fixed):
    judged = [p for p in fixed.issued if p.closed and p.scores]
    assert len(fixed.samples) == len(judged)
    for sample, p in zip(fixed.samples, judged, strict=True):
        mode, steps = abs(p.features - sample["inputs"]).max(axis=1).argmin(), len(p.scores)
        went = [p.track.at[p.n + ahead] for ahead in AHEAD[:steps]]
        errors = (went - p.paths[mode, :steps]) / p.headings[mode, :steps]
        assert abs(sample["inputs"] - p.features[mode]).max() < 1e-4
        assert abs(sample["errors"][: sample["steps"]] @ [1, 1j] - errors).max() < 1e-4


@pytest.mark.parametrize("waiting", [0, 400], ids=["full batches", "partial batches"])
def test_steps_of_training_equal_plain_adamw(fixed, waiting):
    samples = fixed.samples.copy()
    samples["steps"][:waiting] = 0
    learner, plain = new_learner(fixed.weights, samples), AdamW(fixed.weights)
    learner.state["stored"] = len(samples), 0
    errors_of = {sample["inputs"].tobytes(): sample["errors"] for sample in samples}
    telling = np.ones(len(fixed.weights), bool)
    for _ in range(4):
        descend(learner, new_memory(), 0.01, 5.0, 1)
        batch = learner.batch[learner.batch["steps"] > 0]
        assert (len(batch) < 128, 0.3 < batch["mirrored"].mean() < 0.7) == (waiting > 0, True)
        batch["errors"] = [errors_of[inputs.tobytes()] for inputs in batch["inputs"]]
        batch["inputs"][batch["mirrored"] > 0, :SIDEWAYS] *= -1
        batch["errors"][batch["mirrored"] > 0, :, 1] *= -1
        slope = plain.step(batch, 0.01, 5.0)
        assert abs(learner.weights[GRADIENT] / len(batch) - slope).max() < 1e-4 * abs(slope).max()
        # Adam divides by the gradient's size, so where that is only rounding, so is the step.
        telling &= abs(slope) > 1e-4
        assert abs(learner.weights[CURRENT] - plain.weights)[telling].max() < 0.005 * 0.01
        assert abs(learner.weights[AVERAGE] - plain.average)[telling].max() < 0.0005 * 0.01
    assert telling.mean() > 0.3

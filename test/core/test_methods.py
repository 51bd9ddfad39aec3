"""Each choice of method gives its own guarantee, on the regions as published."""

import itertools

import numpy as np
import pytest

from conformal_ros import Engine, InputError, Settings, frame_from_arrays
from conformal_ros.toolbox import aps_scores, conformal_quantile
from support import needs
from support.streams import PLAIN, crowd, holds, run, xy


def area(rows):
    return np.mean(
        np.where(rows["shape"] == 1, 4, np.pi) * rows["half_length"] * rows["half_width"]
    )


SHAPES, ADAPTATIONS = ["disc", "ellipse", "box"], ["tracking", "aci", "none"]
COVERAGES = ["tube", "bonferroni", "per_step", "average"]
# A Latin square, in which every two choices meet, and the rest of those with a threshold per axis.
COMBINATIONS = {
    (coverage, SHAPES[(c + a) % 3], adaptation)
    for (c, coverage), (a, adaptation) in itertools.product(
        *map(enumerate, (COVERAGES, ADAPTATIONS))
    )
} | {*itertools.product(["bonferroni", "per_step"], ["box"], ADAPTATIONS)}


@pytest.mark.parametrize(("coverage", "shape", "adaptation"), sorted(COMBINATIONS))
def test_each_combination_bounds_what_it_says(coverage, shape, adaptation):
    missed = run(crowd(90, 60), coverage=coverage, shape=shape, adaptation=adaptation).missed[400:]
    tube, steps = np.nanmean(missed.max(axis=2)), np.nanmean(missed, axis=(0, 1))
    if coverage == "tube":
        assert 0.07 < tube < 0.115
    elif coverage == "bonferroni":
        assert tube < 0.08
        assert steps.max() < 1.4 * 0.1 / 6
    elif coverage == "per_step":
        assert 0.07 < steps.min() <= steps.max() < 0.115 < tube
    else:
        assert 0.07 < steps.mean() < 0.115 < tube


@pytest.mark.parametrize(
    ("shape", "coverage"), [*itertools.product(["ellipse", "box"], ["tube", "per_step"])]
)
def test_each_group_learns_the_ratio_of_its_axes(shape, coverage):
    traffic = crowd(150, 20, 0.4, labels=[1, 2] * 10, speed=20, across=np.array([0.25, 1] * 10))
    result = run(traffic, shape=shape, coverage=coverage, scale="lead")
    ratio = result.last["half_length"][-1] / result.last["half_width"][-1]
    assert 2.7 < ratio[0] < 5
    assert 0.75 < ratio[1] < 1.33
    discs = run(traffic, coverage=coverage, **PLAIN)
    assert area(result.last[-500:, ::2]) < 0.7 * area(discs.last[-500:, ::2])


def test_a_biased_predictor_is_corrected():
    traffic = crowd(60, 20)
    traffic.velocities *= 1.2
    learned, plain = run(traffic), run(traffic, **PLAIN)
    assert learned.miss_rate(20) < 0.115
    assert learned.radius(50, 60) < 0.4 * plain.radius(50, 60)


@pytest.mark.parametrize(
    ("traffic", "grouping"),
    [
        ({"labels": [1] * 32 + [6] * 8}, {"group_by": ["class"]}),
        ({"speed": np.repeat([0, 4], [32, 8])}, {"group_by": ["motion"]}),
        ({"speed": np.repeat([4, 20], [32, 8])}, {"group_by": [], "speed_bands": [10]}),
    ],
)
def test_a_pooled_calibration_fails_the_hard_group(traffic, grouping):
    traffic, hard = crowd(80, 40, np.repeat([0.05, 0.3], [32, 8]), **traffic), slice(32, None)
    assert run(traffic, group_by=[], **PLAIN).miss_rate(20, agents=hard) > 0.3
    assert run(traffic, **grouping, **PLAIN).miss_rate(20, agents=hard) < 0.115


def test_sources_are_calibrated_apart_unless_they_are_pooled():
    good, poor = crowd(20, 20, 0.05), crowd(20, 20, 0.5)

    def ratio(group_by):
        engine = Engine(Settings(horizon=3, group_by=group_by, **PLAIN), ["good", "poor"])
        for n in range(200):
            sizes = [
                engine.step(t.frame(n), s).rows["half_length"][-1]
                for s, t in enumerate([good, poor])
            ]
        return sizes[1] / sizes[0]

    assert ratio(["source"]) > 7
    assert ratio([]) == pytest.approx(1, abs=0.05)


def test_a_class_can_have_its_own_alpha():
    result = run(crowd(120, 70, labels=[1, 7] * 35), alpha=0.2, class_alpha={"pedestrian": 0.02})
    assert 0.15 < result.miss_rate(20, agents=slice(0, None, 2)) < 0.23
    assert 0.01 < result.miss_rate(20, agents=slice(1, None, 2)) < 0.023
    assert result.last["alpha"][-1, :2] == pytest.approx([0.2, 0.02])


def one_step(engine, n, errors, paths=None, **details):
    """New agents at the origin are predicted 1 s ahead, and then seen at `errors`."""
    count = len(errors)
    ids, origin = range(n * count, (n + 1) * count), np.zeros((count, 2))
    paths = origin[:, None] if paths is None else paths
    tubes = engine.step(frame_from_arrays(n, ids, origin, paths, [1], **details)).tubes
    engine.observe(frame_from_arrays(n + 1, ids, xy(errors)))
    return tubes[:, 1]


def split_engine(**settings):
    plain = {"horizon": 1, "step": 1, "adaptation": "none", "group_by": []}
    return Engine(Settings(observation_topics=["truth"], **plain, **settings))


def test_covariance_gives_mahalanobis_ellipses():
    engine, random = split_engine(scale="covariance"), np.random.default_rng(0)
    covariance = np.array([[2.0, 1.2], [1.2, 1.0]])
    errors = random.multivariate_normal([0, 0], 9 * covariance, 500)
    given = {"covariances": np.tile([2.0, 1.2, 1.0], (500, 1, 1))}
    one_step(engine, 0, errors @ [1, 1j], **given)
    row = one_step(engine, 1, errors @ [1, 1j], **given)[0]
    distances = np.sqrt((errors @ np.linalg.inv(covariance) * errors).sum(axis=1))
    values, vectors = np.linalg.eigh(covariance)
    axes = conformal_quantile(distances, 0.1) * np.sqrt(values)
    assert [row["half_width"], row["half_length"]] == pytest.approx(axes, rel=1e-5)
    assert np.tan(row["yaw"]) == pytest.approx(vectors[1, 1] / vectors[0, 1], rel=1e-5)


@pytest.mark.parametrize("claimed", [0.2, 5.0])
def test_quantiles_grow_or_shrink_by_the_cqr_score_and_stay_off_centre(claimed):
    engine, random = split_engine(scale="quantiles", shape="box"), np.random.default_rng(0)
    errors = 3 + random.normal(size=500) + 1j * random.normal(size=500)
    given = {"quantiles": np.tile([3 - claimed, 3 + claimed, -claimed, claimed], (500, 1, 1))}
    one_step(engine, 0, errors, **given)
    row = one_step(engine, 1, errors, **given)[0]
    scores = np.maximum(abs(errors.real - 3), abs(errors.imag)) - claimed
    assert (row["x"], row["y"]) == pytest.approx((3, 0))
    assert row["half_length"] == pytest.approx(claimed + conformal_quantile(scores, 0.1), rel=1e-5)


@pytest.mark.parametrize(
    "given",
    [
        *(
            {"covariances": c}
            for c in ([0, 0, 0], [-1, 0, -1], [1, 1, 1], [1, 5, 1], [np.nan, 0, 1])
        ),
        *({"quantiles": q} for q in ([1, -1, 1, -1], [0, 0, 0, 0], [np.inf, 0, 0, 0])),
    ],
)
@pytest.mark.parametrize("adaptation", ["tracking", "aci"])
def test_a_degenerate_spread_still_gives_positive_regions(given, adaptation):
    ((name, values),) = given.items()
    traffic, scale = crowd(8, 10), name.replace("covariances", "covariance")
    spread = {name: np.tile(values, (10, 6, 1))}
    settings = {"scale": scale, "shape": "box", "adaptation": adaptation}
    rows = run(traffic, frame=lambda n: traffic.frame(n, **spread), **settings).last
    assert all(np.isfinite(rows[column]).all() for column in ("x", "y", "yaw", "half_length"))
    assert rows["half_width"].min() >= 0.05


def test_a_scale_that_the_input_lacks_is_refused():
    with pytest.raises(InputError, match="needs a table with covariance columns"):
        Engine(Settings(scale="covariance")).step(crowd(1, 1).frame(0))


def test_aps_keeps_modes_up_to_the_calibrated_mass_and_still_covers():
    engine, random = split_engine(modes="aps", window=800, **PLAIN), np.random.default_rng(0)
    ends, scores, held = 10 * np.exp(2j * np.pi * np.arange(8) / 8), [], []
    for n in range(12):
        probabilities = random.dirichlet(np.full(8, 3.0) * 0.6 ** np.arange(8), 400)
        true = (probabilities.cumsum(axis=1) < random.random((400, 1))).sum(axis=1)
        sharp = random.random(400) < 0.9
        true = np.where(sharp, probabilities.argmax(axis=1), true)
        went = ends[true] + random.normal(0, 0.3, 400)
        paths = xy(np.tile(ends[:, None], (400, 1, 1)))
        rows = one_step(engine, n, went, paths, probabilities=probabilities)
        agent = np.cumsum(rows["mode"] == 0) - 1
        if n > 2:  # the window no longer holds scores from the time when all modes were kept
            mass = np.sort(probabilities)[:, ::-1].cumsum(axis=1)
            expected = (mass <= conformal_quantile(scores[-800:], 0.1)).sum(axis=1).clip(min=1)
            assert np.bincount(agent).tolist() == expected.tolist()
            held += (np.bincount(agent, holds(rows, went[agent])) > 0).tolist()
        scores += aps_scores(probabilities, true).tolist()
    assert len(rows) < 3 * 400
    assert np.mean(held) > 0.885


def test_the_top_mode_alone_is_calibrated_for_itself():
    random, sizes = np.random.default_rng(0), {}
    paths, went = xy(np.tile([[5], [-5]], (300, 1, 1)) + 0j), random.choice([5, -5], 300) + 0j
    for modes in ("all", "top"):
        engine = split_engine(modes=modes, **PLAIN)
        one_step(engine, 0, went, paths)
        rows = one_step(engine, 1, went, paths)
        sizes[modes] = len(rows), rows["half_length"].max()
    assert sizes == {"all": (600, pytest.approx(0.05, 1e-4)), "top": (300, pytest.approx(10, 1e-4))}


@pytest.mark.parametrize("scene", ["eth", "zara1"])
def test_overconfident_covariances_of_a_real_predictor_reach_the_target(scene):
    from support.scenes import Scene

    recorded = Scene(needs.data(f"data/trajectron/{scene}.npz"))
    assert recorded.coverage(scale="covariance") >= 0.885

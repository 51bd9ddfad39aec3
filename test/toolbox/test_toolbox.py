import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.tree import DecisionTreeRegressor

from conformal_ros import toolbox as tb
from examples import covariate_shift
from support.regression import noisy_line


@pytest.mark.parametrize(
    ("n", "alpha", "expected"),
    [
        (9, 0.1, 9),
        (9, 0.5, 5),
        (9, 0.7, 3),
        (18, 0.05, math.inf),
        (5, 0.1, math.inf),
        (0, 0.5, math.inf),
        (999, 0.005, 995),
        (999, 0.025, 975),
    ],
)
def test_the_quantile_of_1_to_n(n, alpha, expected):
    assert tb.conformal_quantile(np.arange(n, 0, -1), alpha) == expected


def test_the_boundary_is_inside():
    assert tb.cqr_interval(0, 0, tb.conformal_quantile([5.0] * 19, 0.05)).contains(5.0)


def test_crossed_quantiles_are_an_empty_set():
    crossed = tb.cqr_interval([2.0], [1.0], 0.2)
    assert (crossed.width.tolist(), crossed.contains(np.linspace(0, 3, 99)).any()) == ([0], False)


def test_training_residuals_under_cover_and_held_out_ones_do_not():
    training, held_out, test = (noisy_line(2000, seed) for seed in range(3))
    model = DecisionTreeRegressor(min_samples_leaf=2, random_state=0).fit(*training)
    fitted, fresh, errors = (abs(y - model.predict(x)) for x, y in (training, held_out, test))
    assert np.mean(errors <= tb.conformal_quantile(fitted, 0.1)) < 0.8
    assert np.mean(errors <= tb.conformal_quantile(fresh, 0.1)) > 0.885


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(1, 5)), min_size=1),
    st.integers(0, 5),
    st.integers(1, 99),
)
def test_the_weighted_quantile_equals_brute_force(pairs, test_weight, percent):
    whole = sum(w for _, w in pairs) + test_weight
    enough = [
        s for s, _ in pairs if 100 * sum(w for t, w in pairs if t <= s) >= (100 - percent) * whole
    ]
    assert tb.weighted_quantile(*np.transpose(pairs), test_weight, percent / 100) == min(
        enough, default=math.inf
    )


def test_weights_carry_a_calibration_from_slow_traffic_to_fast():
    found = covariate_shift.coverages()
    assert found["unweighted"] < 0.8
    assert 0.885 < found["weighted"] < 0.92
    assert tb.effective_sample_size([2, 2, 2, 0]) == 3


def classified(n, seed):
    random = np.random.default_rng(seed)
    probabilities = random.dirichlet([4, 3, 2, 2, 2, 2, 1, 1], n)
    return probabilities, (probabilities.cumsum(axis=1) < random.random((n, 1))).sum(axis=1)


def test_aps_equals_brute_force():
    probabilities, labels = classified(200, 0)
    mass = np.array([[row[row >= p].sum() for p in row] for row in probabilities])
    assert tb.aps_scores(probabilities, labels) == pytest.approx(mass[np.arange(200), labels])
    likeliest = probabilities == probabilities.max(axis=1, keepdims=True)
    assert (tb.aps_sets(probabilities, 0.3) == ((mass <= 0.3) | likeliest)).all()


def test_aps_covers_on_average_and_its_class_conditional_form_in_each_class():
    (probabilities, labels), (new, truth) = classified(20_000, 0), classified(20_000, 1)
    scores = tb.aps_scores(probabilities, labels)
    pooled, apart = (
        tb.aps_sets(new, threshold)[np.arange(len(new)), truth]
        for threshold in (
            tb.conformal_quantile(scores, 0.1),
            tb.class_thresholds(scores, labels, 8, 0.1),
        )
    )
    assert pooled.mean() == pytest.approx(0.9, abs=0.01)
    assert pooled[truth == 7].mean() < 0.8
    assert min(apart[truth == label].mean() for label in range(8)) > 0.88
    assert tb.class_thresholds([1] * 20, [0] * 20, 2, 0.1).tolist() == [1, math.inf]


def test_coverage_follows_the_beta_law():
    coverages = [
        tb.conformal_quantile(s, 0.1) for s in np.random.default_rng(0).random((3000, 100))
    ]
    assert stats.kstest(coverages, tb.coverage_law(100, 0.1).cdf).pvalue > 0.01
    assert np.mean(abs(np.subtract(coverages, 0.9)) <= 0.03) == pytest.approx(
        tb.chance_within(100, 0.1, 0.03), abs=0.02
    )


@given(st.integers(1, 3000), st.floats(0.01, 0.5), st.floats(0.6, 0.999))
def test_confidence_takes_the_lowest_rank_that_scipy_finds_enough(n, alpha, confidence):
    ranks = np.arange(1, n + 1)
    enough = stats.beta(ranks, n - ranks + 1).sf(1 - alpha) >= confidence
    expected = max(
        ranks[enough].min() if enough.any() else math.inf, tb.conformal_quantile(ranks, alpha)
    )
    assert tb.conformal_quantile(ranks, alpha, confidence) == expected


def test_the_scores_needed_are_enough_and_one_fewer_is_not():
    n = tb.scores_needed(0.1, 0.03, 0.95)
    assert (
        tb.chance_within(n - 1, 0.1, 0.03)
        < 0.95
        <= min(tb.chance_within(m, 0.1, 0.03) for m in range(n, n + 200))
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tb.conformal_quantile([1, math.nan], 0.1), "NaN"),
        (lambda: tb.conformal_quantile([1], 90), "miss rate"),
        (lambda: tb.weighted_quantile([1], [-1], 1, 0.1), "not negative"),
        (lambda: tb.aps_scores([[0.5, 0.5]], [-1]), "from 0 to 1"),
        (lambda: tb.coverage_law(5, 0.1), "no finite threshold"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_column_is_not_paired_with_a_flat_array_each_with_each():
    y = np.arange(3.0)
    for call in (
        lambda: tb.pinball_loss(y, y[:, None], 0.5),
        lambda: tb.cqr_scores(y, y, y[:, None]),
        lambda: tb.cqr_interval(y, y, 0).contains(y[:, None]),
    ):
        with pytest.raises(ValueError, match="do not pair up"):
            call()


def test_rounding_loses_no_label_and_no_weight():
    assert tb.aps_sets([[0.55, 0.34, 0.11]], 1.0).all()
    assert tb.effective_sample_size([1e-200] * 5) == pytest.approx(5)

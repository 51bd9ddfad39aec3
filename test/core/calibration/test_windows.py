import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conformal_ros import RollingQuantile
from conformal_ros.core.calibration.rank import conformal_rank
from conformal_ros.core.calibration.windows import empty_windows, fill, scores_of

SCORES = st.lists(st.floats(allow_nan=False) | st.integers(-3, 3).map(float), max_size=60)
ALPHAS = st.integers(1, 999).map(lambda n: Fraction(n, 1000))


def by_sorting(scores, alpha):
    rank = math.ceil((len(scores) + 1) * (1 - alpha))
    return sorted(scores)[rank - 1] if rank <= len(scores) else math.inf


@given(st.integers(1, 40), st.lists(st.tuples(SCORES, ALPHAS), max_size=6))
def test_the_rolling_quantile_equals_a_sort_while_alpha_changes(window, batches):
    rolling, seen = RollingQuantile(window), []
    for scores, alpha in batches:
        expected = []
        for score in scores:
            seen.append(score)
            expected.append(by_sorting(seen[-window:], alpha))
        assert rolling.update(scores, float(alpha)).tolist() == expected


def test_a_deep_window_equals_a_sort():
    scores = np.random.default_rng(0).normal(size=30_000) * np.linspace(1, 5, 30_000)
    found = RollingQuantile(5000).update(scores, 0.1)
    for end in range(5000, 30_000, 997):
        assert found[end - 1] == by_sorting(scores[end - 5000 : end], Fraction(1, 10))


@given(st.integers(0, 10**6), ALPHAS)
def test_the_rank_is_exact(n, alpha):
    assert conformal_rank(n, float(alpha)) == math.ceil((n + 1) * (1 - alpha))


@given(st.integers(1, 20), SCORES)
def test_a_window_gives_its_scores_back_oldest_first(capacity, scores):
    windows = empty_windows(2, capacity)
    fill(windows, 1, np.array(scores, float))
    assert scores_of(windows, 1).tolist() == scores[-capacity:]


def test_nan_is_refused_and_changes_nothing():
    rolling = RollingQuantile(5)
    with pytest.raises(ValueError, match="NaN"):
        rolling.update([9.0, math.nan], 0.5)
    assert rolling.update([1.0], 0.5).tolist() == [1.0]

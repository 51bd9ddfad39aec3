"""The toolbox and the surrogates against MAPIE, which needs numpy 1.24."""

import numpy as np
import pytest
from mapie.conformity_scores import StdConformityScore
from mapie.regression import (
    ConformalizedQuantileRegressor,
    CrossConformalRegressor,
    SplitConformalRegressor,
)
from sklearn.linear_model import LinearRegression, QuantileRegressor, Ridge
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import KFold, LeaveOneOut

from conformal_ros import toolbox as tb
from conformal_ros.surrogate import ConformalGP, JackknifePlus
from support.regression import FIXED, noisy_line, sample


@pytest.mark.parametrize("alpha", [0.05, 0.1, 0.23])
def test_the_quantile_equals_mapies(alpha):
    (x, y), model = noisy_line(237, 0), LinearRegression().fit(*noisy_line(50, 1))
    oracle = SplitConformalRegressor(model, 1 - alpha, prefit=True).conformalize(x, y)
    centre, bounds = oracle.predict_interval(x[:1])
    assert tb.conformal_quantile(abs(y - model.predict(x)), alpha) == pytest.approx(
        bounds[0, 1, 0] - centre[0], abs=1e-9
    )


def test_cqr_equals_mapies_and_covers():
    models = [
        QuantileRegressor(quantile=q, alpha=0).fit(*noisy_line(100, 0)) for q in (0.05, 0.95, 0.5)
    ]
    (x, y), (new, truth) = noisy_line(499, 1), noisy_line(5000, 2)
    oracle = ConformalizedQuantileRegressor(models, 0.9, prefit=True).conformalize(x, y)
    expected = oracle.predict_interval(new, symmetric_correction=True)[1][:, :, 0]
    scores = tb.cqr_scores(models[0].predict(x), models[1].predict(x), y)
    found = tb.cqr_interval(
        models[0].predict(new), models[1].predict(new), tb.conformal_quantile(scores, 0.1)
    )
    assert np.transpose(found) == pytest.approx(expected, abs=1e-9)
    assert 0.87 < found.contains(truth).mean() < 0.93
    assert tb.pinball_loss(found.lower, truth, 0.05) == pytest.approx(
        mean_pinball_loss(truth, found.lower, alpha=0.05)
    )


def mapie(regressor, cv, alpha, minmax, x, y, new, **options):
    oracle = CrossConformalRegressor(
        regressor, 1 - alpha, method="minmax" if minmax else "plus", cv=cv, **options
    )
    return oracle.fit_conformalize(x, y).predict_interval(new)[1][:, :, 0]


@pytest.mark.parametrize("alpha", [0.1, 0.23])
@pytest.mark.parametrize("minmax", [False, True])
class TestLeavingOut:
    @pytest.mark.parametrize("folds", [None, 5])
    def test_jackknife_and_cv(self, folds, minmax, alpha):
        (x, y), new = sample(43, 0), sample(20, 1)[0]
        cv = KFold(folds, shuffle=True, random_state=0) if folds else LeaveOneOut()
        found = JackknifePlus(Ridge(), folds).fit(x, y).interval(new, alpha, minmax)
        assert np.transpose(found) == pytest.approx(
            mapie(Ridge(), cv, alpha, minmax, x, y, new), abs=1e-9, rel=0
        )

    @pytest.mark.parametrize("beta", [0.5, 1.0])
    def test_j_plus_gp(self, beta, minmax, alpha):
        (x, y), new = sample(43, 0), sample(20, 1)[0]
        score = StdConformityScore(beta)
        expected = mapie(FIXED, LeaveOneOut(), alpha, minmax, x, y, new, conformity_score=score)
        if minmax:
            # MAPIE's lower end is one rank short unless (n + 1) alpha is whole. Its upper is exact.
            mirrored = mapie(
                FIXED, LeaveOneOut(), alpha, minmax, x, -y, new, conformity_score=score
            )
            expected[:, 0] = -mirrored[:, 1]
        found = ConformalGP(FIXED, beta).fit(x, y).interval(new, alpha, minmax)
        assert np.transpose(found) == pytest.approx(expected, abs=1e-9, rel=0)

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from conformal_ros.surrogate import (
    ConformalGP,
    JackknifePlus,
    full_conformal_kernel,
    full_conformal_ridge,
)
from examples import gaussian_check, surrogate_methods
from support.regression import FIXED, sample


def test_normalising_y_is_a_change_of_units():
    (x, y), new = sample(30, 0), sample(5, 1)[0]
    normalising = GaussianProcessRegressor(**{**FIXED.get_params(deep=False), "normalize_y": True})
    found = ConformalGP(normalising).fit(x, 100 * y + 7).interval(new, 0.1)
    expected = ConformalGP(FIXED).fit(x, (y - y.mean()) / y.std()).interval(new, 0.1)
    assert np.array(found) == pytest.approx(100 * (np.array(expected) * y.std() + y.mean()) + 7)


def test_cv_plus_with_ten_points_takes_rank_ten():
    zero, y = DummyRegressor(strategy="constant", constant=0), np.arange(1.0, 11)
    assert np.ravel(JackknifePlus(zero, 5).fit(y, y).interval([0], 0.1)).tolist() == [-10, 10]
    assert np.ravel(JackknifePlus(zero, 5).fit(y, y).interval([0], 0.05)).tolist() == [
        -np.inf,
        np.inf,
    ]


def conforms(kernel, x, y, point, candidate, alpha):
    gram = kernel(np.vstack([x, point]))
    targets = np.append(y, candidate)
    residuals = abs(targets - gram @ np.linalg.solve(gram + 0.3 * np.eye(len(gram)), targets))
    return np.mean(residuals >= residuals[-1]) > alpha


@pytest.mark.parametrize("alpha", [0.04, 0.1, 0.3])
@pytest.mark.parametrize("linear", [True, False])
def test_full_conformal_equals_refitting_on_every_candidate(linear, alpha):
    (x, y), new = sample(19, 0), np.vstack([sample(5, 1)[0], [[40, 40]]])
    kernel = DotProduct(0) if linear else RBF()
    found = (
        full_conformal_ridge(x, y, new, alpha, 0.3)
        if linear
        else full_conformal_kernel(x, y, new, alpha, kernel, 0.3)
    )
    for point, lower, upper in zip(new, *found, strict=True):
        for end, outwards in ((lower, -1), (upper, 1)):
            if np.isinf(end):
                assert conforms(kernel, x, y, point, outwards * 1e9, alpha)
                continue
            assert conforms(kernel, x, y, point, end - outwards * 1e-7, alpha)
            beyond = end + outwards * np.geomspace(1e-7, 1e4, 80)
            assert not any(conforms(kernel, x, y, point, candidate, alpha) for candidate in beyond)


METHODS = {
    "jackknife+": (
        0.8,
        lambda x, y, new: JackknifePlus(KNeighborsRegressor(1)).fit(x, y).interval(new, 0.1),
    ),
    "jackknife-minmax": (
        0.9,
        lambda x, y, new: JackknifePlus(Ridge()).fit(x, y).interval(new, 0.1, True),
    ),
    "CV+": (0.8, lambda x, y, new: JackknifePlus(Ridge(), 4).fit(x, y).interval(new, 0.1)),
    "CV-minmax": (
        0.8,
        lambda x, y, new: JackknifePlus(Ridge(), 4).fit(x, y).interval(new, 0.1, True),
    ),
    "J+GP": (0.8, lambda x, y, new: ConformalGP(FIXED).fit(x, y).interval(new, 0.1)),
    "J+GP minmax": (0.9, lambda x, y, new: ConformalGP(FIXED).fit(x, y).interval(new, 0.1, True)),
    "full ridge": (0.9, lambda x, y, new: full_conformal_ridge(x, y, new, 0.1)),
    "full kernel": (0.9, lambda x, y, new: full_conformal_kernel(x, y, new, 0.1, RBF())),
}


@pytest.mark.parametrize("method", METHODS)
def test_each_guarantee_shows_over_many_training_sets(method):
    guarantee, interval = METHODS[method]
    covered = []
    for seed in range(100):
        x, y = sample(24 + 40, seed)
        covered.append(interval(x[:24], y[:24], x[24:]).contains(y[24:]).mean())
    assert guarantee <= np.mean(covered) < 0.99


def test_credibility_agrees_with_conformal_only_if_the_model_is_right():
    gaps = [
        np.mean([abs(np.log(gaussian_check.check("right", n, s)[0])) for s in range(4)])
        for n in (30, 1000)
    ]
    assert gaps[1] < 0.05 < gaps[0]
    ratio, credibility, conformal = gaussian_check.check("wrong", 1000)
    assert ratio > 2
    assert credibility < 0.5
    assert conformal > 0.87


def test_the_example_draws_every_method(tmp_path):
    surrogate_methods.main(tmp_path / "methods.png")
    assert (tmp_path / "methods.png").stat().st_size > 20_000


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="one finite value for each"):
        ConformalGP(FIXED).fit([1, 2, 3], [1, np.nan, 3])
    with pytest.raises(ValueError, match="call fit"):
        JackknifePlus(Ridge()).interval([1], 0.1)


def test_a_data_frame_reaches_the_regressor_with_its_column_names():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    by_name = make_pipeline(make_column_transformer(("passthrough", ["b"])), Ridge())
    found = JackknifePlus(by_name).fit(table, 3 * table["b"]).interval(table[["b", "a"]], 0.1)
    plain = JackknifePlus(Ridge()).fit(table["b"], 3 * table["b"]).interval(table["b"], 0.1)
    np.testing.assert_allclose(found, plain)

"""The scikit-learn regressor."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import ripple, rmse
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from streamlwr import BayesianLWR
from streamlwr.sklearn import BayesianLWRRegressor


def surface(rng, n):
    X = rng.random((n, 2))
    return X, ripple(X) + rng.normal(0, 0.1, n)


def with_text_and_gaps(rng, n):
    load, line = rng.random(n), rng.choice(["east", "west"], n)
    y = 2 * load + (line == "west") + rng.normal(0, 0.05, n)
    X = pd.DataFrame({"load": load, "line": line, "spare": rng.random(n)})
    return X.mask(rng.random(X.shape) < [0.02, 0.02, 0.3]), y


@pytest.mark.parametrize("parameters", [{}, {"neighbors": 20}])
def test_it_passes_scikit_learns_checks(parameters):
    results = check_estimator(BayesianLWRRegressor(**parameters), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_it_has_the_models_parameters():
    assert BayesianLWRRegressor().get_params() == BayesianLWR()._get_params()


def test_a_grid_search_over_a_pipeline_finds_the_better_width(rng):
    pipeline = make_pipeline(StandardScaler(), BayesianLWRRegressor())
    search = GridSearchCV(pipeline, {"bayesianlwrregressor__bandwidth": [5.0, 0.3]}, cv=3)
    assert search.fit(*surface(rng, 400)).best_index_ == 1
    assert search.best_score_ > 0.85


def test_frames_and_arrays_may_hold_text_and_gaps(rng):
    X, y = with_text_and_gaps(rng, 600)
    assert cross_val_score(BayesianLWRRegressor(), X, y, cv=3).mean() > 0.9
    imputing = make_pipeline(SimpleImputer(strategy="most_frequent"), BayesianLWRRegressor())
    assert cross_val_score(imputing, X, y, cv=3).mean() > 0.85
    regressor = BayesianLWRRegressor().fit(X, y)
    assert set(regressor.model_.features) == set(X.columns)
    others = pl.from_pandas(X), X.astype({"line": "category"}), X.to_numpy(), X.to_numpy().tolist()
    for other in others:
        found = BayesianLWRRegressor().fit(other, y).predict(other)
        assert rmse(found, regressor.predict(X)) < 0.02
    with pytest.raises(ValueError, match="same order"):
        regressor.predict(X[X.columns[::-1]])


def test_the_order_of_a_table_does_not_matter(rng):
    X, y = with_text_and_gaps(rng, 300)
    order, weights = np.argsort(y), rng.random(300)
    found = BayesianLWRRegressor().fit(X.iloc[order], y[order], weights[order]).predict(X)
    assert np.array_equal(found, BayesianLWRRegressor().fit(X, y, weights).predict(X))


def test_copies_are_one_row_and_chance_repeats_are_many(rng):
    X, y = surface(rng, 200)
    assert BayesianLWRRegressor().fit(np.tile(X, (3, 1)), np.tile(y, 3)).model_.n_learned == 200
    levels = rng.integers(3, size=(300, 1))
    assert BayesianLWRRegressor().fit(levels, levels[:, 0] ** 2).model_.n_learned == 300


def test_heavy_rows_count_for_more(rng):
    X, is_heavy = rng.random((600, 1)), rng.random(600) < 0.5
    regressor = BayesianLWRRegressor().fit(X, is_heavy + rng.normal(0, 0.3, 600), 1 + 8 * is_heavy)
    assert regressor.predict(X).mean() == pytest.approx(0.9, abs=0.1)
    with pytest.raises(ValueError, match="row 1: the weight"):
        regressor.fit([[1.0], [2.0]], [1.0, 2.0], [1.0, -1.0])


def test_partial_fit_is_the_stream_and_so_is_a_fit_that_forgets(rng):
    X, y = surface(rng, 300)
    regressor, model = BayesianLWRRegressor(half_life=100), BayesianLWR(half_life=100)
    for part in np.array_split(np.arange(300), 7):
        regressor.partial_fit(X[part], y[part])
    model.learn_many(X, y)
    assert np.array_equal(regressor.predict(X), model.predict_many(X))
    assert np.array_equal(regressor.fit(X, y).predict(X), model.predict_many(X))


def test_the_standard_deviations_are_those_of_new_targets(rng):
    regressor, (X, y) = BayesianLWRRegressor().fit(*surface(rng, 1500)), surface(rng, 1000)
    mean, sd = regressor.predict(X, return_std=True)
    assert np.array_equal(mean, regressor.predict(X))
    assert np.std((y - mean) / sd) == pytest.approx(1, abs=0.2)

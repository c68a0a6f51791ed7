import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import SEED
from river import (
    anomaly,
    checks,
    compat,
    compose,
    conf,
    datasets,
    ensemble,
    evaluate,
    metrics,
    model_selection,
    multioutput,
    preprocessing,
    time_series,
)

from streamlwr import BasisRegression, BayesianLWR


@pytest.fixture
def stream(rng):
    points = rng.uniform(0, 10, (900, 2)).tolist()
    return [({"a": a, "b": b}, math.sin(a) + b + rng.normal(0, 0.1)) for a, b in points]


@pytest.mark.parametrize(
    "model",
    [
        kind(**params)
        for kind in (BayesianLWR, BasisRegression)
        for params in kind._unit_test_params()
    ],
)
def test_rivers_checks_pass_with_nothing_waived(model):
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@pytest.mark.parametrize("drop_zeros", [False, True])
def test_chick_weights_through_one_hot(drop_zeros):
    encoder = compose.Select("chick", "diet") | preprocessing.OneHotEncoder(drop_zeros=drop_zeros)
    model = (encoder + compose.Select("time")) | BayesianLWR()
    assert evaluate.progressive_val_score(datasets.ChickWeights(), model, metrics.MAE()).get() < 25


@pytest.mark.parametrize(
    "chain",
    [
        lambda model: preprocessing.StandardScaler() | model,
        lambda model: preprocessing.TargetStandardScaler(model),
        lambda model: ensemble.BaggingRegressor(model, n_models=3, seed=SEED + 1),
        lambda model: ensemble.EWARegressor([model, BayesianLWR(neighbors=20)]),
        lambda model: model_selection.GreedyRegressor([model, BayesianLWR(neighbors=20)]),
        lambda model: conf.RegressionJackknife(model),
    ],
)
def test_chains_stay_accurate(stream, chain):
    model, errors = chain(BayesianLWR()), []
    for x, y in stream:
        errors.append(abs(model.predict_one(x) - y))
        model.learn_one(x, y)
    assert np.mean(errors[400:]) < 0.16


def test_repeated_rows_do_not_shrink_the_intervals(stream):
    model, covered = BayesianLWR(), []
    for x, y in stream:
        covered.append(y in model.predict_one(x, with_interval=True))
        for _ in range(3):
            model.learn_one(x, y)
    assert np.mean(covered[200:]) > 0.92


def test_keywords_pass_a_pipeline(stream):
    pipeline = compose.Select("a", "b") | BayesianLWR(confidence_level=0.8)
    rows = ((x, y, {"t": i, "w": 2.0}) for i, (x, y) in enumerate(stream))
    assert evaluate.progressive_val_score(rows, pipeline, metrics.MAE(), delay=5).get() < 0.4
    x = stream[0][0]
    future = pipeline.predict_one(x, t=900, with_dist=True)
    assert pipeline.predict_one(x, t=900) == future.mu != pipeline.predict_one(x)
    assert pipeline.predict_one(x, t=900, with_interval=True) == future.interval(0.8)


def test_snarimax():
    model = time_series.SNARIMAX(p=3, d=0, q=0, regressor=BayesianLWR())
    for i in range(600):
        model.learn_one(math.sin(i / 4))
    assert model.forecast(3) == pytest.approx(np.sin(np.arange(600, 603) / 4), abs=0.05)


def test_regressor_chain(stream):
    model = multioutput.RegressorChain(BayesianLWR())
    for x, y in stream:
        model.learn_one(x, {0: y, 1: 2 * y})
    expected = math.sin(5) + 5
    assert model.predict_one({"a": 5, "b": 5}) == pytest.approx(
        {0: expected, 1: 2 * expected}, abs=0.4
    )


def test_anomaly_detection(stream):
    model = anomaly.PredictiveAnomalyDetection(BayesianLWR(), warmup_period=0)
    for x, y in stream:
        model.score_one(x, y)
        model.learn_one(x, y)
    assert model.score_one(x, y + 20) > model.score_one(x, y)


def test_scikit_learn(rng):
    X = rng.random((300, 2))
    model = compat.convert_river_to_sklearn(BayesianLWR()).fit(X, X @ [1, 2])
    assert model.score(X, X @ [1, 2]) > 0.999


@pytest.mark.parametrize(
    ("kind", "series"),
    [(pd.DataFrame, pd.Series), (pl.DataFrame, pl.Series), (pa.table, pa.ChunkedArray)],
)
def test_batches_answer_in_their_own_backend(stream, kind, series):
    columns = {name: [x[name] for x, _ in stream] for name in "ab"} | {
        "c": ["on", "off", None] * 300
    }
    X, model = kind(columns), BayesianLWR()
    model.learn_many(X=X, y=[y for _, y in stream])
    answers = model.predict_many(X=X)
    assert isinstance(answers, series)
    assert np.asarray(answers)[1] == model.predict_one(stream[1][0] | {"c": "off"})


@pytest.mark.parametrize("kind", [pl.Int128, pl.UInt128])
def test_polars_widest_integers_are_numbers(kind):
    wide, model = pl.Series("a", [*range(50), None], dtype=kind), BayesianLWR()
    model.learn_many(wide.to_frame(), pl.Series([*range(0, 100, 2), 50], dtype=kind))
    assert model.predict_many(wide.to_frame())[10] == pytest.approx(20, abs=0.1)
    with pytest.raises(TypeError, match="feature 'a' must hold numbers, not List"):
        model.predict_many(wide.implode().to_frame())


def test_a_pipeline_learns_and_predicts_in_batches(rng):
    X = pd.DataFrame(rng.random((200, 2)), columns=["a", "b"])
    pipeline = preprocessing.StandardScaler() | BayesianLWR()
    pipeline.learn_many(X, 2 * X["a"])
    assert pipeline.predict_many(X).to_numpy() == pytest.approx(2 * X["a"].to_numpy(), abs=0.01)


def test_pandas_keeps_its_index_and_takes_sparse_and_numbered_columns(rng):
    X = pd.DataFrame({"c": rng.choice(list("pqr"), 200)}, index=np.arange(200)[::-1])
    y = (X["c"] == "p") * 3.0
    pipeline = preprocessing.OneHotEncoder() | BayesianLWR()
    pipeline.learn_many(X, y)
    pd.testing.assert_series_equal(pipeline.predict_many(X), y, check_names=False, atol=0.05)
    numbered, model = pd.DataFrame(rng.random((50, 2))), BayesianLWR()
    model.learn_many(numbered, numbered[1])
    assert model.predict_one({0: 0.5, 1: 0.25}) == pytest.approx(0.25, abs=0.02)


def test_clone_and_mutate(stream):
    model = BayesianLWR()
    for x, y in stream[:50]:
        model.learn_one(x, y)
    assert model.clone().predict_one(x) == 0
    assert model.clone(include_attributes=True).predict_one(x) == model.predict_one(x)
    model.mutate({"confidence_level": 0.5})
    assert model.predict_one(x, with_interval=True) == model.predict_dist_one(x).interval(0.5)

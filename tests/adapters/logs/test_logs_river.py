"""A log as a stream for River's own models."""

import datetime as dt
import doctest
import pickle

import numpy as np
import pytest
from helpers import sensor_log
from river import evaluate, forest, linear_model, metrics, neighbors, preprocessing, stream, tree

from streamlwr import BayesianLWR
from streamlwr.adapters import iter_arrow
from streamlwr.adapters.logs import names, options
from streamlwr.adapters.logs import stream as log_stream

LOG = sensor_log(150)
LOG = LOG.set_column(1, "a", [[None, np.nan, *LOG["a"].to_pylist()[2:]]])


@pytest.mark.parametrize(
    "model",
    [
        preprocessing.StandardScaler() | linear_model.LinearRegression(intercept_lr=0.1),
        preprocessing.MinMaxScaler() | neighbors.KNNRegressor(),
        linear_model.BayesianLinearRegression(),
        tree.HoeffdingTreeRegressor(),
        forest.ARFRegressor(n_models=2, seed=0),
    ],
    ids=range(5),
)
def test_rivers_models_take_the_rows_as_they_take_plain_dicts(model):
    plain = [(dict(x), y) for x, y in iter_arrow(LOG, "y")]
    expected = evaluate.progressive_val_score(plain, model.clone(), metrics.MAE(), delay=3)
    late = {"moment": "time", "delay": dt.timedelta(hours=3)}
    score = evaluate.progressive_val_score(iter_arrow(LOG, "y"), model, metrics.MAE(), **late)
    assert score.get() == expected.get() < 1


def test_the_time_is_passed_only_if_it_is_named():
    (x, _), (_, _, clock) = (next(iter_arrow(LOG, "y", time=time)) for time in (None, "time"))
    assert x == {"b": LOG["b"][0].as_py()} and clock == {"t": dt.datetime(2024, 3, 10)}
    assert pickle.loads(pickle.dumps(x))["time"] == clock["t"]
    with pytest.raises(KeyError):
        x["a"]


def test_a_named_time_serves_as_the_moment_too():
    rows = iter_arrow(LOG, "y", time="time")
    events = stream.simulate_qa(rows, "time", dt.timedelta(hours=2))
    assert [(i, y is None) for i, _, y, _ in events][:4] == [(0, 1), (1, 1), (0, 0), (2, 1)]
    rows, late = iter_arrow(LOG, "y", time="time"), dt.timedelta(hours=2)
    assert (
        evaluate.progressive_val_score(rows, BayesianLWR(), metrics.MAE(), "time", late).get() < 1
    )


@pytest.mark.parametrize("module", [names, options, log_stream])
def test_docstrings(module):
    result = doctest.testmod(module)
    assert result.attempted and not result.failed

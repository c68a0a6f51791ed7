"""Arrays in the place of frames, and intervals as pairs."""

import dataclasses
import pickle

import numpy as np
import pytest
from helpers import fitted, frame, ripple
from river import conf

from streamlwr import BayesianLWR


def test_an_array_gives_what_its_frame_does(rng):
    X = rng.random((200, 2))
    y = ripple(X)
    X[::9, 1] = np.nan
    model, expected = BayesianLWR(), fitted(X, y).predict_many(frame(X), with_interval=True)
    model.learn_many(X, y)
    assert model.features == (0, 1)
    for same in (X, X.tolist(), X.astype(object), np.ma.array(np.nan_to_num(X), mask=np.isnan(X))):
        assert np.array_equal(model.predict_many(same), expected["prediction"])
    assert np.array_equal(model.predict_many(X, with_interval=True)["upper"], expected["upper"])
    assert model.predict_one(dict(enumerate(X[1]))) == expected["prediction"][1].as_py()
    assert model.predict_many(X[:0]).shape == (0,)


def test_an_array_that_cannot_hold_the_features_is_refused(rng):
    X, model = rng.random((20, 3)), BayesianLWR()
    model.learn_many(X, X[:, 0])
    with pytest.raises(ValueError, match=r"reshape\(-1, 1\)"):
        model.predict_many(X[0])
    with pytest.raises(ValueError, match=r"feature 2.* columns 0 to 1"):
        model.learn_many(X[:, :2], X[:, 0])
    with pytest.raises(ValueError, match=r"feature 'a'.* use a frame"):
        fitted(X, X[:, 0]).predict_many(X)


@pytest.mark.parametrize("parameters", [{}, {"bandwidth": 1.0}])
def test_an_interval_unpacks_and_is_still_rivers(parameters):
    model = fitted(np.arange(30.0), np.arange(30.0) % 3, **parameters)
    low, high = band = model.predict_one({"a": 3.0}, with_interval=True)
    rivers = conf.Interval(low, high)
    assert isinstance(band, conf.Interval) and band.center in band and band.width == high - low
    assert band == rivers and rivers == band and band != conf.Interval(low, high + 1)
    assert repr(band) == repr(rivers) and pickle.loads(pickle.dumps(band)) == band
    assert dataclasses.asdict(dataclasses.replace(band, lower=0.0)) == {"lower": 0.0, "upper": high}

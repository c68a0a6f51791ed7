import datetime as dt
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import fitted, predicted, prequential, read_arrow, ripple

from streamlwr import (
    BasisRegression,
    BayesianLWR,
    KnownNoise,
    LogNormalNoise,
    NormalGamma,
    PolynomialBasis,
    RadialBasis,
)
from streamlwr.adapters import Fleet
from streamlwr.saving import container, local

FIXTURES = Path(__file__).parent / "data" / "format-1"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"degree": 2, "max_points": 300, "half_life": dt.timedelta(minutes=20)},
        {
            "bandwidth": {"a": 0.2, "b": 0.3},
            "prior": KnownNoise({"a": 1}, 9, 0.1),
            "max_points": 99,
        },
        {"neighbors": 30, "kernel": "tricube", "half_life": 400},
    ],
)
def test_a_loaded_model_continues_bit_for_bit(rng, tmp_path, options):
    X, t = rng.random((3000, 2)), np.arange(3000)
    y = ripple(X) + rng.normal(0, 0.1, 3000) + 50 * (t >= 1499)  # Saved with a row held back
    model = fitted(X[:1500], y[:1500], t=t[:1500], **options)
    model.save(tmp_path / "model.arrow")
    loaded = BayesianLWR.load(tmp_path / "model.arrow")
    assert loaded._get_params() == model._get_params()
    ours, theirs = (prequential(m, X[1500:], y[1500:], t[1500:]) for m in (model, loaded))
    assert np.array_equal(ours, theirs)
    assert read_arrow(tmp_path / "model.arrow")["part"][0].as_py() == "header"


def test_names_keep_their_types_and_an_empty_model_saves(tmp_path):
    model, x = BayesianLWR(), {1: 2.0, "1": "on", (2, "b"): 3.0, None: 4.0, np.int64(7): 5.0}
    model.save(tmp_path / "empty")
    assert BayesianLWR.load(tmp_path / "empty").predict_dist_one(x) == model.predict_dist_one(x)
    for i in range(20):
        model.learn_one(x | {1: i}, i)
    model.save(tmp_path / "model")
    assert BayesianLWR.load(tmp_path / "model").predict_dist_one(x) == model.predict_dist_one(x)


@pytest.mark.parametrize(
    "basis",
    [
        PolynomialBasis(["a"], 2, {"a": 1}),
        RadialBasis([{"a": 0}, {"a": 5}], 2),
        lambda x: [1, x["a"]],
    ],
)
def test_basis_regression_round_trip(tmp_path, basis):
    model, path = BasisRegression(basis, LogNormalNoise(0, 4, -1, 1)), tmp_path / "model"
    model.learn_one({"a": 2}, 3)
    model.save(path)
    if not hasattr(basis, "names"):
        with pytest.raises(ValueError, match="custom basis"):
            BasisRegression.load(path)
    loaded = BasisRegression.load(path, None if hasattr(basis, "names") else basis)
    for each in (model, loaded):
        each.learn_one({"a": 4}, 1)
    assert loaded.predict_one({"a": 3}) == model.predict_one({"a": 3})
    assert pickle.loads(pickle.dumps(loaded._evidence)).weight == 2
    with pytest.raises(ValueError, match="holds a BasisRegression"):
        BayesianLWR.load(path)


def test_any_cut_or_flipped_byte_is_refused(rng, tmp_path):
    path = tmp_path / "model"
    fitted(rng.random(100), rng.random(100)).save(path)
    data = path.read_bytes()
    for at in (
        *range(0, 600, 7),
        *rng.integers(len(data), size=60),
        *range(len(data) - 600, len(data), 7),
    ):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match="damaged"):
                BayesianLWR.load(path)


@pytest.mark.parametrize(
    ("name", "field"),
    [("tree.nodes", f) for f in ("left", "right", "parent", "bucket", "axis", "size")]
    + [("tree.header", "nodes_used"), ("tree.header", "free_node"), ("tree.roots", ...)]
    + [("state.screen.queue", "held"), ("state.heads.clock", "labels")],
)
def test_wild_links_under_a_good_checksum_are_refused(rng, tmp_path, name, field):
    contents = local.pack(fitted(rng.random(200), rng.random(200)))
    dict(contents.arrays)[name][field] = 10**6
    container.write(tmp_path / "model", contents)
    with pytest.raises(ValueError, match="damaged"):
        BayesianLWR.load(tmp_path / "model")


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "VERSION", container.VERSION + 1)
        BayesianLWR().save(tmp_path / "model")
    with pytest.raises(ValueError, match="newer streamlwr"):
        BayesianLWR.load(tmp_path / "model")


def test_a_failed_save_leaves_the_old_file(rng, tmp_path, monkeypatch):
    path, model = tmp_path / "model", fitted(rng.random(50), rng.random(50))
    model.save(path)

    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(container.os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        BayesianLWR().save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert predicted(BayesianLWR.load(path), [0.5]) == predicted(model, [0.5])


@pytest.mark.parametrize("name", ["self-tuning", "textbook", "basis", "fleet"])
def test_files_of_format_1_open(name):
    """Trained on y = 2a + (3 if mode is "on"), with noise of sd 0.1. Never remake them."""
    kind = {"basis": BasisRegression, "fleet": Fleet}.get(name, BayesianLWR)
    model = kind.load(FIXTURES / f"{name}.arrow")
    model = model["north"] if name == "fleet" else model
    x, expected = {"a": 0.5, "mode": "on"}, 1.0 if name == "basis" else 4.0
    for _ in range(2):
        assert model.predict_one(x) == pytest.approx(expected, abs=0.1)
        assert 0.05 < model.predict_dist_one(x).sigma < 0.2
        model.learn_one(x, expected)
    assert name != "textbook" or model.prior == NormalGamma(0, 0.001, 1, 0.01)

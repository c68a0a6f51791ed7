import datetime as dt

import numpy as np
import pyarrow as pa
import pytest
from helpers import fitted, frame, predicted, prequential, read_arrow, ripple, rmse, row

from streamlwr import (
    BasisRegression,
    BayesianLWR,
    KnownNoise,
    LogNormalNoise,
    NormalGamma,
    PolynomialBasis,
    RadialBasis,
)
from streamlwr.saving import container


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
    y = ripple(X) + rng.normal(0, 0.1, 3000) + 50 * (t >= 1499)  # Saved as a regime begins
    model = fitted(X[:1500], y[:1500], t=t[:1500], **options)
    model.save(tmp_path / "model.arrow")
    loaded = BayesianLWR.load(tmp_path / "model.arrow")
    assert loaded._get_params() == model._get_params()
    ours, theirs = (prequential(m, X[1500:], y[1500:], t[1500:]) for m in (model, loaded))
    assert np.array_equal(ours, theirs, equal_nan=True)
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
@pytest.mark.parametrize("prior", [LogNormalNoise(0, 4, -1, 1), NormalGamma(1, 0.3, 1, 1)])
def test_basis_regression_round_trip(rng, tmp_path, basis, prior):
    model, path = BasisRegression(basis, prior), tmp_path / "model"
    for a in rng.random(20):
        model.learn_one({"a": a}, 3 * a)
    model.save(path)
    if not hasattr(basis, "names"):
        with pytest.raises(ValueError, match="custom basis"):
            BasisRegression.load(path)
    loaded = BasisRegression.load(path, None if hasattr(basis, "names") else basis)
    for each in (model, loaded):
        each.learn_one({"a": 4}, 1)
    assert loaded.predict_one({"a": 3}) == model.predict_one({"a": 3})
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
    [("shape.nodes", f) for f in ("left", "right", "parent", "bucket", "axis", "size")]
    + [("store.header", "doubted"), ("shape.places", ...), ("shape.roots", ...)],
)
def test_wild_links_under_a_good_checksum_are_refused(rng, tmp_path, name, field):
    contents = fitted(rng.random(200), rng.random(200)).contents()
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


def without_shape(model):
    header, parts = model.contents()
    return BayesianLWR.from_contents(
        container.Contents(header, [part for part in parts if not part[0].startswith("shape.")])
    )


@pytest.mark.parametrize("max_points", [None, 400, 1])
@pytest.mark.parametrize("degree", [1, 2])
def test_the_tree_is_rebuilt_if_its_shape_is_absent(rng, max_points, degree):
    X, queries = rng.random((5000, 2)), rng.random((20, 2))
    options = {"degree": degree, "max_points": max_points, "half_life": 3000, "tolerance": 0}
    model = fitted(X, ripple(X), bandwidth=0.2, **options)
    again = without_shape(model)
    assert again.n_learned == 5000
    assert predicted(again, queries) == pytest.approx(predicted(model, queries), abs=1e-9)
    again.learn_many(frame(X), ripple(X))
    assert without_shape(again).n_learned == 10_000


def test_the_self_tuning_model_needs_no_shape_either(rng):
    X, queries = rng.random((3000, 2)), rng.random((200, 2))
    model = fitted(X, ripple(X) + rng.normal(0, 0.1, 3000), max_points=1000)
    errors = [rmse(predicted(m, queries), ripple(queries)) for m in (without_shape(model), model)]
    assert errors[0] < 1.2 * errors[1]


def test_plain_pyarrow_reads_the_rows(rng, tmp_path):
    X, w = rng.random((100, 2)), rng.uniform(1, 2, 100)
    model = BayesianLWR(bandwidth=1.0)
    for i in range(100):
        model.learn_one(row(X[i]), i, w[i], t=10.0 * i if i % 2 else None)
    model.save(tmp_path / "model")
    parts = {part["part"]: part for part in read_arrow(tmp_path / "model").to_pylist()}
    values = np.reshape(parts["rows.values"]["floats"], parts["rows.values"]["shape"])
    assert np.array_equal(values, np.column_stack([np.arange(100), X]))
    assert parts["rows.weights"]["floats"] == w.tolist()
    assert parts["rows.times"]["floats"][:4] == [None, 10.0, None, 30.0]
    assert parts["rows.arrivals"]["integers"] == list(range(1, 101))
    assert not any(part["bytes"] for part in parts.values())


def test_what_others_add_is_ignored(rng):
    model = fitted(rng.random(50), rng.random(50))
    header, parts = model.contents()
    more = container.Contents(header | {"job": 1}, [("labels", pa.table({"y": [1]})), *parts])
    loaded = BayesianLWR.from_contents(container.from_bytes(container.to_bytes(more), model.KIND))
    assert predicted(loaded, [0.5]) == predicted(model, [0.5])


def test_a_part_of_a_newer_version_is_refused(rng):
    header, parts = fitted(rng.random(50), rng.random(50)).contents()
    header["versions"]["history"] += 1
    with pytest.raises(ValueError, match=r"newer streamlwr.*its history"):
        BayesianLWR.from_contents(container.Contents(header, parts))


@pytest.mark.parametrize(
    "name", ["state.regimes.tally", "state.history.clock", "state.regimes.low"]
)
def test_a_state_of_the_wrong_shape_is_refused(rng, name):
    header, parts = fitted(rng.random(50), rng.random(50)).contents()
    parts = [(key, np.repeat(array, 1 + (key == name), axis=0)) for key, array in parts]
    with pytest.raises(ValueError, match="damaged"):
        BayesianLWR.from_contents(container.Contents(header, parts))

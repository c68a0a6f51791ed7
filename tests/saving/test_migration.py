"""Files that version 0.1.0 saved, and the answers that it gave. Never remake them."""

import json

import numpy as np
import pytest
from helpers import DATA, stored

from streamlwr import BasisRegression, BayesianLWR, NormalGamma
from streamlwr.adapters import Fleet
from streamlwr.saving import container, migrations

FIXTURES = DATA / "format-1"
ANSWERS = json.loads((FIXTURES / "answers.json").read_text())
SCORED = [name for name, facts in ANSWERS.items() if "rmse" in facts]
EXACT = [name for name in ANSWERS if name.startswith(("textbook", "basis"))]


def load(name):
    kind = {"basis": BasisRegression, "fleet": Fleet}.get(name, BayesianLWR)
    return kind.load(FIXTURES / f"{name}.arrow")


def saved_again(model, tmp_path):
    model.save(tmp_path / "again")
    return type(model).load(tmp_path / "again")


@pytest.mark.parametrize("name", ["self-tuning", "textbook", "basis", "fleet"])
def test_a_model_goes_on_learning(name, tmp_path):
    """Trained on y = 2a + (3 if mode is "on"), with noise of sd 0.1."""
    for model in (load(name), saved_again(load(name), tmp_path)):
        model = model["north"] if name == "fleet" else model
        x, expected = {"a": 0.5, "mode": "on"}, 1.0 if name == "basis" else 4.0
        for _ in range(2):
            assert model.predict_one(x) == pytest.approx(expected, abs=0.1)
            assert 0.05 < model.predict_dist_one(x).sigma < 0.2
            model.learn_one(x, expected)
        assert name != "textbook" or model.prior == NormalGamma(0, 0.001, 1, 0.01)


@pytest.mark.parametrize("name", EXACT)
def test_the_textbook_and_basis_models_answer_as_they_did(name, tmp_path):
    for model in (load(name), saved_again(load(name), tmp_path)):
        for x, mu, sigma in ANSWERS[name]["answers"]:
            future = model.predict_dist_one(x)
            assert (future.mu, future.sigma) == pytest.approx((mu, sigma), rel=1e-9)


@pytest.mark.parametrize("name", SCORED)
def test_no_row_or_cell_is_lost(name):
    header, parts = container.read(FIXTURES / f"{name}.arrow", "BayesianLWR")
    _, new = migrations.local_model(header, old := dict(parts))
    counts = [old["tree.nodes"]["count"][root] if root >= 0 else 0 for root in old["tree.roots"]]
    assert [len(new["rows.values"]), new["cells.counts"].sum()] == counts
    assert len(new["held.values"]) == ANSWERS[name]["distrusted"]
    assert np.isnan(new["rows.times"]).all() != bool(old["tree.header"]["by_time"][0])
    model = load(name)
    assert model.n_learned + model.n_distrusted == sum(
        ANSWERS[name][count] for count in ("learned", "distrusted")
    )
    assert len(stored(model, "rows.values")) + stored(model, "cells.counts").sum() == (
        sum(counts) + len(new["held.values"])
    )


@pytest.mark.parametrize("name", [name for name in SCORED if name not in EXACT])
def test_the_self_tuning_model_is_as_accurate_and_as_well_calibrated(name, rng):
    """The recorded scores came from 400 other queries, which the margins allow for."""
    model, facts, errors, covered = load(name), ANSWERS[name], [], []
    for a, b in rng.random((5000, 2)):
        x = {"a": a, "b": b}
        if "mode" in model.features:
            x |= {"mode": str(rng.choice(["on", "off", "idle"])), "spare": rng.normal()}
        truth = np.sin(4 * a) * np.cos(3 * b) + (x.get("mode") == "on")
        future = model.predict_dist_one(x)
        errors.append(future.mu - truth)
        covered.append(truth + rng.normal(0, 0.1) in future.interval(0.9))
    assert np.sqrt(np.mean(np.square(errors))) < 1.15 * facts["rmse"]
    assert abs(np.mean(covered) - 0.9) < abs(facts["coverage"] - 0.9) + 0.03

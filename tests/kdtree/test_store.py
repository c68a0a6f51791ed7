import copy
import pickle
import tempfile
from pathlib import Path

import numpy as np
import oracle
import pytest
from helpers import SEED, depth, fitted, frame, predicted, ripple, rmse, row
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from streamlwr import BayesianLWR, NormalGamma
from streamlwr.kdtree import capacity

PRIOR = NormalGamma(0.0, 0.1, 2.0, 1.0)


class StoreMachine(RuleBasedStateMachine):
    """A kernel that covers everything sees folded rows exactly, so the oracle always applies."""

    @initialize(
        degree=st.sampled_from([1, 2]),
        half_life=st.sampled_from([None, 40, 900]),
        max_points=st.sampled_from([None, 1, 50, 700]),
        seed=st.integers(0, 99),
    )
    def start(self, degree, half_life, max_points, seed):
        shared = {
            "degree": degree,
            "half_life": half_life,
            "max_points": max_points,
            "prior": PRIOR,
        }
        self.widths = {1.5: "gaussian", 1e9: "uniform"}
        self.models = [
            BayesianLWR(h, kernel=k, tolerance=0, **shared) for h, k in self.widths.items()
        ]
        self.tuned = BayesianLWR(degree=degree, half_life=half_life, max_points=max_points)
        self.rng, self.X, self.y, self.w = (
            np.random.default_rng(100 * SEED + seed),
            np.zeros((0, 1)),
            [],
            [],
        )

    @rule(n=st.sampled_from([1, 31, 200, 2600]), kind=st.sampled_from(["random", "rising", "tied"]))
    def learn(self, n, kind):
        X = self.rng.normal(size=(n, self.X.shape[1]))
        if kind == "rising":
            X[:, 0] = (len(self.y) + np.arange(n)) / 2000 + 0.0001
        self.add(X.round() + 0.5 if kind == "tied" else X)

    @rule()
    def add_feature(self):
        if self.X.shape[1] < 4:
            X = self.rng.normal(size=(1, self.X.shape[1] + 1))
            self.X = np.column_stack([self.X, np.full(len(self.X), X[0, -1])])
            self.add(X)

    def add(self, X):
        y, w = (
            np.sin(X).sum(axis=1) + self.rng.normal(size=len(X)),
            self.rng.uniform(0.5, 2, len(X)),
        )
        for model in (*self.models, self.tuned):
            model.learn_many(frame(X), y, w)
        self.X, self.y, self.w = np.vstack([self.X, X]), np.append(self.y, y), np.append(self.w, w)

    @rule()
    def save_and_load(self):
        def again(model):
            with tempfile.TemporaryDirectory() as folder:
                model.save(Path(folder, "model"))
                return BayesianLWR.load(Path(folder, "model"))

        self.models, self.tuned = [again(model) for model in self.models], again(self.tuned)

    @invariant()
    def agrees_with_the_oracle(self):
        if not len(self.y):
            return
        query, most = self.rng.normal(size=self.X.shape[1]), self.tuned.max_points or np.inf
        w = self.w * 0.5 ** (np.arange(len(self.y))[::-1] / (self.tuned.half_life or np.inf))
        for model in self.models:
            assert len(capacity.raw_rows(model._engine.tree)) <= most
            if model.kernel == "uniform" or len(self.y) <= most:
                options = {"kernel": model.kernel, "degree": model.degree}
                expected = oracle.local(self.X, self.y, w, query, PRIOR, model.bandwidth, **options)
                oracle.assert_matches(model.posterior(row(query)), expected)
        assert np.isfinite(self.tuned.posterior(row(query)).future.sigma)


TestStoreMachine = StoreMachine.TestCase
TestStoreMachine.settings = settings(
    max_examples=40, stateful_step_count=12, derandomize=True, deadline=None, database=None
)


@pytest.mark.parametrize("options", [{}, {"bandwidth": 1.0}])
@pytest.mark.parametrize("kind", ["copies", "next float", "rising", "zigzag"])
def test_awkward_orders_keep_the_tree_shallow(kind, options):
    n = 1_000_000 if kind == "rising" and options else 200_000
    x = {
        "copies": np.full(n, 3.0),
        "next float": np.resize([1.0, np.nextafter(1.0, 2)], n),
        "rising": np.arange(n),
        "zigzag": np.arange(n) * np.resize([1, -1], n),
    }[kind]
    model = fitted(x, np.resize([4.0, 4.0, 6.0, 6.0], n), **options)
    assert depth(model) <= 2 * np.log2(n / 16)
    query = {"a": x[-9]}
    assert model.predict_one(query) == pytest.approx(5, abs=1.01)
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert twin.predict_one(query) == model.predict_one(query)


@pytest.mark.parametrize("options", [{}, {"bandwidth": 0.05}])
@pytest.mark.parametrize("later", ["elsewhere", "moving"])
def test_a_region_seen_only_at_the_start_is_remembered(rng, later, options):
    X = rng.random((800_000, 2))
    X[20_000:, 0] += 2 if later == "elsewhere" else np.linspace(2, 40, 780_000)
    y = ripple(X) + rng.normal(0, 0.1, len(X))
    model = fitted(X[:400_000], y[:400_000], max_points=20_000, **options)
    halfway = model._raw_memory_usage
    model.learn_many(frame(X[400_000:]), y[400_000:])
    kept, queries = capacity.raw_rows(model._engine.tree), rng.random((500, 2))
    assert len(kept) <= 20_000 and kept[:, 1].min() > 1
    assert model._raw_memory_usage < 1.1 * halfway
    assert rmse(predicted(model, queries), ripple(queries)) < 0.05


def test_folded_rows_go_on_sharpening_the_answer(rng):
    """The tuning wanders, so the errors are pooled over moments on either side of row 300,000."""
    X, stops = rng.random((360_000, 3)), range(240_000, 360_001, 5000)
    y, queries = ripple(X) + rng.normal(0, 0.1, len(X)), rng.random((len(stops), 200, 3))

    def pooled_error(max_points):
        model, errors = BayesianLWR(max_points=max_points), []
        for start, stop, asked in zip((0, *stops), stops, queries):
            model.learn_many(frame(X[start:stop]), y[start:stop])
            errors.append(predicted(model, asked) - ripple(asked))
        return rmse(errors, 0)

    folded, whole = pooled_error(10_000), pooled_error(None)
    assert folded < 1.5 * whole


@pytest.mark.parametrize("max_points", [200, 1000, 5000])
def test_intervals_widen_as_an_old_region_coarsens(rng, max_points):
    covered = []
    for X in rng.random((4, 150_000, 2)):
        X[5000:, 0] += np.linspace(2, 40, 145_000)
        y = ripple(X) + rng.normal(0, 0.1, len(X))
        model = fitted(X, y, max_points=max_points)
        bands = [model.predict_one(row(x), with_interval=True) for x in X[:1000]]
        covered += [target in band for target, band in zip(y, bands)]
    assert np.mean(covered) > 0.9


def test_new_features_fold_a_full_store_down_to_its_budget(rng, monkeypatch):
    monkeypatch.setattr(capacity, "MEMORY_BUDGET", 2e6)
    X = rng.random((30_000, 2))
    model = fitted(X, ripple(X))
    wide = rng.random((300, 14))
    model.learn_many(frame(wide), ripple(wide))
    assert len(pickle.dumps(model)) < 2.2e6
    assert rmse(predicted(model, X[:200]), ripple(X[:200])) < 0.1


@pytest.mark.parametrize("metric", [np.nan, np.inf, -1.0])
def test_cells_are_merged_though_their_priorities_are_not_finite(rng, metric):
    X = rng.random((6000, 2))
    model = fitted(X[:10], ripple(X[:10]), bandwidth=1.0, max_points=50)
    model._engine.tree.metric[:] = metric
    model.learn_many(frame(X[10:]), ripple(X[10:]))
    parts = dict(BayesianLWR.from_contents(model.contents()).contents().arrays)
    assert len(parts["cells.counts"]) == 64
    assert len(parts["rows.values"]) + parts["cells.counts"].sum() == len(X)


@pytest.mark.parametrize(("memory", "kept"), [(np.nan, 300), (-1.0, 1 + 299 % 31)])
def test_no_leaf_is_emptied_by_an_age_limit_that_is_negative_or_not_finite(rng, memory, kept):
    model = BayesianLWR(bandwidth=1.0)
    model._engine.tree.header["memory"] = memory
    model.learn_many(frame(rng.random(300)), rng.random(300))
    assert len(capacity.raw_rows(copy.deepcopy(model)._engine.tree)) == kept


def test_a_fresh_model_takes_kilobytes():
    model = BayesianLWR()
    assert model._raw_memory_usage < 100_000 and len(pickle.dumps(model)) < 40_000

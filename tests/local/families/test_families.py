"""Counts, pass or fail, and positive targets."""

import copy
import pickle

import numpy as np
import pyarrow as pa
import pytest
from helpers import fitted, frame, lagged, predicted, prequential, row, streams, wandering
from scipy import special, stats

from streamlwr import Action, BayesianLWR, Bernoulli, Monitor, NegativeBinomial
from streamlwr.inputs.frames import batch_of

FAMILIES = ["count", "binary", "positive"]
each_family = pytest.mark.parametrize("family", FAMILIES)


def drawn(rng, family, link, shape=3.0):
    """Targets, and the log loss of the distribution that each came from."""
    mean = np.exp(link)
    law = {
        "count": stats.nbinom(shape, shape / (shape + mean)),
        "binary": stats.bernoulli(special.expit(2 * link)),
        "positive": stats.gamma(shape, scale=mean / shape),
    }[family]
    y = law.rvs(random_state=rng).astype(float)
    return y, -(law.logpdf(y) if family == "positive" else law.logpmf(y))


def answers(model, X, y):
    batch = batch_of(frame(X), y, None, None)
    return model.prequential(batch, np.arange(len(y)), Action.PREDICT, 0.9)


@each_family
@pytest.mark.parametrize(
    ("truth", "allowed"),
    [(lambda a, b, _: 0.6 * a - 0.4 * b, 0.025), (lambda a, b, _: np.sin(1.5 * a + b), 0.06)],
    ids=["linear", "wavy"],
)
def test_the_log_loss_is_near_the_truths_and_the_intervals_hold(rng, family, truth, allowed):
    X = rng.normal(size=(5000, 3))
    y, least = drawn(rng, family, truth(*X.T))
    found = answers(fitted(X[:3000], y[:3000], family=family), X[3000:], y[3000:])
    assert -0.01 < np.mean(found.log_loss - least[3000:]) < allowed
    coverage = np.mean((found.lower <= y[3000:]) & (y[3000:] <= found.upper))
    assert 0.87 < coverage < (0.93 if family == "positive" else 1.01)


@pytest.mark.parametrize("shape", [0.5, 3.0, 1e6])
def test_overdispersion_is_learned(shape):
    futures = []
    for rng in streams(3):
        X = rng.normal(size=(4000, 2))
        y, _ = drawn(rng, "count", 1 + 0.5 * X[:, 0], shape)
        futures.append(fitted(X, y, family="count").predict_dist_one(row([0, 0])))
    assert all(isinstance(future, NegativeBinomial) for future in futures)
    dispersion, of_zero = np.median([(each.dispersion, each(0)) for each in futures], axis=0)
    assert dispersion == pytest.approx(1 / shape, rel=0.3, abs=0.04)
    assert of_zero == pytest.approx((1 + np.e / shape) ** -shape, abs=0.05)


def test_counts_with_a_long_tail_get_intervals_that_hold(rng):
    misses = []
    for X in rng.normal(size=(5, 3000, 2)):
        y = np.exp(4 + 0.5 * X[:, 0] + 0.2 * rng.standard_t(3, 3000).clip(-10, 10)).round()
        model = fitted(X[:2000], y[:2000], family="count")
        found = answers(model, X[2000:], y[2000:])
        misses.append([y[2000:] < found.lower, y[2000:] > found.upper])
    assert np.mean(misses, axis=(0, 2)) == pytest.approx([0.05, 0.05], abs=0.025)
    future, counts = model.predict_dist_one(row([-2, 0])), np.arange(10_000)
    chances = future(counts)
    assert not isinstance(future, NegativeBinomial) and future(0.5) == 0
    assert chances.cumsum() == pytest.approx(future.cdf(counts))
    assert chances @ counts == pytest.approx(future.mu, rel=0.01)
    assert future.mode == chances.argmax()
    assert future.quantile(0.3) == np.searchsorted(chances.cumsum(), 0.3)


@each_family
def test_slopes_are_in_the_targets_units(family):
    ratios = []
    for rng in streams(4):
        X = rng.normal(size=(4000, 3))
        model = fitted(X, drawn(rng, family, 0.5 * X[:, 0] - 1)[0], family=family)
        chances, means = special.expit(X[:200, 0] - 2), np.exp(0.5 * X[:200, 0] - 1)
        slopes = chances * (1 - chances) if family == "binary" else 0.5 * means
        ratios.append([model.posterior(row(x)).gradient["a"].mu for x in X[:200]] / slopes)
    assert np.median(ratios) == pytest.approx(1, abs=0.2)


@each_family
def test_late_labels_teach_a_lag(rng, family):
    X, t = rng.normal(size=(3000, 1)), np.arange(3000.0)
    y, least = drawn(rng, family, 2 * lagged(X[:, 0], 3, 3))
    excess = []
    for memory in (None, 0):
        model = BayesianLWR(family=family, memory=memory)
        found = prequential(model, X, y, t, delay=20, observe=True)
        assert np.mean(((found.lower <= y) & (y <= found.upper))[1500:]) > 0.86
        excess.append(np.mean((found.log_loss - least)[1500:]))
    assert excess[0] < excess[1] / 2


@each_family
def test_a_rate_that_wanders_is_followed(rng, family):
    X = rng.normal(size=(3000, 1))
    y, least = drawn(rng, family, 0.3 * X[:, 0] + wandering(rng, 3000, 0.999))
    found = prequential(BayesianLWR(family=family), X, y)
    assert np.mean((found.log_loss - least)[500:]) < 0.12


@each_family
def test_single_calls_batches_and_copies_agree(rng, family, tmp_path):
    X, t = rng.normal(size=(400, 2)), np.arange(400.0)
    y, _ = drawn(rng, family, X[:, 0])
    X[rng.random(X.shape) < 0.05] = np.nan
    whole = prequential(BayesianLWR(family=family), X, y, t, delay=5, observe=True)
    model, path = BayesianLWR(family=family), tmp_path / "model.arrow"
    copies = {
        0: lambda: model.save(path) or BayesianLWR.load(path),
        150: lambda: model.save(path) or BayesianLWR.load(path),
        220: lambda: pickle.loads(pickle.dumps(model)),
        290: lambda: copy.deepcopy(model),
    }
    for i in range(400):
        model = copies[i]() if i in copies else model
        future = model.predict_dist_one(row(X[i]), t[i])
        assert future.mu == whole.mu[i]
        assert tuple(future.interval(0.9)) == pytest.approx((whole.lower[i], whole.upper[i]))
        assert -future.log_pdf(y[i]) == pytest.approx(whole.log_loss[i])
        model.observe(row(X[i]), t[i])
        if i >= 5:
            model.learn_one(row(X[i - 5]), y[i - 5], t=t[i - 5])
    many = np.tile(X, (3, 1))  # Enough for threads
    assert np.array_equal(predicted(model, many)[-400:], [model.predict_one(row(x)) for x in X])


@each_family
def test_plans_and_explanations_leave_the_model_as_it_was(rng, family):
    X, t = rng.normal(size=(700, 2)), np.arange(700.0)
    y, _ = drawn(rng, family, 2 * lagged(X[:, 0], 1, 2))
    model = fitted(X[:600], y[:600], t=t[:600], family=family)
    twin, before = copy.deepcopy(model), model.contents().arrays
    planned = predicted(model, X[600:], t[600:])
    why = model.explain(row([3, 0]))
    assert why.prediction == model.predict_one(row([3, 0])) and next(iter(why.parts)) == "a"
    assert all(a[1].tobytes() == b[1].tobytes() for a, b in zip(before, model.contents().arrays))
    found = prequential(twin, X[600:], y[600:], t[600:], observe=True, labelled=False)
    assert planned == pytest.approx(found.mu)


@each_family
def test_categories_gaps_and_new_features_count(rng, family):
    line, load = rng.choice(["east", "west"], 3000), rng.normal(size=3000)
    y, _ = drawn(rng, family, 0.8 * (line == "west") + 0.5 * load)
    load[rng.random(3000) < 0.2] = np.nan
    model = BayesianLWR(family=family)
    model.learn_many(pa.table({"line": line[:200]}), y[:200])
    model.learn_many(pa.table({"line": line, "load": load})[200:], y[200:])
    for x, link in [({"line": "east", "load": -1}, -0.5), ({"line": "west", "load": 0.5}, 1.05)]:
        mean = special.expit(2 * link) if family == "binary" else np.exp(link)
        assert model.predict_one(x) == pytest.approx(mean, rel=0.25)
        assert model.posterior(x).future.mu == model.predict_one(x)


@pytest.mark.parametrize(
    ("family", "outside"),
    [("count", [-1.0, 2.5, 1e16]), ("binary", [2, 0.5, -1.0]), ("positive", [0.0, -3])],
)
def test_a_target_outside_the_family_is_refused_by_name(family, outside):
    model = BayesianLWR(family=family)
    for y in outside:
        with pytest.raises(ValueError, match=f'the target y is .*family="{family}"'):
            model.learn_one({"a": 1.0}, y)
        with pytest.raises(ValueError, match=f'row 1: the target y is .*family="{family}"'):
            model.learn_many(frame([1.0, 2.0]), [1.0, y])
    assert (model.n_learned, model.features) == (0, ())


@each_family
def test_far_from_the_data_the_mean_is_in_doubt(rng, family):
    X = rng.normal(size=(2000, 1))
    model = fitted(X, drawn(rng, family, 0.5 * X[:, 0])[0], family=family)
    near, far = (model.posterior(row([a])).mean for a in (0, -20))
    assert far.sigma / far.mu > 5 * near.sigma / near.mu


@pytest.mark.parametrize("family", ["count", "positive"])
def test_a_monitor_learns_new_inputs_during_a_fault(family):
    """It takes the fault off their targets, which then lie outside the family."""
    rows, events = np.arange(1200), []
    for rng in streams(3):
        X = rng.normal(size=(1200, 1))
        y, _ = drawn(rng, family, 0.7 * X[:, 0] + 1.5 * (rows >= 1000))
        monitor = Monitor(BayesianLWR(family=family), normal_until=800)
        monitor.learn_many(frame(X + 20 * (rows >= 1100)[:, None]), y)
        events.append(len(monitor.events))
        assert monitor.n_learned > 800
    assert np.median(events) >= 1
    with pytest.raises(ValueError, match=r"row 1: .*family"):
        monitor.learn_many(frame(X[:2]), [1.0, -1.0])


@each_family
def test_several_trials_can_be_pending(rng, family):
    X = rng.normal(size=(30, 1))
    model = fitted(X, drawn(rng, family, X[:, 0])[0], family=family)
    assert len({x["a"] for x in model.suggest({"a": (-2, 2)}, "min", seed=0, n=3)}) == 3


def test_a_search_for_the_least_count_keeps_away_from_the_most():
    """Large counts have the widest doubt, but no room to be least."""
    later = []
    for rng in streams(4):
        model = BayesianLWR(family="count")
        for trial in range(20):
            x = model.suggest({"a": (0, 1)}, "min", seed=rng)
            model.learn_one(x, drawn(rng, "count", np.full(2, 12 * (x["a"] - 0.3) ** 2))[0][0])
            later += [x["a"]] * (trial >= 8)
    assert np.mean(np.array(later) > 0.8) < 0.25


def test_counts_are_shown_as_they_were_given():
    model = fitted(np.arange(40.0), np.arange(40) // 10, family="count")
    assert (model.regimes[0].low, model.regimes[0].high) == (0, 3)
    assert model.debug_one(row([0])).splitlines()[-1].split() == ["0", "4"]


@pytest.mark.parametrize("family", ["count", "positive"])
def test_the_first_means_keep_near_the_targets_so_far(family):
    for rng in streams(6):
        X, t = rng.normal(size=(60, 3)), np.arange(60.0)
        y, _ = drawn(rng, family, 0.7 * X[:, 0])
        found = prequential(BayesianLWR(family=family), X, y, t, delay=5, observe=True)
        assert found.mu[6:].max() < 5 * (y.max() + 1)


def test_parameters_that_do_not_suit_a_family_are_refused():
    with pytest.raises(ValueError, match="count, binary, positive, not 'poisson'"):
        BayesianLWR(family="poisson")
    with pytest.raises(ValueError, match="takes no bandwidth"):
        BayesianLWR(family="count", bandwidth=1.0)


@pytest.mark.parametrize("family", ["count", "binary"])
def test_what_has_never_happened_is_unlikely_but_possible(rng, family):
    model = fitted(rng.normal(size=(500, 2)), np.zeros(500, bool), family=family)
    assert 1e-5 < model.predict_dist_one(row([0, 0]))(1) < 0.01


def test_classes_that_a_feature_separates_are_told_apart(rng):
    X = rng.normal(size=(1500, 2))
    model = fitted(X[:500], X[:500, 0] > 0, family="binary")
    assert isinstance(model.predict_dist_one(row([0, 0])), Bernoulli)
    assert answers(model, X[500:], X[500:, 0] > 0).log_loss.mean() < 0.1


@pytest.mark.parametrize("family", ["count", "positive"])
@pytest.mark.parametrize("glitch", [65535.0, 1e6])
def test_a_wild_target_does_no_lasting_harm(rng, family, glitch):
    X = rng.normal(size=(3000, 2))
    y, least = drawn(rng, family, 1 + np.sin(1.5 * X[:, 0] + X[:, 1]))
    y[1000:1003] = glitch
    found = prequential(BayesianLWR(family=family), X, y)
    assert np.mean((found.log_loss - least)[2000:]) < 0.1

"""The self-tuning model's posterior, where rows are few, far off, sorted, skewed or bounded."""

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, frame, predicted, prequential, ripple, rmse, row, streams

from streamlwr import BayesianLWR, KnownNoise, LogNormalNoise, NormalGamma


def surface(rng, features):
    """A random smooth function, and its slope along the first feature."""
    waves, phases = rng.normal(0, 4, (features, 40)), rng.uniform(0, 2 * np.pi, 40)
    return (
        lambda X: np.cos(X @ waves + phases).sum(axis=1) / 20**0.5,
        lambda X: -np.sin(X @ waves + phases) @ waves[0] / 20**0.5,
    )


def coverages(model, Q, height, slope, noise):
    for query, value, steepness in zip(Q, height(Q), slope(Q)):
        post = model.posterior(row(query))
        truths = (post.mean, value), (post.gradient["a"], steepness), (post.noise, noise)
        yield [truth in belief.interval(0.9) for belief, truth in truths]


@pytest.mark.parametrize("n", [10, 30, 100, 300])
def test_intervals_hold_from_few_rows(rng, n):
    covered = []
    for features in (1, 2) * 30:
        (height, slope), X = surface(rng, features), rng.random((n, features))
        model = fitted(X, height(X) + rng.normal(0, 0.1, n))
        covered += coverages(model, rng.random((20, features)), height, slope, 0.1)
    assert (np.mean(covered, axis=0) >= [0.8, 0.75, 0.7]).all() and np.mean(covered) < 0.98


@pytest.mark.parametrize("span", [(0.4, 0.6), (1, 1.3), (1.9, 2.1)], ids=["gap", "beyond", "far"])
def test_intervals_hold_where_there_are_no_rows(rng, span):
    covered = []
    for features in (1, 2) * 30:
        (height, slope), X = surface(rng, features), rng.random((200, features))
        X[:, 0] = 0.7 * X[:, 0] + 0.3 * (X[:, 0] > 0.5)
        Q = np.column_stack([rng.uniform(*span, 10), rng.random((10, features - 1))])
        covered += coverages(fitted(X, height(X) + rng.normal(0, 0.1, 200)), Q, height, slope, 0.1)
    assert (np.mean(covered, axis=0) >= [0.8, 0.75, 0.7]).all()


def two_clusters(rng, n):
    x = rng.random(n) + 2 * rng.integers(0, 2, n)
    return fitted(x, np.sin(4 * x) + rng.normal(0, 0.05, n), degree=2)


@pytest.mark.parametrize("n", [300, 20_000])
def test_everything_widens_in_a_gap_and_support_goes(rng, n):
    model = two_clusters(rng, n)
    inside, gap, far = (model.posterior({"a": a}) for a in (0.4, 1.5, 9))
    assert gap.mean.sigma > 10 * inside.mean.sigma
    assert gap.gradient["a"].sigma > 2 * inside.gradient["a"].sigma
    assert gap.prob_optimum({"a": (1.3, 1.7)}, "max", seed=0) < 0.6
    assert 0.02 < far.prob_gradient_within({"a": 1}, 1, seed=0) < 0.98
    assert inside.support > 10 and gap.support < 0.1 * inside.support and far.support < 0.01


@pytest.mark.parametrize("n", [300, 20_000])
def test_the_noise_in_a_gap_is_that_of_the_rows(n):
    noises = [two_clusters(rng, n).posterior({"a": 1.5}).noise.quantile(0.5) for rng in streams(3)]
    assert np.mean(noises) == pytest.approx(0.05, rel=0.4)


@pytest.mark.parametrize("n", [300, 20_000])
def test_an_optimum_among_the_rows_is_nearly_certain(n):
    posts = [two_clusters(rng, n).posterior({"a": 0.4}) for rng in streams(5)]
    assert np.median([post.prob_optimum({"a": (0.2, 0.6)}, "max", seed=0) for post in posts]) > 0.9


@pytest.mark.parametrize(("n", "noise"), [(1000, 0.3), (3000, 0.3), (20_000, 1.0)])
def test_slopes_are_covered_where_noise_hides_the_curvature(rng, n, noise):
    covered = []
    for _ in range(3):
        X, Q = rng.random((n, 2)), rng.random((150, 2))
        model = fitted(X, ripple(X) + rng.normal(0, noise, n))
        slopes = (ripple(Q + 1e-6 * np.eye(2)[0]) - ripple(Q)) / 1e-6
        beliefs = (model.posterior(row(query)).gradient["a"] for query in Q)
        covered += [slope in belief.interval(0.9) for slope, belief in zip(slopes, beliefs)]
    assert 0.8 < np.mean(covered) < 0.99


def test_the_median_holds_under_skewed_noise(rng):
    x, noise = rng.random(6000), rng.lognormal(size=6000)
    model = fitted(x, x + noise)
    medians = [model.predict_dist_one({"a": a}).quantile(0.5) - a for a in rng.random(100)]
    assert np.mean(noise < np.mean(medians)) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("a", [0.1, 0.9, 1.5, 40.0])
def test_with_one_bound_the_mean_is_that_of_the_draws(rng, a):
    x = rng.random(2000)
    model = fitted(x, np.maximum(10 * (0.5 - x) + rng.normal(size=2000), 0))
    future = model.predict_dist_one({"a": a})
    assert future.mu < 10 and future.low == 0 and future.mu == model.predict_one({"a": a})
    assert future.sample(200_000, seed=0).mean() == pytest.approx(
        future.mu, abs=0.01 * future.sigma
    )


def test_what_was_never_tried_is_unknown(rng):
    x, noise = rng.random(1000), rng.normal(0, 0.02, 1000)
    valve = fitted(np.column_stack([x, np.full(1000, 50)]), 2 * x + noise)
    usual, nudged, doubled = (
        valve.predict_dist_one(row([0.5, b])).sigma for b in (50, 50 + 1e-9, 100)
    )
    assert nudged == pytest.approx(usual) and doubled > (2 * x).std()
    twins = fitted(np.column_stack([x, 1 - x]), x + noise)
    assert twins.predict_dist_one(row([0.8, 0.8])).sigma > 0.7 * x.std()
    pairs = BayesianLWR()
    for k in rng.integers(0, 3, 600):
        pairs.learn_one(
            {"a": "ny"[int(k == 1)], "b": "ny"[int(k == 2)]}, (k > 0) + rng.normal(0, 0.05)
        )
    tried, untried = (pairs.posterior({"a": "y", "b": b}).mean for b in "ny")
    assert 2 in untried.interval(0.9) and untried.sigma > 10 * tried.sigma


@pytest.mark.parametrize("n", [100, 1500])
def test_the_surface_is_smooth_and_has_the_slopes_that_it_claims(rng, n):
    X = rng.random((n, 2))
    model, line = fitted(X, ripple(X) + rng.normal(0, 0.03, n)), np.linspace(0.1, 0.9, 1601)
    Q = np.column_stack([line, np.full(len(line), 0.2)])
    heights, middle = predicted(model, Q), model.posterior(row(Q[800]))
    assert np.abs(np.diff(heights - ripple(Q))).max() < 0.5 * middle.mean.sigma
    slopes = [model.posterior(row(query)).gradient["a"].mu for query in Q[40:-40:40]]
    assert rmse(slopes, (heights[80::40] - heights[:-80:40]) / 0.04) < 0.1 * np.std(slopes)


@pytest.mark.parametrize("order", ["by a", "nested loops", "by the target"])
def test_row_order_matters_little(rng, order):
    X, Q = np.mgrid[0:1:32j, 0:1:32j].reshape(2, -1).T, rng.random((400, 2))
    X = X if order == "nested loops" else rng.random(X.shape)
    y, shuffled = ripple(X) + rng.normal(0, 0.1, len(X)), rng.permutation(len(X))
    rows = np.argsort(y if order == "by the target" else X[:, 0], kind="stable")
    errors = [rmse(predicted(fitted(X[at], y[at]), Q), ripple(Q)) for at in (rows, shuffled)]
    assert errors[0] < 2 * errors[1]


def test_a_slow_sweep_teaches_as_much_as_shuffled_rows(rng):
    """Hiding the newest rows of a sweep makes errors persist, which must not keep them hidden."""
    line = np.linspace(0, 1, 200)
    for _ in range(12):
        x = rng.random(1000)
        y, order = np.sin(6 * x) + np.sin(19 * x) / 2 + rng.normal(0, 0.08, 1000), x.argsort()
        shuffled, swept = (
            rmse(predicted(model, line), np.sin(6 * line) + np.sin(19 * line) / 2)
            for model in (fitted(x, y), fitted(x[order], y[order]))
        )
        assert swept < 2 * shuffled


def test_a_running_total_is_not_taken_for_a_sorted_table(rng):
    shares = []
    for x, steps in rng.random((8, 2, 2000)):
        y = np.cumsum(steps)
        shares.append(rmse(prequential(BayesianLWR(), x, y).mu[500:], y[500:]) / y.std())
    assert np.mean(shares) < 0.05


def test_one_sided_quantiles_hold_under_skew(rng):
    future, forecasts = rng.lognormal(size=20_000), []
    for x in rng.random((4, 6000)):
        model = fitted(x, 3 * x + rng.lognormal(size=6000))
        forecasts += [(a, model.predict_dist_one({"a": a})) for a in rng.random(60)]
    for p, low, high in ((0.05, 0.02, 0.085), (0.95, 0.925, 0.975), (0.99, 0.98, 0.998)):
        assert low < np.mean([3 * a + future <= d.quantile(p) for a, d in forecasts]) < high


@pytest.mark.parametrize("sign", [1, -1])
def test_a_limit_at_which_targets_pile_up_is_found(rng, sign):
    cloud = rng.random(2500)
    rain = np.where(cloud > 0.8, rng.gamma(2, 5, 2500), 0.0)
    run = prequential(BayesianLWR(), cloud, sign * rain)
    assert (sign * np.array([run.mu, run.lower, run.upper])[:, 200:]).min() >= 0
    assert np.mean(((run.lower <= sign * rain) & (sign * rain <= run.upper))[rain > 0]) > 0.8
    assert abs(run.mu.sum()) == pytest.approx(rain.sum(), rel=0.15)


def test_given_bounds_hold_from_the_start_and_far_away(rng):
    model, x = BayesianLWR(bounds=(0, 10)), rng.random(300)
    run = prequential(model, x, 1 + 8 * x + rng.normal(0, 0.3, 300))
    assert run.lower.min() >= 0 and run.upper.max() <= 10
    post = model.posterior({"a": 5})
    assert post.mean.quantile(0.999) <= 10 and post.future.interval(0.9).width > 2
    assert post.mean.sample(20_000, seed=0).mean() == pytest.approx(post.future.mu, abs=0.1)


def test_a_dead_sensor_is_filled_from_the_others(rng):
    Z = rng.normal(size=(3400, 2))
    X = np.column_stack([*(Z[:, 0] + rng.normal(0, 0.1, (3, len(Z)))), Z[:, 1]])
    y = 5 * X[:, 0] - 3 * X[:, 1] + np.sin(2 * X[:, 3]) + rng.normal(0, 0.1, len(Z))
    whole, rest = fitted(X[:3000], y[:3000]), fitted(X[:3000, 1:], y[:3000])
    X[:, 0] = np.nan
    answers = whole.predict_many(frame(X[3000:]), with_interval=True).to_pandas()
    assert rmse(answers["prediction"], y[3000:]) < 1.2 * rmse(
        predicted(rest, X[3000:, 1:]), y[3000:]
    )
    assert np.mean(
        (answers["lower"] <= y[3000:]) & (y[3000:] <= answers["upper"])
    ) == pytest.approx(0.95, abs=0.04)


@pytest.mark.parametrize(
    "prior",
    [
        KnownNoise({"a": 3}, {"a": 1e-3}, 0.25),
        NormalGamma({"a": 3}, {"a": 250}, 20, 5),
        LogNormalNoise({"a": 3}, {"a": 1e-3}, np.log(0.25), 0.2),
    ],
)
def test_a_prior_counts_while_rows_are_few(prior):
    assert BayesianLWR(prior=prior).posterior({"a": 0.1}).gradient["a"].mu == pytest.approx(3)
    slopes = []
    for rng in streams(5):
        x = rng.uniform(0, 0.2, 5)
        model = fitted(x, 3 * x + rng.normal(0, 0.5, 5), prior=prior)
        post = model.posterior({"a": 0.1})
        slopes.append(post.gradient["a"].mu)
        assert post.noise.quantile(0.5) == pytest.approx(0.5, rel=0.3)
        assert post.future.sigma > 0.4
        x = rng.random(2000)
        model.learn_many(frame(x), -x + rng.normal(0, 0.5, 2000))
        assert predicted(model, [0.2, 0.8]) == pytest.approx([-0.2, -0.8], abs=0.25)
    assert rmse(slopes, 3) < 1


def test_a_frame_of_intervals_keeps_a_pandas_index(rng):
    X = pd.DataFrame({"a": rng.random(50)}, index=np.arange(50)[::-1])
    model = fitted(X["a"], 2 * X["a"] + rng.normal(0, 0.1, 50), confidence_level=0.8)
    answers, x = model.predict_many(X, with_interval=True), {"a": X["a"][7]}
    band = model.predict_one(x, with_interval=True)
    assert answers.loc[7].tolist() == pytest.approx([model.predict_one(x), band.lower, band.upper])

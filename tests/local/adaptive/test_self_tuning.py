import numpy as np
import pytest
from helpers import (
    fitted,
    frame,
    predicted,
    prequential,
    ripple,
    rmse,
    row,
    streams,
    wandering,
)

from streamlwr import BayesianLWR


def mean_coverage(model, queries, truth):
    bands = [model.posterior(row(query)).mean.interval(0.9) for query in queries]
    return np.mean([value in band for value, band in zip(truth, bands)]), [b.width for b in bands]


def test_a_long_noisy_stream_keeps_improving(rng):
    errors, shares = [], []
    for X in rng.random((4, 500_000, 2)):
        model, queries = fitted(X, ripple(X) + rng.normal(size=len(X))), rng.random((600, 2))
        covered, widths = mean_coverage(model, queries, ripple(queries))
        assert np.median(widths) < 0.25
        errors.append(rmse(predicted(model, queries), ripple(queries)))
        shares.append(covered)
    assert np.mean(errors) <= 0.035 and np.mean(shares) >= 0.8


def test_sharp_features():
    def cross(X):
        a, b = X.T**2
        return np.max([np.exp(-10 * a), np.exp(-50 * b), 1.25 * np.exp(-5 * (a + b))], axis=0)

    grid, errors = np.mgrid[-1:1:41j, -1:1:41j].reshape(2, -1).T, []
    for rng in streams(25):
        X = rng.uniform(-1, 1, (500, 2))
        model = fitted(X, cross(X) + rng.normal(0, 0.1, 500))
        errors.append(rmse(predicted(model, grid), cross(grid)) ** 2 / cross(grid).var())
    assert np.median(errors) <= 0.04


@pytest.mark.parametrize("max_points", [None, 500])
def test_the_last_few_of_many_features_can_matter_most(rng, max_points):
    X = rng.random((3400, 60))
    y = np.sin(5 * X[:, -1]) * X[:, -2] + 0.1 * X[:, :-2].sum(axis=1)
    model = fitted(X[:3000], y[:3000] + rng.normal(0, 0.1, 3000), max_points=max_points)
    terms = np.column_stack([np.ones(3400), X])
    line = terms[3000:] @ np.linalg.lstsq(terms[:3000], y[:3000])[0]
    assert np.std(predicted(model, X[3000:]) - y[3000:]) < 0.5 * np.std(line - y[3000:])


def test_irrelevant_features_are_learned_away(rng):
    X = rng.random((6000, 10))
    model = fitted(X[:5000], ripple(X[:5000]) + rng.normal(0, 0.1, 5000))
    assert rmse(predicted(model, X[5000:]), ripple(X[5000:])) < 0.05


@pytest.mark.parametrize(("n", "noise"), [(300, 0.1), (3000, 0.3), (3000, 0.01), (20_000, 1.0)])
def test_intervals_for_the_mean_are_calibrated(n, noise):
    covered = []
    for rng in streams(12):  # One trial's coverage has an sd of about 0.06.
        X, queries = rng.random((n, 2)), rng.random((80, 2))
        model = fitted(X, ripple(X) + rng.normal(0, noise, n))
        covered.append(mean_coverage(model, queries, ripple(queries))[0])
    assert 0.83 <= np.mean(covered) <= 0.97


def surprises(rng, kind, delay, n=8000):
    X = rng.random((n, 2))
    noise = {
        "normal": rng.normal(size=n),
        "heavy": rng.standard_t(3, n),
        "uneven": rng.normal(size=n) * (0.1 + 2 * X[:, 0]),
        "wandering": wandering(rng, n) + 0.2 * rng.normal(size=n),
    }[kind]
    t = None if delay is None else np.cumsum(rng.exponential(60, n))
    return prequential(BayesianLWR(), X, 3 * ripple(X) + noise, t, delay or 0).surprise[100:]


@pytest.mark.parametrize("delay", [None, 0, 24])
@pytest.mark.parametrize("kind", ["normal", "heavy", "uneven", "wandering"])
def test_intervals_cover_what_they_claim(kind, delay):
    surprise = np.concatenate([surprises(rng, kind, delay) for rng in streams(3)])
    slack = 2 if delay else 1
    if (kind, delay) == ("wandering", None):
        # A known limit: these errors have lighter tails than any Student-t, so only 90% can hold.
        assert 0.4 < np.mean(surprise > 0.5) < 0.5
        assert np.mean(surprise > 0.1) == pytest.approx(0.9, abs=0.02)
        return
    for level, margin in ((0.5, 0.03), (0.9, 0.02), (0.99, 0.008)):
        assert np.mean(surprise > 1 - level) == pytest.approx(level, abs=slack * margin)


def test_widths_follow_the_local_noise(rng):
    found = []
    for x in rng.random((12, 6000)):
        model = fitted(x, x + rng.normal(size=6000) * np.where(x < 0.5, 0.1, 1.0))
        for offset in np.linspace(-0.15, 0.15, 7):
            around = [model.posterior({"a": at + offset}) for at in (0.2, 0.8)]
            found.append([(post.future.sigma, post.noise.mu) for post in around])
    assert np.median(found, axis=0) == pytest.approx(np.array([[0.1, 0.1], [1, 1]]), rel=0.15)


def test_widths_grow_away_from_the_data(rng):
    x = rng.random(3000) + 4 * rng.integers(0, 2, 3000)
    model = fitted(x, np.sin(3 * x) + rng.normal(0, 0.05, 3000))
    inside, between, beyond, far = (
        model.predict_dist_one({"a": a}).sigma for a in (0.5, 2.5, 9, 99)
    )
    assert min(between, beyond) > 4 * inside
    assert far / beyond == pytest.approx(2, abs=0.25)  # The variance grows as the distance's log.


@pytest.mark.parametrize("n", [2000, 40_000])
def test_a_slope_that_flips_is_followed(rng, n):
    sign, errors, slopes = np.where(np.arange(n + 300) < n, 1, -1), [], []
    for X in rng.random((4, n + 300, 2)):
        model = fitted(X, 3 * sign * X[:, 0] + X[:, 1] + rng.normal(0, 0.1, len(X)))
        queries, gradient = rng.random((200, 2)), model.posterior(row([0.5, 0.5])).gradient
        errors.append(rmse(predicted(model, queries), queries @ [-3, 1]))
        slopes.append((gradient["a"].mu, gradient["b"].mu))
    assert np.mean(errors) < 0.15
    assert np.abs(np.subtract(slopes, (-3, 1))).mean(axis=0).max() < 0.4


def test_a_surface_that_changes_is_followed(rng):
    X, queries = rng.random((7000, 2)), rng.random((300, 2))
    y = np.where(np.arange(7000) < 5000, ripple(X), ripple(X[:, ::-1]))
    model = fitted(X, y + rng.normal(0, 0.1, 7000))
    assert rmse(predicted(model, queries), ripple(queries[:, ::-1])) < 0.1


def test_what_if_queries_describe_the_relation_and_not_the_last_row(rng):
    x = 2 * wandering(rng, 6000, 0.99)
    model = fitted(x, 2 * x + wandering(rng, 6000), t=np.arange(6000))
    queries = np.linspace(-3, 3, 25)
    assert rmse(predicted(model, queries), 2 * queries) < 1.0
    assert np.median(
        [model.posterior({"a": a}).gradient["a"].mu for a in queries]
    ) == pytest.approx(2, abs=0.5)


def test_the_clock_helps_and_fades(rng):
    ratios, t = [], 60.0 * np.arange(4000)
    for X in rng.random((12, 4000, 1)):
        y, model = 2 * X[:, 0] + wandering(rng, 4000), BayesianLWR()
        timed, untimed = prequential(model, X, y, t), prequential(BayesianLWR(), X, y)
        ratios.append(rmse(timed.mu[100:], y[100:]) / rmse(untimed.mu[100:], y[100:]))
    assert np.mean(ratios) < 0.6
    x = {"a": 0.5}
    sigmas = [model.predict_dist_one(x, t[-1] + 60 * gap).sigma for gap in (1, 8, 64, 10_080)]
    assert sigmas == sorted(sigmas) and sigmas[-1] > 3 * sigmas[0]
    assert model.predict_dist_one(x, t[-1] - 1) == model.predict_dist_one(x)


def test_a_row_without_a_time_leaves_the_clock_alone(rng):
    model = fitted(rng.random(500), wandering(rng, 500), t=np.arange(500))
    before = model._engine.state.parts[0].dynamics.labels.ring.copy()
    model.learn_one({"a": 0.5}, 0.3)
    assert np.array_equal(model._engine.state.parts[0].dynamics.labels.ring, before)


def test_results_do_not_depend_on_what_was_predicted(rng):
    X, t = rng.random((700, 3)), np.arange(700.0)
    y, asked, silent = ripple(X) + rng.normal(0, 0.1, 700), BayesianLWR(), BayesianLWR()
    for i, x in enumerate(map(row, X)):
        asked.predict_one(x if i % 3 else row(X[i - 1]), t[i] if i % 2 else None)
        asked.learn_one(x, y[i], t=t[i])
        silent.learn_one(x, y[i], t=t[i])
    assert np.array_equal(predicted(asked, X, 700), predicted(silent, X, 700))


def test_threads_predict_what_one_row_at_a_time_does(rng):
    X = rng.random((3000, 3))
    model = fitted(X, ripple(X))
    assert predicted(model, X).tolist() == [model.predict_one(x) for x in frame(X).to_pylist()]


def test_the_posterior_agrees_with_the_prediction(rng):
    X = rng.random((800, 2))
    model, x = fitted(X, ripple(X) + rng.normal(0, 0.1, 800), t=np.arange(800)), row([0.3, 0.4])
    posterior = model.posterior(x, 800)
    assert posterior.future == model.predict_dist_one(x, 800)
    assert posterior.mean.mu == posterior.coefficients.mu[0] == model.predict_one(x, 800)
    assert posterior.coefficients["intercept"].sigma == pytest.approx(posterior.mean.sigma)
    assert 1 < posterior.support < 800 and posterior.mean.sigma < posterior.future.sigma
    assert all(word in model.debug_one(x) for word in ("scale", "slope", "support", "nearest"))


@pytest.mark.parametrize("degree", [0, 2])
def test_other_degrees(rng, degree):
    X, queries = rng.random((4000, 2)), rng.random((200, 2))
    model = fitted(X, ripple(X) + rng.normal(0, 0.1, 4000), degree=degree)
    assert rmse(predicted(model, queries), ripple(queries)) < 0.05
    assert len(model.posterior(row([0.5, 0.5])).coefficients.names) == (6 if degree else 1)


def test_all_of_many_slopes_are_followed_as_they_drift(rng):
    X, slopes = rng.normal(size=(3000, 48)), np.cumsum(rng.normal(0, 0.003, (3000, 48)), axis=0)
    y = (X * (slopes + rng.normal(0, 0.3, 48))).sum(axis=1) + rng.normal(0, 0.1, 3000)
    assert rmse(prequential(BayesianLWR(), X, y).mu[2000:], y[2000:]) < 0.33


def test_a_setting_that_a_file_could_not_hold_is_refused():
    with pytest.raises(ValueError, match="confidence_level"):
        BayesianLWR().mutate({"confidence_level": 90})
    with pytest.raises(TypeError, match=r"half_life must be a number or a datetime\.timedelta"):
        BayesianLWR(half_life=np.timedelta64(1, "h"))

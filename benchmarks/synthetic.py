"""Accuracy and calibration where the truth is known. Name benchmarks to run only those."""

import sys

import numpy as np
from common import frame, run_chosen, trained
from protocols import arrivals, play, rmse
from scipy.signal import lfilter

from streamlwr import BayesianLWR
from streamlwr.inputs.frames import batch_of


def ripple(X):
    return np.sin(4 * X[:, 0]) * np.cos(3 * X[:, 1])


def error(model, X, truth):
    return np.sqrt(np.mean((model.predict_many(frame(X)).to_numpy() - truth) ** 2))


def calibration():
    """sin(4a)cos(3b): the error against the truth, and 90% intervals of the mean and a slope"""
    for rows, noise in ((300, 0.1), (3000, 0.0), (3000, 0.3), (20_000, 1.0), (500_000, 1.0)):
        results = []
        for rng in map(np.random.default_rng, range(200, 204)):
            X, Q = rng.random((rows, 2)), rng.random((250, 2))
            model = trained(X, ripple(X) + rng.normal(0, noise, rows))
            slopes = 4 * np.cos(4 * Q[:, 0]) * np.cos(3 * Q[:, 1])
            for x, value, slope in zip(frame(Q).to_pylist(), ripple(Q), slopes):
                posterior = model.posterior(x)
                band, sloped = posterior.mean.interval(0.9), posterior.gradient["x0"].interval(0.9)
                results.append(
                    ((posterior.mean.mu - value) ** 2, value in band, slope in sloped, band.width)
                )
        squared, mean, slope, _ = np.mean(results, axis=0)
        print(
            f"  {rows:,} rows, noise {noise}: RMSE {squared**0.5:.4f}; mean covered {mean:.0%},",
            f"median width {np.median(results, axis=0)[3]:.3f}; slope covered {slope:.0%}",
            flush=True,
        )


def cross():
    """LWPR's cross function, 500 rows with noise 0.1: normalised MSE over 51 seeds"""

    def height(X):
        a, b = X.T**2
        return np.max([np.exp(-10 * a), np.exp(-50 * b), 1.25 * np.exp(-5 * (a + b))], axis=0)

    grid, errors = np.mgrid[-1:1:41j, -1:1:41j].reshape(2, -1).T, []
    for rng in map(np.random.default_rng, range(200, 251)):
        X = rng.uniform(-1, 1, (500, 2))
        model = trained(X, height(X) + rng.normal(0, 0.1, 500))
        errors.append(error(model, grid, height(grid)) ** 2 / height(grid).var())
    print("  quartiles", np.quantile(errors, [0.25, 0.5, 0.75]).round(4))


def change():
    """RMSE against the truth 100, 500, 2,000 and 4,000 rows after a sudden change, noise 0.1"""
    for name, before, after in (
        ("a slope flips", lambda X: X @ [3, 1], lambda X: X @ [-3, 1]),
        ("a new surface", ripple, lambda X: ripple(X[:, ::-1])),
    ):
        for rows in (2000, 40_000):
            rng, errors = np.random.default_rng(200), []
            X, Q = rng.random((rows, 2)), rng.random((500, 2))
            model = trained(X, before(X) + rng.normal(0, 0.1, rows))
            for more in np.diff([0, 100, 500, 2000, 4000]):
                X = rng.random((more, 2))
                model.learn_many(frame(X), after(X) + rng.normal(0, 0.1, more))
                errors.append(f"{error(model, Q, after(Q)):.2f}")
            print(f"  {name} after {rows:,} rows:", *errors)


def folding():
    """RMSE after 800,000 rows with noise 0.1, with max_points=20,000 and with no row folded"""
    for name, shift in (("a region seen throughout", 0), ("one seen for the first 20,000", 2)):
        errors = []
        for rng in map(np.random.default_rng, range(200, 204)):
            X, Q = rng.random((800_000, 2)), rng.random((1000, 2))
            X[20_000:, 0] += shift
            y = ripple(X) + rng.normal(0, 0.1, len(X))
            models = (trained(X, y, max_points=most) for most in (20_000, None))
            errors.append([error(model, Q, ripple(Q)) for model in models])
        print(f"  {name}: mean", np.mean(errors, 0).round(4), "worst", np.max(errors, 0).round(4))


def many_tags():
    """Two inputs with dead times of 15 and 5 rows, among idle tags; a late label for 1 row in 12"""
    for rng in map(np.random.default_rng, range(200, 204)):
        X = lfilter([0.2], [1, -0.98], rng.normal(size=(12_000, 150)), axis=0)
        slow = lfilter([0.1], [1, -0.9], X[:, :2], axis=0)
        y = 2 * np.roll(slow[:, 0], 15) - np.roll(slow[:, 1], 5) + rng.normal(0, 0.1, len(X))
        (due, first), errors = arrivals("sparse", len(y)), []
        for tags in (2, 20, 150):
            model, log = BayesianLWR(), batch_of(frame(X[:, :tags]), y, None, np.arange(len(y)))
            errors.append(rmse(play(log, due, model).mu, y, first))
        shares, dead_time = model.importance(), model.response("x0").dead_time
        print(
            f"  RMSE with 18 and 148 over that with none: {errors[1] / errors[0]:.2f},",
            f"{errors[2] / errors[0]:.2f}; their importance {shares['x0'] + shares['x1']:.2f};",
            f"dead time {dead_time:.0f}",
        )


if __name__ == "__main__":
    run_chosen([calibration, cross, change, folding, many_tags], sys.argv[1:])

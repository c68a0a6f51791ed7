"""`suggest` and the posterior, beside an exact Gaussian process. Name benchmarks to run only those.

The process is scikit-learn's, with a Matérn 5/2 kernel and a fitted length for each feature.
"""

import sys
import warnings

import numpy as np
from common import frame, run_chosen, seconds, trained
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from streamlwr import BayesianLWR

SEEDS, CANDIDATES = 4, 480
# Hartmann's functions, as in Dixon and Szegő (1978): the steepness and the centre of four wells
HARTMANN = {
    3: (
        [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
        [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
    ),
    6: (
        [
            [10, 3, 17, 3.5, 1.7, 8],
            [0.05, 10, 17, 0.1, 8, 14],
            [3, 3.5, 1.7, 10, 17, 8],
            [17, 8, 0.05, 10, 0.1, 14],
        ],
        [
            [1312, 1696, 5569, 124, 8283, 5886],
            [2329, 4135, 8307, 3736, 1004, 9991],
            [2348, 1451, 3522, 2883, 3047, 6650],
            [4047, 8828, 8732, 5743, 1091, 381],
        ],
    ),
}


def hartmann(X):
    steepness, centres = map(np.array, HARTMANN[X.shape[1]])
    return -np.exp(-(steepness * (X[:, None] - 1e-4 * centres) ** 2).sum(axis=-1)) @ [
        1,
        1.2,
        3,
        3.2,
    ]


def branin(X):
    u, v = (15 * X - [5, 0]).T
    valley = v - 5.1 * (u / (2 * np.pi)) ** 2 + 5 * u / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(u) + 10


def process(X, y, Q):
    """The mean response at Q, and its standard deviation."""
    kernel = ConstantKernel() * Matern(np.full(X.shape[1], 0.5), (0.01, 100), 2.5) + WhiteKernel(
        0.01
    )
    with warnings.catch_warnings(action="ignore"):
        fit = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y)
    mu, sd = fit.predict(Q, return_std=True)
    return mu, np.sqrt(np.maximum(sd**2 - fit.kernel_.k2.noise_level * np.var(y), 0))


def next_by_process(X, y, rng):
    """The lowest bound of two sd, among as many candidates as ours: half anywhere, half nearby."""
    anywhere = rng.random((CANDIDATES // 2, X.shape[1]))
    if len(y) <= 2 * X.shape[1] + 1:
        return anywhere[0]
    spreads = rng.choice([0.15, 0.04, 0.01], (len(anywhere), 1))
    Q = np.vstack([anywhere, np.clip(rng.normal(X[np.argmin(y)], spreads), 0, 1)])
    mu, sd = process(X, y, Q)
    return Q[np.argmin(mu - 2 * sd)]


def search():
    """The best trial's regret over random search's, with noise of 1% of the function's spread"""
    for name, f, d, best, trials in (
        ("Branin", branin, 2, 0.397887, 40),
        ("Hartmann-3", hartmann, 3, -3.86278, 50),
        ("Hartmann-6", hartmann, 6, -3.32237, 80),
    ):
        sample = f(np.random.default_rng(0).random((200 * trials, d)))
        chance, regrets = sample.reshape(200, -1).min(axis=1).mean() - best, {True: [], False: []}
        for is_ours, seed in np.ndindex(2, SEEDS):
            rng, model, X, y = np.random.default_rng(seed), BayesianLWR(), np.zeros((0, d)), []
            for _ in range(trials):
                if is_ours:
                    x = list(model.suggest(dict.fromkeys(range(d), (0, 1)), "min", rng).values())
                X = np.vstack([X, x if is_ours else next_by_process(X, y, rng)])
                y.append(f(X[-1:])[0] + rng.normal(0, 0.01 * sample.std()))
                model.learn_one(dict(enumerate(X[-1])), y[-1])
            regrets[bool(is_ours)].append((f(X).min() - best) / chance)
        ours, theirs = np.mean(regrets[True]), np.mean(regrets[False])
        print(
            f"  {name}, {trials} trials: {ours:.3f}, against the process's {theirs:.3f}", flush=True
        )


def honesty():
    """Random smooth surfaces in 1 to 3 features: RMSE over the process's, and 90% coverage"""
    places = {"": (0, 1), ", in a gap": (0.4, 0.6), ", beyond": (1, 1.5)}
    for rows, place in (
        (10, ""),
        (30, ""),
        (100, ""),
        (300, ""),
        (200, ", in a gap"),
        (200, ", beyond"),
    ):
        rng, results = np.random.default_rng(0), []
        for d in (1, 2, 3) * 6:
            waves, phases = rng.normal(0, 5 / d**0.5, (d, 40)), rng.uniform(0, 7, 40)
            X, Q = rng.random((rows, d)), rng.random((30, d))
            X[:, 0] = 0.7 * X[:, 0] + 0.3 * (X[:, 0] > 0.5) if place else X[:, 0]
            Q[:, 0] = rng.uniform(*places[place], len(Q))
            y, truth = (np.cos(P @ waves + phases).sum(axis=1) / 20**0.5 for P in (X, Q))
            slopes, y = (
                -np.sin(Q @ waves + phases) @ waves[0] / 20**0.5,
                y + rng.normal(0, 0.1, rows),
            )
            posts = list(map(trained(X, y).posterior, frame(Q).to_pylist()))
            mu, sd = process(X, y, Q)
            errors = [p.mean.mu for p in posts] - truth
            results.append((
                np.log(np.linalg.norm(errors) / np.linalg.norm(mu - truth)),
                np.mean([v in p.mean.interval(0.9) for p, v in zip(posts, truth)]),
                np.mean([v in p.gradient["x0"].interval(0.9) for p, v in zip(posts, slopes)]),
                np.mean(np.abs(mu - truth) <= 1.645 * sd),
            ))  # fmt: skip
        ratio, mean, slope, theirs = np.mean(results, axis=0)
        covered = f"mean {mean:.0%}, slope {slope:.0%}; the process's mean {theirs:.0%}"
        print(f"  {rows} rows{place}: RMSE {np.exp(ratio):.2f}; {covered}", flush=True)


def cost():
    """The time of one suggestion, with 2 features"""
    for rows in (100, 1000):
        rng = np.random.default_rng(0)
        y = branin(X := rng.random((rows, 2))) + rng.normal(size=rows)
        model, region = trained(X, y), {"x0": (0, 1), "x1": (0, 1)}
        ours = np.median([seconds(model.suggest, region, "min") for _ in range(9)])
        theirs = seconds(next_by_process, X, y, rng)
        print(f"  {rows} rows: {1e3 * ours:.1f} ms, {theirs / ours:.0f}x as fast")


if __name__ == "__main__":
    run_chosen([search, honesty, cost], sys.argv[1:])

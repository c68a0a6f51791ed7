"""`suggest`, `advise` and the posterior, beside Optuna's TPE and an exact Gaussian process.

The process is scikit-learn's, with a Matérn 5/2 kernel and a fitted length for each feature. Name
benchmarks to run only those.
"""

import sys
import warnings
from time import process_time

import numpy as np
import optuna
from common import frame, run_chosen, seconds, trained
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from streamlwr import BayesianLWR, Limit

SEEDS, CANDIDATES = 5, 480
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
    """The lowest bound of two sd, among more candidates than ours: half anywhere, half nearby."""
    anywhere = rng.random((CANDIDATES // 2, X.shape[1]))
    if len(y) < X.shape[1] + 4:
        return anywhere[0]
    spreads = rng.choice([0.15, 0.04, 0.01], (len(anywhere), 1))
    Q = np.vstack([anywhere, np.clip(rng.normal(X[np.argmin(y)], spreads), 0, 1)])
    mu, sd = process(X, y, Q)
    return Q[np.argmin(mu - 2 * sd)]


# A searcher runs rounds of n trials in d features. `run` gives a result, or None for a failure.
def ours(run, d, rounds, n, rng):
    model, failed = BayesianLWR(), []
    for _ in range(rounds):
        for x in model.suggest(dict.fromkeys(range(d), (0, 1)), "min", rng, n, failed=failed):
            y = run(list(x.values()))
            failed.append(x) if y is None else model.learn_one(x, y)


def new_study(rng):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        sampler = optuna.samplers.TPESampler(
            seed=int(rng.integers(2**31)), multivariate=True, constant_liar=True
        )
    return optuna.create_study(sampler=sampler)


def unit_cube(d):
    return {f"x{c}": optuna.distributions.FloatDistribution(0, 1) for c in range(d)}


def tpe(run, d, rounds, n, rng):
    """A failure counts as the worst result, which steers it away as a failed state would not."""
    study = new_study(rng)
    for _ in range(rounds):
        for trial in [study.ask(unit_cube(d)) for _ in range(n)]:
            y = run([trial.params[name] for name in unit_cube(d)])
            study.tell(trial, np.inf if y is None else y)


def gaussian_process(run, d, rounds, n, rng):
    """A pending trial counts as the mean result so far, and a failure as the worst."""
    X, y = np.zeros((0, d)), []
    for _ in range(rounds):
        real = [value for value in y if value is not None] or [0.0]
        told = [max(real) if value is None else value for value in y]
        for _ in range(n):
            X = np.vstack([X, next_by_process(X, np.array(told), rng)])
            told.append(np.mean(real))
        y += map(run, X[-n:])


def problems(rng):
    """Name, function, features, least value, rounds, trials in each, and noise."""
    floor, few = rng.uniform(0.2, 0.8, 10), rng.permutation(12)[:2]

    def valley(X):
        return (np.cumsum(X - floor, axis=1) ** 2).sum(axis=1)

    def failing(X):
        return np.where(X[:, 1] > 0.75, np.nan, ((X - floor[:3] / 2 - 0.25) ** 2).sum(axis=1))

    yield "Branin", branin, 2, 0.397887, 40, 1, 0.01
    yield "Hartmann-3", hartmann, 3, -3.86278, 50, 1, 0.01
    yield "Hartmann-3, in batches of 6", hartmann, 3, -3.86278, 8, 6, 0.01
    yield "Hartmann-6", hartmann, 6, -3.32237, 80, 1, 0.01
    yield "Hartmann-6, noise of 30%", hartmann, 6, -3.32237, 80, 1, 0.3
    yield "A valley in 10 features", valley, 10, 0, 60, 1, 0
    yield "Branin among 12 features", lambda X: branin(X[:, few]), 12, 0.397887, 50, 1, 0.01
    yield "A bowl, a quarter of which fails", failing, 3, 0, 40, 1, 0.01


def regret(searcher, f, d, least, rounds, n, noise, rng):
    """Of the best trial, over random search's; and the number of failures."""
    sample, values = f(rng.random((200 * rounds * n, d))), []
    sd = noise * np.nanstd(sample)

    def run(x):
        values.append(f(np.array([x]))[0])
        return None if np.isnan(values[-1]) else values[-1] + rng.normal(0, sd)

    searcher(run, d, rounds, n, rng)
    chance = np.median(np.nanmin(sample.reshape(200, -1), axis=1))
    return (np.nanmin(values) - least) / (chance - least), np.isnan(values).sum()


def search(searchers=(ours, tpe, gaussian_process)):
    """The best trial's regret over random search's: the median of the runs, and the worst"""
    for runs in zip(*(problems(np.random.default_rng(seed)) for seed in range(SEEDS))):
        print(f"  {runs[0][0]}")
        for searcher in searchers:
            ratios, failures = np.transpose(
                [
                    regret(searcher, *p[1:], np.random.default_rng([k, 1]))
                    for k, p in enumerate(runs)
                ]
            )
            failed = f", {failures.mean():.1f} failures" * bool(failures.any())
            figures = f"{np.median(ratios):.3f} ({ratios.max():.2f}){failed}"
            print(f"    {searcher.__name__}: {figures}", flush=True)


def advice():
    """The most output while waste stays under 1 with probability 0.95: true risk, and output"""
    for rows in (30, 100, 1000):
        risks, shares, rng = [], [], np.random.default_rng(0)
        for weights in rng.uniform(0.8, 1.5, (30, 2)):
            X = rng.random((rows, 2))
            output, waste = (
                trained(X, y + rng.normal(0, 0.1, rows)) for y in (X.sum(axis=1), X**2 @ weights)
            )
            x = output.advise(dict.fromkeys(output.features, (0, 1)), "max", [Limit(waste, high=1)])
            x = np.array(list(x.values()))
            risks.append(norm.sf(1, x**2 @ weights, 0.1))
            shares.append(x.sum() / np.sqrt((1 - 0.1 * norm.ppf(0.95)) * np.sum(1 / weights)))
        print(f"  {rows} rows: risk {np.mean(risks):.3f}; {np.mean(shares):.1%} of the safe most")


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
    """The CPU time of one suggestion, and how many times as fast that is as each peer's"""
    for rows, d in ((30, 2), (100, 10), (500, 2), (1000, 2), (10_000, 2)):
        rng = np.random.default_rng(0)
        y = branin((X := rng.random((rows, d)))[:, :2]) + rng.normal(size=rows)
        model, study, cube = trained(X, y), new_study(rng), unit_cube(d)
        study.add_trials(
            optuna.create_trial(params=dict(zip(cube, x)), distributions=cube, value=value)
            for x, value in zip(X, y)
        )
        calls = (model.suggest, dict.fromkeys(cube, (0, 1)), "min"), (study.ask, cube)
        took, theirs = (
            np.median([seconds(*call, clock=process_time) for _ in range(9)]) for call in calls
        )
        line = f"  {rows} rows, {d} features: {1e3 * took:.1f} ms; TPE {theirs / took:.2f}"
        print(
            line,
            f"process {seconds(next_by_process, X, y, rng, clock=process_time) / took:.0f}"
            if rows <= 1000
            else "",
        )


if __name__ == "__main__":
    run_chosen([search, advice, honesty, cost], sys.argv[1:])

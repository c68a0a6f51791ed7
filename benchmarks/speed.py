"""Speed, as ratios within one run. Name benchmarks to run only those."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter

import numpy as np
import scipy
from common import frame, run_chosen, seconds, surface, test_then_train, trained
from river import forest, linear_model, neighbors, preprocessing
from scipy.spatial import cKDTree

from streamlwr import BasisRegression, BayesianLWR, NormalGamma, PolynomialBasis


def in_turns(models, X, y):
    """µs per row. Models take turns on 500 rows, so that a noisy machine slows them all alike."""
    totals = Counter()
    for start in range(0, len(y), 500):
        for name, model in models.items():
            xs, ys = frame(X[start : start + 500]).to_pylist(), y[start : start + 500].tolist()
            totals[name] += seconds(test_then_train, model, xs, ys)
    return {name: 1e6 * total / len(y) for name, total in totals.items()}


def rivals():
    """predict_one + learn_one through dicts, 20,000 rows"""
    for features in (2, 4, 9, 10):
        models = {
            "streamlwr": BayesianLWR(),
            "KNN": preprocessing.StandardScaler() | neighbors.KNNRegressor(),
            "ARF": preprocessing.StandardScaler() | forest.ARFRegressor(seed=0),
        }
        costs = in_turns(models, *surface(20_000, features))
        ours = costs.pop("streamlwr")
        ratios = [f"{cost / ours:.0f}x {name}" for name, cost in costs.items()]
        print(f"  {features} features: {ours:.1f} µs,", ", ".join(ratios), flush=True)


def interfaces():
    """CPU time a row, with 7 features and 20,000 rows, against ARF's predict_one + learn_one"""
    X, y = surface(20_000, 7)
    xs, ys = frame(X).to_pylist(), y.tolist()
    mixed = [x | {"mode": "abc"[i % 3], "x6": x["x6"] if i % 4 else None} for i, x in enumerate(xs)]
    lagging = (y + scipy.signal.lfilter([0, 0, 0, 0.5], [1, -0.9], X[:, 5])).tolist()
    peer = preprocessing.StandardScaler() | forest.ARFRegressor(seed=0)
    plain, banded, gappy, timed, dynamic = (BayesianLWR() for _ in range(5))

    def row(model, x, y, **asked):
        model.predict_one(x, **asked)
        model.learn_one(x, y)

    def clocked(model, x, y, t):
        model.predict_one(x, t)
        model.observe(x, t)
        model.learn_one(x, y, t=t)

    ways = {
        "ARF": lambda i: row(peer, xs[i], ys[i]),
        "predict and learn": lambda i: row(plain, xs[i], ys[i]),
        "with an interval": lambda i: row(banded, xs[i], ys[i], with_interval=True),
        "with a category and gaps": lambda i: row(gappy, mixed[i], ys[i]),
        "with t, rows independent": lambda i: clocked(timed, xs[i], ys[i], i),
        "with t and a lag": lambda i: clocked(dynamic, xs[i], lagging[i], i),
        "posterior": lambda i: plain.posterior(xs[-i]),
    }
    totals = Counter()
    for start, (name, way) in itertools.product(range(0, len(y), 500), ways.items()):
        totals[name] += seconds(list, map(way, range(start, start + 500)), clock=time.process_time)
    for name, total in totals.items():
        print(f"  {name}: {1e6 * total / len(y):.1f} µs, {totals['ARF'] / total:.1f}x", flush=True)


def batches():
    """learn_many and predict_many in CPU time, over the same rows one by one"""
    for rows in (100, 100_000):
        X, y = surface(rows, 4)
        table, single, batched = frame(X), BayesianLWR(), BayesianLWR()
        xs, ys = table.to_pylist(), y.tolist()
        trained(X[:9], y[:9]).predict_many(table[:9])
        for name, one, many in (
            ("learn", map(single.learn_one, xs, ys), (batched.learn_many, table, y)),
            ("predict", map(single.predict_one, xs), (batched.predict_many, table)),
        ):
            each, whole = (seconds(*work, clock=time.process_time) for work in ((list, one), many))
            print(f"  {name}_many, {rows:,} rows: {1e6 * whole / rows:.1f} µs, {whole / each:.2f}")


def cached():
    """predict_one on a million rows, Gaussian kernel, against an exact cKDTree fit, in CPU time"""
    for features, bandwidth, noise in ((2, 0.03, 0.1), (2, 0.03, 0.0), (4, 0.12, 0.1)):
        X, y = surface(1_000_000, features, noise=noise)
        model, tree = trained(X, y, bandwidth=bandwidth), cKDTree(X)

        def exact(query, X=X, y=y, tree=tree, bandwidth=bandwidth):
            near = np.array(tree.query_ball_point(query, 5 * bandwidth, return_sorted=False))
            z = X[near] - query
            design = np.column_stack([np.ones(len(z)), z])
            weighted = design.T * np.exp(-0.5 * (z * z).sum(axis=1) / bandwidth**2)
            return np.linalg.solve(weighted @ design, weighted @ y[near])[0]

        # Each query is timed once, or the processor's cache would answer it.
        queries, truth = surface(3000, features, seed=1)[0], []
        xs = frame(queries).to_pylist()
        ours = seconds(list, map(model.predict_one, xs), clock=time.process_time) / len(xs)
        theirs = seconds(truth.extend, map(exact, queries[:100]), clock=time.process_time) / 100
        means = [model.posterior(x).mean for x in xs[:100]]
        error = np.sqrt(np.mean([((m.mu - t) / m.sigma) ** 2 for m, t in zip(means, truth)]))
        speed = f"{ours * 1e6:.1f} µs, {theirs / ours:.0f}x"
        print(f"  {features} features, noise {noise}: {speed}, error {error:.2f} sd", flush=True)


def basis():
    """BasisRegression's predict_one + learn_one, against River's Bayesian linear model"""
    for features in (4, 10, 50):
        line = PolynomialBasis([f"x{i}" for i in range(features)])
        models = {
            "streamlwr": BasisRegression(line, NormalGamma()),
            "River": linear_model.BayesianLinearRegression(),
        }
        in_turns(models, *surface(10, features))
        ours, theirs = in_turns(models, *surface(10_000, features)).values()
        print(f"  {features} features: {ours:.1f} µs, {theirs / ours:.1f}x", flush=True)


def scaling():
    """The cost per row at a million rows over that at 10,000, with 4 features"""
    for label, rises, options in (
        ("uniform", False, {}),
        ("one feature rising", True, {}),
        ("degree 2", False, {"degree": 2}),
        ("nine rows in ten folded", False, {"max_points": 100_000}),
    ):
        costs, (X, y) = {}, surface(1_005_000, 4)
        if rises:
            X[:, 3] = np.arange(len(y)) / 1e4
        models = {n: trained(X[:n], y[:n], **options) for n in (10_000, 1_000_000)}
        for turn in range(0, 5000, 1000):
            for n, model in models.items():
                part = slice(n + turn, n + turn + 1000)
                costs[n] = costs.get(n, 0) + in_turns({n: model}, X[part], y[part])[n] / 5
        small, large = costs.values()
        print(f"  {label}: {small:.1f} to {large:.1f} µs, {large / small:.2f}x", flush=True)


def stalls():
    """The slowest learn_one in a million, with 4 features"""
    for label in ("uniform", "one feature rising"):
        (X, y), model, times = surface(1_000_000, 4), BayesianLWR(), np.zeros(1_000_000)
        if label != "uniform":
            X[:, 3] = np.arange(len(y))
        for i, (values, target) in enumerate(zip(X, y.tolist())):
            times[i] = seconds(model.learn_one, dict(zip("abcd", values.tolist())), target)
        median, rare, worst = 1e6 * np.quantile(times, [0.5, 0.9999, 1])
        print(
            f"  {label}: median {median:.0f} µs, 99.99% {rare:.0f} µs, slowest {worst / 1e3:.1f} ms"
        )


def cores():
    """predict_many on all cores over one, 100,000 queries with 9 features"""
    X, y = surface(100_000, 9)
    model, queries, every, best = trained(X, y), frame(X), os.sched_getaffinity(0), {}
    for allowed in [{min(every)}, every] * 4:
        os.sched_setaffinity(0, allowed)
        best[len(allowed)] = min(
            best.get(len(allowed), np.inf), seconds(model.predict_many, queries)
        )
    print(f"  {len(every)} cores: {best[1] / best[len(every)]:.2f}x")


def wide():
    """predict_one + learn_one with many features, 3,000 rows"""
    for features in (25, 100):
        models = {
            "streamlwr": BayesianLWR(),
            "ARF": preprocessing.StandardScaler() | forest.ARFRegressor(seed=0),
        }
        ours, theirs = in_turns(models, *surface(3000, features)).values()
        print(f"  {features} features: {ours:.0f} µs, {theirs / ours:.1f}x ARF", flush=True)


def questions():
    """posterior and its questions, with 4 features and degree 2"""
    region = {f"x{i}": (0, 1) for i in range(4)}
    model, xs = trained(*surface(20_000, 4), degree=2), frame(surface(50, 4, 1)[0]).to_pylist()
    print(f"  posterior: {1e3 * np.median([seconds(model.posterior, x) for x in xs]):.2f} ms")
    for name, ask in {
        "slope": lambda posterior: posterior.slope(xs[0]).cdf(0),
        "prob_gradient_within": lambda posterior: posterior.prob_gradient_within(xs[0], 0.5),
        "prob_optimum": lambda posterior: posterior.prob_optimum(region),
    }.items():
        print(f"  {name}: {1e3 * np.median([seconds(ask, model.posterior(x)) for x in xs]):.2f} ms")


def startup():
    """Import and first prediction, in a new process"""
    code = [sys.executable, "-c", "import streamlwr; streamlwr.BayesianLWR().predict_one({})"]
    with tempfile.TemporaryDirectory() as cache:
        times = []
        for _ in range(6):
            began = time.perf_counter()
            subprocess.run(code, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
            times.append(time.perf_counter() - began)
    print(f"  first run {times[0]:.1f} s; later runs {np.median(times[1:]):.2f} s")


if __name__ == "__main__":
    BayesianLWR().predict_one({})
    per_row = [rivals, interfaces, batches, cached, basis, wide, questions]
    run_chosen([*per_row, scaling, stalls, cores, startup], sys.argv[1:])

"""The CPU time of the calls that lead to a decision: `python benchmarks/decisions.py`.

Two stepped inputs act on the target with lags, and the other features are idle.
"""

from time import process_time

import numpy as np
from common import frame, seconds
from scipy.signal import lfilter

from streamlwr import BayesianLWR

SIZES = (1000, 10), (100_000, 10), (5000, 150)  # Rows and features
TURNS, PLAN = 100, 60  # Rows after those
REGION = {"x0": (-1, 1), "x1": (-1, 1)}


def plant(rows, features):
    rng = np.random.default_rng(0)
    X = lfilter([0.2], [1, -0.98], rng.normal(size=(rows, features)), axis=0)
    X[:, :2] = np.transpose([rng.normal(size=rows).repeat(hold)[:rows] for hold in (20, 35)])
    y = lfilter([0, 0, 0, 0.1], [1, -0.9], 2 * X[:, 0] - X[:, 1])
    return X, y + rng.normal(0, 0.1, rows)


def timings(rows, features):
    """In seconds, by call."""
    X, y = plant(rows + TURNS + PLAN, features)
    model, times = BayesianLWR(), np.arange(len(y), dtype=float)
    model.learn_many(frame(X[:rows]), y[:rows], t=times[:rows])
    by_row = {
        "predict_one": model.predict_one,
        "explain": model.explain,
        "explain, since": lambda x, t: model.explain(x, t, since=t - 50),
    }
    found = {name: [] for name in by_row}
    for t, x in enumerate(frame(X[rows:-PLAN]).to_pylist(), rows):
        for name, call in by_row.items():  # A label comes between, so that no answer is cached.
            found[name].append(seconds(call, x, t, clock=process_time))
        model.learn_one(x, y[t], t=t)
    plan, baseline = frame(X[-PLAN:]), model.baseline()
    calls = {
        f"a plan of {PLAN} rows": lambda: model.predict_many(plan, times[-PLAN:]),
        "response": lambda: model.response("x0"),
        "importance": model.importance,
        "baseline": model.baseline,
        f"total of {PLAN} rows": lambda: baseline.total(plan),
        "advise": lambda: model.advise(REGION, "max"),
        "suggest": lambda: model.suggest(REGION, "max", seed=0),
        "suggest, n=6": lambda: model.suggest(REGION, "max", seed=0, n=6),
    }
    for name, call in calls.items():
        found[name] = [seconds(call, clock=process_time) for _ in range(3)]
    return {name: np.median(each) for name, each in found.items()}


if __name__ == "__main__":
    columns = [timings(*size) for size in SIZES]
    print(f"{'Median ms':20}", *(f"{f'{rows} x {features}':>12}" for rows, features in SIZES))
    for name in columns[0]:
        print(f"{name:20}", *(f"{1e3 * column[name]:12.3g}" for column in columns))

"""The made-up streams behind the self-tuning models in tests/data/format-N. Never change one.

A model was saved after the first `saved` rows of its stream, and the tests play it the rest. The
draws are `RandomState`'s, which are the same in every version of NumPy.
"""

import datetime as dt
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.signal import lfilter

SPANS = {"first": 20, "next": 300}
LATER = sum(SPANS.values())


@dataclass
class Stream:
    features: dict
    targets: np.ndarray
    step: float | None = 60.0  # Seconds between rows
    delay: int = 0  # Rows until a label comes
    every: int = 1  # Rows between labels
    wrong_times: dict = field(default_factory=dict)
    parameters: dict = field(default_factory=dict)

    @property
    def saved(self):
        return len(self.targets) - LATER

    def x(self, i):
        return {name: values[i] for name, values in self.features.items()}

    def t(self, i):
        return self.step and self.wrong_times.get(i, 1.7e9 + self.step * i)

    def play(self, model, rows):
        """The forecast for each row, made before the model is given it."""
        forecasts = []
        for i in rows:
            forecasts.append(model.predict_dist_one(self.x(i), self.t(i)))
            if self.delay:
                model.observe(self.x(i), self.t(i))
            if (due := i - self.delay) >= 0 and due % self.every == 0:
                model.learn_one(self.x(due), self.targets[due], t=self.t(due))
        return forecasts

    def scores(self, model):
        """Of a saved model's predictions and 90% intervals, over each span of the later rows."""
        found, start = {}, self.saved
        for name, length in SPANS.items():
            rows = range(start, start + length)
            forecasts, y = self.play(model, rows), self.targets[rows]
            mu = np.array([forecast.mu for forecast in forecasts])
            low, high = np.array([[f.quantile(0.05), f.quantile(0.95)] for f in forecasts]).T
            found[name] = {
                "rmse": float(np.sqrt(np.mean((mu - y) ** 2))),
                "coverage": float(np.mean((low <= y) & (y <= high))),
                "width": float(np.mean(high - low)),
            }
            start += length
        return found


def wandering(rng, n, memory):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=n))


def lagged(x, dead_time, lag):
    kept = np.exp(-1 / lag)
    return lfilter([0] * dead_time + [1 - kept], [1, -kept], x)


def soft_sensor():
    rng, n = np.random.RandomState(1), 500 + LATER
    feed, heat = wandering(rng, n, 0.8), wandering(rng, n, 0.9)
    y = 50 + 3 * lagged(feed, 6, 5) + np.tanh(lagged(heat, 2, 3)) + 0.1 * rng.normal(size=n)
    return Stream({"feed": feed, "heat": heat}, y)


def sparse_labels():
    rng, n = np.random.RandomState(2), 900 + LATER
    feed, heat = wandering(rng, n, 0.9), wandering(rng, n, 0.95)
    grades = np.repeat(rng.randint(3, size=n), 45)[:n]
    y = 2 * lagged(feed, 3, 4) + heat + 1.5 * grades + 0.15 * rng.normal(size=n)
    heat[(rng.rand(n) < 0.05) | (np.arange(n) % 300 >= 285)] = np.nan
    features = {"feed": feed, "heat": heat, "grade": ["ABC"[grade] for grade in grades]}
    return Stream(features, y, delay=10, every=6)


def disturbed():
    rng, n = np.random.RandomState(3), 900 + LATER
    load = wandering(rng, n, 0.7)
    y = 2 * load + wandering(rng, n, 0.99) + 0.2 * rng.normal(size=n)
    return Stream({"load": load}, y, delay=24)


def drifting():
    rng, n = np.random.RandomState(4), 1200 + LATER
    (a, b), age = rng.rand(2, n), np.arange(n) / 500
    y = np.sin(4 * a) + (1 + age) * b + age + 0.1 * rng.normal(size=n)
    return Stream({"a": a, "b": b}, y, step=None)


def glitches():
    """A bypass really adds 400. The last two targets before the save are wrong."""
    rng, n = np.random.RandomState(5), 700 + LATER
    (a, b), index = rng.rand(2, n), np.arange(n)
    bypass = (index >= 200) & (index % 100 >= 10) & (index % 100 < 25)
    y = 10 + 3 * a + b + 400 * bypass + 0.1 * rng.normal(size=n)
    y[[150, 440, 698, 699]] = -9999, 7e5, -3e4, -3.1e4
    a[[90, 330, 660, 705, 850]] = -9999, 5e6, -9999, -9999, -9999
    return Stream({"a": a, "b": b, "valve": np.where(bypass, "bypass", "main").tolist()}, y, None)


def row_ahead():
    """The last row before the save is dated a year late."""
    rng, n = np.random.RandomState(6), 500 + LATER
    a, b = rng.rand(2, n)
    y = np.sin(4 * a) + b * np.arange(n) / 300 + 0.1 * rng.normal(size=n)
    wrong, parameters = {499: 1.7e9 + 365 * 86400}, {"half_life": dt.timedelta(days=5)}
    return Stream({"a": a, "b": b}, y, 3600.0, wrong_times=wrong, parameters=parameters)


def bounded():
    rng, n = np.random.RandomState(7), 800 + LATER
    a, b = rng.rand(2, n)
    y = np.clip(180 * a + 20 * b - 50 + 4 * rng.normal(size=n), 0, 100)
    return Stream({"a": a, "b": b}, y, step=None)


def long_running():
    rng, n = np.random.RandomState(8), 6200 + LATER
    feed = wandering(rng, n, 0.9)
    y = 2 * np.tanh(lagged(feed, 4, 6)) + 0.3 * wandering(rng, n, 0.995) + 0.1 * rng.normal(size=n)
    return Stream({"feed": feed}, y, every=4, parameters={"max_points": 600})


def many_tags():
    rng, n = np.random.RandomState(9), 300 + LATER
    tags = {f"tag {number}": wandering(rng, n, 0.6).round(1) for number in range(40)}
    y = 2 * lagged(tags["tag 3"], 5, 3) + tags["tag 17"] + 0.1 * rng.normal(size=n)
    return Stream(tags, y)


def decades():
    rng, n = np.random.RandomState(11), 600 + LATER
    a, b = rng.rand(2, n)
    return Stream({"a": a, "b": b}, 10 ** (6 * a + b + 0.02 * rng.normal(size=n)), step=None)


def of_family(family):
    rng, n = np.random.RandomState(12), 600 + LATER
    load = wandering(rng, n, 0.7)
    mean = np.exp(np.tanh(load) + 0.3 * load)
    y = {
        "count": rng.poisson(rng.gamma(5, mean / 5)),
        "binary": rng.rand(n) < mean / (1 + mean),
        "positive": rng.gamma(8, mean / 8),
    }[family]
    return Stream({"load": load}, y.astype(float), delay=5, parameters={"family": family})


FORMAT_2 = {
    "soft-sensor": soft_sensor,
    "sparse-labels": sparse_labels,
    "disturbed": disturbed,
    "drifting": drifting,
    "glitches": glitches,
    "row-ahead": row_ahead,
    "bounded": bounded,
    "long-running": long_running,
}
FORMAT_3 = FORMAT_2 | {
    "many-tags": many_tags,
    "decades": decades,
    **{family: partial(of_family, family) for family in ("count", "binary", "positive")},
}
STREAMS = {2: FORMAT_2, 3: FORMAT_3}

"""How soon faults are noticed: `python benchmarks/monitoring.py [speed | FOLDER [STREAM...]]`.

Without a folder, on made-up data. A folder holds Arrow logs with numeric features, a target `y` and
perhaps a `time`. The first half of each log is normal, and faults go into the second.
"""

import copy
import math
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy
from common import frame, surface
from river import anomaly, linear_model, preprocessing

from streamlwr import BayesianLWR, Monitor

ONSETS, HORIZON = 10, 500  # A fault that is not raised within so many rows is missed.
FAULTS = {  # In usual errors, by the rows since the onset
    "step of 2": lambda age: 2.0 + 0 * age,
    "step of 5": lambda age: 5.0 + 0 * age,
    "ramp to 5": lambda age: 5.0 * (age + 1) / HORIZON,
}
NOISE, FALSE_ROWS = 0.1, 10_000  # Of the made-up data; and the monitor's default
TARGETS = {  # A fault in standard deviations of the noise, and the rows within which to raise it
    "step of 2 in 25": (np.full(500, 2.0), 25),
    "ramp to 5 in 500": (np.linspace(0, 5, 2000), 500),
}
SAME_EVENT = 100  # A rival's alarms are one event unless they are this many rows apart.
ALLOWANCE = 0.5  # The CUSUM's, in standard deviations


class Cusum:
    """Two-sided, on the errors of a linear model of the normal rows."""

    def __init__(self, X, y, normal):
        design = np.column_stack([np.ones(len(y)), (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-12)])
        self.fit = design @ np.linalg.lstsq(design[:normal], y[:normal], rcond=1e-8)[0]
        self.sd, self.y, self.normal = np.std((y - self.fit)[:normal]), y, normal

    def scores(self, onset, fault):
        """From the end of the normal rows to that of the fault."""
        errors = (self.y - self.fit)[self.normal : onset + len(fault)] / self.sd
        errors[onset - self.normal :] += fault / self.sd
        walks = np.cumsum([errors - ALLOWANCE, -errors - ALLOWANCE], axis=1)
        return (walks - np.minimum(np.minimum.accumulate(walks, axis=1), 0)).max(axis=0)


class Predictive:
    """River's detector on a scaled linear regression. A score is the `n_std` that would flag it."""

    def __init__(self, X, y, normal):
        self.xs = [dict(enumerate(row)) for row in X.tolist()]
        self.sd, self.normal = y[:normal].std(), normal
        self.y = (y - y[:normal].mean()) / self.sd
        model = preprocessing.StandardScaler() | linear_model.LinearRegression()
        self.detector = anomaly.PredictiveAnomalyDetection(model, warmup_period=normal // 4)
        self._play(self.detector, 0, self.y[:normal])
        self.healthy = []

    def scores(self, onset, fault):
        if onset < (done := self.normal + len(self.healthy)):
            raise ValueError("onsets must come in order")
        self.healthy += self._play(self.detector, done, self.y[done:onset])
        faulty = self.y[onset : onset + len(fault)] + fault / self.sd
        return np.array(self.healthy + self._play(copy.deepcopy(self.detector), onset, faulty))

    def _play(self, detector, start, ys):
        scores = []
        for x, y in zip(self.xs[start:], ys.tolist()):
            squared = (detector.predictive_model.predict_one(x) - y) ** 2
            sd = math.sqrt(detector.dynamic_se_variance.get()) or math.inf
            scores.append((squared - detector.dynamic_mae.get()) / sd)
            detector.score_one(x, y)
            detector.learn_one(x, y)
        return scores


def raised(scores, threshold):
    alarms = np.flatnonzero(scores > threshold)
    return alarms[np.diff(alarms, prepend=-SAME_EVENT) >= SAME_EVENT]


def threshold_for(healthy, events):
    """Lowered, with hindsight, until there would be more false events, or alarms half the time."""
    levels = np.quantile(healthy, 1 - np.geomspace(1 / len(healthy), 0.5, 200))
    best = healthy.max()
    for level in levels:
        if len(raised(healthy, level)) > events:
            break
        best = level
    return best


def delay(rows, onset):
    return min((row - onset for row in rows if row >= onset), default=math.inf)


def compare(table):
    """The false events, and each detector's delays for each fault."""
    y, n = table["y"].to_numpy(), len(table)
    t = table["time"] if "time" in table.column_names else pa.array(np.arange(n))
    inputs = table.drop_columns([name for name in ("time", "y") if name in table.column_names])
    normal, monitor = n // 2, Monitor(normal_until=n // 2)
    onsets = np.linspace(normal + 50, n - HORIZON, ONSETS).astype(int)

    def take(monitor, start, stop, fault=0.0):
        monitor.learn_many(inputs[start:stop], y[start:stop] + fault, t[start:stop])
        return [event.raised_row for event in monitor.events]

    trials, delays = [], {name: {fault: [] for fault in FAULTS} for name in DETECTORS}
    for at, (done, onset) in enumerate(zip([0, *onsets], onsets)):
        take(monitor, done, onset)
        for name, shape in FAULTS.items():
            fault = (-1) ** at * monitor.usual_error * shape(np.arange(HORIZON))
            rows = take(copy.deepcopy(monitor), onset, onset + HORIZON, fault)
            delays["Monitor"][name].append(delay(rows, onset))
            trials.append((name, onset, fault))
    false_events = len(take(monitor, onsets[-1], n))

    X = np.column_stack([column.to_numpy() for column in inputs.columns])
    for rival_name, kind in RIVALS.items():
        rival = kind(X, y, normal)
        scores = [rival.scores(onset, fault) for _, onset, fault in trials]
        threshold = threshold_for(rival.scores(n, np.zeros(0)), false_events)
        for (name, onset, _), own in zip(trials, scores):
            delays[rival_name][name].append(delay(raised(own, threshold), onset - normal))
    return false_events, sum(spell.rows for spell in monitor.unfamiliar), delays


RIVALS = {"CUSUM": Cusum, "River": Predictive}
DETECTORS = ("Monitor", *RIVALS)


def medians(delays):
    cells = (" / ".join(f"{np.median(delays[d][f]):g}" for d in DETECTORS) for f in FAULTS)
    return "".join(f"{cell.replace('inf', '-'):>24}" for cell in cells)


def real(folder, names):
    print(f"Median delay in rows: {' / '.join(DETECTORS)}. A dash: half or more were missed.")
    print(f"{'':18}{'watched':>8}{'unfamiliar':>11}{'false':>6}", *(f"{f:>23}" for f in FAULTS))
    pooled = {name: {fault: [] for fault in FAULTS} for name in DETECTORS}
    for path in sorted(Path(folder).glob("*.arrow")):
        if names and path.stem not in names:
            continue
        table = pa.ipc.open_file(path).read_all()
        false_events, unfamiliar, delays = compare(table)
        counts = f"{len(table) - len(table) // 2:>8}{unfamiliar:>11}{false_events:>6}"
        print(f"{path.stem:18}{counts}{medians(delays)}", flush=True)
        for name in DETECTORS:
            for fault in FAULTS:
                pooled[name][fault] += delays[name][fault]
    print(f"{'all':43}{medians(pooled)}")
    for name, by_fault in pooled.items():
        every = np.concatenate(list(by_fault.values()))
        print(f"{name}: median {np.median(every):g}, {np.isinf(every).mean():.0%} missed")


def ideal(correlation, fault, rng):
    """How often the fault is found by its last row, by two tests that no monitor could run.

    Both see the noise itself, and know its law and the fault's shape. The first is the matched
    filter, set to raise one false event in FALSE_ROWS. The second is told the onset too, and
    errs as often as that rate allows in so many rows: by Neyman and Pearson, none does better.
    """
    sd, rows = math.sqrt(1 - correlation**2), len(fault)
    signature = scipy.signal.lfilter([1 / sd, -correlation / sd], [1], fault)
    strength = np.linalg.norm(signature)
    shocks = rng.normal(size=(400 * FALSE_ROWS // (2 * rows), 2 * rows))

    def scores(innovations):
        return np.abs(scipy.signal.oaconvolve(innovations.ravel(), signature[::-1])[: shocks.size])

    peaks = scores(shocks).reshape(-1, rows).max(axis=1)
    threshold = np.quantile(peaks, 1 - rows / FALSE_ROWS)
    faulty = shocks[:2000].copy()
    faulty[:, rows:] += signature
    found = scores(faulty)[: faulty.size].reshape(faulty.shape)[:, rows:].max(axis=1) > threshold
    level = -scipy.special.ndtri(rows / FALSE_ROWS)
    return found.mean(), scipy.special.ndtr(strength - level)


def made_up(seeds=20, normal=3000, healthy=10_000, onsets=(200, 3000, 6000)):
    print("AR(1) noise; false events in 5,000 rows; then for each fault, the median delay, and the")
    print("share raised in time by the monitor / the ideal test / any test")
    print(f"{'':14}", *(f"{name:>28}" for name in TARGETS))
    for correlation in (0.0, 0.5, 0.8, 0.95):
        false_events, delays = 0, {name: [] for name in TARGETS}
        for seed in range(seeds):
            X, y = surface(normal + healthy, 3, seed, noise=0)
            shocks = np.random.default_rng([seed, 1]).normal(0, NOISE, len(y))
            y += scipy.signal.lfilter([math.sqrt(1 - correlation**2)], [1, -correlation], shocks)
            monitor, starts = Monitor(normal_until=normal), [normal + onset for onset in onsets]
            for done, onset in zip([0, *starts], starts):
                monitor.learn_many(frame(X[done:onset]), y[done:onset])
                for name, (fault, _) in TARGETS.items():
                    delays[name].append(first_raised(monitor, X, y, onset, NOISE * fault))
            monitor.learn_many(frame(X[onset:]), y[onset:])
            false_events += len(monitor.events)
        print(f"{correlation:<6} {5000 * false_events / seeds / healthy:<7.2f}", end="")
        for name, (fault, rows) in TARGETS.items():
            best = ideal(correlation, fault[:rows], np.random.default_rng(0))
            shares = " / ".join(f"{s:.0%}" for s in (np.mean(np.array(delays[name]) < rows), *best))
            print(f"{np.median(delays[name]):>9g}{shares:>20}", end="")
        print(flush=True)


def first_raised(monitor, X, y, onset, fault):
    """The delay, for a copy of the monitor."""
    twin, found = copy.deepcopy(monitor), math.inf
    for start in range(0, len(fault), 50):
        rows = slice(onset + start, onset + start + 50)
        twin.learn_many(frame(X[rows]), y[rows] + fault[start : start + 50])
        if (found := delay([event.raised_row for event in twin.events], onset)) < math.inf:
            break
    return found


def speed(normal=3000, rows=7000, turn=200):
    """The ways take turns, so that a busy machine slows them alike."""
    X, y = surface(rows, 9, 0)
    table, ys, seconds = frame(X), y.tolist(), Counter()
    xs, model = table.to_pylist(), BayesianLWR()
    single, batched = Monitor(normal_until=normal), Monitor(normal_until=normal)
    ways = {
        "model's learn_one": lambda at: [model.learn_one(xs[t], ys[t], t=t) for t in at],
        "score_one": lambda at: [single.score_one(xs[t], ys[t], t) for t in at],
        "learn_one": lambda at: [single.learn_one(xs[t], ys[t], t) for t in at],
        "learn_many": lambda at: batched.learn_many(table[at[0] : at[-1] + 1], y[at], np.array(at)),
    }
    for start in range(0, rows, turn):
        for name, way in ways.items():
            began = time.process_time()
            way(range(start, start + turn))
            # The first turns of each period load code.
            seconds[name, start >= normal] += (time.process_time() - began) * (start % normal > 0)
    counted = [
        sum(s % normal > 0 for s in range(*span, turn)) for span in ((0, normal), (normal, rows))
    ]
    print("Microseconds a row at 9 features, with times: in the normal period, and after it")
    for name in ways:
        print(f"{name:18}", *(f"{1e6 * seconds[name, k] / turn / counted[k]:6.0f}" for k in (0, 1)))


if __name__ == "__main__":
    if sys.argv[1:] == ["speed"]:
        speed()
    else:
        real(sys.argv[1], sys.argv[2:]) if sys.argv[1:] else made_up()

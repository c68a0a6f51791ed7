"""Watching whole plants, against PCA: `python benchmarks/plant.py [FOLDER [NORMAL_ROWS]]`.

Without a folder, on made-up plants. A folder holds Arrow logs of sensors, perhaps with a `time`.
Logs whose names agree up to the first `_` are scored together. Either

- each has a column `anomaly`, which is not 0 in faulty rows, and starts with NORMAL_ROWS (400)
  healthy ones, as in SKAB; or
- `NAME_normal.arrow` is healthy, and the others each follow it after a pause. Without `anomaly`,
  `NAME_00.arrow` is healthy and the rest are faulty from row 160, as in Tennessee Eastman.
"""

import copy
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy
from common import frame
from river import forest, preprocessing

from streamlwr import PlantMonitor

ONSET = 160
EXPLAINED, LEVEL = 0.9, 0.99  # PCA's share of the variance, and the quantile of its limits
FAULTS = {  # Of a reading x, in rows of this age
    "bias": lambda x, age, rng: x + 0.12,
    "drift": lambda x, age, rng: x + 0.5 * age / len(age),
    "noise": lambda x, age, rng: x + rng.normal(0, 0.12, len(x)),
    "oscillation": lambda x, age, rng: x + 0.15 * np.sin(age / 3),
    "stuck": lambda x, age, rng: x[0] + 0 * x,
}


def pca_alarms(normal, rows):
    """Whether Hotelling's T² or the squared prediction error is past its normal quantile."""
    mean, scale = np.nanmean(normal, axis=0), np.nanstd(normal, axis=0) + 1e-12
    normal, rows = (np.nan_to_num((own - mean) / scale) for own in (normal, rows))
    _, spreads, axes = np.linalg.svd(normal, full_matrices=False)
    kept = np.searchsorted(np.cumsum(spreads**2), EXPLAINED * np.sum(spreads**2)) + 1

    def statistics(own):
        scores = own @ axes[:kept].T
        left = own - scores @ axes[:kept]
        return np.column_stack([((scores / spreads[:kept]) ** 2).sum(1), (left**2).sum(1)])

    return (statistics(rows) > np.quantile(statistics(normal), LEVEL, axis=0) + 1e-9).any(axis=1)


def monitor_alarms(monitor, table, times):
    alarms = []
    for x, t in zip(table.to_pylist(), times):
        monitor.learn_one(x, t)
        alarms.append(monitor.alarm)
    return np.array(alarms)


def scored(runs):
    """Each run is its truth and its alarms."""
    truth, alarms = map(np.concatenate, zip(*runs))
    detected = np.mean([own[is_faulty].mean() for is_faulty, own in runs if is_faulty.any()])
    f1 = 2 * (truth & alarms).sum() / (truth.sum() + alarms.sum())
    return f"{detected:10.1%}{alarms[~truth].mean():8.1%}{f1:6.2f}"


def show(name, runs, note=""):
    print(f"{name:14}", *(scored(own) for own in runs.values()), f"  {note}", flush=True)


def read(path):
    """The sensors, their times, and which rows are faulty."""
    table = pa.ipc.open_file(path).read_all()
    rows, names = np.arange(len(table)), table.column_names
    times = table["time"].to_numpy() if "time" in names else rows
    truth = (rows >= ONSET) & (not path.stem.endswith("_00"))
    truth = table["anomaly"].to_numpy() != 0 if "anomaly" in names else truth
    return table.select([name for name in names if name not in ("time", "anomaly")]), times, truth


def array_of(table):
    return np.column_stack([column.to_numpy() for column in table.columns]).astype(float)


def trained(table, times):
    monitor = PlantMonitor(normal_until=len(table))
    monitor.learn_many(table, times)
    return monitor


def real(folder, normal_rows=400):
    groups = defaultdict(list)
    for path in sorted(Path(folder).glob("*.arrow")):
        groups[path.stem.partition("_")[0]].append(path)
    for name, paths in groups.items():
        runs, shared = defaultdict(list), Path(folder) / f"{name}_normal.arrow"
        if shared in paths:
            normal, times, _ = read(shared)
            first, pause = trained(normal, times), 2 * (times[-1] - times[0]) + times[0]
        for path in (path for path in paths if path != shared):
            table, times, truth = read(path)
            if shared in paths:
                monitor, times = copy.deepcopy(first), times - times[0] + pause
            else:
                normal = table[:normal_rows]
                monitor = trained(normal, times[:normal_rows])
                table, times, truth = (own[normal_rows:] for own in (table, times, truth))
            runs["monitor"].append((truth, monitor_alarms(monitor, table, times)))
            runs["PCA"].append((truth, pca_alarms(array_of(normal), array_of(table))))
        show(name, runs, f"{len(runs['PCA'])} runs")


def curved(rng, rows):
    """A load, and five sensors that follow it and a hidden cause nonlinearly."""
    load, hidden = np.tanh(scipy.signal.lfilter([0.44], [1, -0.9], rng.normal(size=(2, rows))))
    phases, gains = rng.uniform(0, 2 * np.pi, (5, 1)), rng.uniform(-1, 1, (5, 1))
    sensors = np.sin(2 * load + phases) + hidden * (1 + gains * load)
    return np.column_stack([load, sensors.T + rng.normal(0, 0.02, (rows, 5))])


def made_up(plants=10, normal=3000, rows=1200):
    runs, named, false_events = defaultdict(lambda: defaultdict(list)), defaultdict(list), 0
    truth = np.arange(rows) // (rows // 3) == 1
    for rng in map(np.random.default_rng, range(plants)):
        X = curved(rng, normal + 10_000)
        names, first = frame(X).column_names, PlantMonitor(normal, frame(X).column_names[:1])
        first.learn_many(frame(X[:normal]))
        for name, fault in FAULTS.items():
            monitor, own, at = copy.deepcopy(first), X[normal:][:rows].copy(), rng.integers(1, 6)
            own[truth, at] = fault(own[truth, at], np.arange(truth.sum()), rng)
            runs[name]["monitor"].append((truth, monitor_alarms(monitor, frame(own), range(rows))))
            runs[name]["PCA"].append((truth, pca_alarms(X[:normal], own)))
            named[name].append([event.causes[0] for event in monitor.events] == [names[at]])
        first.learn_many(frame(X[normal:]))
        false_events += len(first.events)
    for name, own in runs.items():
        show(name, own, f"one event that names the sensor: {np.mean(named[name]):.0%}")
    print(f"{false_events} false events in {10_000 * plants:,} healthy rows")


def speed(sensors=52, rows=500):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3 * rows, 8)) @ rng.normal(size=(8, sensors))
    table = frame(X + rng.normal(size=X.shape))
    xs, monitor = table.to_pylist(), PlantMonitor(rows)
    rival, y = preprocessing.StandardScaler() | forest.ARFRegressor(seed=0), table.column_names[0]

    def teach_rival():
        for x in xs[:rows]:
            target = x.pop(y)
            rival.predict_one(x), rival.learn_one(x, target)

    trained(table[:100], None).learn_many(table[100:110])  # This loads code.
    ways = {
        "ARFRegressor, one sensor": teach_rival,
        "the normal period": lambda: monitor.learn_many(table[:rows]),
        "learn_one": lambda: [monitor.learn_one(x) for x in xs[rows : 2 * rows]],
        "learn_many": lambda: monitor.learn_many(table[2 * rows :]),
    }
    print(f"Microseconds a row for {sensors} sensors, and their ratio to the first")
    spent = []
    for name, way in ways.items():
        began = time.process_time()
        way()
        spent.append((time.process_time() - began) / rows)
        print(f"{name:26}{1e6 * spent[-1]:6.0f}{spent[-1] / spent[0]:6.2f}")


if __name__ == "__main__":
    print("Faulty rows under alarm, healthy rows under alarm, and F1: PlantMonitor, then PCA")
    if sys.argv[1:]:
        real(sys.argv[1], *map(int, sys.argv[2:]))
    else:
        made_up()
        speed()

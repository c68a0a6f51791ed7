"""What wrong readings and real regimes cost: python benchmarks/faults.py [FOLDER] [--trials N]

A trial draws a log, a place and a length, and plays its first 5,000 rows: with no time, or with
labels 24 rows late. Its figure is the larger of two ratios, the RMSE and the 90% interval's width,
over those of a run without the trouble. With no folder, the logs are made up.
"""

import argparse
from pathlib import Path

import numpy as np
from common import frame
from protocols import DELAY, play, read_log
from scipy.signal import lfilter

from streamlwr.adapters.logs.files import files_of
from streamlwr.inputs.batch import Text
from streamlwr.inputs.frames import batch_of

ROWS, SETTLED = 5000, 3700  # Faults are over some 500 rows before the latter.
index = np.arange(ROWS)


def made_up(seed):
    rng = np.random.default_rng(seed)
    X = lfilter([0.3], [1, -0.95], rng.normal(size=(ROWS, 3)), axis=0)
    y = 20 + lfilter([0, 0, 0.2], [1, -0.8], np.tanh(X[:, 0]) + X[:, 1] * X[:, 2] / 2)
    return batch_of(frame(X), y + rng.normal(0, 0.1, ROWS), None, index)


def head(log):
    columns = {name: x[:ROWS] for name, x in log.features.items() if not isinstance(x, Text)}
    return log._replace(features=columns, targets=log.targets[:ROWS], weights=log.weights[:ROWS])


def spell(rng, longest):
    start = rng.integers(200, 2000)
    return (index >= start) & (index < start + longest ** rng.random())


def thousandfold(values):
    return np.nanmax(values) + 1000 * (values - np.nanmin(values) + np.nanstd(values))


# Each gives the troubled log, and the one to compare it with.
def burst(rng, log):
    """Up to 1,200 targets running, in the wrong units"""
    y = log.targets
    return log._replace(targets=np.where(spell(rng, 1200), thousandfold(y), y)), log


def dropouts(rng, log):
    """One target in a hundred reads far too low"""
    y, is_out = log.targets, (rng.random(ROWS) < 0.01) & (index < 3200)
    return log._replace(targets=np.where(is_out, y.min() - 5 * np.ptp(y), y)), log


def feature(rng, log):
    """Up to 1,200 values of a feature, in the wrong units"""
    x = log.features[name := rng.choice(list(log.features))]
    slipped = np.where(spell(rng, 1200), thousandfold(x), x)
    return log._replace(features=log.features | {name: slipped}), log


def dates(rng, log):
    """Up to 12 rows dated 1970"""
    return log._replace(times=np.where(spell(rng, 12), 60.0 * index, log.times)), log


def grades(rng, log):
    """A category sets the target's level, and changes every 250 rows"""
    codes = np.repeat(np.append(range(3), rng.integers(3, size=ROWS)), 250)[:ROWS]
    plain = log._replace(features=log.features | {"grade": Text(codes, list("ABC"))})
    return plain._replace(targets=log.targets + 10 * np.ptp(log.targets) * codes), plain


def new_range(rng, log):
    """The target is in other units from some row on, against a model that has only those labels"""
    is_new, y = index >= rng.integers(1000, 3000), thousandfold(log.targets)
    changed = log._replace(targets=np.where(is_new, y, log.targets))
    return changed, changed._replace(weights=1.0 * is_new)


def losses(log, is_timed):
    run = play(log if is_timed else log._replace(times=index * np.nan), index + DELAY * is_timed)
    errors, widths = (run.mu - log.targets)[SETTLED:], (run.upper - run.lower)[SETTLED:]
    return np.array([np.sqrt(np.mean(errors**2)), widths.mean()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="logs whose target is y")
    parser.add_argument("--trials", type=int, default=24)
    args = parser.parse_args()
    paths = files_of(args.folder) if args.folder else []
    logs = [read_log(path, "y") for path in paths] or [made_up(seed) for seed in range(8)]
    logs = [head(log) for log in logs if len(log.targets) >= ROWS]
    for number, trouble in enumerate((burst, dropouts, feature, dates, grades, new_range)):
        ratios = []
        for trial in range(args.trials):
            rng, is_timed = np.random.default_rng([number, trial]), trial % 2 or trouble is dates
            log = logs[rng.integers(len(logs))]._replace(times=1.7e9 + 60.0 * index)
            troubled, clean = (losses(each, is_timed) for each in trouble(rng, log))
            ratios.append(max(troubled / clean))
        print(f"{trouble.__doc__}: median {np.median(ratios):.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()

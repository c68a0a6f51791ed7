"""`BayesianLWR()` against six River regressors, all run live on each log in a folder.

Ratios are our RMSE over the best rival's, so below 1 wins. The first 100 rows are not scored.

next     predict a row, then learn it, with no clock
clocked  the same with the time; rivals get the last target as a feature, or just repeat it
late     labels arrive 24 rows late; rivals may repeat the last known target
frozen   learn the first 80%, then predict the rest without learning
"""

import argparse
import copy
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from river import forest, linear_model, neighbors, preprocessing, tree

from streamlwr import BayesianLWR
from streamlwr.adapters import iter_arrow
from streamlwr.adapters.logs.files import files_of
from streamlwr.adapters.logs.roles import Roles, RowReader

WEATHER = Path(__file__).parent.parent / "replay_data"
WEATHER_FEATURES = "hour,humid,wind_dir,wind_speed,precip,pressure,visib"
WARM_UP, DELAY, LEVELS = 100, 24, (0.5, 0.9, 0.99)
RIVALS = [
    linear_model.BayesianLinearRegression(),
    forest.AMFRegressor(seed=0),
    forest.ARFRegressor(seed=0),
    neighbors.KNNRegressor(),
    tree.HoeffdingTreeRegressor(),
    tree.HoeffdingAdaptiveTreeRegressor(seed=0),
]


def play(model, predict, xs, ys, delay=0, clocks=None, freeze=False):
    """The test-then-train answers, and those of the model as it stood after 80% of the rows."""
    answers, frozen, clocks = [], [], clocks or [{}] * len(ys)
    for i, x in enumerate(xs):
        if freeze and i == len(xs) * 4 // 5:
            frozen = [model.predict_one(ahead) or 0.0 for ahead in xs[i:]]
        answers.append(predict(model, x, clocks[i]))
        if i >= delay:
            model.learn_one(xs[i - delay], ys[i - delay], **clocks[i - delay])
    return answers, frozen


def for_rivals(xs):
    """They take only numbers, so categories become flags and a gap keeps the last reading."""
    last = {k: next((x[k] for x in xs if x[k] is not None), 0.0) for k in xs[0]}
    for x in xs:
        last |= {k: v for k, v in x.items() if v is not None and v == v}
        yield dict((f"{k}={v}", 1.0) if isinstance(v, str) else (k, v) for k, v in last.items())


def score(path, target, features):
    reader = RowReader(path, Roles(target, features, None, None), None)
    next(iter(reader))  # Finds the time
    rows = list(iter_arrow(path, target, features, reader.roles.time))
    names = list(dict.fromkeys(name for row in rows for name in row[0]))
    xs, y = [dict.fromkeys(names) | row[0] for row in rows], np.array([row[1] for row in rows])
    clocks = [row[2] if len(row) > 2 else {"t": i} for i, row in enumerate(rows)]
    ys, plain = y.tolist(), list(for_rivals(xs))
    lagged = [x | {"last target": last} for x, last in zip(plain, [0.0, *ys])]

    def error(answers, skip=WARM_UP):
        return np.sqrt(np.mean((np.array(answers) - y[-len(answers) :])[skip:] ** 2))

    ours, theirs, coverage = {}, {}, {}
    for protocol, delay in (("next", 0), ("clocked", 0), ("late", DELAY)):
        timed = protocol != "next"
        futures, frozen = play(
            BayesianLWR(),
            lambda model, x, clock: model.predict_dist_one(x, **clock),
            xs, ys, delay, clocks if timed else None, not timed,
        )  # fmt: skip
        ours[protocol] = error([future.mu for future in futures])
        ranks = np.abs([2 * future.cdf(v) - 1 for future, v in zip(futures, ys)])[WARM_UP:]
        coverage[protocol] = [np.mean(ranks <= level) for level in LEVELS]
        theirs[protocol] = {"last target": error(np.roll(y, delay + 1))} if timed else {}
        if frozen:
            ours["frozen"], theirs["frozen"] = error(frozen, 0), {}
        for rival in RIVALS:
            answers, frozen = play(
                preprocessing.StandardScaler() | copy.deepcopy(rival),
                lambda model, x, clock: model.predict_one(x) or 0.0,
                lagged if protocol == "clocked" else plain, ys, delay, None, not timed,
            )  # fmt: skip
            theirs[protocol][str(rival)] = error(answers)
            if frozen:
                theirs["frozen"][str(rival)] = error(frozen, 0)

    lines = [f"{path.name}: {len(y):,} rows"]
    for protocol, errors in theirs.items():
        best = min(errors, key=errors.get)
        line = f"  {protocol:8} {ours[protocol] / errors[best]:.2f} of {best:31}"
        covered = zip(LEVELS, coverage.get(protocol, ()))
        lines.append(line + "  ".join(f"{level:.0%}: {actual:.1%}" for level, actual in covered))
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path, help="default: the weather logs")
    parser.add_argument("--target", help="default: temp for the weather, else y")
    parser.add_argument("--features", metavar="A,B")
    options = parser.parse_args()
    target = options.target or ("y" if options.folder else "temp")
    features = options.features or (None if options.folder or options.target else WEATHER_FEATURES)
    with ProcessPoolExecutor() as pool:
        jobs = [
            pool.submit(score, log, target, features) for log in files_of(options.folder or WEATHER)
        ]
        for job in jobs:
            print(job.result(), flush=True)

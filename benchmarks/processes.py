"""`BayesianLWR()` against what an engineer builds by hand, all run live on each log in a folder.

The rivals are ARX, LightGBM and their mean, each on four sets of lag features, and refitted as the
labels grow by a tenth. The best is picked afterwards. Ratios are our RMSE over its, so below 1
wins.

clocked  each label comes right after its row
late     each label comes 24 rows late
sparse   one row in 12 has a label, 12 rows late
frozen   labels stop after 80% of the rows
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import WEATHER, WEATHER_FEATURES
from lightgbm import LGBMRegressor
from protocols import PROTOCOLS, arrivals, play, read_log, rmse
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from streamlwr.adapters.logs.files import files_of
from streamlwr.inputs.batch import Text

SPANS = (0, 2, 32, 128)  # How many rows back the features reach
LABEL_LAGS, GROWTH = 4, 1.1


def lag_features(batch, due, span, with_labels):
    """Each input, its means over doubling windows, and the latest labels that had come."""
    columns = {
        name: pd.Categorical(column.codes) if isinstance(column, Text) else column
        for name, column in batch.features.items()
    }
    inputs = pd.get_dummies(pd.DataFrame(columns), dtype=float).ffill().fillna(0.0)
    parts = [inputs]
    for width in (2**k for k in range(span.bit_length())):
        parts.append(
            inputs.rolling(max(width // 2, 1), min_periods=1).mean().shift(width // 2 + 1).bfill()
        )
    X = np.hstack(parts)
    if span and with_labels:
        labelled = np.flatnonzero(due < len(due))
        known = np.searchsorted(due[labelled], np.arange(len(due)))
        lags = np.maximum(known[:, None] - 1 - np.arange(LABEL_LAGS), 0)
        X = np.hstack([X, batch.targets[labelled[lags]]])
    return X


def refitted(make, X, y, due, first):
    predictions, start = np.zeros(len(y)), first
    while start < len(y):
        stop, known = int(GROWTH * start) + 1, due < start
        predictions[start:stop] = make().fit(X[known], y[known]).predict(X[start:stop])
        start = stop
    return predictions


def best_rival(batch, protocol):
    y, errors = batch.targets, {}
    due, first = arrivals(protocol, len(y))
    for span in SPANS:
        X = lag_features(batch, due, span, protocol != "frozen")
        arx = refitted(
            lambda: make_pipeline(StandardScaler(), RidgeCV(np.logspace(-5, 3, 9))),
            X,
            y,
            due,
            first,
        )
        trees = refitted(lambda: LGBMRegressor(verbose=-1, n_jobs=1), X, y, due, first)
        for name, predictions in (("ARX", arx), ("LightGBM", trees), ("both", (arx + trees) / 2)):
            errors[f"{name}, span {span}"] = rmse(predictions, y, first)
    return min(errors.items(), key=lambda item: item[1])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path, help="default: the weather logs")
    parser.add_argument("--target", help="default: temp for the weather, else y")
    options = parser.parse_args()
    is_default = not (options.folder or options.target)
    for path in files_of(options.folder or WEATHER):
        target = options.target or ("y" if options.folder else "temp")
        batch = read_log(path, target, WEATHER_FEATURES if is_default else None)
        print(f"{path.name}: {len(y := batch.targets):,} rows")
        for protocol in PROTOCOLS:
            due, first = arrivals(protocol, len(y))
            ours, (rival, theirs) = play(batch, due), best_rival(batch, protocol)
            covered = np.mean(((ours.lower <= y) & (y <= ours.upper))[first:])
            ratio = rmse(ours.mu, y, first) / theirs
            print(f"  {protocol:8} {ratio:.2f} of {rival:20} 90%: {covered:.1%}", flush=True)


if __name__ == "__main__":
    main()

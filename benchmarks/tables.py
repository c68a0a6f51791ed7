"""One pass over a table, beside LightGBM: python benchmarks/tables.py [FOLDER]

Both learn 80% of the rows and predict the rest. Each figure is our RMSE over LightGBM's, for one of
three orders of the rows. A folder's tables have the target y. With none, they are made up.
"""

import sys
from pathlib import Path

import lightgbm
import numpy as np
from common import frame, trained
from protocols import read_log

from streamlwr.adapters.logs.files import files_of

RIVAL = {"learning_rate": 0.05, "verbose": -1, "num_threads": 1}


def made_up():
    rng = np.random.default_rng(0)
    for name, rows, features, truth in (
        ("smooth", 30_000, 8, lambda X: np.sin(X.cumsum(axis=1)).sum(axis=1)),
        ("few of many matter", 6000, 60, lambda X: np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]),
        ("steps", 3000, 6, lambda X: (X[:, 0] > 0.3) * (1 + (X[:, 1] < 0)) + X[:, 2]),
    ):
        X = rng.uniform(-1.5, 1.5, (rows, features))
        yield name, X, truth(X) + rng.normal(0, 0.1, rows)


def in_folder(folder):
    for path in files_of(Path(folder)):
        table = read_log(path, "y")
        yield path.stem, np.column_stack(list(table.features.values())), table.targets


def main():
    every = []
    for name, X, y in in_folder(sys.argv[1]) if sys.argv[1:] else made_up():
        split = len(y) * 4 // 5
        rival = lightgbm.train(RIVAL, lightgbm.Dataset(X[:split], y[:split]), 500)
        theirs, ratios = np.linalg.norm(rival.predict(X[split:]) - y[split:]), []
        for seed in range(3):
            order = np.random.default_rng(seed).permutation(split)
            ours = trained(X[order], y[order]).predict_many(frame(X[split:])).to_numpy()
            ratios.append(np.linalg.norm(ours - y[split:]) / theirs)
        print(f"{name:20}{X.shape!s:14}", *(f"{ratio:5.2f}" for ratio in ratios), flush=True)
        every += ratios
    print(f"geometric mean {np.exp(np.log(every).mean()):.2f}")


if __name__ == "__main__":
    main()

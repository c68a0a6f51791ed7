"""Data and timing that the benchmarks share."""

import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from streamlwr import BayesianLWR

WRITERS = {
    ".arrow": pa.ipc.new_file,
    ".parquet": pyarrow.parquet.ParquetWriter,
    ".csv": pyarrow.csv.CSVWriter,
}


def surface(rows, features, seed=0, noise=0.1):
    """A smooth function of uniform inputs, with the noise given."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, features))
    y = np.sin(4 * X[:, 0]) * np.cos(3 * X[:, 1]) + X[:, 2:5].sum(axis=1)
    return X, y + rng.normal(0, noise, rows)


def frame(X):
    return pa.table({f"x{i}": column for i, column in enumerate(X.T)})


def trained(X, y, **parameters):
    model = BayesianLWR(**parameters)
    model.learn_many(frame(X), y)
    return model


def seconds(work, *arguments, clock=time.perf_counter):
    began = clock()
    work(*arguments)
    return clock() - began


def test_then_train(model, xs, ys):
    for x, y in zip(xs, ys):
        model.predict_one(x)
        model.learn_one(x, y)


def write_log(path, rows, features=4, keys=None, busy=0.0):
    """A log in the format of the path's suffix, written a piece at a time.

    The keys take turns, but for a `busy` share of the rows that all go to the first.
    """
    writer, step = None, 65_536
    for start in range(0, rows, step):
        X, y = surface(min(step, rows - start), features, seed=start)
        table = frame(X).append_column("y", [y])
        if keys:
            is_busy = np.random.default_rng([start, 1]).random(len(y)) < busy
            turns = np.arange(start, start + len(y)) % keys
            table = table.append_column("key", [np.where(is_busy, 0, turns)])
        writer = writer or WRITERS[Path(path).suffix](path, table.schema)
        writer.write_table(table)
    writer.close()


def run_chosen(benchmarks, names):
    for benchmark in benchmarks:
        if not names or benchmark.__name__ in names:
            print(f"\n{benchmark.__name__}: {benchmark.__doc__}", flush=True)
            benchmark()

"""When labels arrive, and how `BayesianLWR` is played through a log, for two benchmarks."""

import numpy as np
import pyarrow as pa

from streamlwr import BayesianLWR
from streamlwr.adapters.logs.roles import FEATURE, Roles, RowReader
from streamlwr.inputs.batch import Action
from streamlwr.inputs.frames import batch_of

PROTOCOLS = ("clocked", "late", "sparse", "frozen")
DELAY, EVERY = 24, 12


def read_log(path, target, features=None):
    """The labelled rows as a batch. A log without a time is clocked by its row number."""
    reader = RowReader(path, Roles(target, features, None, None), None)
    rows = pa.concat_tables(reader, promote_options="default")
    rows = rows.filter(~np.isnan(rows["y"].to_numpy()))
    X = rows.select([name for name in rows.column_names if name.startswith(FEATURE)])
    return batch_of(X, rows["y"], None, rows["t"] if reader.roles.time else np.arange(len(rows)))


def arrivals(protocol, n):
    """The row after which each label comes (n for never), and the first row that is scored."""
    rows = np.arange(n)
    if protocol == "frozen":
        return np.where(rows < 0.8 * n // 1, rows, n), int(0.8 * n)
    if protocol == "sparse":
        return np.where(rows % EVERY == 0, rows + EVERY, n), n // 5
    return rows + DELAY * (protocol == "late"), n // 10


def play(batch, due, model=None):
    """Predict each row with a 90% interval, observe it, and learn the labels that are then due."""
    rows = np.arange(len(due))
    labelled = rows[due < len(due)]
    order = np.argsort(np.concatenate([rows, rows, due[labelled]]), kind="stable")
    actions = np.repeat(
        [Action.PREDICT, Action.OBSERVE, Action.LEARN], [len(rows), len(rows), len(labelled)]
    )
    steps = np.concatenate([rows, rows, labelled])[order]
    return (model or BayesianLWR()).prequential(batch, steps, actions[order], 0.9)


def rmse(predictions, y, first):
    return np.sqrt(np.mean((predictions - y)[first:] ** 2))

"""Shorthand that several test files share."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.signal import lfilter
from typer.testing import CliRunner

from streamlwr import BayesianLWR
from streamlwr.adapters.cli.commands import app
from streamlwr.inputs.batch import Action
from streamlwr.inputs.frames import batch_of

SEED = int(os.environ.get("STREAMLWR_SEED", 0))
ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
WEATHER = ROOT / "replay_data"
COMMAND = str(Path(sys.executable).with_name("streamlwr"))
NAMES = [*"abcdefghijklmnopqrstuvwxyz", *(f"z{number}" for number in range(10, 90))]


def row(values):
    return dict(zip(NAMES, map(float, values)))


def frame(X):
    X = np.asarray(X, float).reshape(len(X), -1)
    return pa.table(dict(zip(NAMES, X.T)))


def fitted(X, y, w=None, t=None, **parameters):
    model = BayesianLWR(**parameters)
    model.learn_many(frame(X), y, w, t)
    return model


def predicted(model, X, t=None):
    return model.predict_many(frame(X), t).to_numpy()


def prequential(model, X, y, t=None, delay=0, level=0.9, observe=False, labelled=True, ask=True):
    """Predict each row, observe it, then learn the one `delay` rows back if that is labelled."""
    index = np.arange(len(y))
    is_due = (index >= delay) & np.roll(np.broadcast_to(labelled, len(y)), delay)
    rows = np.column_stack([index, index, index - delay])
    taken = np.column_stack(np.broadcast_arrays(ask, observe, is_due))
    actions = np.broadcast_to([Action.PREDICT, Action.OBSERVE, Action.LEARN], rows.shape)
    return model.prequential(batch_of(frame(X), y, None, t), rows[taken], actions[taken], level)


def wandering(rng, n, memory=0.97):
    """Noise of sd 1 that changes slowly."""
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=n))


def lagged(x, dead_time, lag):
    kept = np.exp(-1 / lag)
    return lfilter([0] * dead_time + [1 - kept], [1, -kept], x)


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a) - b) ** 2))


def ripple(X):
    return np.sin(4 * X[:, 0]) * np.cos(3 * X[:, 1])


def depth(model):
    tree = model._engine.tree
    level, levels = tree.roots[tree.roots >= 0], 0
    while len(level):
        inner = tree.nodes[level[tree.nodes["left"][level] >= 0]]
        level, levels = np.append(inner["left"], inner["right"]), levels + 1
    return levels


def sensor_log(n, seed=0, keys=None):
    rng = np.random.default_rng(seed)
    a, b = rng.random((2, n)).round(4)
    columns = {
        "time": np.datetime64("2024-03-10", "us") + np.arange(n) * np.timedelta64(1, "h"),
        "a": a,
        "b": b,
        "y": (np.sin(4 * a) + b + 0.1 * rng.normal(size=n)).round(4),
    }
    return pa.table(columns | ({"station": rng.choice(keys, n)} if keys else {}))


def write_arrow(path, table, chunk=None, writer=pa.ipc.new_file):
    with writer(path, table.schema) as file:
        file.write_table(table, chunk)
    return path


def read_arrow(path):
    return pa.ipc.open_file(path).read_all()


def command(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def scores(*arguments):
    result = command(*arguments, "--json")
    assert result.exit_code == 0, result.stderr or result.exception
    return json.loads(result.stdout)


def refusal(*arguments):
    result = command(*arguments)
    assert result.exit_code == 2, result.output or result.exception
    assert result.stdout == "" and result.stderr.count("Error:") == 1
    return result.stderr


def plain(nest):
    """Compiled functions run as Python on this copy."""
    if isinstance(nest, np.ndarray):
        return nest.copy().view(np.recarray) if nest.dtype.names else nest.copy()
    return nest._make(map(plain, nest))


def stored(model, name):
    """An array of the saved store, such as "rows.values", for all regimes together."""
    return np.concatenate([array for key, array in model.contents().arrays if key.endswith(name)])


def streams(count):
    """Generators for a test that pools its trials."""
    return np.random.default_rng(SEED).spawn(count)

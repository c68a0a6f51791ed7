"""What each part of the self-tuning model is worth, and what it costs.

    python benchmarks/ablation.py [FOLDER]

A cell has the loss without the part over that with it, and the share of the CPU time that is saved.
With a folder of logs whose target is y, their geometric means are added.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import frame, surface
from protocols import arrivals, play, read_log, rmse
from scipy.signal import lfilter

from streamlwr import BayesianLWR
from streamlwr.adapters.logs.files import files_of
from streamlwr.inputs.frames import batch_of
from streamlwr.local.adaptive.options import PARTS

REPEATS = 3  # The least time counts.


def without(part):
    model = BayesianLWR(guard=part != "guard", memory=0 if part == "history" else None)
    if part in PARTS:
        model._engine.options[part] = False
    return model


def streams():
    """Each as its inputs, targets, the truth to score against, and its protocol (None for no t)."""
    rng, found = np.random.default_rng(0), {}
    for name, rows, noise in (("few rows", 200, 0.02), ("long, noisy", 30_000, 1.0)):
        (X, y), truth = surface(rows, 2, noise=noise), surface(rows, 2, noise=0)[1]
        found[name] = X, y, truth, None
    X, truth = surface(4000, 2, noise=0)
    noise, sharp = rng.normal(0, 0.1, len(X)), truth + 2 * (X[:, 0] > X[:, 1])
    drifting = truth + np.cumsum(rng.normal(0, 0.03, len(X)))
    found["a cliff"] = X, sharp + noise, sharp, None
    found["drift"] = X, drifting + noise, drifting, None
    found["skew"] = X, truth + rng.lognormal(size=len(X)), None, None
    found["glitches"] = X, np.where(rng.random(len(X)) < 0.005, -9999, truth + noise), truth, None
    V = rng.uniform(-1.5, 1.5, (20_000, 8))
    smooth = np.sin(V.cumsum(axis=1)).sum(axis=1)
    found["8 features"] = V, smooth + rng.normal(0, 0.1, len(V)), smooth, None
    U = lfilter([0.3], [1, -0.95], rng.normal(size=X.shape), axis=0)
    slow = lfilter([0] * 12 + [0.1], [1, -0.9], U, axis=0)
    found["linear plant"] = U, slow @ [2, -1] + noise, slow @ [2, -1], "sparse"
    bent = 2 * np.tanh(2 * slow[:, 0]) * slow[:, 1]
    found["bent plant"] = U, bent + noise, bent, "late"
    return found


def loss(part, batch, truth, protocol):
    """The RMSE against the truth or, with none, the 90% interval's score; and the time."""
    y = batch.targets
    due, first = arrivals(protocol or "clocked", len(y))
    batch = batch if protocol else batch._replace(times=np.full(len(y), np.nan))
    began = time.thread_time()
    run = play(batch, due, without(part))
    spent = time.thread_time() - began
    if truth is not None:
        return rmse(run.mu, truth, max(first, len(y) // 4)), spent
    missed = np.maximum(run.lower - y, 0) + np.maximum(y - run.upper, 0)
    return np.mean((run.upper - run.lower + 20 * missed)[first:]), spent


def main():
    cases = {
        name: [(batch_of(frame(X), y, None, np.arange(len(y))), truth, protocol)]
        for name, (X, y, truth, protocol) in streams().items()
    }
    for folder in sys.argv[1:]:
        logs = [read_log(path, "y") for path in files_of(Path(folder))]
        for protocol in (None, "late"):
            cases[f"logs, {protocol or 'no t'}"] = [(log, log.targets, protocol) for log in logs]
    parts = (None, *PARTS, "history", "guard")
    print(f"{'':14}", *(f"{part:>12}" for part in parts[1:]))
    with ThreadPoolExecutor() as pool:
        for name, runs in cases.items():
            jobs = [[pool.submit(loss, part, *run) for part in parts] for run in runs * REPEATS]
            found = np.log([[job.result() for job in each] for each in jobs])
            means = np.exp(found.reshape(REPEATS, len(runs), -1, 2).min(axis=0).mean(axis=0))
            cells = (f"{worth:7.3g} {1 - left:4.0%}" for worth, left in means[1:] / means[0])
            print(f"{name:14}", *cells, flush=True)


if __name__ == "__main__":
    main()

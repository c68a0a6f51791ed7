"""Memory and fleets, each measured from outside a fresh process; and saving.

Usage: python benchmarks/memory.py [NAME...] [--keys N] [--rows N]
"""

import argparse
import contextlib
import functools
import itertools
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from common import run_chosen, seconds, surface, trained, write_log

from streamlwr import Action, Batch, BayesianLWR, adapters

COMMAND = Path(sys.executable).with_name("streamlwr")
SMALL_MODEL = ["--max-points", 2000]
DIRECT_ROWS = 100_000  # Enough to time a row by


class Run(NamedTuple):
    summary: dict
    seconds: float
    samples: list  # Of each process's resident MB
    cpu: float  # Seconds, of all its processes


def replay(log, *flags, cores=None):
    arguments = [COMMAND, "replay", log, "--target", "y", "--json", *map(str, flags)]
    began, used, samples = time.perf_counter(), sum(os.times()[2:4]), []
    with psutil.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        if cores:
            process.cpu_affinity(process.cpu_affinity()[:cores])
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                samples.append([member.memory_info().rss / 1e6 for member in family])
            time.sleep(0.25 if len(samples) > 100 else 0.02)
        summary = json.loads(process.stdout.read())
    return Run(summary, time.perf_counter() - began, samples, sum(os.times()[2:4]) - used)


@contextlib.contextmanager
def a_log(*shape, suffix=".arrow", **options):
    with tempfile.TemporaryDirectory() as folder:
        write_log(log := Path(folder, f"log{suffix}"), *shape, **options)
        yield log


def peak(samples):
    return max(map(sum, samples))


def model():
    """Peak MB at the defaults above a replay of 100 rows, by each quarter of the run"""
    for rows, features in ((10_000_000, 4), (60_000, 100)):
        with a_log(100, features) as log:
            idle = peak(replay(log).samples)
        with a_log(rows, features) as log:
            summary, _, samples, _ = replay(log)
        quarters = [peak(samples[: len(samples) * k // 4]) - idle for k in (1, 2, 3, 4)]
        print(
            f"  {rows:,} rows, {features} features: idle {idle:.0f} MB, plus",
            ", ".join(f"{quarter:.0f}" for quarter in quarters),
            f"MB; {summary['rows_per_second']:,.0f} rows per second, RMSE {summary['rmse']:.4f}",
            flush=True,
        )


def logs():
    """Peak MB with a small model, --out and --report"""
    for suffix, rows in itertools.product((".arrow", ".parquet", ".csv"), (1_000_000, 10_000_000)):
        with a_log(rows, suffix=suffix) as log:
            files = ["--out", log.with_name("out.parquet"), "--report", log.with_name("page.html")]
            samples = replay(log, *SMALL_MODEL, *files).samples
            page = files[3].stat().st_size / 1e6
        print(f"  {suffix}, {rows:,} rows: {peak(samples):.0f} MB; page {page:.2f} MB", flush=True)


WAYS = {
    "one model": (1, ["--features", "x0,x1,x2,x3"]),
    "one core": (1, ["--key", "key"]),
    "threads": (2, ["--key", "key"]),
    "Dask": (2, ["--key", "key", "--workers", 2]),
}


@functools.cache
def start_up(way):
    """The CPU seconds of a run with next to no rows. The first of the two may have to compile."""
    with a_log(100, keys=4) as log:
        return min(replay(log, *WAYS[way][1]).cpu for _ in range(2))


@functools.cache
def played(way, busy=0.0):
    """The run, and its CPU µs a row beyond its start-up."""
    (cores, flags), idle = WAYS[way], start_up(way)
    with a_log(SIZE.rows, keys=SIZE.keys, busy=busy) as log:
        run = replay(log, *flags, cores=cores)
    cost, name = (
        1e6 * (run.cpu - idle) / SIZE.rows,
        f"{way}, {busy:.0%} in one key" if busy else way,
    )
    print(
        f"  {name:26} {run.seconds:6.1f} s, {cost:6.1f} µs of CPU a row after {idle:.1f} s; "
        f"peak {peak(run.samples):.0f} MB, {max(map(max, run.samples)):.0f} in one process",
        flush=True,
    )
    return run, cost


def fed_directly():
    """CPU µs a row of new models that each take one key's worth of rows, in one call."""
    n = SIZE.rows // SIZE.keys
    count = min(SIZE.keys, max(DIRECT_ROWS // n, 1))
    steps = np.repeat(np.arange(n), 3), np.tile([Action.PREDICT, Action.OBSERVE, Action.LEARN], n)

    def feed(seed):
        X, y = surface(n, 4, seed)
        batch = Batch({f"x{i}": x for i, x in enumerate(X.T)}, y, np.ones(n), np.arange(n) + 0.0)
        return seconds(BayesianLWR().prequential, batch, *steps, 0.95, clock=time.process_time)

    feed(count)  # Loads the machine code
    cost = 1e6 * sum(map(feed, range(count))) / (count * n)
    print(f"  {f'{count} models fed directly':36} {cost:6.1f} µs of CPU a row", flush=True)
    return cost


def best_speed_up():
    """What this machine's second core is worth: two unrelated replays at once, against one."""
    with a_log(DIRECT_ROWS) as log, ThreadPoolExecutor(2) as pool:
        alone = replay(log).summary["rows_per_second"]
        return sum(run.summary["rows_per_second"] for run in pool.map(replay, [log] * 2)) / alone


def fleet():
    """A fleet's cost a row, and its rate on two cores against one. That needs an idle machine"""
    print(f"  {SIZE.keys:,} keys and {SIZE.rows:,} rows")
    (_, single), young, (one, cost) = played("one model"), fed_directly(), played("one core")
    runs = {way: played(way) for way in ("threads", "Dask")}
    print(f"  CPU a row, over one long-running model's: {cost / single:.2f}")
    print(f"  CPU a row, over the same young models' when fed directly: {cost / young:.2f}")
    for way, (run, own) in runs.items():
        rate = run.summary["rows_per_second"] / one.summary["rows_per_second"]
        print(
            f"  {way}: {rate:.2f} times one core's rate ({one.seconds / run.seconds:.2f} with "
            f"start-up), for {own / cost:.2f} times its CPU; identical scores: "
            f"{run.summary['rmse'] == one.summary['rmse']}"
        )
    print(f"  two unrelated replays: {best_speed_up():.2f} times one's rate")


def busy_key():
    """A fleet's peak memory with 90% of the rows in one key, over that with even keys"""
    for way in ("threads", "Dask"):
        even, busy = (peak(played(way, *share)[0].samples) for share in ((), (0.9,)))
        print(f"  {way}: {busy / even:.2f} times the memory")


def targets():
    """The rate of a replay with four targets on two cores, over that on one"""
    with a_log(DIRECT_ROWS, 7) as log:
        one, two = (replay(log, "--target", "x0,x1,x2", cores=cores).seconds for cores in (1, 2))
    print(f"  {one / two:.2f}, with start-up")


def saving():
    """Milliseconds to save and to load, and the same over a pickle's that is synced to disk"""

    def pickled(held, path):
        with open(path, "wb") as file:
            pickle.dump(held, file, protocol=5)
            os.fsync(file.fileno())

    def show(name, make, plain):
        """`make` gives something new each time, since a fleet packs each model only once."""
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs, turns = Path(folder, "ours"), Path(folder, "theirs"), []
            for held in (make() for _ in range(3)):
                writes = seconds(held.save, ours), seconds(pickled, plain, theirs)
                peer = seconds(lambda: pickle.loads(theirs.read_bytes()))
                turns.append([*writes, seconds(type(held).load, ours), peer])
            save, dump, load, undump = 1e3 * np.min(turns, axis=0)
            print(
                f"  {name:28} {ours.stat().st_size / 1e6:6.1f} MB; save {save:6.0f} "
                f"({save / dump:.1f}), load {load:6.0f} ({load / undump:.1f})",
                flush=True,
            )

    for rows in (100, SIZE.rows // 10):
        one = trained(*surface(rows, 4))
        show(f"a model of {rows:,} rows", lambda one=one: one, one)
    for keys, rows in ((SIZE.keys // 10, 10), (SIZE.keys // 100, SIZE.rows // SIZE.keys)):
        with a_log(keys * rows, keys=keys) as log:

            def make(log=log):
                return adapters.replay(log, target="y", key="key").fleet

            show(f"{keys:,} keys of {rows:,} rows", make, dict(make()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="model, logs, fleet, busy_key, targets or saving")
    parser.add_argument("--keys", type=int, default=2000, help="of the fleet")
    parser.add_argument("--rows", type=int, default=5_000_000, help="of the fleet's log")
    SIZE = parser.parse_args()
    run_chosen([model, logs, fleet, busy_key, targets, saving], SIZE.names)

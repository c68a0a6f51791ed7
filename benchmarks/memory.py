"""Memory, and fleets, each measured from outside a fresh process.

Usage: python benchmarks/memory.py [NAME...] [--keys N] [--rows N]
"""

import argparse
import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from common import run_chosen, write_log

COMMAND = Path(sys.executable).with_name("streamlwr")
SMALL_MODEL = ["--max-points", 2000]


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


def fleet():
    """Against one model on the same rows, and on two cores against one. Start-up is included"""

    def shown(name, run):
        print(
            f"  {name:26} {run.seconds:6.1f} s, {1e6 * run.cpu / SIZE.rows:6.1f} µs of CPU a row; "
            f"peak {peak(run.samples):.0f} MB, {max(map(max, run.samples)):.0f} in one process",
            flush=True,
        )
        return run

    print(f"  {SIZE.keys:,} keys and {SIZE.rows:,} rows")
    ways = {"threads": ["--key", "key"], "Dask": ["--key", "key", "--workers", 2]}
    with a_log(100) as log:
        replay(log)  # So that nothing is left to compile
    with a_log(SIZE.rows, keys=SIZE.keys) as log:
        single = shown("one model", replay(log, "--features", "x0,x1,x2,x3", cores=1))
        one = shown("one core", replay(log, *ways["threads"], cores=1))
        even = {way: shown(way, replay(log, *flags, cores=2)) for way, flags in ways.items()}
    with a_log(SIZE.rows, keys=SIZE.keys, busy=0.9) as log:
        busy = {
            way: shown(f"{way}, 90% in one key", replay(log, *flags, cores=2))
            for way, flags in ways.items()
        }
    print(f"  CPU a row on one core, over one model's: {one.cpu / single.cpu:.2f}")
    for way, run in even.items():
        print(
            f"  {way}: {one.seconds / run.seconds:.2f} times one core's rate, for "
            f"{run.cpu / one.cpu:.2f} times its CPU; a busy key takes "
            f"{peak(busy[way].samples) / peak(run.samples):.2f} times the memory; "
            f"identical scores: {run.summary['rmse'] == one.summary['rmse']}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="model, logs or fleet; by default all")
    parser.add_argument("--keys", type=int, default=2000, help="of the fleet")
    parser.add_argument("--rows", type=int, default=5_000_000, help="of the fleet's log")
    SIZE = parser.parse_args()
    run_chosen([model, logs, fleet], SIZE.names)

"""Memory, and fleets on Dask, each measured from outside a fresh process."""

import contextlib
import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from common import run_chosen, write_log

COMMAND = Path(sys.executable).with_name("streamlwr")
SMALL_MODEL = ["--max-points", 2000]


def replay(log, *flags):
    """The summary, the seconds, and samples of each process's resident MB."""
    arguments = [COMMAND, "replay", log, "--target", "y", "--json", *map(str, flags)]
    began, samples = time.perf_counter(), []
    with psutil.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                samples.append([member.memory_info().rss / 1e6 for member in family])
            time.sleep(0.25 if len(samples) > 100 else 0.02)
        return json.loads(process.stdout.read()), time.perf_counter() - began, samples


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
            idle = peak(replay(log)[2])
        with a_log(rows, features) as log:
            summary, _, samples = replay(log)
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
            samples = replay(log, *SMALL_MODEL, *files)[2]
            page = files[3].stat().st_size / 1e6
        print(f"  {suffix}, {rows:,} rows: {peak(samples):.0f} MB; page {page:.2f} MB", flush=True)


def fleet():
    """2,000 keys and 5 million rows"""
    with a_log(5_000_000, keys=2000) as log:
        times, results = {}, set()
        for workers in (2, 1):
            summary, times[workers], samples = replay(log, "--key", "key", "--workers", workers)
            results.add(summary["rmse"])
            print(
                f"  workers={workers}: {times[workers]:.0f} s; peak {peak(samples):.0f} MB in all,",
                f"{max(map(max, samples)):.0f} MB in one process",
                flush=True,
            )
    print(f"  two workers over one: {times[1] / times[2]:.2f}x; identical: {len(results) == 1}")


if __name__ == "__main__":
    run_chosen([model, logs, fleet], sys.argv[1:])

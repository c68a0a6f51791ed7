"""A live feed's round trip, and what the joins cost. Usage: python benchmarks/live.py [NAME...]"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from common import run_chosen, surface

COMMAND = str(Path(sys.executable).with_name("streamlwr"))
ROWS, WARM_UP, TURN = 1500, 500, 100
# The glue that a River user would write
RIVER = """
import json, sys
from river.forest import ARFRegressor
model = ARFRegressor(seed=0)
for line in sys.stdin:
    x = json.loads(line)
    y, t, _ = x.pop("y"), x.pop("time"), x.pop("key")
    prediction = model.predict_one(x)
    model.learn_one(x, y)
    print(json.dumps({"time": t, "y": y, "prediction": prediction}), flush=True)
"""


def feed(rows):
    X, y = surface(rows, 4)
    times = np.datetime64("2024-01-01", "us") + np.arange(rows) * np.timedelta64(1, "m")
    columns = {f"x{i}": column for i, column in enumerate(X.T)}
    return pa.table({"time": times, "key": np.arange(rows) % 10} | columns | {"y": y})


def round_trips(commands, lines):
    """[command, line]: milliseconds from writing the line to reading its answer.

    The commands take turns, so that a busy spell of the machine falls on them all.
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    taken = np.zeros((len(commands), len(lines)))
    with contextlib.ExitStack() as stack:
        started = (subprocess.Popen(each, bufsize=1, text=True, **pipes) for each in commands)
        processes = [stack.enter_context(process) for process in started]
        for start in range(0, len(lines), TURN):
            for process, own in zip(processes, taken):
                for at in range(start, start + TURN):
                    began = time.perf_counter()
                    process.stdin.write(lines[at])
                    assert process.stdout.readline()
                    own[at] = time.perf_counter() - began
    return 1e3 * taken[:, WARM_UP:]


def round_trip():
    """JSON Lines with 4 features, each sent once the one before is answered."""
    lines = [json.dumps(row, default=str) + "\n" for row in feed(ROWS).to_pylist()]
    ours = [COMMAND, "replay", "-", "--target", "y", "--features", "x0,x1,x2,x3", "--out", "-"]
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            "a loop around ARFRegressor": [sys.executable, "-c", RIVER],
            "plain": ours,
            "--delay 1h": [*ours, "--delay", "1h"],
            "--key, 10 keys": [*ours, "--key", "key"],
            "--save-every 200": [*ours, "--save", f"{folder}/model", "--save-every", "200"],
        }
        each = round_trips(commands.values(), lines)
    for name, taken in zip(commands, each):
        median, slow = np.quantile(taken, [0.5, 0.99])
        print(
            f"{name:28} median {median:.2f} ms ({median / np.median(each[0]):.2f} of the loop's), "
            f"99% {slow:.1f} ms, worst {taken.max():.0f} ms"
        )


def rate_and_peak(*arguments):
    command = [COMMAND, "replay", *map(str, arguments), "--max-points", "1000", "--json"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        peak = 0
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        return json.loads(process.stdout.read())["rows_per_second"], peak / 1e6


def joins():
    """Rows per second over a plain replay's, with a label in every tenth row, and peak memory."""
    for rows in (100_000, 1_000_000):
        table = feed(rows).drop_columns("key")
        sparse = pa.array(table["y"].to_numpy(), mask=np.arange(rows) % 10 > 0)
        table = table.set_column(5, "y", sparse)
        tags = table.column_names[1:]
        long = pa.table(
            {
                "time": np.repeat(table["time"].to_numpy(), len(tags)),
                "tag": pa.array(tags).take(np.tile(np.arange(len(tags)), rows)),
                "value": np.column_stack([table[tag].to_numpy() for tag in tags]).ravel(),
            }
        )
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{name}.parquet") for name in ("wide", "inputs", "lab", "long")]
            parts = table, table.drop_columns("y"), table.select(["time", "y"])[::10], long
            for file, part in zip(files, parts):
                pq.write_table(part, file, row_group_size=65_536)
            wide, inputs, lab, export = files
            plain = None
            for name, arguments in {
                "plain": [wide],
                "--save": [wide, "--save", Path(folder, "model")],
                "--horizon": [wide, "--horizon", "1h"],
                "--labels": [inputs, "--labels", lab],
                "--long": [export, "--long", "tag,value"],
            }.items():
                rate, peak = rate_and_peak(*arguments, "--target", "y")
                plain = plain or rate
                print(f"{rows:9,} rows {name:10} {rate:9,.0f} {rate / plain:5.2f} {peak:5.0f} MB")


if __name__ == "__main__":
    run_chosen([round_trip, joins], sys.argv[1:])

"""Shorthand for the tests of runs that are cut, joined or live."""

import contextlib
import json
import subprocess
import time
from itertools import pairwise

import pyarrow as pa
import pyarrow.csv
from helpers import COMMAND, read_arrow, scores, sensor_log, write_arrow

from streamlwr.adapters import replay
from streamlwr.adapters.replaying.fleet_runner import FleetRunner

KEYS = ["../x", "a/b", "", None, "7", *map(str, range(100, 105))]


def write_csv(path, table):
    pyarrow.csv.write_csv(table, path)
    return path


def live(table, rows_at_once=1):
    return pa.RecordBatchReader.from_batches(table.schema, table.to_batches(rows_at_once))


def melted(table, tags="aby"):
    kept = [c for c in ("time", "station") if c in table.column_names]
    rows = [
        {c: row[c] for c in kept} | {"tag": tag, "value": row[tag]}
        for row in table.to_pylist()
        for tag in tags
        if row[tag] is not None
    ]
    return pa.Table.from_pylist(rows)


def whole(folder, table, *flags):
    """The output and the summary of one run."""
    log, out = write_arrow(folder / "whole-log.arrow", table), folder / "whole.arrow"
    summary = scores("replay", log, *flags, "--out", out, "--save", folder / "whole.model")
    return read_arrow(out), summary


def in_pieces(folder, table, cuts, *flags, grows=False):
    """The joined output and the summaries of a run for each piece. Only the first has the flags."""
    model, outputs, summaries = folder / "pieces.model", [], []
    for start, stop in pairwise([0, *cuts, len(table)]):
        log = write_arrow(folder / "piece.arrow", table[0 if grows else start : stop])
        given = ["--model", model] if start else flags
        summaries.append(
            scores("replay", log, *given, "--save", model, "--out", folder / "o.arrow")
        )
        outputs.append(read_arrow(folder / "o.arrow"))
    return pa.concat_tables(outputs), summaries


def fleet_logs(folder, monkeypatch, rows):
    """Three files, each of which is a round."""
    monkeypatch.setattr(FleetRunner, "round_rows", rows)
    table = sensor_log(3 * rows, keys=KEYS)
    return [write_arrow(folder / f"{i}.arrow", table[i * rows :][:rows]) for i in range(3)]


def played(logs, name, **options):
    """All that a fleet's run gives: its output, its counts and its models' files."""
    out = logs[0].with_name(f"{name}.arrow")
    summary = replay(logs, target="y", key="station", delay=3, out=out, **options)
    models = [(key, summary.fleet.packed(key)) for key in summary.fleet]
    return read_arrow(out), summary.rmse, summary.learned, models


def json_lines(table):
    return [json.dumps(row, default=str) + "\n" for row in table.to_pylist()]


@contextlib.contextmanager
def service(*arguments, **pipes):
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | pipes
    with subprocess.Popen([COMMAND, *map(str, arguments)], text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def answer(process, line):
    process.stdin.write(line)
    process.stdin.flush()
    return process.stdout.readline()


def wait_until(condition, process):
    deadline = time.monotonic() + 240  # Long enough for a first compile
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)

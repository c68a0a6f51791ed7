"""Shorthand for the tests of runs that are cut, joined or live."""

import contextlib
import json
import subprocess
import time
from itertools import pairwise

import pyarrow as pa
import pyarrow.csv
from helpers import COMMAND, read_arrow, scores, write_arrow


def write_csv(path, table):
    pyarrow.csv.write_csv(table, path)
    return path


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

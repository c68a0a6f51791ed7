"""Valid files with random damage: each gives rows or one message, soon and in little memory."""

import gzip
import io
import os
import random
import sys
import time

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import sensor_log, write_arrow
from logs_helpers import CASES, reader_of, written

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 40))
MAX_SECONDS, MAX_BYTES = 10, 2**29
SPLINTERS = [
    *(bytes([byte]) for byte in b',;\t| "\n\r#\0.:-+/{}[]\\%\xff'),
    *(b"\n\n", b"1e999", b"9" * 30, b"24:00", b"null", b"Total", b"y", b"\xef\xbb\xbf", b"PM"),
    *(b"2024-02-30", b"01/02/03", b"\\ud800", "٣²".encode(), b"\xff" * 4, b"\xff\xff\xff\x7f"),
    *(b" bar", b"0x", b"D+", b"//", b"-05:00", b"(", b"$", "\u00a0°".encode()),
]


def seeds():
    log = sensor_log(12, keys=["p", "q"]).rename_columns(["when", "load", "b", "y", "site"])
    pq.write_table(pa.Table.from_pandas(log.to_pandas()), parquet := io.BytesIO())
    return {path.name: path.read_bytes() for path in sorted(CASES.iterdir())} | {
        "log.parquet": parquet.getvalue(),
        "log.arrow": write_arrow(io.BytesIO(), log, 5).getvalue(),
        "log.arrows": write_arrow(io.BytesIO(), log, 5, pa.ipc.new_stream).getvalue(),
        "units.csv": b"when,load,y\n" + b"2024-03-01 08:00-09:00,1.5 bar,0x1F\n" * 3,
        "aligned.txt": b"when                y  load kN\n" + b"2024-03-01 08:00:00  1  2\n" * 3,
        "halves.csv": b"day,clock,half,load,y\n2024-03-01,11:00,AM,1,2\n,1:00,PM,2,3\nSum,,,3,5\n",
        "log.csv.gz": gzip.compress((CASES / "footer.csv").read_bytes(), mtime=0),
    }


def damaged(data, rng):
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(rng.choice([min(len(data), 60), len(data)]) + 1)
        span, splinter = rng.choice([1, 4, 40]), rng.choice(SPLINTERS)
        before, after = data[:at], data[at:]
        data = before + rng.choice(
            [
                b"",
                after[span:],
                after[:span] * rng.choice([1, 50]) + after,
                splinter + after,
                splinter + after[len(splinter) :],
                rng.randbytes(span) + after[span:],
                after.replace(rng.choice(SPLINTERS), splinter),
            ]
        )
    return data


@pytest.mark.parametrize(("name", "data"), seeds().items(), ids=list(seeds()))
def test_any_damage_gives_rows_or_one_message(tmp_path, monkeypatch, name, data):
    rng, process = random.Random(name), psutil.Process()
    for _ in range(ROUNDS):
        source = written(tmp_path, content := damaged(data, rng), name)
        if rng.random() < 0.3:
            source = "-"
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        first = data.partition(b"\n")[0].replace(b";", b",").partition(b",")[0].decode("latin-1")
        given = rng.choice([{}, {"features": "load"}, {"time": first}, {"missing": ["-9", "x"]}])
        given |= rng.choice([{}, {}, {"skip": "Sum,20:00"}, {"time_format": "%Y-%m-%d %H:%M:%S"}])
        began, before = time.process_time(), process.memory_info().rss
        try:
            for rows in reader_of(source, **given):
                rows.validate(full=True)
                assert process.memory_info().rss - before < MAX_BYTES
        except ValueError as error:
            assert type(error) is ValueError, content
            assert any(word in str(error) for word in (name, "standard input", "the log", "--"))
        assert time.process_time() - began < MAX_SECONDS

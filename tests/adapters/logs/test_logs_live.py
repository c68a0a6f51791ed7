"""Pipes, and files that grow. Each step of a script is taken when the reader has nothing to do."""

import gzip
import io
import json
import os
import shutil
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import sensor_log, write_arrow
from typer.testing import CliRunner

from streamlwr.adapters import TextOptions
from streamlwr.adapters.cli.commands import app
from streamlwr.adapters.logs import follow, lines, pipe
from streamlwr.adapters.logs.roles import Roles, RowReader

FEEDS = {
    "csv": ["when,a,y\n2024-03-01 10:00,0.5,1\n", "2024-03-01 10:01,,2\n"],
    "jsonl": [
        '{"when": "2024-03-01 10:00", "a": 0.5, "y": 1}\n',
        '{"y": 2, "when": "2024-03-01 10:01"}\n',
    ],
}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(pipe, "IDLE_SECONDS", 0.02)
    monkeypatch.setattr(follow, "LOOK_SECONDS", 0.001)
    yield
    pipe.STOP.clear()


@pytest.fixture
def send(monkeypatch):
    """Writes to standard input."""
    reading, writing = os.pipe()
    with open(writing, "wb", buffering=0) as feed:
        monkeypatch.setattr(sys, "stdin", open(reading))  # noqa: SIM115
        yield lambda data: feed.write(data if isinstance(data, bytes) else data.encode())


def played(source, steps, features=None, time=None, key=None, **text):
    """The targets that came at first and after each step, and the reader."""
    steps, seen = list(steps), [[]]

    def on_idle():
        if steps:
            seen.append([])
            steps.pop(0)()
        else:
            reader.log.is_wanted = False

    roles = Roles("y", features, time, key)
    reader = RowReader(source, roles, TextOptions(**text), follow=True, on_idle=on_idle)
    for rows in reader:
        seen[-1] += rows["y"].to_pylist()
    return seen, reader


def piped(monkeypatch, content, **roles):
    content = content if isinstance(content, bytes) else content.encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    reader = RowReader("-", Roles("y", None, None, None)._replace(**roles), None)
    return list(reader), reader.log


def append(path, text):
    def step():
        with open(path, "a") as file:
            file.write(text)

    return step


def together(*steps):
    return lambda: [step() for step in steps]


@pytest.mark.parametrize("format", FEEDS)
def test_a_row_that_arrives_alone_is_given_at_once(send, format):
    reader = RowReader("-", Roles("y", None, None, None), None)
    tables = iter(reader)
    for y, line in enumerate(FEEDS[format], 1):
        send(line)
        [row] = next(tables).to_pylist()
        assert (row["y"], row["t"], row["row"]) == (y, 1_709_287_140 + 60 * y, y - 1)
    assert reader.log.format == format and reader.roles.time == "when"


def test_a_burst_is_batched(monkeypatch):
    tables, _ = piped(monkeypatch, "a,y\n" + "1,2\n" * 5000)
    assert [len(table) for table in tables] == [5000]


def test_an_arrow_pipe_is_idle_too(send):
    stream = write_arrow(io.BytesIO(), pa.table({"y": [1, 2]}), 1, pa.ipc.new_stream).getvalue()
    send(stream[:-20])
    reader = RowReader("-", Roles("y", None, None, None), None, on_idle=lambda: send(stream[-20:]))
    tables = iter(reader)
    assert [next(tables)["y"].to_pylist() for _ in "12"] == [[1], [2]]


def test_a_failure_while_idle_is_not_taken_for_a_damaged_log(send):
    def full_disk():
        raise OSError("no space left")

    send(write_arrow(io.BytesIO(), sensor_log(3), None, pa.ipc.new_stream).getvalue()[:-8])
    with pytest.raises(OSError, match=r"^no space left"):
        list(RowReader("-", Roles("y", None, None, None), None, on_idle=full_disk))


def test_a_stop_ends_a_pipe_without_its_half_line(send):
    send("a,y\n1,2\n3,4.5")
    reader = RowReader("-", Roles("y", None, None, None), None, on_idle=pipe.STOP.set)
    assert [rows["y"].to_pylist() for rows in reader] == [[2]]


BAD_LINES = [
    ("csv", b"2024-03-01 10:00,ERR,7\n", "column 'a': 'ERR' is not a number"),
    ("csv", b"2024-03-01 10:00,1,inf\n", "is infinite"),
    ("csv", b"2024-13-45 10:00,1,7\n", "is not a date"),
    ("csv", b"2024-03-01 10:00,1\n", "2 values under a header of 3"),
    ("csv", b'2024-03-01 10:00,"1,7\n', "stray quote"),
    ("csv", b"connection lost\n", "no reading"),
    ("csv", b"\xff\xfe,1,7\n", "no reading"),
    ("jsonl", b'{"a": 1, "y":\n', "no row of JSON Lines"),
    ("jsonl", b"[1, 2]\n", "not an object"),
    ("jsonl", b'{"a": "\\ud800"}\n', "surrogates"),
    ("jsonl", b'{"a": 1, "y": "high"}\n', "column 'y': 'high'"),
    ("jsonl", b'{"a": 1e999, "y": 1}\n', "is infinite"),
    ("jsonl", b'{"a":' * 50_000 + b"\n", "no row of JSON Lines"),
]


@pytest.mark.parametrize(("format", "line", "cause"), BAD_LINES, ids=range(len(BAD_LINES)))
def test_a_bad_line_is_reported_counted_and_passed_over(monkeypatch, caplog, format, line, cause):
    first, second = (part.encode() for part in FEEDS[format])
    tables, log = piped(monkeypatch, first + line + second * 9)
    assert [y for table in tables for y in table["y"].to_pylist()] == [1] + [2] * 9
    assert log.passed_over == 1 and log.problems[0].startswith("1 bad line was passed over")
    assert cause in caplog.text and f"line {first.count(10) + 1}" in caplog.text


def test_a_feed_keeps_bytes_that_are_not_text_apart(monkeypatch):
    [rows], _ = piped(monkeypatch, "site,y\nSüd,1\nSöd,2\n".encode("cp1252"))
    assert rows["x:site"].to_pylist() == ["S\\xfcd", "S\\xf6d"]


def test_a_line_past_the_limit_is_passed_over(send, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE", 50)
    send("a,y\n1,1\n")
    parts = ["x" * 60, "x" * 60, "x\n2,2\n"]
    seen, reader = played("-", [lambda part=part: send(part) for part in parts])
    assert [y for ys in seen for y in ys] == [1, 2] and reader.log.passed_over == 1


@pytest.mark.parametrize("first", ['5, "y": 3}\n', '{"a": "on", "y": "starting"}\n'])
def test_a_feed_may_start_badly(send, first):
    send(first)
    seen, reader = played("-", [lambda: send('{"a": 1}\n{"a": 2, "y": 4}\n')])
    assert seen[-1][-1] == 4 and reader.log.passed_over == 1


def test_what_would_make_every_line_bad_stops_a_feed(monkeypatch):
    with pytest.raises(ValueError, match="--date-order"):
        piped(monkeypatch, "when,y\n01/03/2024,1\n")
    with pytest.raises(ValueError, match="no column 'y'"):
        piped(monkeypatch, "a,b\n1,2\n")
    _, log = piped(monkeypatch, '{"a": 1}\n')
    assert "no column 'y'" in log.problems[0]


@pytest.mark.parametrize("format", FEEDS)
def test_the_command_reads_text_from_a_pipe(format):
    flags = ["replay", "-", "--target", "y", "--json"]
    result = CliRunner().invoke(app, flags, input="".join(FEEDS[format]))
    assert json.loads(result.stdout)["rows"] == 2


def test_a_followed_file_waits_for_the_rest_of_a_line(tmp_path):
    (log := tmp_path / "log.csv").write_text("")
    parts = ["a,", "y\n", "1,1", "0\n2,2", '0\n3,"30', '"\n']
    seen, reader = played(log, [append(log, part) for part in parts])
    assert seen == [[], [], [], [], [10], [20], [30]] and not reader.log.problems


@pytest.mark.parametrize("header", ["a,y\n", ""])
@pytest.mark.parametrize("old_name", ["log.csv.1", "log-1.csv"])
@pytest.mark.parametrize("follows_folder", [False, True])
@pytest.mark.parametrize("rotate", [os.rename, shutil.copy])
def test_rotation_loses_and_repeats_nothing(tmp_path, rotate, follows_folder, old_name, header):
    (log := tmp_path / "log.csv").write_text("a,y\n1,1\n")
    rotation = together(
        append(log, "2,2\n"),
        lambda: rotate(log, tmp_path / old_name),
        lambda: log.write_text(header + "3,3\n4,4\n"),
    )
    seen, reader = played(tmp_path if follows_folder else log, [rotation, append(log, "5,5\n")])
    assert seen == [[1], [2, 3, 4], [5]] and not reader.log.problems


def test_a_writer_may_go_on_with_a_renamed_file(tmp_path):
    (log := tmp_path / "log.csv").write_text("a,y\n1,1\n")
    old = tmp_path / "log.old"
    steps = [lambda: log.rename(old), append(old, "2,2\n"), append(log, "y,a\n3,0\n"), old.unlink]
    assert played(log, steps)[0] == [[1], [], [2], [3], []]


def test_a_file_that_is_replaced_by_a_longer_one_goes_on(tmp_path):
    (log := tmp_path / "log.csv").write_text("a,y\n1,1\n")
    (new := tmp_path / ".new").write_text("a,y\n1,1\n2,2\n")
    assert played(log, [lambda: new.replace(log)])[0] == [[1], [2]]


def test_a_followed_folder_takes_new_files_of_any_format(tmp_path):
    table = pa.table({"a": [0, 0, 0], "y": [4, 5, 6]})
    pq.write_table(table[:1], parquet := io.BytesIO())
    stream = write_arrow(io.BytesIO(), table[1:], 1, pa.ipc.new_stream).getvalue()
    steps = [
        append(tmp_path / "1.csv", "a,y\n1,1\n2,2"),
        append(tmp_path / "2.jsonl", '{"y": 3}\n'),
        lambda: (tmp_path / "1.csv.gz").write_bytes(gzip.compress(b"a,y\n1,1\n2,2")),
        lambda: (tmp_path / "3.parquet").write_bytes(parquet.getvalue()[:50]),
        lambda: (tmp_path / "3.parquet").write_bytes(parquet.getvalue()),
        lambda: (tmp_path / "4.arrows").write_bytes(stream[:-20]),
        lambda: (tmp_path / "4.arrows").write_bytes(stream),
    ]
    seen, reader = played(tmp_path, steps)
    assert seen == [[], [1], [2, 3], [], [], [4], [5], [6]] and not reader.log.problems


def test_a_stop_ends_following(tmp_path):
    (log := tmp_path / "log.csv").write_text("a,y\n1,1\n")
    assert played(log, [pipe.STOP.set, append(log, "2,2\n")])[0] == [[1], []]


@pytest.mark.parametrize("word", ["ERR", "Bad Input", "unavailable", "#DIV/0!", "---"])
@pytest.mark.parametrize("line", ["{},{}\n", '{{"a": "{}", "y": {}}}\n'])
def test_an_error_word_at_the_start_does_not_make_a_column_text(send, line, word):
    send("a,y\n" * line.startswith("{}") + line.format(word, 1))
    seen, reader = played("-", [lambda y=y: send(line.format(0.5, y)) for y in (2, 3)])
    assert [y for ys in seen for y in ys] == [1, 2, 3]
    assert reader.text_features == {"a": False} and not reader.log.problems


@pytest.mark.parametrize("number", ["0.5", "0.5 bar"])
def test_a_feed_whose_words_turn_to_numbers_stops_and_names_the_flag(send, number):
    send("a,y\nwarming,1\n")
    with pytest.raises(ValueError, match=r"only words\. Name those with --missing"):
        played("-", [lambda: send(f"{number},2\n" * 30), bool, bool])


def test_a_stray_number_among_words_is_passed_over(send):
    send("a,y\non,1\n")
    steps = [lambda line=line: send(line) for line in ["7,9\n", "off,2\n"] * 12]
    seen, reader = played("-", [*steps, bool])
    assert [y for ys in seen for y in ys] == [1] + [2] * 12 and reader.log.passed_over == 12


@pytest.mark.parametrize("is_piped", [False, True])
@pytest.mark.parametrize(("start", "mark"), [("P", "Total"), ("2024-03-1", "")])
def test_a_feed_judges_no_row_by_its_values(tmp_path, send, is_piped, start, mark):
    write = send if is_piped else lambda text: append(tmp_path / "log.csv", text)()
    write(f"what,y\n{start}3,1\n")
    later = [f"{start}4,5\n", f"{mark},6\n", f"{start}5,2\n{start}6,7\n", f"{mark},9\n"]
    steps = [lambda line=line: write(line) for line in later]
    seen, reader = played("-" if is_piped else tmp_path / "log.csv", [*steps, bool])
    assert [y for ys in seen for y in ys] == [1, 5, 6, 2, 7, 9]
    assert ["2 rows have no time" in text for text in reader.log.problems] == [True] * (not mark)


@pytest.mark.parametrize("ys", [[3, 4, 7], [0, 0, 0]])
def test_a_key_of_a_feed_may_be_named_total(send, ys):
    send("meter,y\n" + "".join(f"{key},{y}\n" for key, y in zip(["A", "B", "Total"], ys)))
    seen, reader = played("-", [bool], key="Meter")
    assert [y for some in seen for y in some] == ys and not reader.log.problems


def test_a_column_of_a_feed_is_settled_when_it_first_has_values(send):
    send("a,late,y\n1,,1\n")
    steps = [lambda line=line: send(line) for line in ["2,,2\n", "3,on,3\n", "4,off,4\n"]]
    _, reader = played("-", [*steps, bool])
    assert reader.text_features == {"a": False, "late": True}

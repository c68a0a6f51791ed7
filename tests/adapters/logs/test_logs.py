"""Logs as loggers, spreadsheets and crashes leave them."""

import datetime as dt
import gzip
import io
import re
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import read_arrow, refusal, scores, sensor_log, write_arrow
from logs_helpers import rows_in, written

from streamlwr import BayesianLWR
from streamlwr.adapters import TextOptions, iter_arrow, replay

LOG = sensor_log(120)
ROWS = rows_in(LOG)


def stream_bytes(table, chunk=40):
    return write_arrow(io.BytesIO(), table, chunk, pa.ipc.new_stream).getvalue()


def as_csv(delimiter=",", date="%Y-%m-%d %H:%M:%S", decimal=".", header=("time", "a", "b", "y")):
    lines = [delimiter.join(header)]
    for row in LOG.to_pylist():
        numbers = [str(row[name]).replace(".", decimal) for name in "aby"]
        lines.append(delimiter.join([row["time"].strftime(date), *numbers]))
    return "\n".join(lines) + "\n"


def rows_of(tmp_path, content, name="log.csv", **text):
    return rows_in(written(tmp_path, content, name), **text)


def test_formats_are_known_by_their_first_bytes(tmp_path):
    pq.write_table(LOG, tmp_path / "parquet.log")
    assert rows_in(tmp_path / "parquet.log") == ROWS
    assert rows_in(write_arrow(tmp_path / "file.csv", LOG, 7)) == ROWS
    assert rows_of(tmp_path, stream_bytes(LOG), "stream.arrow") == ROWS
    assert rows_of(tmp_path, gzip.compress(as_csv().encode()), "log.csv.gz") == ROWS
    assert rows_of(tmp_path, gzip.compress(as_csv().encode()), "LOG.CSV.GZ") == ROWS
    assert ROWS[1] == (
        {"a": LOG["a"][1].as_py(), "b": LOG["b"][1].as_py()},
        LOG["y"][1].as_py(),
        {"t": dt.datetime(2024, 3, 10, 1)},
    )


def test_dictionaries_are_read_by_value(tmp_path):
    parts = [([1.5, None, 2.5], ["on", None, "off"]), ([2.5, 1.5, 7.0], ["off", "on", "on"])]
    tables = [
        pa.table(
            {
                "a": pa.array(a).dictionary_encode(),
                "m": pa.array(m).dictionary_encode(),
                "y": [1, 2, 3],
            }
        )
        for a, m in parts
    ]
    rows = rows_of(tmp_path, stream_bytes(pa.concat_tables(tables), 3))
    assert [(x.get("a"), x.get("m")) for x, _ in rows] == [
        pair for part in parts for pair in zip(*part)
    ]


def test_polars_strings(tmp_path):
    pl.DataFrame({"mode": ["on", "off"] * 50, "k": ["p"] * 100, "y": [1.0, 5.0] * 50}).write_ipc(
        tmp_path / "log"
    )
    assert replay(tmp_path / "log", target="y", key="k", delay=2).fleet["p"].predict_one(
        {"mode": "off"}
    ) == pytest.approx(5, abs=0.1)


def test_every_numeric_type_gives_the_right_numbers():
    from streamlwr.inputs.frames import numbers_of
    from streamlwr.inputs.schema import to_number

    moment = dt.datetime(2024, 3, 1, 12, 0, 5, tzinfo=dt.UTC)
    columns = [
        (pa.array([Decimal("1.10"), None]), 1.1),
        (pa.array(np.array([1.5, np.nan], np.float16)), 1.5),
        (pa.array([True, None]), 1.0),
        (pa.array([2**60 + 1, None]), 2.0**60),
        (pa.array([dt.date(1970, 1, 3), None]), 172_800),
        (pa.array([dt.time(0, 2), None]), 120),
        (pa.array([dt.timedelta(minutes=2), None]), 120),
        *(
            (pa.array([moment, None], pa.timestamp(u, "Asia/Tokyo")), moment.timestamp())
            for u in ("s", "ms", "us", "ns")
        ),
    ]
    for column, expected in columns:
        np.testing.assert_array_equal(numbers_of(column, "a"), [expected, np.nan])
        (x, *_), _ = iter_arrow(pa.table({"a": column, "n": [0, 1], "y": [1, 2]}), "y", time="n")
        assert to_number(x["a"], "a") == expected


def test_a_cut_stream_gives_its_whole_batches(tmp_path):
    with pytest.warns(UserWarning, match="cut short or damaged after 80 rows"):
        assert rows_of(tmp_path, stream_bytes(LOG)[:-300]) == ROWS[:80]


def test_an_unclosed_file_gives_its_whole_batches(tmp_path):
    data = write_arrow(io.BytesIO(), LOG, 40).getvalue()
    with pytest.warns(UserWarning, match="cut short"):
        assert rows_of(tmp_path, data[:-900]) == ROWS[:80]


@pytest.mark.parametrize(("zeros", "kept"), [(500, 80), (8, 120)])
def test_a_zero_filled_tail_is_reported_and_not_learned(tmp_path, zeros, kept):
    (tmp_path / "log").write_bytes(stream_bytes(LOG)[:-zeros] + bytes(zeros))
    summary = scores("replay", tmp_path / "log", "--target", "y")
    assert summary["rows"] == kept and "did not finish" in summary["problems"][0]


def test_appended_streams_are_all_read(tmp_path):
    assert rows_of(tmp_path, stream_bytes(LOG[:50]) + stream_bytes(LOG[50:])) == ROWS


def test_parquet_without_its_footer(tmp_path):
    pq.write_table(LOG, path := tmp_path / "cut.parquet")
    path.write_bytes(path.read_bytes()[:-20])
    assert re.search("cut.parquet.*footer", refusal("replay", path, "--target", "y"))


def test_a_folder_is_read_in_natural_order_whatever_its_files_are_like(tmp_path):
    write_arrow(tmp_path / "log-2.arrow", LOG[:30])
    pq.write_table(LOG[30:60].select(["y", "b", "a", "time"]), tmp_path / "log-9.parquet")
    lines = as_csv(";", header=("Time", "A", "B", "Y")).splitlines()
    (tmp_path / "log-10.csv").write_text("\n".join(lines[:1] + lines[61:]))
    (tmp_path / "README.md").write_text("notes")
    assert rows_in(tmp_path) == ROWS
    assert replay(tmp_path, target="y", delay=5).rmse == pytest.approx(
        replay(LOG, target="y", delay=5).rmse
    )


@pytest.mark.parametrize(
    "content",
    [
        as_csv(),
        as_csv("\t"),
        as_csv(";", "%d.%m.%Y %H:%M", ","),
        as_csv(date="%m/%d/%y %I:%M %p"),
        as_csv(date="%d %b %Y %H:%M"),
        as_csv(date='"%B %d, %Y %H:%M"'),
        as_csv(date="%Y/%m/%dT%H:%M:%S.000Z"),
        "\ufeff" + as_csv().replace("\n", "\r\n"),
        "Pump 7, week 11\n\n" + as_csv(header=(" time", " a ", "b", " Y ")),
        "sep=;\nPump 7;;;\n" + as_csv(";"),
        as_csv().replace("\n", "\n,,,\n\n  \n", 9),
        as_csv().replace("\n", ",\n"),
        as_csv().replace("\n", ",\n").replace(",\n", "\n", 1),
        as_csv().replace("\n", ",\n", 1),
        as_csv(date="%Y-%m-%d,%H:%M", header=("date", "time", "a", "b", "y")),
        as_csv(date="%d/%m/%y %H:%M").replace("\n11/", "\n# a, b, c, d\n11/", 1),
        as_csv().replace("\n2024-03-12 00", "\ntime,a,b,y\n# restarted\n2024-03-12 00"),
        as_csv().replace("\n", "\n,bar,1/min,°C\n", 1),
        as_csv().replace("\n", "\nTS,V,V,%\n,Avg,Avg,Smp\n", 1),
        as_csv().replace("\n", "\n,[V],[V],[V]\n", 1),
        as_csv().replace("\n", "\n-,-,-,kW\n", 1),
        as_csv()
        .replace("\n", "\nUTC,1,bar,kW\n", 1)
        .replace("\n2024-03-12 00", "\ntime,a,b,y\nUTC,1,bar,kW\n2024-03-12 00"),
    ],
    ids=range(22),
)
def test_text_as_people_save_it(tmp_path, content):
    assert rows_of(tmp_path, content) == ROWS


def test_zones_become_utc(tmp_path):
    [(_, _, clock)] = rows_of(tmp_path, "t,y\n2024-03-01T12:00:00.25-03:30,1\n")
    assert clock == {"t": dt.datetime(2024, 3, 1, 15, 30, 0, 250_000)}


def test_types_are_not_fixed_by_the_first_rows(tmp_path):
    rows = rows_of(tmp_path, "a,late,y\n" + "20,,1\n" * 250_000 + "20.5,3,1\n")
    assert rows[0][0] == {"a": 20} and rows[-1][0] == {"a": 20.5, "late": 3}


def test_flags_missing_words_and_categories(tmp_path):
    text = "on,a,code,y\nTRUE,NA,01,1\nfalse,ERR,02,2\n"
    rows = rows_of(tmp_path, text, missing=["ERR"], categories=["code"])
    assert [x for x, _ in rows] == [
        {"on": 1, "code": "01"},
        {"on": 0, "code": "02"},
    ]


def test_a_later_file_can_settle_the_date_order(tmp_path):
    for name, day in (("1.csv", "01"), ("2.csv", "13")):
        (tmp_path / name).write_text(f"day,y\n{day}/03/2024,1\n")
    assert [clock["t"].month for _, _, clock in rows_in(tmp_path)] == [3, 3]


def test_a_cut_last_line_is_reported(tmp_path):
    with pytest.warns(UserWarning, match="last line"):
        assert rows_of(tmp_path, as_csv() + "2024-03-15 00:00:00,0.") == ROWS


@pytest.mark.parametrize(
    ("content", "message", "fix"),
    [
        ("a,y\n1,1\n2,2\nERR,3\n", "row 3, column 'a': 'ERR'", ["--missing", "ERR"]),
        ("a,y\n" + "ERR,3\n" * 9 + "1,1\n", "row 1, column 'a': 'ERR'", ["--categories", "a"]),
        ("day,y\n01/03/2024,1\n02/03/2024,2\n", "ambiguous.*--date-order", ["--date-order", "dmy"]),
        ("a;y\n1.234;1\n2.500;2\n", "ambiguous.*--decimal", ["--decimal", "."]),
        ("a °C,y\n1,1\n".encode("cp1252"), "--encoding", ["--encoding", "cp1252"]),
        ("a,y\n1,1\n".encode("utf-16"), "--encoding", ["--encoding", "utf-16"]),
        ("day,y\n13/03/2024,1\n30/02/2024,2\n", "row 2.*not a date", None),
        ("a,y\n1,1\n2\n3,3\n4,4\n", "line 3: 1 values", None),
        ("a,y\n1,1\ninf,2\n", "row 2: feature 'a' is infinite", None),
        ("a,a,y\n1,2,3\n", "2 columns named 'a'", None),
        ("a,y\n1,high\n", "target 'y' must hold numbers", None),
        ("a,y\n", "no rows", None),
        ("a,y\nERR,ERR\n1,1\n2,2\n", "row 1, column 'a': 'ERR'", ["--missing", "ERR"]),
        ("day,y\n24-01-01,1\n24-01-02,2\n", "ambiguous", ["--date-order", "ymd"]),
        ("a,y\n" + "0,1\n1,2\n" * 9 + "ERR,1\nOPEN,1\nFAIL,1\n", "'ERR' is not", None),
        ('y,note\n1,ok\n2,"check\n3,ok\n4,ok\n', "stray quote", None),
        ("", "is empty", None),
    ],
)
def test_what_cannot_be_told_is_named(tmp_path, content, message, fix):
    (path := tmp_path / "log.csv").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    assert re.search(message, refusal("replay", path, "--target", "y"))
    if fix:
        assert scores("replay", path, "--target", "y", *fix)["rows"] > 0


def test_codes_categories_and_times_as_told_apply_to_any_format(tmp_path):
    columns = {"a": [-999.0, 2.0], "line": [7, 8], "at": ["2024-03-01", "2024-03-02"], "y": [1, 2]}
    text = TextOptions(missing=-999, categories="line")
    first, _ = iter_arrow(pl.DataFrame(columns), "y", time="at", text=text)
    assert first == ({"line": "7"}, 1, {"t": dt.datetime(2024, 3, 1)})


def test_what_only_looks_like_a_date_or_a_grouped_number(tmp_path):
    [(x, y)] = rows_of(tmp_path, "firmware;tag;y\n2.14.1;pump-1-2;1\u00a0234,5\n")
    assert (x, y) == ({"firmware": "2.14.1", "tag": "pump-1-2"}, 1234.5)


@pytest.mark.parametrize("zeros", [20, 3_000_000])
@pytest.mark.parametrize("last_line", ["", "2024-03-15 00:00:00,0.1,0.2,1"])
def test_text_that_runs_into_zeros_gives_its_whole_lines(tmp_path, last_line, zeros):
    with pytest.warns(UserWarning, match="ends in zeros"):
        assert rows_of(tmp_path, as_csv() + last_line + "\0" * zeros) == ROWS


def test_dates_that_nothing_uses_are_not_read(tmp_path):
    (path := tmp_path / "log.csv").write_text("at,serviced,a,y\n2024-03-01,01/02/2024,2,3\n")
    [(x, _, clock)] = iter_arrow(path, "y", features=["a"], time="at")
    assert (x, clock) == ({"a": 2}, {"t": dt.datetime(2024, 3, 1)})


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_counts_since_1970_are_read_in_their_unit(unit):
    counted = LOG.set_column(0, "time", LOG["time"].cast(pa.timestamp(unit)).cast(pa.int64()))
    ours, expected = (replay(log, target="y", time="time", delay="5h") for log in (counted, LOG))
    assert ours.rmse == pytest.approx(expected.rmse)
    assert next(iter_arrow(counted, "y", time="time"))[2] == {"t": 1_710_028_800}


def test_a_log_with_its_newest_rows_first_is_reported():
    with pytest.warns(UserWarning, match="newest rows first"):
        replay(LOG[::-1], target="y")


def test_whole_numbered_keys_and_times_may_go_on_in_text(tmp_path):
    write_arrow(tmp_path / "1.arrow", pa.table({"k": [7], "t": [1], "y": [1]}))
    (tmp_path / "2.csv").write_text("k,t,y\n7,2.5,1\nB2,3,1\n")
    assert list(replay(tmp_path, target="y", time="t", key="k").fleet) == ["7", "B2"]
    write_arrow(other := tmp_path / "3.arrow", pa.table({"k": ["B2"], "t": [4], "y": [1]}))
    with pytest.raises(ValueError, match="the key 'k' is string here, but was int64"):
        replay([tmp_path / "1.arrow", other], target="y", key="k")


def test_nanoseconds_in_text_come_out_whole_though_the_clock_starts_unset(tmp_path, caplog):
    times = [0, *(1_710_288_000_123_456_789 + 10**9 * i for i in range(5))]
    (tmp_path / "1.csv").write_bytes(bytes(99))
    (tmp_path / "2.csv").write_text("t,y\n" + "".join(f"{t},1\n" for t in times))
    with caplog.at_level("INFO"), pytest.warns(UserWarning, match="1.csv ends in zeros"):
        replay(tmp_path, target="y", time="t", out=(out := tmp_path.with_suffix(".arrow")))
    assert read_arrow(out)["t"].to_pylist() == times and "as nanoseconds" in caplog.text


def test_a_column_named_as_categories_may_hold_many_numeric_codes(tmp_path):
    def log(codes):
        return pa.table({"Line, no": [str(code) for code in codes], "y": [1.0] * len(codes)})

    text, saved = TextOptions(categories="line, no"), tmp_path / "model"
    with pytest.raises(ValueError, match="--categories"):
        replay(log(range(45)), target="y")
    replay(log(range(45)), target="y", text=text, delay=2, save=saved)
    write_arrow(later := tmp_path / "later.arrow", log(range(45, 50)))
    assert scores("replay", later, "--model", saved, "--save", saved)["learned"] == 5
    # From Python, the codes that it has stay welcome, even beside a new feature.
    BayesianLWR.load(saved).learn_one({"Line, no": "7", "load": 2.0}, 1.0)

    model = BayesianLWR()
    for x, y in iter_arrow(log(range(45)), "y", text=text):
        model.learn_one(x, y)
    assert model.n_learned == 45

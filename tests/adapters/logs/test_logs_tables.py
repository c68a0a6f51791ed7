"""Frames, Parquet, workbooks and folders, as other programs write them."""

import cProfile
import datetime as dt
import pstats
import uuid
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from helpers import refusal, sensor_log, write_arrow
from logs_helpers import CASES, column, reader_of, written

LOG = sensor_log(50)
WRITERS = {
    "frame": lambda frame, path: frame,
    "parquet": lambda frame, path: frame.to_parquet(path) or path,
    "csv": lambda frame, path: frame.to_csv(path) or path,
    "csv twice": lambda frame, path: frame.to_csv(path) or pd.read_csv(path).to_csv(path) or path,
}


@pytest.mark.parametrize("writer", WRITERS)
def test_an_unnamed_index_is_no_feature(tmp_path, caplog, writer):
    frame = LOG.drop_columns("time").to_pandas().sort_values("y")
    with caplog.at_level("INFO"):
        [rows] = reader_of(WRITERS[writer](frame, tmp_path / "log"))
    assert rows.column_names == ["row", "y", "t", "x:a", "x:b"] and "has no name" in caplog.text


@pytest.mark.parametrize(("writer", "name"), [("frame", "at"), *((w, None) for w in WRITERS)])
def test_an_index_of_dates_is_the_time(tmp_path, writer, name):
    frame = LOG.to_pandas().set_index("time").rename_axis(name)
    frame["serviced"] = dt.datetime(2020, 1, 1)
    reader = reader_of(WRITERS[writer](frame, tmp_path / "log"), features="a")
    assert column(reader, "time") == LOG["time"].to_pylist()


@pytest.mark.parametrize("name", [None, "period"])
@pytest.mark.parametrize("writer", ["frame", "parquet"])
@pytest.mark.parametrize("length", ["min", "15min", "h", "D", "M", "Q", "Y"])
def test_an_index_of_periods_is_the_time(tmp_path, length, writer, name):
    index = pd.period_range("2024-05-13", periods=3, freq=length, name=name)
    reader = reader_of(WRITERS[writer](pd.DataFrame({"y": [1, 3, 2]}, index), tmp_path / "log"))
    assert column(reader, "time") == [*index.start_time]


@pytest.mark.parametrize("length", ["M", "Q-MAR"])
def test_periods_in_a_column_or_of_a_fiscal_year_are_no_time(length):
    frame = LOG.to_pandas()
    frame["period"] = frame["time"].dt.to_period(length)
    frame = frame if length == "M" else frame.set_index("period")
    assert column(reader_of(frame), "time") == LOG["time"].to_pylist()


def test_what_is_no_log_is_named():
    with pytest.raises(TypeError, match=r"a frame that is in memory.*not LazyFrame"):
        reader_of(pl.LazyFrame({"y": [1]}))


@pytest.mark.parametrize(
    "values",
    [
        pa.array([-999.9, 1], pa.float32()),
        pa.array(np.array([-999.9, 1], np.float16)),
        pa.array([Decimal("-999.90"), Decimal(1)]),
        pa.array(["-999.9", "1"]),
        pa.array([" err", "1"]).dictionary_encode(),
    ],
)
def test_a_code_is_missing_in_a_column_of_any_type(values):
    reader = reader_of(pa.table({"a": values, "y": [1, 2]}), missing=["-999.9,ERR"])
    first, second = column(reader, "x:a")
    assert pd.isna(first) and float(second) == 1


@pytest.mark.parametrize("index", [None, pd.date_range("2024-03-01", periods=2)])
def test_a_total_that_spoils_a_frames_index_is_named(index):
    frame = pd.DataFrame({"y": [1.0, 2.0]}, index)
    frame.loc["Total"] = frame.sum()
    with pytest.raises(ValueError, match="mixes types, as a row of totals"):
        reader_of(frame)


def test_parquet_checksums_are_heeded(tmp_path):
    table = pa.table({"y": np.arange(1.0, 1000)})
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    pq.write_table(table, path := tmp_path / "log.parquet", **options)
    data = path.read_bytes()
    path.write_bytes(data[:2000] + bytes(800) + data[2800:])
    assert "checksum" in refusal("replay", path, "--target", "y")


def test_a_partitioned_folder_gives_its_folders_as_columns(tmp_path):
    columns = {"site": ["a/b", "c", "c"], "line": [2, 9, 10], "day": ["2024-03-01"] * 3}
    pq.write_to_dataset(pa.table(columns | {"y": [1, 2, 3]}), tmp_path, list(columns))
    (tmp_path / "_SUCCESS").touch()
    rows = pa.concat_tables(reader_of(tmp_path, key="site")).drop_columns(["row", "t"])
    assert rows.to_pydict() == {"y": [1, 2, 3], "key": columns["site"], "x:line": [2, 9, 10]}


def test_encodings_and_extension_types(tmp_path):
    ids = [uuid.UUID(int=1), uuid.UUID(int=2)]
    table = pa.table(
        {
            "run": pc.run_end_encode(pa.array(["on", "on"])),
            "flag": pa.array([0, 7], pa.int8()).view(pa.bool8()),
            "id": pa.array([id.bytes for id in ids], pa.uuid()),
            "motor": [{"amps": 1.5}, None],
            "spectrum": [[1], [2]],
            "y": pc.run_end_encode(pa.array([3.0, 3.0])),
        }
    )
    [rows] = reader_of(write_arrow(tmp_path / "log", table), key="id")
    assert rows["key"].to_pylist() == [str(id) for id in ids]
    features = {name: rows[name][0].as_py() for name in rows.column_names if "x:" in name}
    assert features == {"x:run": "on", "x:flag": 0, "x:motor.amps": 1.5}
    assert rows["x:flag"][1].as_py() == 1


@pytest.mark.parametrize(
    ("role", "narrow", "wide"),
    [
        ("key", pa.array([1], pa.int8()), pa.array([70_000])),
        ("key", pa.array([1], pa.int8()).dictionary_encode(), pa.array([70_000])),
        ("key", pa.nulls(1), pa.array([7])),
        ("time", pa.array([1], pa.int32()), pa.array([2.5])),
        ("time", pa.array([1], pa.timestamp("s")), pa.array([2_000_000_001], pa.timestamp("ns"))),
        ("time", pa.array([1], pa.date32()), pa.array([90_000], pa.timestamp("s"))),
    ],
)
def test_a_type_may_widen_between_files(tmp_path, role, narrow, wide):
    for name, values in (("1.arrow", narrow), ("2.arrow", wide)):
        write_arrow(tmp_path / name, pa.table({"c": values, "y": [1]}))
    rows = pa.concat_tables(reader_of(tmp_path, **{role: "c"}))
    assert rows[role][1].as_py() == wide[0].as_py()


@pytest.mark.parametrize("write", [write_arrow, lambda path, table: pq.write_table(table, path)])
def test_an_odd_column_that_is_not_used_stops_nothing(tmp_path, write):
    broken = pa.array([b"\xff"] * len(LOG)).view(pa.string())
    for log in (LOG, LOG.drop_columns("time")):
        write(path := tmp_path / "log", log.append_column("note", broken))
        assert column(reader_of(path, features="a"), "y") == LOG["y"].to_pylist()
    with pytest.raises(ValueError, match="UTF8"):
        list(reader_of(path))


def test_a_workbook_is_read_as_text_is(tmp_path):
    assert column(reader_of(CASES / "book.xlsx"), "y") == [9.38, 12.63, 7.56, 11.27, 18.45, 7.13]
    title = '<sheetData><row><c t="inlineStr"><is><t>Pump 7</t></is></c></row>'
    with (
        zipfile.ZipFile(CASES / "book.xlsx") as plain,
        zipfile.ZipFile(tmp_path / "titled.xlsx", "w") as titled,
    ):
        for name in plain.namelist():
            titled.writestr(
                name,
                plain.read(name)
                .decode()
                .replace("<sheetData>", title)
                .replace("<c><v>2.18</v>", "<c><v>2.185</v>"),
            )
    written(tmp_path, "notes", "README.txt")
    assert column(reader_of(tmp_path), "x:load") == [2.185, 3.81, 1.21, 3.03, 6.72, 1.06]


def test_offsets_that_point_outside_the_file_are_refused(tmp_path):
    path = write_arrow(tmp_path / "log", pa.table({"note": ["abc", "defg"], "y": [1, 2]}))
    sound, wild = (np.array([0, 3, end], "<i4").tobytes() for end in (7, 2**30))
    path.write_bytes(path.read_bytes().replace(sound, wild))
    with pytest.raises(ValueError, match=r"cannot read.*offsets"):
        list(reader_of(path))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_each_further_file_takes_the_same_work(tmp_path, suffix):
    def calls(count):
        for number in range(count):
            (folder := tmp_path / f"{count}/line={number}").mkdir(parents=True)
            frame = pd.DataFrame({"when": [dt.datetime(2024, 3, 1)], "k": ["a"], "y": [1.5]})
            getattr(frame, f"to_{suffix}")(folder / f"log.{suffix}", index=False)
        with cProfile.Profile() as profile:
            assert sum(map(len, reader_of(tmp_path / str(count), key="k"))) == count
        return pstats.Stats(profile).total_calls

    _, few, more, many = map(calls, (1, 10, 50, 210))  # The first fills the caches.
    assert (many - more) / 160 < 1.02 * (more - few) / 40

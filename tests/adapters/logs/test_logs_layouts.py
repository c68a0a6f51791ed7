"""Rare layouts, which take a flag; and files whose rows or meaning could be lost in silence."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import command, read_arrow, refusal, scores
from logs_helpers import CASES, column, reader_of, written

from streamlwr import BayesianLWR
from streamlwr.adapters import replay

HOME = "--long", "entity_id,state", "--target", "sensor.power"


@pytest.mark.parametrize(
    ("file", "target", "names", "features"),
    [
        ("no_header.csv", "y", ",time,a,y", ["a"]),
        ("twin_names.csv", "y", "time,inlet,outlet,y", ["inlet", "outlet"]),
        ("stacked_header_comma.csv", "Meter, power", 'time,a,b,"Meter, power"', ["a", "b"]),
    ],
)
def test_an_odd_header_is_read_with_the_names_that_its_message_asks_for(
    tmp_path, file, target, names, features
):
    flags = "replay", CASES / file, "--target", target
    assert "--names" in refusal(*flags)
    summary = scores(*flags, "--names", names, "--save", model := tmp_path / "model")
    assert (summary["rows"], summary["time"], summary["problems"]) == (40, "time", [])
    assert list(BayesianLWR.load(model).features) == features
    assert scores("replay", CASES / file, "--model", model)["skipped"] == 40
    assert "--names has 2" in refusal(*flags, "--names", "a,y")


def test_names_serve_any_dialect_and_typed_columns(tmp_path):
    log = written(tmp_path, "2024-03-13 20:00\t1\t2\t\n")
    assert column(reader_of(log, names="time,a,y"), "y") == [2]
    log = written(tmp_path, "7;1,5;2,5\n8;3,5;4,5\n")
    assert column(reader_of(log, names=["n", "a", "y"]), "y") == [2.5, 4.5]
    pd.DataFrame({"0": [1.0], "1": [2.0], "2": [3.0]}).to_parquet(log)
    assert column(reader_of(log, features="a", names="a,y,b"), "y") == [2]


def test_a_dates_parts_get_a_note_and_are_joined_by_time(tmp_path):
    flags = "replay", CASES / "split_date_newest_first.txt", "--target", "y"
    assert "give --time YY,MM,DD" in command(*flags).stderr
    files = "--out", tmp_path / "out.arrow", "--save", tmp_path / "model"
    summary = scores(*flags, "--time", "YY,MM,DD,hh,mm", *files)
    assert read_arrow(files[1])[0][0].as_py() == dt.datetime(2024, 3, 14, 15, 30)
    assert BayesianLWR.load(files[3]).features == ("a",)
    assert "newest rows first" in summary["problems"][0]
    assert scores("replay", flags[1], "--model", files[3])["skipped"] == 40


@pytest.mark.parametrize(
    ("parts", "text"),
    [
        ({"Y": 2024, "M": 3, "D": 14, "h": 9}, {}),
        ({"D": 14, "M": 3, "Y": 2024, "h": 9, "min": 0, "s": 0.0}, {}),
        ({"day": "14.03.2024", "clock": "9:00", "half": "AM"}, {}),
        ({"day": dt.datetime(2024, 3, 14), "clock": dt.time(9)}, {}),
        ({"day": 20240314, "clock": "0900"}, {}),
        ({"year": 2024, "day": 74, "clock": "0900"}, {"time_format": "%Y %j %H%M"}),
    ],
)
def test_a_time_in_several_columns(parts, text):
    log = pa.Table.from_pylist([{"y": 1.0} | parts | {"a": 2.0}])
    [rows] = reader_of(log, features="a", time=",".join(parts), **text)
    assert rows["time"].to_pylist() == [dt.datetime(2024, 3, 14, 9)]


@pytest.mark.parametrize(
    ("zone", "hour"), [("Asia/Shanghai", 0), ("+08:00", 0), ("America/Chicago", 14)]
)
def test_an_abbreviation_with_several_meanings_needs_a_zone(tmp_path, zone, hour):
    flags = "replay", written(tmp_path, "time,y\n2024-01-14 08:00 CST,1\n"), "--target", "y"
    assert "CST has several meanings. Give --time-zone" in refusal(*flags)
    assert "CST is not a time of Europe/Berlin" in refusal(*flags, "--time-zone", "Europe/Berlin")
    scores(*flags, "--time-zone", zone, "--save", model := tmp_path / "model")
    scores("predict", flags[1], "--model", model, "--out", out := tmp_path / "out.arrow")
    assert read_arrow(out)["time"][0].as_py() == dt.datetime(2024, 1, 14, hour)


def test_an_offset_needs_no_zone_and_overrules_a_name(tmp_path):
    log = written(tmp_path, "time,y\n2024-01-14 08:00:00 CST+08:00,1\n")
    assert column(reader_of(log), "time") == [dt.datetime(2024, 1, 14)]


@pytest.mark.parametrize("split", [False, True])
def test_a_long_log_may_be_in_order_of_tag(tmp_path, split):
    table, logs = pd.read_csv(CASES / "tag_by_tag.csv"), [CASES / "tag_by_tag.csv"]
    table.sort_values("last_changed").to_csv(tmp_path / "sorted.csv", index=False)
    if split:
        logs = [written(tmp_path, t.to_csv(index=False), n) for n, t in table.groupby("entity_id")]
    ours, theirs = (scores("replay", *log, *HOME) for log in (logs, [tmp_path / "sorted.csv"]))
    assert (ours["learned"], ours["rmse"]) == (120, theirs["rmse"])
    model = tmp_path / "model"
    scores("replay", *logs, *HOME, "--save", model)
    assert scores("predict", *logs, "--model", model)["scored"] == 120


def test_on_and_off_are_a_switch_in_a_long_log(tmp_path):
    text = (CASES / "on_off_tag.csv").read_text()
    digits = written(tmp_path, text.replace(",on,", ",1,").replace(",off,", ",0,"))
    ours, theirs = (scores("replay", log, *HOME) for log in (CASES / "on_off_tag.csv", digits))
    assert (ours["scored"], ours["rmse"]) == (119, theirs["rmse"])


def test_a_hidden_sheet_is_not_read():
    assert len(column(reader_of(CASES / "hidden_sheet.xlsx"), "y")) == 80  # The hidden one has 5.


def test_formulas_without_values_get_a_note():
    told = command("replay", CASES / "empty_formulas.xlsx", "--target", "y").stderr
    assert "no values of a. Formulas have none" in told


def test_a_spreadsheets_clock_may_run_past_a_day():
    log = CASES / "elapsed_hours.xlsx"
    assert column(reader_of(log, time="time"), "t") == pytest.approx(3600 * np.arange(80))
    assert scores("replay", log, "--target", "y")["rows"] == 80


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("file", ["feather_v1.feather", "legacy_stream.arrows"])
def test_old_arrow_formats_are_read(file):
    expected = pa.ipc.open_stream(CASES / "legacy_stream.arrows").read_all()
    assert column(reader := reader_of(CASES / file), "y") == expected["y"].to_pylist()
    assert not reader.log.problems


def test_an_index_with_any_name_is_the_time(tmp_path):
    index = pd.date_range("2024-01-01", periods=5, name="Zeit_ü")
    frame = pd.DataFrame({"serviced": index[0], "y": np.arange(5.0)}, index)
    frame.to_parquet(log := tmp_path / "log.parquet")
    assert replay(log, target="y").time == "Zeit_ü"

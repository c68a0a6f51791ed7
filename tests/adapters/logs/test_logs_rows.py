"""Text whose rows are not all readings, or are not all alike."""

import cProfile
import gzip
import io
import json
import pstats
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from helpers import command, scores
from logs_helpers import CASES, column, reader_of, written

from streamlwr.adapters.logs import delimited, files, formats

DATED = "when,a,y\n2024-03-01,1,10\n2024-03-02,2,20\n2024-03-03,4,40\n"
NAMED = "pump,a,y\nP1,1,10\nP2,2,20\nP3,4,40\n"
COUNTED = "n,a,y\n1,1,10\n2,2,20\n3,4,40\n"
DESCRIBED = pd.read_csv(io.StringIO(NAMED)).describe().to_csv(header=False)


@pytest.mark.parametrize(
    ("file", "flags", "rows", "note"),
    [
        ("dotted_clock.csv", [], 8, ""),
        ("spaces.txt", [], 6, ""),
        ("row_names.csv", [], 6, "no name"),
        ("lines.jsonl", [], 6, ""),
        ("book.xlsx", [], 6, ""),
        ("footer.csv", [], 6, "load: shaft load"),
        ("totals_row.csv", ["--features", "load"], 30, "Sum,154.64"),
    ],
)
def test_files_of_loggers_and_spreadsheets(file, flags, rows, note):
    result = command("replay", CASES / file, "--target", "y", "--json", *flags)
    assert json.loads(result.stdout)["rows"] == rows and note in result.stderr


def test_list_flags_reach_the_reader():
    flags = ["replay", CASES / "two_features.csv", "--target", "y", "--features"]
    repeated = scores(*flags, "load", "--features", "speed")["rmse"]
    assert repeated == scores(*flags, "load,speed")["rmse"] != scores(*flags, "speed")["rmse"]
    flags = ["--target", "Strain, ppm", "--features", "Load, kN", "--categories", "Spare, V"]
    assert scores("replay", CASES / "comma_names.csv", *flags)["rows"] == 6


@pytest.mark.parametrize(
    "content",
    [
        DATED + "Exported by the logger",
        DATED + "Exported by the logger,,\n",
        DATED + "Rows:,3\n",
        DATED + "\nSerial number,1234,5\n",
        DATED + "a: load, in kN, roughly\n",
        DATED + "Average,2.3,23.3\nMin,1,10\nMax,4,40\n",
        DATED + "note\n" * 9,
        DATED.replace("\n2024-03-02", "\n*** power failed ***\n2024-03-02"),
        DATED.replace("\n2024-03-02", "\n2024-03-01,restarted\n2024-03-02"),
        COUNTED.replace("\n3,", "\nSubtotal,3,30\n3,"),
        NAMED + "Total,7,70\nMean,2.3,23.3\n",
        NAMED + "Total,2.3,70\n",
        NAMED + "End of report\n",
        "n,pump,a,y\n0,P1,1,10\n1,P2,2,20\n2,P3,4,40\n3,Total,7,70\n",
        NAMED + "Average,2.3,23.3\n",
        COUNTED.replace("y\n", "y\nTotal,7,70\n"),
        COUNTED + DESCRIBED,
        NAMED + DESCRIBED,
        DATED.replace("y\n", "y\nMin,1,10\nMax,4,40\n"),
        DATED.replace("y\n", "y\n\nLow,0,0\nHigh,9,99\nUnit,bar,kW\n"),
        DATED.replace("y\n", "y\n,bar,kW\nLow limit,0,0\n# alarms\nHigh limit,9,99\n"),
    ],
    ids=range(21),
)
def test_a_row_that_is_no_reading_is_left_out_and_named(tmp_path, content):
    reader = reader_of(written(tmp_path, content), features="a")
    assert column(reader, "y") == [10, 20, 40]
    [problem] = reader.log.problems
    assert "left out" in problem


@pytest.mark.parametrize(
    "content",
    [
        NAMED.replace("P2", '"# 2 pump"'),
        NAMED.replace("P2", "# 2 pump"),
        NAMED.replace("P", "#"),
        NAMED.replace("P3", "Max"),
        NAMED.replace("P2", '"seal, shaft, bearing:\nworn, cracked, loose\n\nsee ""log"""'),
        NAMED.replace("P2", "x" * 200_000),
        COUNTED.replace("\n2,", "\n#N/A,"),
        COUNTED.replace("\n2,", "\n#9,9,99\n# a, b, c\n2,"),
        COUNTED.replace("20\n", "20,,\n"),
        COUNTED.replace("\n", "\r"),
        COUNTED.replace("\n3", "\nA3").replace("\n", "\r\r\n"),
        DATED.replace("\n", "\n,-,-\n", 1),
        NAMED.replace("P1", "{3F25-04E0}"),
        "# columns: n,a,y\n" + COUNTED,
        '"a" "y"\n"7" 1 10\n"3" 2 20\n"9" 4 40\n',
        "#  a\t  y\n  1\t 10\n  2  20\n  4  40\n",
        "when a y\n2024-03-01 10:00 1 10\n2024-03-01 11:00 2 20\n2024-03-01 12:00 4 40\n",
        "a,x,x,y\n1,0,0,10\n2,0,0,20\n4,0,0,40\n",
        "made,seen,a,y\n01/02/2024,03/04/2024,1,10\nnever,32/01/2024,2,20\n,,4,40\n",
        '{"a": 1, "y": 10}\n\n{"y": "20", "a": 2.0, "z": [1]}\n{"a": 4, "y": 40, "z": {}}',
        "| a | y |\n|---|---|\n| 1 | 10 |\n| 2 | 20 |\n| 4 | 40 |\n",
        DATED.replace("y\n", "y\n,bar,kW\n,PT1,JT2\n,Avg,Avg\n"),
        NAMED.replace("P2", "% open").replace("P3", "//plant/pump"),
        NAMED.replace("\nP2", "\n// P9,9,99\n; P9,9,99\nP2"),
        COUNTED.replace("y\n", "y,Comment\n").replace("20\n", "20,checked\n"),
        "setting: 1\n" * 300 + DATED,
        "// n,a,y\n" + COUNTED.removeprefix("n,a,y\n"),
        COUNTED.replace("\n2,", "\n#####,").replace("\n3,", "\n!OVER,"),
        ",a,y\n,1,10\n\n#group,false,true\n,a,y\n,2,20\n,4,40\n",
        "n,a,y\n\n25%,1,10\n50%,2,20\n75%,4,40\n",
        "a,y\n+ 1,+ 10\n+ 2,+ 20\n+ 4,+ 40\n",
    ],
    ids=range(31),
)
def test_every_reading_is_kept(tmp_path, content):
    [*tables] = reader = reader_of(written(tmp_path, content), features="a")
    assert column(tables, "y") == [10, 20, 40] and column(tables, "x:a") == [1, 2, 4]
    assert not reader.log.problems


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (DATED + "\nAlarms\nstart,code,level\n2024-03-04,7,2\n", "line 7: .*other columns start"),
        (COUNTED.replace("3,4,40", "y,n,a\n40,3,4"), "line 4: other columns start"),
        (COUNTED.replace("3,4,40", "# y,n,a\n40,3,4"), "line 4: other columns start"),
        (COUNTED.replace("3,4,40", "n,a,y,new\n3,4,40,0"), "line 4: other columns start"),
        (DATED.replace("2024-03-02", "NOFIX"), "line 3: 'NOFIX,2,20' starts.*--missing"),
        (COUNTED.replace("y\n", "y,b\n"), "line 2: 3 values under a header of 4"),
        ("a,y\n1,2,5\n2,3,5\n", "line 2: 3 values under a header of 2"),
        (COUNTED.replace("2,20", "2,20,7"), "line 3: 4 values"),
        ('y,note\n1,"2 inch\n2,ok\n3,5"\n4,ok\n', "line 2: a stray quote"),
        ('y,note\n1,ok\n2,"never closed\n', "line 3: a stray quote"),
        ('{"y": 1}\n{"y": \n{"y": 3}\n', "line 2.*JSON Lines"),
        ('[\n{"y": 1}\n]\n', "one object a line"),
        ('{"a": {"b": 1}}\n', "no column 'y'. Its columns are: a.b"),
    ],
)
def test_a_row_that_could_be_a_reading_is_never_dropped(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        list(reader_of(written(tmp_path, content)))


@pytest.mark.parametrize("later", ["y,n,a\n40,3,4\n", "n,a,y,new\n3,4,40,0\n"])
def test_a_log_whose_header_changes_is_read_once_it_is_split_as_told(tmp_path, later):
    earlier = COUNTED.removesuffix("3,4,40\n")
    with pytest.raises(ValueError, match=r"line 4: .*Split the log before that line"):
        list(reader_of(written(tmp_path, earlier + later)))
    tables = list(reader_of([written(tmp_path, earlier, "1.csv"), written(tmp_path, later)]))
    assert column(tables, "y") == [10, 20, 40] and column(tables, "x:a") == [1, 2, 4]


@pytest.mark.parametrize("mark", ["// ", "//", "/* ", "% ", "%", ";", "!", "* ", "-- ", "REM "])
@pytest.mark.parametrize("count", [1, 9])
def test_a_row_that_is_commented_out_is_no_reading(tmp_path, caplog, mark, count):
    log = written(tmp_path, COUNTED.replace("\n2,", f"\n{mark}1,2,3" * count + "\n2,"))
    with caplog.at_level("INFO"):
        assert column(reader_of(log, features="a"), "y") == [10, 20, 40]
    assert "Skipping comments" in caplog.text


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (DATED.replace("y\n", "y\n,1,5\n"), 4),
        (DATED.replace("y\n", "y\n" + ",1,5\n" * 6), 9),
        ("serviced,a,y\n,1,10\n2024-03-02,2,20\n,4,45\n", 3),
    ],
)
def test_first_rows_with_an_empty_date_are_readings(tmp_path, content, rows):
    assert len(column(reader_of(written(tmp_path, content)), "y")) == rows


@pytest.mark.parametrize(
    ("first", "flags"),
    [
        (",1", {"time": "a"}),
        (",1709251200", {}),
        ("NaN,1", {}),
        ("NaT,1", {}),
        ("NOFIX,1", {"missing": ["NOFIX"]}),
        ("trial,1", {"categories": ["when"]}),
        ("trial,1", {"key": "when"}),
    ],
)
def test_a_first_reading_may_lack_its_date(tmp_path, first, flags):
    path = written(tmp_path, DATED.replace("y\n", f"y\n{first},5\n"))
    assert column(reader_of(path, **flags), "y") == [5, 10, 20, 40]


def test_a_garbled_first_date_is_no_row_of_limits(tmp_path):
    with pytest.raises(ValueError, match="row 1, column 'when': '2024-0' is not a date"):
        list(reader_of(written(tmp_path, DATED.replace("2024-03-01", "2024-0"))))


@pytest.mark.parametrize("content", [NAMED + "P4,8", DATED + "2024-03-04,8", DATED + "2024-0"])
def test_a_last_line_may_be_cut_anywhere(tmp_path, content):
    assert column(reader := reader_of(written(tmp_path, content)), "y") == [10, 20, 40]
    assert "cut short" in reader.log.problems[0]


@pytest.mark.parametrize(
    ("header", "start", "names"),
    [
        ("when                 y     Temp (C)", "", ["Temp (C)"]),
        ("Date Time y b", "", ["b"]),
        ("Date Time  y  b", "", ["b"]),
        ("when  y  Flow rate", "", ["Flow rate"]),
        ("when                 y    b  Comment", "", ["b", "Comment"]),
        ("LOG_DATE LOG_TIME y Event", "", ["Event"]),
        ("Date        Tid     y  Temp (C)", "", ["Temp (C)"]),
        ('"when" "y" "b"', '"{}" ', ["b"]),
        ("   when  y  b", "{} ", ["b"]),
    ],
)
def test_a_time_that_holds_a_space_shifts_no_column(tmp_path, header, start, names):
    lines = [f"{start.format(at)}2024-03-14 2{at}:00:00  7.{at}  40\n" for at in range(3)]
    [rows] = reader_of(written(tmp_path, f"{header}\n{''.join(lines)}" * (1 if start else 2)))
    assert rows["y"].to_pylist()[:3] == [7, 7.1, 7.2] and rows["time"][2].as_py().hour == 22
    assert rows.column_names[4:] == [f"x:{name}" for name in names] and rows[4][0].as_py() == 40


def test_names_with_spaces_that_cannot_be_told_apart_are_refused(tmp_path):
    with pytest.raises(ValueError, match="column 'y': the target is a part of the time"):
        list(reader_of(written(tmp_path, "when y Temp (C)\n2024-03-14 20:00 7 40\n")))


@pytest.mark.parametrize(
    ("header", "names"),
    [("when,Inlet,,y\n,p,T,", ["Inlet", "T"]), (",a,a,y\n,mean,max,mean", ["a mean", "a max"])],
)
def test_a_second_row_completes_names_that_are_empty_or_repeated(tmp_path, header, names):
    [rows] = reader_of(written(tmp_path, f"{header}\n2024-03-14,1,2,3\n"))
    assert rows.column_names[4:] == [f"x:{name}" for name in names]


def test_a_target_without_values_gets_a_note(tmp_path, caplog):
    with caplog.at_level("INFO"):
        list(reader_of(written(tmp_path, "a,y\n1,\n2,\n")))
    assert "The target 'y' has no values" in caplog.text


def test_a_footer_may_have_a_header_of_its_own(tmp_path):
    reader = reader_of(written(tmp_path, DATED + "\nMade by,Badge,Shift\noperator,12,3\n"))
    assert column(reader, "y") == [10, 20, 40] and "left out" in reader.log.problems[0]


def test_nested_fields_have_dotted_names_and_may_come_late(tmp_path):
    lines = ['{"motor": {"amps": 1, "on": true}}\n'] * 40_000 + ['{"lab": {"y": 5}}\n']
    reader = reader_of(written(tmp_path, "".join(lines), "log.jsonl"), "lab.y", "motor.on")
    tables = list(reader)
    assert column(tables, "y")[-1] == 5 and column(tables, "x:motor.on")[0] == 1


def test_a_field_of_json_may_change_its_type(tmp_path):
    values = ["1.5", '"ERR"', "NaN", "true", '""', '"2"']
    log = written(tmp_path, "".join(f'{{"a": {a}, "z": [1, "x"], "y": 1}}\n' for a in values))
    assert str(column(reader_of(log, missing="ERR"), "x:a")) == "[1.5, nan, nan, 1.0, nan, 2.0]"


def test_a_code_with_a_decimal_comma_is_one_code(tmp_path):
    log = written(tmp_path, "a;y\n-999,90;1,5\n9;2\n-999;3\n")
    assert column(reader_of(log, missing="-999,9"), "x:a")[1:] == [9, -999]
    assert str(column(reader_of(log, missing="-999,9"), "x:a")[0]) == "nan"


@pytest.mark.parametrize("width", [1002, 4000])
def test_a_wide_file(tmp_path, width):
    header, row = ",".join(f"c{at}" for at in range(width)), ",".join(map(str, range(width)))
    [rows] = reader_of(written(tmp_path, f"{header},y\n" + f"{row},1\n" * 3))
    assert rows.num_columns == width + 3 and rows["x:c1001"].to_pylist() == [1001] * 3


@pytest.mark.parametrize(
    ("content", "limit"),
    [(lambda: "a,y\n1," + "9" * 2**25, "16,777,216 characters"), (lambda: "a," * 30_000, "20,000")],
)
def test_input_past_a_limit_is_refused(tmp_path, content, limit):
    with pytest.raises(ValueError, match=f"{limit}.*the limit"):
        list(reader_of(written(tmp_path, content())))


@pytest.mark.parametrize("start", ["{}", "P{}"])
@pytest.mark.parametrize(
    "odd",
    [
        *("", "\n", "n,a,y\n", "y,a,n\n", "#5,5,5\n", "Total,1,2\n", "--,--,--\n", "1,2\n"),
        *("// 5,5,5\n", "1,,3\n", ",,\n"),
        *('1, "2",3\n', '1,2,"3\n', '"1\n",2,3\n', '1,"2""",3\n', "1,2,3,\n", "1, 2 ,3\n"),
    ],
)
def test_lines_that_pass_as_usual_are_those_that_judging_would_keep(
    tmp_path, monkeypatch, start, odd
):
    usual = "".join(f"{start.format(n % 3)},{n},{n % 7}\n" for n in range(300))
    log = written(tmp_path, "n,a,y\n" + usual + odd + usual)
    # The odd line ends the second chunk.
    monkeypatch.setattr(files, "CHUNK_BYTES", (len("n,a,y\n" + usual + odd) + 1) // 2)

    def result():
        try:
            tables = list(reader := reader_of(log, features="a"))
        except ValueError as error:
            return str(error)
        return column(tables, "y"), str(column(tables, "x:a")), reader.log.problems

    passed = result()
    monkeypatch.setattr(delimited, "_are_usual", lambda lines, _: np.zeros(len(lines), bool))
    assert passed == result()


@pytest.mark.parametrize("format", ["frame", "parquet", "csv"])
@pytest.mark.parametrize(
    ("ending", "kept"),
    [
        ({"Total": 96.5}, 0),
        ({"Min": 11, "Max": 25.5, "average:": 1}, 0),
        ({"Subtotal": 1, "Grand Total": 2}, 0),
        ({"Yhteensä": 96.5}, 1),
        ({None: 96.5}, 1),
        ({"Max": 25.5}, 1),
        ({"Total flow": 96.5}, 1),
        ({"Total": 96.5, "P7": 16.08}, 2),
    ],
)
def test_closing_rows_are_known_by_their_labels_in_any_format(
    tmp_path, monkeypatch, format, ending, kept
):
    monkeypatch.setattr(formats, "BATCH_ROWS", 2)
    y = [11.0, 25.5, 14.0, 19.0, 12.0, 15.0, *ending.values()]
    log = pa.table({"pump": ["P1", "P2"] * 3 + [*ending], "y": y})
    if format != "frame":
        (pq.write_table if format == "parquet" else pyarrow.csv.write_csv)(log, tmp_path / "log")
        log = tmp_path / "log"
    assert column(reader := reader_of(log), "y") == y[: 6 + kept]
    assert len(reader.log.problems) == (not kept)


Y = [11.0, 25.5, 14.0, 19.0, 12.0, 15.0, 13.5, 22.0]  # Their sum is 132.
PUMPS = [(f"P{at % 2}", y) for at, y in enumerate(Y)]


def log_with(tmp_path, rows):
    return written(tmp_path, "what,y\n" + "".join(f"{what},{y}\n" for what, y in rows))


@pytest.mark.parametrize("ys", [[0, 1, 0, 0, 2, 0, 1, 0, 4], [*Y, 132], [*Y, 16.5]])
def test_no_row_is_judged_by_its_values(ys):
    assert column(reader := reader_of(pa.table({"a": range(9), "y": ys})), "y") == ys
    assert not reader.log.problems


def test_a_label_that_a_reading_had_long_before_closes_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "BATCH_ROWS", 4)
    operators = ["Sum", *["Ann", "Max"] * 300, "Sum"]
    assert len(column(reader_of(pa.table({"operator": operators, "y": range(602)})), "y")) == 602


def test_a_last_row_with_a_word_in_an_unused_counter_gets_a_note(tmp_path, caplog):
    with caplog.at_level("INFO"):
        list(reader_of(written(tmp_path, COUNTED + "Serial,1234,5\n"), features="a"))
    assert "Taking 'Serial'" in caplog.text


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (DATED.replace("\n2024-03-02", "\nEVENT,9,99\n2024-03-02"), "event"),
        (DATED.replace("\n2024-03-02", "\n1-Mar Total,1,10\n2024-03-02"), "Total"),
        (COUNTED.replace("\n2,", "\n9,9,9,(test)\n2,"), "(test)"),
        (COUNTED + "$RT_COUNT$,3,\n", "$RT_COUNT$"),
    ],
)
def test_a_row_in_doubt_is_skipped_as_the_message_says(tmp_path, content, word):
    with pytest.raises(ValueError, match="--skip"):
        list(reader_of(log := written(tmp_path, content)))
    assert column(reader := reader_of(log, skip=word), "y") == [10, 20, 40]
    assert word.lower() in reader.log.problems[0].lower()


def test_whole_words_are_skipped_in_any_format(tmp_path):
    table = pa.table({"pump": ["Minúcia", "Min", None, "min flow"], "y": [1, 2, 3, 4]})
    assert column(reader_of(table, skip="min"), "y") == [1, 3]
    pyarrow.csv.write_csv(table, log := tmp_path / "log.csv")
    assert scores("replay", log, "--target", "y", "--skip", "min", "--skip", "minúcia")["rows"] == 1


def test_a_footer_is_no_key_where_keys_are_numbers(tmp_path):
    log = written(tmp_path, COUNTED + "Average,2.3,23.3\nEnd of report,,\n")
    assert column(reader_of(log, key="n"), "key") == ["1", "2", "3"]


@pytest.mark.parametrize("flag", ["features", "categories"])
def test_each_further_named_column_takes_the_same_work(tmp_path, flag):
    def calls(width):
        names = [f"c{at}" for at in range(width)]
        log = written(tmp_path, ",".join(names) + ",y\n" + ("1," * width + "1\n") * 3)
        with cProfile.Profile() as profile:
            list(reader_of(log, **{flag: names}))
        return pstats.Stats(profile).total_calls

    _, few, many = map(calls, (1, 100, 400))
    assert many < 4 * few


@pytest.mark.parametrize(
    "rows",
    [
        [("max", 30), *PUMPS, ("max", 30)],
        [*PUMPS, ("max", 25.5), *PUMPS, ("max", 25.5)],
        [*PUMPS, ("average", 16.5), *PUMPS, ("average", 16.5)],
        [("min", 1), ("max", 3), ("avg", 2)] * 5,
        [("total", 132), *PUMPS, ("total", 132)],
    ],
    ids=range(5),
)
def test_a_category_with_the_name_of_a_summary_is_kept_with_a_note(tmp_path, caplog, rows):
    with caplog.at_level("INFO"):
        assert column(reader := reader_of(log_with(tmp_path, rows)), "y") == [y for _, y in rows]
    assert f"Taking the rows labelled {rows[-1][0]!r}" in caplog.text and not reader.log.problems


@pytest.mark.parametrize("seed", range(5))
def test_a_pipe_that_is_no_text_gets_one_short_message(monkeypatch, caplog, seed):
    rows = np.random.default_rng(seed).normal(size=(2000, 2))
    data = gzip.compress(("a,y\n" + "".join(f"{a},{y}\n" for a, y in rows)).encode(), mtime=0)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    with caplog.at_level("INFO"), pytest.raises(ValueError, match=r"^standard input is not .*it$"):
        list(reader_of("-", "target"))
    assert not caplog.text

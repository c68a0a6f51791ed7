"""Numbers that are spelled with more than digits, and labels that only look so."""

import pyarrow as pa
import pytest
from helpers import scores
from logs_helpers import column, reader_of, written


@pytest.fixture(params=["text", "table"])
def log_of(request, tmp_path):
    def log(cells):
        if request.param == "table":
            return pa.table({"a": cells, "y": [1] * len(cells)})
        return written(tmp_path, "y\ta\n" + "".join(f"1\t{cell}\n" for cell in cells))

    return log


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.5 bar", "-2bar", "1.2e3 bar", "0"], [1.5, -2, 1200, 0]),
        (["1,5 m3/h", "1.002,5 m3/h"], [1.5, 1002.5]),
        (["230V", "231V"], [230, 231]),
        (["45\u00a0%"], [45]),
        (["$1,200.50", "$3"], [1200.5, 3]),
        (['="1.5"', '="2"'], [1.5, 2]),
        (["1.5 (Good)", "2.5 (Good)"], [1.5, 2.5]),
    ],
)
def test_a_unit_is_left_out_with_a_note(log_of, caplog, cells, numbers):
    with caplog.at_level("INFO"):
        assert column(reader_of(log_of(cells)), "x:a") == numbers
    assert "'a' is read as numbers" in caplog.text
    assert column(reader_of(log_of(cells), categories="a"), "x:a") == cells


def test_other_spellings_of_a_number(log_of):
    cells = ["0x1F", "1.5D+02", "2.5d01", "0.5-", "−3", "TRUE", "7.25"]
    assert column(reader_of(log_of(cells)), "x:a") == [31, 150, 25, -0.5, -3, 1, 7.25]


@pytest.mark.parametrize("odd", ["900 mbar", "<0.5 bar", "1.2.3 bar", "ERR"])
def test_another_unit_is_named(log_of, odd):
    with pytest.raises(ValueError, match=r"row 2, column 'a'.*is not a number.*--categories"):
        list(reader_of(log_of(["1.5 bar", odd, "2.5 bar", "3 bar"])))


@pytest.mark.parametrize("cells", [["<0.5", "<0.7"], ["1.5±0.1", "2.5±0.2"], ["(1.5)", "(2.5)"]])
def test_what_is_no_one_number_becomes_no_category(log_of, cells):
    with pytest.raises(ValueError, match="--categories"):
        list(reader_of(log_of(cells)))


@pytest.mark.parametrize(
    "cells",
    [
        ["1A", "2B", "1B"],
        ["1st", "2nd"],
        ["1 Low", "2 High"],
        ["1.1 Intake", "1.2 Outlet"],
        ["v1.5", "v1.6"],
        ["1.2.3a", "1.2.4a"],
        ["0.5 - 1.0", "1.0 - 1.5"],
        ["(0.5, 1.0]", "(1.0, 1.5]"],
        ["<10", ">50"],
        ["0x1F2E3D4C5B6A", "0x2F2E3D4C5B6A"],
    ],
)
def test_labels_with_digits_stay_text(log_of, cells):
    assert column(reader_of(log_of(cells)), "x:a") == cells


def test_plain_numbers_that_a_table_holds_as_strings_stay_text(caplog):
    with caplog.at_level("INFO"):
        assert column(reader_of(pa.table({"a": ["07", "1.5"], "y": [1, 2]})), "x:a") == [
            "07",
            "1.5",
        ]
    assert "stays text" in caplog.text


def test_a_spreadsheets_errors_are_missing(tmp_path):
    [rows] = reader_of(written(tmp_path, "a,y\n#DIV/0!,1\n2,#VALUE!\n3,4\n"))
    assert str(rows["x:a"].to_pylist() + rows["y"].to_pylist()) == "[nan, 2.0, 3.0, 1.0, nan, 4.0]"


def test_units_in_the_target_and_the_time_change_no_score(tmp_path):
    def score(line):
        rows = "".join(line.format(n, n % 7, n % 7 * 2.5) for n in range(30))
        flags = ["--target", "y", "--time", "t", "--time-unit", "s", "--delay", "3s"]
        return scores("replay", written(tmp_path, "t,a,y\n" + rows), *flags)["rmse"]

    assert score("{} s,{} bar,{}°C\n") == score("{},{},{}\n")

"""Numbers that are spelled with more than digits, and labels that only look so."""

import pyarrow as pa
import pytest
from logs_helpers import column, reader_of, written


@pytest.fixture(params=["text", "table"])
def log_of(request, tmp_path):
    def log(cells):
        if request.param == "table":
            return pa.table({"a": cells, "y": [1] * len(cells)})
        return written(tmp_path, "y\ta\n" + "".join(f"1\t{cell}\n" for cell in cells))

    return log


@pytest.mark.parametrize(
    "cells",
    [
        *(["1.5 bar", "-2.5bar"], ["1,5 m3/h"], ["230V", "231V"], ["4 kW"], ["21°C"]),
        *(["45\u00a0%"], ["$1,200.50", "$3"], ['="1.5"'], ["1.5D+02"], ["0.5-"]),
        *(["<0.5", "<0.7"], ["1.5±0.1", "2.5±0.2"], ["(1.5)", "(2.5)"]),
    ],
)
def test_what_is_more_than_a_number_is_a_category_only_if_asked(tmp_path, cells):
    log = written(tmp_path, "y\ta\n" + "".join(f"1\t{cell}\n" for cell in cells))
    with pytest.raises(ValueError, match=r"row 1, column 'a'.*is not a number.*--categories"):
        list(reader_of(log))
    assert column(reader_of(log, categories="a"), "x:a") == cells


@pytest.mark.parametrize(
    ("cell", "remedy"),
    [
        *((cell, "with any unit in the header") for cell in ("1.5 bar", "45%", "$3", "7 knots")),
        *((cell, "as the decimal mark. If it means no reading") for cell in ("ERR", "E7", "1,5")),
    ],
)
def test_the_remedy_suits_what_is_wrong_with_a_number(tmp_path, cell, remedy):
    log = written(tmp_path, f"y\ta\n1\t0.5\n2\t1.5\n3\t{cell}\n")
    with pytest.raises(ValueError, match=f"row 3, column 'a'.*{remedy}"):
        list(reader_of(log))


def test_other_spellings_of_a_number(tmp_path):
    log = written(tmp_path, "y;a\n1;−3\n1;TRUE\n1;1.007,25\n1;2E3\n")
    assert column(reader_of(log), "x:a") == [-3, 1, 1007.25, 2000]


@pytest.mark.parametrize("cells", [["0x1F"], ["1.5 (Good)"], ["2024-Q1"], ["Mar 24"], ["7 knots"]])
def test_categories_that_start_as_values_do_get_a_note(log_of, caplog, cells):
    with caplog.at_level("INFO"):
        assert column(reader_of(log_of(cells)), "x:a") == cells
    assert "'a' is read as categories" in caplog.text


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


@pytest.mark.parametrize("cells", [["07", "1.5"], ["1,5", "2.5 bar"]])
def test_numbers_that_a_table_holds_as_strings_stay_text(caplog, cells):
    with caplog.at_level("INFO"):
        assert column(reader_of(pa.table({"a": cells, "y": [1, 2]})), "x:a") == cells
    assert "stays text" in caplog.text


def test_a_spreadsheets_errors_are_missing(tmp_path):
    [rows] = reader_of(written(tmp_path, "a,y\n#DIV/0!,1\n2,#VALUE!\n3,4\n"))
    assert str(rows["x:a"].to_pylist() + rows["y"].to_pylist()) == "[nan, 2.0, 3.0, 1.0, nan, 4.0]"

"""List flags, and columns by the names that users give."""

import pytest
import typer
from helpers import ROOT, refusal, scores

from streamlwr.adapters.cli.commands import app
from streamlwr.adapters.logs.names import listed
from streamlwr.adapters.logs.roles import Roles, RowReader

CASES = ROOT / "tests/data/logs"


@pytest.mark.parametrize(
    ("values", "items"),
    [
        ("a, b", ["a", "b"]),
        (["a", "b,c", "a"], ["a", "b", "c"]),
        (["LOAD, kN"], ["LOAD, kN"]),
        (["a,Load, kN,b"], ["a", "Load, kN", "b"]),
    ],
)
def test_a_list_flag_may_be_repeated_or_hold_commas(values, items):
    assert listed(values, ["a", "b", "c", "Load, kN"]) == items


def test_a_feature_may_have_a_comma_in_its_name():
    roles = Roles("Strain, ppm", ["Load, kN"], None, None)
    [rows] = RowReader(CASES / "comma_names.csv", roles, None)
    assert rows["x:Load, kN"].to_pylist()[:2] == [8.55, 6.29] and len(rows) == 6


@pytest.mark.parametrize("name", ["replay", "predict", "monitor"])
def test_no_repeated_flag_loses_a_value(name):
    lists = {"target", "features", "known", "long", "missing", "categories", "skip", "bandwidth"}
    lists |= {"inputs"}
    flags = typer.main.get_command(app).commands[name].params
    singles = [f.opts[0] for f in flags if not getattr(f, "is_flag", True) and f.name not in lists]
    assert {"--key", "--time", "--labels", "--model", "--workers"} <= {*singles}
    for flag in singles:
        model = ["--model", "m"] if flag != "--model" else []
        message = refusal(name, "log.csv", *model, flag, 1, flag, 2)
        assert f"{flag} takes one value, but was given 1" in message


def test_widths_merge_and_a_value_may_be_said_twice():
    flags = ["replay", CASES / "two_features.csv", "--target", "y", "--bandwidth", "load=2"]
    merged = scores(*flags, "--bandwidth", "speed=3", "--delay", 2, "--delay", 2)
    assert merged["rmse"] == scores(*flags[:-1], "load=2,speed=3", "--delay", 2)["rmse"]
    assert "--bandwidth load takes one value" in refusal(*flags, "--bandwidth", "load=3")
    assert "--bandwidth takes one value" in refusal(*flags[:-1], 1, "--bandwidth", 2)
    assert "--bandwidth must be" in refusal(*flags, "--bandwidth", 2)


def test_columns_whose_names_differ_only_in_case_keep_their_own_kinds(tmp_path):
    (log := tmp_path / "log.csv").write_text("T,t,y\n21.5,2024-03-01,1\n22.5,2024-03-02,2\n")
    for time in (None, "t"):
        [rows] = RowReader(log, Roles("y", None, time, None), None)
        assert rows["x:T"].to_pylist() == [21.5, 22.5] and rows["time"][1].as_py().day == 2

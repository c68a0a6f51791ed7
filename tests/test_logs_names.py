"""List flags, and columns by the names that users give."""

import pytest
from helpers import ROOT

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

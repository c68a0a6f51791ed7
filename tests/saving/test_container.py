import datetime as dt
import decimal

import numpy as np
import pyarrow as pa
import pytest

from streamlwr.saving import container
from streamlwr.saving.container import Contents, Nested, from_bytes, to_bytes

RECORDS = np.dtype([("n", "i4"), ("at", "f8", (2,)), ("in", [("on", "?"), ("x", "f4")])])
ARRAYS = [
    np.array([[1.5, np.nan], [-np.inf, -0.0]]),
    np.zeros((0, 3)),
    np.array(7),
    np.array([2**64 - 1], "u8"),
    np.arange(6, dtype="u1").reshape(2, 3),
    np.arange(12, dtype="f4").reshape(3, 4).T,
    np.array([(1, (2, 3), (True, 0.1)), (-4, (5, 6), (False, 7))], RECORDS),
    np.zeros(0, RECORDS),
]
TABLE = pa.table(
    {
        "y": [1.5, None, np.inf],
        "row": pa.array([1, None, 3], pa.int32()),
        "on": [True, False, None],
        "mode": pa.array(["on", None, "öff"]).dictionary_encode(),
        "time": pa.array([0, None, 10**18], pa.timestamp("ns", "Europe/Oslo")),
        "day": [dt.date(2020, 1, 1), None, None],
        "price": [decimal.Decimal("1.10"), None, None],
        "raw": [b"\xff", b"", None],
        "nothing": [None] * 3,
    }
)


def again(*parts):
    data = to_bytes(Contents({"kind": "test"}, [("part", part) for part in parts]))
    return [part for _, part in from_bytes(data, "test").arrays]


@pytest.mark.parametrize("batch_bytes", [0, 2**22])
def test_parts_come_back_as_they_were(monkeypatch, batch_bytes):
    monkeypatch.setattr(container, "_BATCH_BYTES", batch_bytes)
    table, empty, *arrays = again(TABLE, TABLE[:0], *ARRAYS)
    assert table.equals(TABLE) and empty.equals(TABLE[:0])
    described = [[(a.dtype, a.shape, a.tobytes()) for a in each] for each in (arrays, ARRAYS)]
    assert described[0] == described[1]


def test_a_table_keeps_nan_apart_from_null():
    [_, table] = again(np.array([np.nan]), pa.table({"y": [np.nan, None]}))
    assert table["y"].is_null().to_pylist() == [False, True]


def test_nested_files_are_plain_columns_and_come_back_whole():
    model = to_bytes(Contents({"kind": "model"}, [("mean", np.array([1.0, np.nan]))]))
    fleet = to_bytes(Contents({"kind": "fleet"}, [("a", Nested(model)), ("b", Nested(model))]))
    parts = [Nested(fleet), Nested(b""), Nested(model)]
    assert again(*parts) == parts
    data = to_bytes(Contents({"kind": "checkpoint"}, [("fleet", Nested(fleet))]))
    rows = pa.ipc.open_file(data).read_all().to_pylist()
    means = [(row["within"], row["floats"]) for row in rows if row["part"] == "mean"]
    assert means == [("fleet/a/", [1.0, None]), ("fleet/b/", [1.0, None])]

"""Shorthand that the tests of logs share."""

from helpers import ROOT

from streamlwr.adapters import TextOptions, iter_arrow
from streamlwr.adapters.logs.roles import Roles, RowReader

CASES = ROOT / "tests/data/logs"


def reader_of(source, target="y", features=None, time=None, key=None, timed=False, **text):
    roles = Roles(target, features, time, key)
    return RowReader(source, roles, TextOptions(**text), meets_duration=timed)


def column(reader, name):
    return [value for rows in reader for value in rows[name].to_pylist()]


def rows_in(source, **text):
    """As (x, y), or with a time if the log has one."""
    next(iter(reader := reader_of(source, **text)))
    return list(iter_arrow(source, "y", time=reader.roles.time, text=TextOptions(**text)))


def written(folder, content, name="log.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name

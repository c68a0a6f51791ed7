"""How fast logs are read, beside pandas. Run: python benchmarks/reading.py [NAME...]"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
from common import seconds, surface

from streamlwr.adapters.logs.roles import Roles, RowReader

SMALL, LARGE = 100, 200_000
GERMAN = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M:%S"}
AMERICAN = {"date_format": "%m/%d/%Y %I:%M:%S %p"}
SPACED = {"sep": " ", "date_format": "%Y-%m-%dT%H:%M:%S"}


def csv(**dialect):
    write = partial(pd.DataFrame.to_csv, index=False, **dialect)
    return write, partial(pd.read_csv, parse_dates=["when"], **dialect)


# By name: how pandas writes it, and how it reads it when it is told the dialect
FORMATS = {
    "arrow": (pd.DataFrame.to_feather, pd.read_feather),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "csv": csv(),
    "german": csv(**GERMAN),
    "american": csv(**AMERICAN),
    "spaced": csv(**SPACED),
    "jsonl": (
        partial(pd.DataFrame.to_json, orient="records", lines=True, date_format="iso"),
        partial(pd.read_json, lines=True, convert_dates=["when"]),
    ),
    "excel": (
        partial(pd.DataFrame.to_excel, index=False, engine="openpyxl"),
        partial(pd.read_excel, engine="calamine"),
    ),
}


def sensor_frame(rows):
    X, y = surface(rows, 4)
    frame = pd.DataFrame(X, columns=[*"abcd"]).assign(y=y).round(4)
    frame.insert(0, "when", pd.date_range("2024-03-13", periods=rows, freq="s"))
    return frame


def read(path, rows):
    assert sum(map(len, RowReader(path, Roles("y", None, None, None), None))) == rows


def best(work, *arguments):
    return min(seconds(work, *arguments, clock=time.process_time) for _ in range(3))


def main(names):
    print(f"{'':10}{SMALL} rows, ms  {LARGE:,} rows, rows/s  times pandas' speed")
    with tempfile.TemporaryDirectory() as folder:
        for name in names or FORMATS:
            (write, peer), path, taken = FORMATS[name], Path(folder, name), []
            for rows in (SMALL, LARGE):
                with open(path, "wb") as file:
                    write(sensor_frame(rows), file)
                taken.append(best(read, path, rows))
            small, large = taken
            ratio = best(peer, path) / large
            print(f"{name:10}{1000 * small:12.1f}{LARGE / large:22,.0f}{ratio:21.2f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

"""An Excel workbook's sheet as tab-separated text, so that it is read as a CSV file is."""

import csv
import datetime as dt
import io
import itertools
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamlwr.extras import require

from .findings import Findings
from .heading import HEAD_LINES
from .names import fold

MAX_UNPACKED = 2**30  # Bytes. A sheet is read whole.
CHUNK_ROWS = 8192


def sheet_as_text(path: Path, wanted: set[str], mark: str, findings: Findings) -> Iterator[bytes]:
    """The first visible sheet that has a wanted name, in pieces."""
    calamine = require("python_calamine", "excel")
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED:
                    raise ValueError("it unpacks to more than 1 GB, the limit")
        with open(path, "rb") as file:  # So that its name does not matter
            book = calamine.CalamineWorkbook.from_filelike(file)
        shown = [s.name for s in book.sheets_metadata if s.visible == s.visible.Visible]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in shown)
        filled = (sheet for sheet in sheets if sheet.start is not None)
        if (sheet := next(filled, None)) is None:
            raise ValueError("it is empty")
        sheet = next((s for s in itertools.chain([sheet], filled) if _has(s, wanted)), sheet)
    except (calamine.CalamineError, zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise ValueError(f"cannot read {path} as an Excel workbook: {error}") from None
    if len(book.sheet_names) > 1:
        findings.note("sheets", f"Reading only the sheet {sheet.name!r} of {path}")
    rows = ([_text(cell, mark) for cell in row] for row in sheet.iter_rows())
    while chunk := list(itertools.islice(rows, CHUNK_ROWS)):
        csv.writer(text := io.StringIO(), delimiter="\t").writerows(chunk)
        findings.share_done += len(chunk) / sheet.height
        yield text.getvalue().encode()


def _has(sheet: Any, wanted: set[str]) -> bool:
    rows = itertools.islice(sheet.iter_rows(), HEAD_LINES)
    return any(isinstance(cell, str) and fold(cell) in wanted for row in rows for cell in row)


def _text(value: Any, mark: str) -> str:
    if isinstance(value, dt.date) and value.year == 1900:  # A clock that has run past 24:00
        # Excel counts from 0 January, and has a 29 February in that year.
        value = dt.datetime.fromisoformat(str(value)) - dt.datetime(
            1899, 12, 31 - (value.month > 2)
        )
    if isinstance(value, dt.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if not isinstance(value, float):
        return str(value)
    text = str(value).removesuffix(".0")
    # With three decimals, the mark could be taken for one that groups thousands.
    return text.replace(".", mark) + "0" * (text[-4:-3] == ".")

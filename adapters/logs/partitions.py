"""The columns that a Hive-partitioned folder keeps in its subfolders' names, as in site=north."""

import re
import urllib.parse
from pathlib import Path

import pyarrow as pa

from . import layouts
from .findings import Findings
from .names import Roles, fold, listed
from .options import TextOptions

_UNKNOWN = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = re.compile(r"-?[0-9]{1,18}")


class Partitions:
    def __init__(
        self,
        files: list[Path],
        folders: list[Path],
        roles: Roles,
        options: TextOptions,
        findings: Findings,
    ) -> None:
        self._folders, self._named, self._findings = {*folders}, roles.named(), findings
        self._texts = {fold(name) for name in (*listed(options.categories), roles.key) if name}
        for file in files:
            values = self._values(file).items()
            self._texts |= {fold(n) for n, v in values if v and not _WHOLE.fullmatch(v)}

    def added(self, file: Path, table: pa.Table) -> pa.Table:
        for name, value in self._values(file).items():
            if fold(name) in map(fold, table.column_names):
                continue
            column = pa.repeat(pa.scalar(value, pa.string()), len(table))
            if value and layouts.is_date(value) and fold(name) not in self._named:
                self._findings.note(f"days {name}", f"Leaving out the partitions' dates, {name!r}")
            elif fold(name) in self._texts or not _WHOLE.fullmatch(value or "0"):
                table = table.append_column(name, column)
            else:
                table = table.append_column(name, column.cast(pa.int64()))
        return table

    def _values(self, file: Path) -> dict[str, str | None]:
        values: dict[str, str | None] = {}
        for folder in file.parents if "=" in str(file) else ():
            if folder in self._folders:
                return dict(reversed(values.items()))
            name, _, value = map(urllib.parse.unquote, folder.name.partition("="))
            values[name] = None if value == _UNKNOWN else value
        return {}

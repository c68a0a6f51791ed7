"""Matching the names that a user gives with a log's columns."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_UNNAMED = re.compile(r"Unnamed: [\d.]+|__index_level_\d+__|")


class Roles(NamedTuple):
    """Column names. `features` is None for every column that has no other role."""

    target: str | None
    features: Sequence[str] | None
    time: str | None
    key: str | None

    def named(self, columns: Iterable[str] = ()) -> set[str]:
        """Every name that is given, folded."""
        names = (self.target, self.time, self.key, *listed(self.features or (), columns))
        return {fold(name) for name in names if name}


def is_unnamed(name: str) -> bool:
    """Whether this is what pandas calls an index or a column that has no name."""
    return _UNNAMED.fullmatch(name) is not None


def fold(name: str) -> str:
    """Names are matched without regard to case or surrounding space."""
    return name.strip().casefold()


def listed(values: str | Iterable[str], columns: Iterable[str] = ()) -> list[str]:
    """The items of a list flag, which may be repeated or hold commas.

    `values` are the flag's values as typed. Commas do not split one of `columns`.

    >>> listed(["speed, Load, kN", "flow"], ["load, kN", "speed", "flow"])
    ['speed', 'Load, kN', 'flow']
    """
    whole = {fold(column) for column in columns if "," in column}
    widest = max((name.count(",") for name in whole), default=0) + 1
    items = []
    for value in [values] if isinstance(values, str) else values:
        parts, at = value.split(","), 0
        while at < len(parts):
            spans = (n for n in range(widest, 1, -1) if fold(",".join(parts[at : at + n])) in whole)
            span = next(spans, 1)
            items.append(",".join(parts[at : at + span]).strip())
            at += span
    return list(dict.fromkeys(filter(None, items)))


def is_listed(name: str, values: Iterable[str]) -> bool:
    return fold(name) in map(fold, listed(values, [name]))


class Columns:
    """A file's column names, to be looked up as users spell them."""

    def __init__(self, names: Sequence[str], file: str) -> None:
        self._names, self._file = names, file
        self._by_fold: dict[str, list[str]] = {}
        for name in names:
            self._by_fold.setdefault(fold(name), []).append(name)

    def __contains__(self, wanted: str) -> bool:
        return fold(wanted) in self._by_fold

    def find(self, wanted: str) -> str:
        """The file's spelling of a name."""
        alike = self._by_fold.get(fold(wanted), [])
        found = [name for name in alike if name == wanted] or alike
        if len(found) != 1:
            how_many = f"{len(found)} columns named" if found else "no column"
            names = ", ".join(self._names)
            is_odd = found or any(is_unnamed(n) or n.lstrip("-")[:1].isdigit() for n in self._names)
            remedy = ". If its header is missing or odd, name all its columns with --names"
            raise ValueError(
                f"{self._file} has {how_many} {wanted!r}. Its columns are: {names:.2000}"
                + remedy * bool(is_odd)
            )
        return found[0]

    def find_all(self, values: str | Iterable[str]) -> list[str]:
        """The file's spelling of each item of a list flag."""
        return list(dict.fromkeys(map(self.find, listed(values, self._names))))

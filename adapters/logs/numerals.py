"""Numbers as text spells them. Nothing ambiguous is guessed."""

import contextlib
import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from .findings import BadCell

_SPACES = " \u00a0\u2009\u202f'’"
_GROUPING = {".": f"[{_SPACES},]", ",": f"[{_SPACES}.]"}  # Of thousands, by the decimal mark
_EXPONENT = r"(?:e[-+]?\d+|d[-+\d]\d+)?"  # The second is Fortran's.
_UNDER = {
    mark: rf"[-+−]?((\d+|[1-9]\d{{0,2}}({grouping}\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+){_EXPONENT}"
    for mark, grouping in _GROUPING.items()
}
PLAIN = re.compile(r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)")
_FLAGS = {"true": 1.0, "false": 0.0}
_HEX = "0x[0-9a-f]{1,8}"  # A longer one is an identifier.
_LIKE_NUMBER = re.compile(
    rf"(?i)([-+−(]?[$€£]? ?[-+]?|[<>~≈≤≥] ?(?=.*[.,]))(\d[\d.,{_SPACES}]*|[.,]\d+){_EXPONENT}"
    rf" ?([%$€£)-]|±.*)?|{_HEX}|[-+]?inf(inity)?|true|false"
)
_VERSION = re.compile(r"\d+(\.\d+)*\.\d\d?(\.\d+)+|\d+(\.\d+)+\.\d\d?")  # Or an address
# A letter before the number makes a label, as in v1.5, and a dash after it makes a range.
_MEASURE = re.compile(
    rf"""(?i)(?!0x)(?P<before>([^-−\d]{{0,15}}['"=\[$€£] ?|[a-z][\w.]*\()?)"""
    rf"(?P<number>(?>({_UNDER['.']}|{_UNDER[',']})(?![\d.,]|[{_SPACES}]\d)))"
    r"(?P<after>(?! ?[-–:])([^\d\0-\x1f]|(?<=[a-z^-])[123](?!\d)){0,15})"
)


def looks_like_one(cell: str) -> bool:
    """Whether it is meant as a number, though it may not be a sound one."""
    return bool(_LIKE_NUMBER.fullmatch(cell) and not _VERSION.fullmatch(cell))


def unit_of(distinct: list[str]) -> tuple[str, str] | None:
    """What most values have before and after their numbers, as 1.5 bar and $3 have."""
    found = [m for m in map(_MEASURE.fullmatch, distinct) if m and m.span("number") != m.span()]
    if 2 * len(found) <= len(distinct):
        return None
    units = Counter((m["before"].strip(), m["after"].strip()) for m in found)
    [(unit, count)] = units.most_common(1)
    is_no_code = not all(m[0].isalnum() for m in found)
    # It takes two of the three signs, so that 1A and 2B, or 1 Low and 2 High, stay text.
    return unit if is_no_code + (count > 1) + (len(units) == 1) >= 2 else None


def decimal_mark(cells: pa.Array, delimiter: str) -> str | None:
    """The mark that more of the cells call for; None while they read the same either way."""
    if not pc.match_substring_regex(cells, "[.,]").true_count:
        return None
    point, comma = (pc.match_substring_regex(cells, f"(?i)^{_UNDER[mark]}$") for mark in ".,")
    votes = {".": pc.and_not(point, comma).true_count, ",": pc.and_not(comma, point).true_count}
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    # 1.234 is taken at its word, except in the semicolon files of decimal-comma countries.
    doubted = pc.and_(point, pc.match_substring_regex(cells, "[.,]" if delimiter == ";" else ","))
    cause = "is ambiguous: its mark could be decimal, or could group thousands"
    BadCell.at_first(doubted, cells, f"{cause}. Give --decimal . or --decimal ,")
    return None


def plain(column: pa.Array, mark: str) -> pa.Array | None:
    """The numbers, if Arrow can read every cell as it stands."""
    with contextlib.suppress(pa.ArrowInvalid):
        if mark == ".":
            return column.cast(pa.float64())
        if not pc.match_substring(column, ".").true_count:
            return pc.replace_substring(column, ",", ".").cast(pa.float64())
    return None


def read(column: pa.Array, mark: str) -> pa.Array:
    """Spellings that are not plain are read one distinct value at a time."""
    if (numbers := plain(column, mark)) is not None:
        return numbers
    is_plain = pc.match_substring_regex(column, f"^{PLAIN.pattern}$".replace(r"\.", f"[{mark}]"))
    usual = plain(pc.if_else(is_plain, column, None), mark)
    others = pc.if_else(is_plain, None, column).dictionary_encode()
    values = [_value(cell.lower(), mark) for cell in others.dictionary.to_pylist()]
    numbers = pc.coalesce(usual, pa.array(values, pa.float64()).take(others.indices))
    cause = f"is not a number, with {mark!r} as the decimal mark. If it means no reading"
    remedy = "name it with --missing; if the column is text, with --categories"
    BadCell.at_first_lost(column, numbers, f"{cause}, {remedy}")
    return numbers


def _value(cell: str, mark: str) -> float | None:
    if cell.endswith("-"):  # As business software writes it
        cell = "-" + cell[:-1]
    if re.fullmatch(_UNDER[mark], cell):
        digits = re.sub(_GROUPING[mark], "", cell)
        return float(digits.replace(mark, ".").replace("−", "-").replace("d", "e"))
    return float.fromhex(cell) if re.fullmatch(_HEX, cell) else _FLAGS.get(cell)

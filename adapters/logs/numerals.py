"""Numbers as text spells them. Nothing ambiguous is guessed."""

import contextlib
import re

import pyarrow as pa
import pyarrow.compute as pc

from .findings import BadCell

_SPACES = " \u00a0\u2009\u202f'’"
_GROUPING = {".": f"[{_SPACES},]", ",": f"[{_SPACES}.]"}  # Of thousands, by the decimal mark
_UNDER = {
    mark: rf"([-+] *)?((\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?"
    for mark, group in _GROUPING.items()
}
PLAIN = re.compile(r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)")
_RESPELT = {"^true$": "1", "^false$": "0", "^−": "-"}
_UNIT = "°[cf]|[kmµ]?(v|a|wh?|pa|hz|bar|g|m|s)|rpm|psi"  # Whole numbers such as 1 Low are labels.
_WITH_UNIT = rf"\d*[.,]\d+\s?[^-–\d\s.,]\S{{0,4}}|(\d+\s|\d{{3,}}|\d+(?=°))({_UNIT})"
_LIKE_NUMBER = re.compile(
    rf"""(?i)([-+−(]?[$€£]? ?[-+]?|="|[<>~≈≤≥] ?(?=.*[.,]))(\d[\d.,{_SPACES}]*|[.,]\d+)"""
    rf"""(e[-+]?\d+)?\s?([%$€£)"-]|±.*)?|[-+−]?({_WITH_UNIT})|[-+]?inf(inity)?|true|false"""
)
_VERSION = re.compile(r"\d+(\.\d+)*\.\d\d?(\.\d+)+|\d+(\.\d+)+\.\d\d?")  # Or an address


def looks_like_one(cell: str) -> bool:
    """Whether it is meant as a number, though it may not be a sound one."""
    return bool(_LIKE_NUMBER.fullmatch(cell) and not _VERSION.fullmatch(cell))


def decimal_mark(cells: pa.Array, delimiter: str) -> str | None:
    """The mark that more of the cells call for; None while they read the same either way."""
    if not pc.match_substring_regex(cells, "[.,]").true_count:
        return None
    point, comma = (pc.match_substring_regex(cells, f"(?i)^−?{_UNDER[mark]}$") for mark in ".,")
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
    if (numbers := plain(column, mark)) is not None:
        return numbers
    text = pc.utf8_lower(column)
    for old, new in _RESPELT.items():
        text = pc.replace_substring_regex(text, old, new)
    is_bad = pc.invert(pc.match_substring_regex(text, f"^({_UNDER[mark]}|[-+]?inf(inity)?)$"))
    if is_bad.true_count:
        BadCell.at_first(is_bad, column, _why_not(column.filter(is_bad)[0].as_py(), mark))
    return plain(pc.replace_substring_regex(text, _GROUPING[mark], ""), mark)


def _why_not(cell: str, mark: str) -> str:
    cause = f"is not a number, with {mark!r} as the decimal mark"
    if re.match(r"\W*\d", cell) and not re.fullmatch(rf"[-+−]?[\d.,{_SPACES}]+", cell):
        cause = (
            "is not a number alone. Write the column's cells as bare numbers, with any unit in "
            "the header, or leave the column out with --features"
        )
    remedy = "If it means no reading, name it with --missing; if the whole row is none, with --skip"
    return f"{cause}. {remedy}; if the column is text, use --categories"

"""Lengths, which are a number of rows or a duration."""

import datetime as dt
import math
import re

Length = float | dt.timedelta
_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "min": 60, "s": 1, "sec": 1, "ms": 1e-3}


def parse_length(text: str, what: str) -> Length:
    """A number of rows, such as 24, or a duration, such as 2h or 1h30m."""
    number, tidy = r"(\d+\.?\d*(?:e\d+)?|\.\d+)", text.lower().replace(" ", "")
    if re.fullmatch(number, tidy):
        return float(tidy)
    part = rf"{number}(ms|sec|min|[smhdw])"
    if re.fullmatch(f"({part})+", tidy):
        seconds = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(part, tidy))
        if seconds < dt.timedelta.max.total_seconds():
            return dt.timedelta(seconds=seconds)
    raise ValueError(f"{what} must be rows, such as 24, or a duration, such as 2h: not {text!r}")


def whole_length(given: Length | str | None, what: str) -> Length:
    """A duration or a whole number of rows. Nothing, in any unit, is 0."""
    length = parse_length(given, what) if isinstance(given, str) else given or 0
    if not 0 <= (amount := size_of(length)) < math.inf or not (is_time(length) or amount % 1 == 0):
        raise ValueError(f"{what} must be a whole number of rows or a duration, not {given}")
    return length if amount and is_time(length) else amount


def spelled(length: Length) -> str:
    """One spelling for each length, which `parse_length` reads back."""
    if not isinstance(length, dt.timedelta):
        return f"{length:.0f}"
    unit = next((u for u in "dhms" if not length % dt.timedelta(seconds=_SECONDS[u])), None)
    seconds = length.total_seconds()
    return f"{seconds / _SECONDS[unit]:.0f}{unit}" if unit else f"{seconds:.6f}".rstrip("0") + "s"


def is_time(length: object) -> bool:
    return isinstance(length, dt.timedelta)


def size_of(length: Length) -> float:
    """In rows, or in seconds."""
    return length.total_seconds() if isinstance(length, dt.timedelta) else float(length)

"""A log's time column: its unit, and whether it runs forwards."""

import logging

import numpy as np

from streamlwr.numeric.jit import Floats

UNITS = {"milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}  # To a second
SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
EARLIEST, LATEST = 0.3e9, 4.2e9  # About 1979 and 2103, in seconds since 1970


class Clock:
    def __init__(self, problems: list[str], unit: str | None, needs_unit: bool) -> None:
        self._problems, self._needs_unit = problems, needs_unit
        self._per_second = 1 / SECONDS_IN[unit] if unit else None
        self._last, self._forward, self._backward = np.nan, 0, 0

    @property
    def is_fine(self) -> bool:
        """Whether it counts in parts of a second."""
        return self._per_second not in (None, 1.0)

    def seconds(self, times: Floats, name: str | None, is_bare: bool) -> Floats:
        """The first batch settles the unit, as the one in which it reads as dates."""
        known = times[np.isfinite(times)]
        if not len(known):
            return times
        if not is_bare:
            self._per_second = 1.0
        if self._per_second is None:
            typical = np.median(known)
            unit = next((u for u, n in UNITS.items() if EARLIEST < typical / n < LATEST), None)
            if self._needs_unit and not unit and not EARLIEST < typical < LATEST:
                raise ValueError(
                    f"the time {name!r} is a bare number, and a duration is to meet it. "
                    f"Give its unit with --time-unit {'|'.join(SECONDS_IN)}"
                )
            self._per_second = UNITS[unit] if unit else 1.0
            if unit:
                logging.getLogger("streamlwr").info("Reading %r as %s since 1970.", name, unit)
        steps, self._last = np.diff(known, prepend=self._last), known[-1]
        self._forward += int(np.count_nonzero(steps > 0))
        self._backward += int(np.count_nonzero(steps < 0))
        return times / self._per_second

    def check_order(self) -> None:
        if self._backward > 3 * self._forward + 10:
            self._problems.append(
                "the log has its newest rows first, so it was played backwards. Sort it by time"
            )

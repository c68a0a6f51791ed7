"""What a run does with a log. A saved model remembers it, so the next run needs no flags."""

import dataclasses
import datetime as dt
from dataclasses import dataclass, field
from typing import Any, Self

from streamlwr.bayes.distributions import check_level

from ..logs.names import fold, listed
from ..logs.options import TextOptions
from .lengths import Length, is_time, size_of, spelled, whole_length
from .prequential import Schedule

NO_CLOCK = "none"  # As the time
LISTS = ("target", "features", "known", "long")
LENGTHS = ("delay", "horizon", "every", "stale")
FREE = ("labels", "confidence_level")  # These may change from run to run.
FREE_IN_PREDICT = (*FREE, "time", "text")


@dataclass(frozen=True)
class Job:
    """The flags that decide a run's results, by their own names. None is a flag not given."""

    target: list[str] | None = None
    features: list[str] | None = None
    time: str | None = None  # Once a log has been read, None is a clock that counts its rows.
    key: str | None = None
    delay: str | None = None
    horizon: str | None = None
    known: list[str] | None = None
    labels: str | None = None
    arrived: str | None = None
    time_zone: str | None = None
    long: list[str] | None = None
    every: str | None = None
    stale: str | None = None
    confidence_level: float | None = None
    text: dict[str, Any] = field(default_factory=dict)  # The text options that are set

    @classmethod
    def of(cls, text: TextOptions | None, **flags: Any) -> Self:
        """From the keywords of `replay`."""
        given = {name: value for name, value in flags.items() if value is not None}
        for name in given.keys() & LISTS:
            given[name] = [given[name]] if isinstance(given[name], str) else list(given[name])
        for name in given.keys() & LENGTHS:
            given[name] = spelled(whole_length(given[name], f"--{name}"))
        if not isinstance(given.get("time", ""), str):
            given["time"] = ",".join(given["time"])
        options = options_set(text or TextOptions())
        given.setdefault("time_zone", options.pop("time_zone", None))
        return cls(**given, text=options)

    def text_options(self) -> TextOptions:
        return TextOptions(**self.text, time_zone=self.time_zone)

    def length(self, name: str) -> Length:
        return whole_length(getattr(self, name), f"--{name}")

    def duration(self, name: str) -> dt.timedelta | None:
        length = self.length(name)
        return length if isinstance(length, dt.timedelta) else None

    def continued_with(self, given: "Job", learns: bool) -> Self:
        """This saved job under the flags of a later run, which must not contradict it."""
        changes: dict[str, Any] = {}
        clashes = []
        # A fleet's key may be in another column, but a single model has none.
        free_in_predict = (*FREE_IN_PREDICT, "key") if self.key else FREE_IN_PREDICT
        free: tuple[str, ...] = FREE if learns else free_in_predict
        if self.time_zone is None:  # A later file may be the first to need one.
            free = (*free, "time_zone")
        for name, value in vars(given).items():
            saved = getattr(self, name)
            if name == "text":
                changes[name] = saved | value
                for option in value.keys() & saved.keys():
                    if option == "names":  # A later log may have other columns.
                        continue
                    if isinstance(saved[option], list):  # It may need more of these.
                        changes[name][option] = [*dict.fromkeys(saved[option] + value[option])]
                    elif learns and saved[option] != value[option]:
                        clashes.append((option, saved[option], value[option]))
            elif value is not None and name in free:
                changes[name] = value
            elif value is not None and not _agree(name, saved, value):
                clashes.append((name, saved, value))
        if clashes:
            told = (f"{_flag(n, was)}, so leave out {_flag(n, now)}" for n, was, now in clashes)
            raise ValueError(f"the model was saved with {'; and with '.join(told)}. See --new-job")
        return dataclasses.replace(self, **changes)

    def check(self) -> None:
        """Refuse flags that make no sense together."""
        if self.confidence_level is not None:
            check_level(self.confidence_level, "confidence_level")
        for name, needed in [("known", "horizon"), ("every", "long")]:
            if getattr(self, name) and not getattr(self, needed):
                raise ValueError(f"--{name} needs --{needed}")
        if self.stale and not (self.long or self.labels):
            raise ValueError("--stale needs --long or --labels")
        if self.arrived and not self.labels:
            raise ValueError("--arrived names a column of --labels, so give that too")
        for name in ("every", "stale"):
            if getattr(self, name) and not self.duration(name):
                raise ValueError(f"--{name} must be a duration, such as 1m")
        delay, horizon = self.length("delay"), self.length("horizon")
        if delay and horizon and is_time(delay) != is_time(horizon):
            raise ValueError("--delay and --horizon must both be rows, or both be durations")
        if self.arrived and any(length and not is_time(length) for length in (delay, horizon)):
            raise ValueError("with --arrived, --delay and --horizon must be durations")

    def timed_flags(self) -> list[str]:
        """The flags that need a time."""
        names = [name for name in LENGTHS if self.duration(name)]
        return [f"--{name}" for name in (*names, "long", "labels") if getattr(self, name)]

    def schedule(self, level: float, learns: bool, is_live: bool) -> Schedule:
        """`level` is the model's own confidence level."""
        delay, horizon = self.length("delay"), self.length("horizon")
        by_time = is_time(delay) or is_time(horizon) or bool(self.arrived)
        # A forecast one row ahead knows all that an ordinary prediction does.
        lead = size_of(horizon) if by_time else max(size_of(horizon) - 1, 0)
        level = self.confidence_level or level
        clock: Any = "rows" if self.time is None else "none" if self.time == NO_CLOCK else "time"
        codes = tuple(self.text.get("categories", ()))
        return Schedule(size_of(delay), lead, by_time, clock, level, learns, is_live, codes)

    def flags(self) -> list[tuple[str, str]]:
        """Each flag that is set, with its value as it would be typed."""
        named = {name: value for name, value in vars(self).items() if name != "text"} | self.text
        return [(_name(name), _typed(value)) for name, value in named.items() if value]


def options_set(options: TextOptions) -> dict[str, Any]:
    """Those that differ from the defaults, as JSON would give them back."""
    defaults = vars(TextOptions())
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in vars(options).items()
        if value != defaults[name]
    }


def _agree(name: str, saved: Any, given: Any) -> bool:
    if isinstance(given, list):
        ours, theirs = ([*map(fold, listed(v or (), saved or ()))] for v in (saved, given))
        return ours == theirs if name == "long" else set(ours) == set(theirs)
    if name in LENGTHS:
        return bool((saved or "0") == given)
    return fold(saved or "") == fold(given)


def _name(name: str) -> str:
    return "--" + name.replace("_", "-")


def _typed(value: Any) -> str:
    return ",".join(value) if isinstance(value, list) else str(value)


def _flag(name: str, value: Any) -> str:
    return f"no {_name(name)}" if value is None else f"{_name(name)} {_typed(value):.200}"

"""The command line's flags, declared once, in groups that commands share."""

import dataclasses
import functools
import inspect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from ..logs.options import TextOptions
from ..replaying.lengths import parse_length
from .terminal import notes_and_errors

FILES, FLEET, MODEL, TEXT = "Files", "Fleets", "Model", "Reading logs"
PLANT, LIVE = "Plant data", "Live"


def option(help: str, metavar: str | None = None, panel: str | None = None, *names: str) -> Any:
    return typer.Option(
        *names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False
    )


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as a flag, and hand the command the group.

    Typer keeps only the last value of a repeated flag, so it is told that every flag is a list.
    """
    groups = {}
    flat: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        kind = parameter.annotation
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            groups[parameter.name] = kind
            flat += inspect.signature(kind).parameters.values()
        else:
            flat.append(parameter)
    singles = {p.name: as_list for p in flat if (as_list := _as_list(p.annotation))}
    flat = [p.replace(annotation=singles.get(p.name, p.annotation)) for p in flat]

    @functools.wraps(command)
    def grouped(**given: Any) -> None:
        with notes_and_errors(resumable=False):
            given |= {name: _only(f"--{name.replace('_', '-')}", given[name]) for name in singles}
        made = {
            name: kind(**{field.name: given.pop(field.name) for field in dataclasses.fields(kind)})
            for name, kind in groups.items()
        }
        command(**made, **given)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    vars(grouped)["__signature__"] = signature
    grouped.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return grouped


def _as_list(annotation: Any) -> Any:
    """That of a flag with one value, made repeatable. None for a switch or a list."""
    kind, flag = get_args(annotation)
    value, *_ = get_args(kind) or [kind]
    if value is bool or list in (get_origin(kind), get_origin(value)):
        return None
    return Annotated[list[value] | None, flag]  # type: ignore[valid-type]


def _only(flag: str, values: list[Any] | None) -> Any:
    first, *others = dict.fromkeys(values or [None])
    if others:
        raise ValueError(f"{flag} takes one value, but was given {first} and {others[0]}")
    return first


Logs = Annotated[
    list[str],
    typer.Argument(
        metavar="LOG...", help="Arrow, Parquet or text files, folders, or - for a pipe."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]
NewJob = Annotated[
    bool, option("Forget the saved model's flags, and what it has read.", None, FILES, "--new-job")
]


@dataclass
class RunFlags:
    """Keywords of `replay` that every command takes."""

    target: Annotated[list[str] | None, option("The column to predict, or several.", "A,B")] = None
    features: Annotated[list[str] | None, option("Columns to predict from.", "A,B")] = None
    time: Annotated[
        str | None, option("Or its parts. Default: a lone timestamp, or the row.", "A,B|none")
    ] = None
    horizon: Annotated[str | None, option("Forecast this far ahead.", "12|1h")] = None
    known: Annotated[list[str] | None, option("Features that are known that far ahead.", "A,B")] = (
        None
    )
    labels: Annotated[Path | None, option("Targets in a file of their own.", "FILE", PLANT)] = None
    arrived: Annotated[str | None, option("When each of those arrived.", "COL", PLANT)] = None
    time_zone: Annotated[
        str | None, option("Of times without one, or with CST.", "Europe/Berlin", PLANT)
    ] = None
    long: Annotated[
        list[str] | None, option("The log has one reading a row.", "TAG,VALUE", PLANT)
    ] = None
    every: Annotated[str | None, option("Put those readings on a grid.", "1m", PLANT)] = None
    stale: Annotated[
        str | None,
        option("A reading or row this old is unknown. Default: by its pace.", "1h", PLANT),
    ] = None
    follow: Annotated[bool, option("Keep reading as the log grows.", None, LIVE, "--follow")] = (
        False
    )
    format: Annotated[
        str | None, option("Of --out -. Default: the log's.", "jsonl|csv|arrow", LIVE)
    ] = None
    confidence_level: Annotated[
        float | None, option("Of the intervals. Default: 0.95, or the model's.", "P")
    ] = None
    out: Annotated[
        str | None, option("Predictions: .arrow, .parquet, .csv, .jsonl, or -.", "FILE", FILES)
    ] = None
    report: Annotated[Path | None, option("Write a report page.", "FILE.html", FILES)] = None
    key: Annotated[
        str | None, option("Keep one model for each value of this column.", "COL", FLEET)
    ] = None
    workers: Annotated[int | None, option("Run on a local Dask cluster.", "N", FLEET)] = None
    scheduler: Annotated[
        str | None, option("Run on an existing Dask cluster.", "ADDRESS", FLEET)
    ] = None


@dataclass
class LearningFlags:
    """Keywords of `replay` for the commands that learn."""

    delay: Annotated[
        str | None, option("How late labels arrive: rows, or a duration.", "24|2h")
    ] = None
    save: Annotated[
        Path | None, option("Save the model and its job at the end.", "FILE", FILES)
    ] = None
    save_every: Annotated[
        str | None, option("Save this often too, and go on from the last save.", "10m|5000", LIVE)
    ] = None
    overlap: Annotated[
        str | None, option("What makes a row one that was read.", "time|values|none", FILES)
    ] = None
    checkpoint: Annotated[Path | None, option("Save progress, and resume.", "FILE", FILES)] = None


@dataclass
class PredictFlags:
    """Keywords of `replay` for the command that only predicts."""

    baseline: Annotated[
        bool, option("Use the long-run relation, and no recent labels.", None, None, "--baseline")
    ] = False
    total: Annotated[
        str | None, option("Print the baseline's totals.", "hour|day|week|month|year|all")
    ] = None
    explain: Annotated[
        bool, option("Add each feature's part of the prediction to --out.", None, None, "--explain")
    ] = False


@dataclass
class ModelFlags:
    bandwidth: Annotated[list[str] | None, option("A fixed kernel width.", "H|A=H,B=H", MODEL)] = (
        None
    )
    neighbors: Annotated[int | None, option("Width by the k-th nearest row.", "K", MODEL)] = None
    kernel: Annotated[
        str | None, option("gaussian, tricube, epanechnikov or uniform.", "NAME", MODEL)
    ] = None
    degree: Annotated[int | None, option("Of the local fits. Default: 1.", "0|1|2", MODEL)] = None
    half_life: Annotated[str | None, option("Forget: rows, or a duration.", "500|7d", MODEL)] = None
    max_points: Annotated[int | None, option("Raw rows kept.", "N", MODEL)] = None
    tolerance: Annotated[float | None, option("For cached nodes; 0 is exact.", "SD", MODEL)] = None
    memory: Annotated[
        str | None, option("How far back inputs may act; 0 is not at all.", "200|3h", MODEL)
    ] = None
    bounds: Annotated[
        str | None, option("Of the target. Either may be left out.", "LOW,HIGH", MODEL)
    ] = None
    family: Annotated[
        str | None, option("The kind of target: count, binary or positive.", "NAME", MODEL)
    ] = None
    no_guard: Annotated[
        bool, option("Learn every reading, however far off.", None, MODEL, "--no-guard")
    ] = False

    def parameters(self) -> dict[str, Any]:
        """The model's parameters that were given."""
        parsers: dict[str, Callable[[Any], Any]] = {
            "bandwidth": _bandwidth,
            "half_life": lambda text: parse_length(text, "--half-life"),
            "memory": _memory,
            "bounds": lambda text: parse_bounds(text, "--bounds"),
        }
        given = {
            name: parsers[name](value) if name in parsers else value
            for name, value in vars(self).items()
            if value is not None and name != "no_guard"
        }
        return given | ({"guard": False} if self.no_guard else {})


@dataclass
class TextFlags:
    delimiter: Annotated[str | None, option("Between values; 'tab' for a tab.", "CHAR", TEXT)] = (
        None
    )
    decimal: Annotated[str | None, option("The decimal mark.", ".|,", TEXT)] = None
    date_order: Annotated[
        str | None, option("For dates such as 01/03/2024.", "dmy|mdy|ymd", TEXT)
    ] = None
    time_format: Annotated[str | None, option("Of the time, as for strptime.", "FMT", TEXT)] = None
    time_unit: Annotated[
        str | None, option("Of a time that is a bare number.", "ns|us|ms|s|m|h|d|ticks", TEXT)
    ] = None
    encoding: Annotated[str | None, option("Default: utf-8.", "NAME", TEXT)] = None
    missing: Annotated[
        list[str] | None, option("Further words that mean no reading.", "A,B", TEXT)
    ] = None
    categories: Annotated[list[str] | None, option("Columns to keep as text.", "A,B", TEXT)] = None
    skip: Annotated[list[str] | None, option("Leave out rows with these words.", "A,B", TEXT)] = (
        None
    )
    names: Annotated[str | None, option("All columns, in place of a header.", "A,B", TEXT)] = None

    def options(self) -> TextOptions:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if self.delimiter in ("tab", "\\t"):
            given["delimiter"] = "\t"
        return TextOptions(**given)


def _bandwidth(values: list[str]) -> Any:
    text, widths = ",".join(values), defaultdict[str, list[float]](list)
    try:
        if "=" not in text:
            widths[""] = [*map(float, values)]
        else:
            for name, width in (part.rsplit("=", 1) for part in text.split(",")):
                widths[name.strip()].append(float(width))
    except ValueError:
        raise ValueError(f"--bandwidth must be a number, or like a=1,b=0.5: not {text!r}") from None
    merged = {name: _only(f"--bandwidth {name}".strip(), given) for name, given in widths.items()}
    return merged if "=" in text else merged[""]


def _memory(text: str) -> Any:
    length = parse_length(text, "--memory")
    return int(length) if isinstance(length, float) and length.is_integer() else length


def parse_bounds(text: str, flag: str) -> tuple[float | None, float | None]:
    try:
        low, high = (
            None if part.strip().lower() in ("", "none") else float(part)
            for part in text.split(",")
        )
    except ValueError:
        raise ValueError(f"{flag} must be like 0,3600 or 0, or ,100: not {text!r}") from None
    return low, high

"""The `streamlwr` command."""

import contextlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

from streamlwr.models.local import BayesianLWR
from streamlwr.saving import container

from ..logs.text import TextOptions
from ..replaying import fleet
from ..replaying.output import same_file
from ..replaying.prequential import parse_length
from ..replaying.run import replay
from .terminal import notes_and_errors, progress_bar, say, show_summary, stop_ends_input

app = typer.Typer(
    help="Streaming Bayesian locally weighted regression over sensor logs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def option(help: str, metavar: str | None = None, panel: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


FILES, FLEET, MODEL, TEXT = "Files", "Fleets", "Model", "CSV and TSV"
Logs = Annotated[
    list[str],
    typer.Argument(metavar="LOG...", help="Arrow, Parquet or CSV files, folders, or - for a pipe."),
]
Features = Annotated[str | None, option("Columns to predict from.", "A,B")]
Time = Annotated[
    str | None, option("Timestamps or seconds. Default: a lone timestamp column.", "COL")
]
Level = Annotated[float | None, option("Of the intervals. Default: 0.95, or the model's.", "P")]
Json = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]
Out = Annotated[str | None, option("Predictions: .arrow, .parquet, .csv, or -.", "FILE", FILES)]
Report = Annotated[Path | None, option("Write a report page.", "FILE.html", FILES)]
Key = Annotated[str | None, option("Keep one model for each value of this column.", "COL", FLEET)]
Workers = Annotated[int | None, option("Run on a local Dask cluster.", "N", FLEET)]
Scheduler = Annotated[str | None, option("Run on an existing Dask cluster.", "ADDRESS", FLEET)]
Delimiter = Annotated[str | None, option("Between values; 'tab' for a tab.", "CHAR", TEXT)]
Decimal = Annotated[str | None, option("The decimal mark.", ".|,", TEXT)]
DateOrder = Annotated[str | None, option("For dates such as 01/03/2024.", "dmy|mdy|ymd", TEXT)]
Encoding = Annotated[str, option("Default: utf-8.", "NAME", TEXT)]
Missing = Annotated[str | None, option("Further words that mean no reading.", "A,B", TEXT)]
Categories = Annotated[str | None, option("Columns to keep as text.", "A,B", TEXT)]


@app.callback(invoke_without_command=True)
def root(
    show: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if show:
        print(version("streamlwr"))
        raise typer.Exit


@app.command("replay")
def replay_command(
    logs: Logs,
    target: Annotated[str, option("The column to predict.", "COL")],
    features: Features = None,
    time: Time = None,
    delay: Annotated[str, option("How late labels arrive: rows, or a duration.", "24|2h")] = "0",
    confidence_level: Level = None,
    as_json: Json = False,
    out: Out = None,
    report: Report = None,
    model: Annotated[
        Path | None, option("Start from a saved model or fleet.", "FILE", FILES)
    ] = None,
    save: Annotated[
        Path | None, option("Save the model or fleet at the end.", "FILE", FILES)
    ] = None,
    checkpoint: Annotated[Path | None, option("Save progress, and resume.", "FILE", FILES)] = None,
    key: Key = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    bandwidth: Annotated[str | None, option("A fixed kernel width.", "H|A=H,B=H", MODEL)] = None,
    neighbors: Annotated[int | None, option("Width by the k-th nearest row.", "K", MODEL)] = None,
    kernel: Annotated[
        str | None, option("gaussian, tricube, epanechnikov or uniform.", "NAME", MODEL)
    ] = None,
    degree: Annotated[int | None, option("Of the local fits. Default: 1.", "0|1|2", MODEL)] = None,
    half_life: Annotated[
        str | None, option("Forget: rows, or a duration.", "500|7d", MODEL)
    ] = None,
    max_points: Annotated[int | None, option("Raw rows kept.", "N", MODEL)] = None,
    tolerance: Annotated[float | None, option("For cached nodes; 0 is exact.", "SD", MODEL)] = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    encoding: Encoding = "utf-8",
    missing: Missing = None,
    categories: Categories = None,
) -> None:
    """Predict each row of a log, then learn it, and print the scores."""
    with notes_and_errors(resumable=checkpoint is not None):
        parameters: dict[str, Any] = {
            "bandwidth": bandwidth and _bandwidth(bandwidth),
            "neighbors": neighbors,
            "kernel": kernel,
            "degree": degree,
            "half_life": half_life and parse_length(half_life, "--half-life"),
            "max_points": max_points,
            "tolerance": tolerance,
        }
        given = {name: value for name, value in parameters.items() if value is not None}
        if model and given:
            flags = ", ".join("--" + name.replace("_", "-") for name in given)
            raise ValueError(f"a saved model keeps its own parameters, so leave out {flags}")
        _run(
            logs,
            _load(model, out, report, checkpoint) if model else BayesianLWR(**given),
            as_json,
            target=target,
            features=features,
            time=time,
            delay=delay,
            confidence_level=confidence_level,
            out=out,
            report=report,
            save=save,
            checkpoint=checkpoint,
            key=key,
            workers=workers,
            scheduler=scheduler,
            text=_text(delimiter, decimal, date_order, encoding, missing, categories),
        )


@app.command("predict")
def predict_command(
    logs: Logs,
    model: Annotated[Path, option("A saved model or fleet.", "FILE")],
    target: Annotated[str | None, option("A column to score against.", "COL")] = None,
    features: Features = None,
    time: Time = None,
    confidence_level: Level = None,
    as_json: Json = False,
    out: Out = None,
    report: Report = None,
    key: Key = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    encoding: Encoding = "utf-8",
    missing: Missing = None,
    categories: Categories = None,
) -> None:
    """Predict a log with a saved model, without learning."""
    with notes_and_errors(resumable=False):
        if not (target or out or report):
            raise ValueError("give --out for the predictions, or --target to score them")
        _run(
            logs,
            _load(model, out, report),
            as_json,
            learn=False,
            target=target,
            features=features,
            time=time,
            confidence_level=confidence_level,
            out=out,
            report=report,
            key=key,
            workers=workers,
            scheduler=scheduler,
            text=_text(delimiter, decimal, date_order, encoding, missing, categories),
        )


def _run(logs: list[str], model: BayesianLWR | fleet.Fleet, as_json: bool, **options: Any) -> None:
    piping = options["out"] == "-"
    if as_json and piping:
        raise ValueError("--json and --out - both need standard output: give one of them")
    with stop_ends_input() if logs == ["-"] else contextlib.nullcontext():
        with progress_bar() as progress:
            summary = replay(logs, model, progress=progress, **options)
        for problem in summary.problems:
            say(f"Warning: {problem}.")
        if as_json:
            print(json.dumps(summary.to_dict()))
        else:
            show_summary(summary, to_stderr=piping)


def _load(path: Path, *outputs: str | Path | None) -> BayesianLWR | fleet.Fleet:
    if any(output and same_file(output, path) for output in outputs):
        raise ValueError(f"{path} is the model to be read, so only --save may replace it")
    contents = container.read(path, BayesianLWR.KIND, fleet.KIND)
    if contents.header["kind"] == fleet.KIND:
        return fleet.Fleet.unpack(contents)
    return BayesianLWR.from_contents(contents)


def _bandwidth(text: str) -> float | dict[str, float]:
    try:
        if "=" not in text:
            return float(text)
        pairs = (part.rsplit("=", 1) for part in text.split(","))
        return {name.strip(): float(width) for name, width in pairs}
    except ValueError:
        raise ValueError(f"--bandwidth must be a number, or like a=1,b=0.5: not {text!r}") from None


def _text(
    delimiter: str | None, decimal: Any, order: Any, encoding: str, *lists: str | None
) -> TextOptions:
    missing, categories = (
        tuple(map(str.strip, words.split(","))) if words else () for words in lists
    )
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    return TextOptions(delimiter, decimal, order, encoding, missing, categories)


def main() -> None:
    app(prog_name="streamlwr")

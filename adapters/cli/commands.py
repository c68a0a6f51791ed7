"""The `streamlwr` command."""

import contextlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

from streamlwr.compile import compile_all
from streamlwr.models.local import BayesianLWR
from streamlwr.saving import container

from ..replaying import fleet
from ..replaying.output import same_file
from ..replaying.run import replay
from .flags import (
    FILES,
    Json,
    LearningFlags,
    Logs,
    ModelFlags,
    RunFlags,
    TextFlags,
    option,
    with_flag_groups,
)
from .terminal import notes_and_errors, progress_bar, say, show_summary, stop_ends_input

app = typer.Typer(
    help="Streaming Bayesian locally weighted regression over sensor logs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.callback(invoke_without_command=True)
def root(
    show: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if show:
        print(version("streamlwr"))
        raise typer.Exit


@app.command("replay")
@with_flag_groups
def replay_command(
    logs: Logs,
    run: RunFlags,
    learning: LearningFlags,
    parameters: ModelFlags,
    text: TextFlags,
    model: Annotated[Path | None, option("Start from a saved model.", "FILE", FILES)] = None,
    as_json: Json = False,
) -> None:
    """Predict each row of a log, then learn it, and print the scores."""
    with notes_and_errors(resumable=learning.checkpoint is not None):
        given = parameters.parameters()
        if model and given:
            flags = ", ".join("--" + name.replace("_", "-") for name in given)
            raise ValueError(f"a saved model keeps its own parameters, so leave out {flags}")
        outputs = run.out, run.report, learning.checkpoint
        start = _load(model, *outputs) if model else BayesianLWR(**given)
        _run(logs, start, as_json, text=text.options(), **vars(run), **vars(learning))


@app.command("predict")
@with_flag_groups
def predict_command(
    logs: Logs,
    model: Annotated[Path, option("A saved model or fleet.", "FILE")],
    run: RunFlags,
    text: TextFlags,
    as_json: Json = False,
) -> None:
    """Predict a log with a saved model, without learning."""
    with notes_and_errors(resumable=False):
        if not (run.target or run.out or run.report):
            raise ValueError("give --out for the predictions, or --target to score them")
        start = _load(model, run.out, run.report)
        _run(logs, start, as_json, learn=False, text=text.options(), **vars(run))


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


@app.command("compile")
def compile_command() -> None:
    """Compile and cache all machine code now, so that no later run has to wait."""
    with notes_and_errors(resumable=False):
        compile_all()


def _load(path: Path, *outputs: str | Path | None) -> BayesianLWR | fleet.Fleet:
    if any(output and same_file(output, path) for output in outputs):
        raise ValueError(f"{path} is the model to be read, so only --save may replace it")
    contents = container.read(path, BayesianLWR.KIND, fleet.KIND)
    if contents.header["kind"] == fleet.KIND:
        return fleet.Fleet.unpack(contents)
    return BayesianLWR.from_contents(contents)


def main() -> None:
    app(prog_name="streamlwr")

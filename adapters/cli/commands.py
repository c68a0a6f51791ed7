"""The `streamlwr` command."""

import contextlib
import gc
import json
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

from streamlwr.compile import compile_all
from streamlwr.models.local import BayesianLWR

from ..logs.pipe import STOP
from ..replaying.locks import locked
from ..replaying.paths import same_file
from ..replaying.run import replay
from ..replaying.saved import Saved
from ..replaying.setup import check_parameters, load
from .flags import (
    FILES,
    Json,
    LearningFlags,
    Logs,
    ModelFlags,
    NewJob,
    PredictFlags,
    RunFlags,
    TextFlags,
    option,
    with_flag_groups,
)
from .inspecting import as_text, described
from .monitoring import WATCHING, MonitorFlags
from .suggesting import SuggestFlags, print_suggestions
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
    new_job: NewJob = False,
    as_json: Json = False,
) -> None:
    """Predict each row of a log, then learn it, and print the scores."""
    with _learning(learning):
        start = _start(model, new_job, parameters, learning, run.out, run.report)
        _run(logs, start, as_json, text=text.options(), **vars(run), **vars(learning))


@app.command("monitor")
@with_flag_groups
def monitor_command(
    logs: Logs,
    monitor: MonitorFlags,
    run: RunFlags,
    learning: LearningFlags,
    parameters: ModelFlags,
    text: TextFlags,
    events: Annotated[
        Path | None, option("The events: .csv, .jsonl, .arrow or .parquet.", "FILE", WATCHING)
    ] = None,
    model: Annotated[Path | None, option("A saved monitor, or model.", "FILE", FILES)] = None,
    new_job: NewJob = False,
    as_json: Json = False,
) -> None:
    """Learn what is normal, then list the lasting departures of a target, or of the plant."""
    with _learning(learning):
        start = _start(model, new_job, parameters, learning, run.out, run.report, events)
        run.features = run.features and [*run.features, *(monitor.inputs or ())]
        options = vars(run) | vars(learning) | {"text": text.options(), "events": events}
        _run(logs, monitor.watching(start, bool(run.target)), as_json, **options)


@app.command("predict")
@with_flag_groups
def predict_command(
    logs: Logs,
    model: Annotated[Path, option("A saved model or fleet.", "FILE")],
    acting: PredictFlags,
    run: RunFlags,
    text: TextFlags,
    new_job: NewJob = False,
    as_json: Json = False,
) -> None:
    """Predict a log with a saved model, without learning."""
    with notes_and_errors(resumable=False):
        start = _load(model, new_job, run.out, run.report)
        if not (run.target or run.out or run.report or start.job or acting.total or acting.explain):
            raise ValueError("give --out for the predictions, or --target to score them")
        _run(logs, start, as_json, learn=False, text=text.options(), **vars(run), **vars(acting))


@app.command("suggest")
@with_flag_groups
def suggest_command(
    trials: Annotated[Path, typer.Argument(help="A row for each trial so far, under a header.")],
    flags: SuggestFlags,
    text: TextFlags,
) -> None:
    """Print the next experiments, as CSV. An empty result is pending, and "failed" is a failure."""
    with notes_and_errors(resumable=False):
        print_suggestions(trials, flags, text.options())


@app.command("inspect")
def inspect_command(
    file: Annotated[Path, typer.Argument(metavar="MODEL", help="Any file that streamlwr saved.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Print what a saved file holds: its models, their job and how far they have read."""
    with notes_and_errors(resumable=False):
        found = described(file)
        print(json.dumps(found, default=str) if as_json else as_text(found))


@app.command("compile")
def compile_command() -> None:
    """Compile and cache all machine code now, so that no later run has to wait."""
    with notes_and_errors(resumable=False):
        compile_all()


@contextlib.contextmanager
def _learning(flags: LearningFlags) -> Iterator[None]:
    """The files are locked before they are read, so that no other run's learning is lost."""
    with notes_and_errors(flags.checkpoint is not None), locked(flags.save, flags.checkpoint):
        yield


def _start(
    model: Path | None,
    new_job: bool,
    parameters: ModelFlags,
    learning: LearningFlags,
    *outputs: str | Path | None,
) -> Saved:
    given = parameters.parameters()
    # A service's first start has no model yet.
    is_first = model and learning.save_every and not model.exists()
    if not model or (is_first and learning.save and same_file(model, learning.save)):
        return Saved([BayesianLWR(**given)])
    start = _load(model, new_job, learning.checkpoint, *outputs)
    check_parameters(start, given)
    return start


def _load(path: Path, new_job: bool, *outputs: str | Path | None) -> Saved:
    saved = load(path, *outputs)
    if new_job and len(saved.models) > 1:
        raise ValueError("only its job says which of this file's models is for which target")
    return Saved(saved.models) if new_job else saved


def _run(logs: list[str], start: Saved, as_json: bool, **options: Any) -> None:
    piping = options["out"] == "-"
    if as_json and piping:
        raise ValueError("--json and --out - both need standard output: give one of them")
    is_service = logs == ["-"] or options["follow"] or options.get("save_every")
    stop = None if logs == ["-"] else STOP  # A pipe first gives what it has already taken in.
    with stop_ends_input() if is_service else contextlib.nullcontext():
        with progress_bar(is_wanted=not (piping and sys.stdout.isatty())) as progress:
            summary = replay(logs, start, progress=progress, stop=stop, **options)
        for problem in summary.problems:
            say(f"Warning: {problem}.")
        if as_json:
            print(json.dumps(summary.to_dict()))
        else:
            show_summary(summary, to_stderr=piping)


def main() -> None:
    gc.freeze()  # What was imported stays, so it need not be searched for cycles again and again,
    try:
        app(prog_name="streamlwr")
    finally:
        gc.freeze()  # and nor need anything when the process is about to end.

"""What the command shows: notes, progress, the summary and errors."""

import contextlib
import logging
import math
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from streamlwr.extras import MissingExtra

from ..logs.pipe import STOP
from ..replaying.output import disconnect
from ..replaying.scores import Summary

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130
SHOWN_EVENTS = 20
STOPS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # Those that the system has


def printable(text: str) -> str:
    """With no control character from a log left to act on the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


@contextlib.contextmanager
def notes_and_errors(resumable: bool) -> Iterator[None]:
    """Show the library's notes as the work starts, and turn a failure into one message."""
    handler, logger = _Notes(), logging.getLogger("streamlwr")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    again = " The same command will go on from the checkpoint." if resumable else ""
    try:
        with warnings.catch_warnings(), _on_stop(signal.default_int_handler):
            warnings.simplefilter("ignore", UserWarning)  # The summary lists them.
            yield
    except KeyboardInterrupt:
        say(f"Stopped.{again}")
        raise SystemExit(INTERRUPTED) from None
    except BrokenPipeError:
        disconnect(sys.stdout)  # Or exit would flush again.
        raise SystemExit(FAILED) from None
    except (
        ValueError,
        TypeError,
        OverflowError,
        MissingExtra,
        FileNotFoundError,
        PermissionError,
        IsADirectoryError,
    ) as error:
        say(f"Error: {error}")
        raise SystemExit(BAD_INPUT) from None
    except OSError as error:
        say(f"Error: {error}.{again}")
        raise SystemExit(FAILED) from None
    finally:
        logger.removeHandler(handler)


@contextlib.contextmanager
def stop_ends_input() -> Iterator[None]:
    """A first signal ends the log, and lets the files be written. A second stops at once."""

    def end_input(*_: object) -> None:
        if STOP.is_set():
            raise KeyboardInterrupt
        STOP.set()

    try:
        with _on_stop(end_input):
            yield
        if STOP.is_set():
            raise KeyboardInterrupt
    finally:
        STOP.clear()


@contextlib.contextmanager
def _on_stop(handler: Callable[..., None]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for stop in signal.Signals:
            if stop.name in STOPS and signal.getsignal(stop) != signal.SIG_IGN:  # As under nohup
                stack.callback(signal.signal, stop, signal.signal(stop, handler))
        yield


class _Notes(logging.Handler):
    _last = ""

    def emit(self, record: logging.LogRecord) -> None:
        """Each piece of code that is compiled gives the same note, and one is enough."""
        message, last = record.getMessage(), self._last
        self._last = message
        if message != last or record.levelno > logging.INFO:
            say(message)


@contextlib.contextmanager
def progress_bar(is_wanted: bool) -> Iterator[Callable[[int, float], None]]:
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    console, hidden = Console(stderr=True), not (is_wanted and sys.stderr.isatty())
    with Progress(
        *columns, console=console, transient=True, disable=hidden, redirect_stdout=False
    ) as bar:
        task = bar.add_task("Starting", total=1.0)
        yield lambda rows, share: bar.update(task, description=f"{rows:,} rows", completed=share)


def show_summary(summary: Summary, to_stderr: bool) -> None:
    console = Console(stderr=to_stderr, markup=False, highlight=False, soft_wrap=True, emoji=False)
    counts = [f"{summary.rows:,} rows", *([] if summary.targets else _label_counts(summary))]
    counts += _counted(
        (summary.skipped, "skipped as already read"),
        (summary.bad_lines, "bad line{s}"),
        (summary.keys, "key{s}"),
    )
    counts += [f"resumed after {summary.resumed_from:,}"] if summary.resumed_from else []
    console.print(f"{', '.join(counts)}; {summary.rows_per_second:,.0f} rows per second")
    _show_scores(console, summary)
    _show_totals(console, summary)
    for target, own in summary.targets.items():
        console.print(f"\n{printable(target)}: {', '.join(_label_counts(own))}")
        _show_scores(console, own)
        _show_totals(console, own)
    if summary.events is not None:
        _show_events(console, summary.events, summary.unfamiliar or [])


def _show_events(
    console: Console, events: list[dict[str, Any]], spells: list[dict[str, Any]]
) -> None:
    """With rows counted from 1, as in every message."""
    console.print(
        f"\nEvents: {len(events):,}" + f"; the last {SHOWN_EVENTS}:" * (len(events) > SHOWN_EVENTS)
    )
    for event in events[-SHOWN_EVENTS:]:
        name = event["target"] or event["cause"] or "the target"
        name += "" if event["key"] is None else f" of {event['key']}"
        start, raised, end = (_moment(event, which) for which in ("start", "raised", "end"))
        what = {"shift": f"{event['size']:+.3g}", "noise": "noisy", "stuck": "stuck"}[event["kind"]]
        words = [f"{name} {what} from {start}", f"raised at {raised}"]
        words += [f"ended at {end}" if end else "still open"]
        if event["target"] and event["cause"]:
            words.append(f"best explained by {event['cause']}")
        elif others := event["causes"][1:]:
            words.append(f"with {', '.join(others)}")
        console.print(printable(f"  {', '.join(words)}"))
    if spells:
        rows, first = sum(spell["rows"] for spell in spells), _moment(spells[0], "start")
        console.print(
            f"Unfamiliar inputs, learned and not watched: {rows:,} rows, the first at {first}"
        )


def _moment(found: dict[str, Any], which: str) -> str:
    row, time = found[f"{which}_row"], found[f"{which}_time"]
    return "" if row is None else time if isinstance(time, str) else f"row {row + 1:,}"


def _counted(*counts: tuple[int | None, str]) -> list[str]:
    return [f"{n:,} " + what.format(s="s" * (n != 1)) for n, what in counts if n]


def _label_counts(summary: Summary) -> list[str]:
    others = _counted(
        (max(summary.distrusted, 0), "distrusted"),
        (max(-summary.distrusted, 0), "of them distrusted by an earlier run"),
        (max(-summary.learned, 0), "of them learned by an earlier run"),
        (summary.left_out, "left out of the scores"),
        (summary.blanked, "feature value{s} taken as unknown"),
        (summary.pending, "label{s} pending"),
    )
    return [f"{max(summary.learned, 0):,} learned", *others]


def _show_scores(console: Console, summary: Summary) -> None:
    if summary.coverage is None or summary.events is not None:
        return
    table = Table(box=None, pad_edge=False)
    table.add_column("")
    ours = {"RMSE": f"{summary.rmse:.5g}", "MAE": f"{summary.mae:.5g}"}
    if summary.family != "binary":  # Nearly all its intervals are 0 to 1.
        ours[f"{100 * summary.confidence_level:g}% interval coverage"] = f"{summary.coverage:.1%}"
    if summary.family:
        ours["Log loss"] = f"{summary.log_loss:.4g}"
    for heading in ours:
        table.add_column(heading, justify="right")
    table.add_row("streamlwr", *ours.values(), style="bold")
    for name, errors in summary.baselines.items():
        if errors["rmse"] is not None:
            table.add_row(name, f"{errors['rmse']:.5g}", f"{errors['mae']:.5g}")
    console.print(table)


def _show_totals(console: Console, summary: Summary) -> None:
    if not summary.totals:
        return
    level, has_keys = f"{100 * summary.confidence_level:g}% interval", summary.keys is not None
    lines = [["key", "period", "rows", "expected", "actual", "difference", level]]
    least = min(total["margin"] + 1e-6 * abs(total["expected"]) for total in summary.totals)
    form = f"z,.{min(max(1 - math.floor(math.log10(least)), 0), 12)}f"
    for total in summary.totals:
        cells = [printable(str(total["key"])), total["period"], f"{total['rows']:,}"]
        cells.append(f"{total['expected']:{form}}")
        if total["actual"] is None:
            lines.append([*cells, "", "", f"± {total['margin']:{form}}"])
        else:
            change, low, high = (f"{total[n]:+{form}}" for n in ("difference", "lower", "upper"))
            lines.append([*cells, f"{total['actual']:{form}}", change, f"{low} to {high}"])
    widths = [max(map(len, column)) for column in zip(*lines)]
    console.print()
    for line in lines:  # A table would cut its numbers short in a narrow terminal.
        console.print("  ".join([*map(str.rjust, line, widths)][not has_keys :]))

"""A replay from end to end: log, models, scores and files."""

import datetime as dt
import os
import threading
import warnings
from collections.abc import Callable, Sequence

from streamlwr.saving.container import StrPath

from ..logs.options import TextOptions
from ..logs.sources import Source
from .job import Job
from .lengths import whole_length
from .locks import locked
from .saved import Saved
from .scores import Summary
from .session import Session
from .setup import Options, Start

RowsOrTime = int | str | dt.timedelta  # 24, "24", "2h" or a timedelta


def replay(
    source: Source,
    model: Start = None,
    target: str | Sequence[str] | None = None,
    *,
    features: Sequence[str] | None = None,
    time: str | Sequence[str] | None = None,
    key: str | None = None,
    delay: RowsOrTime | None = None,
    horizon: RowsOrTime | None = None,
    known: Sequence[str] | None = None,
    labels: StrPath | None = None,
    arrived: str | None = None,
    time_zone: str | None = None,
    long: Sequence[str] | None = None,
    every: str | dt.timedelta | None = None,
    stale: str | dt.timedelta | None = None,
    text: TextOptions | None = None,
    confidence_level: float | None = None,
    overlap: str | None = None,
    learn: bool = True,
    baseline: bool = False,
    total: str | None = None,
    explain: bool = False,
    follow: bool = False,
    out: StrPath | None = None,
    format: str | None = None,
    save: StrPath | None = None,
    save_every: RowsOrTime | None = None,
    report: StrPath | None = None,
    events: StrPath | None = None,
    checkpoint: StrPath | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, float], None] | None = None,
    stop: threading.Event | None = None,
) -> Summary:
    """Predict each row of a log, then learn it, as `streamlwr replay` does.

    Parameters
    ----------
    source
        A file or folder, a list of them, "-" for standard input, a data frame or an Arrow reader.
    model
        A model, monitor or `Fleet`, trained in place; the path of a saved one, whose job stands
        for the arguments from `target` to `confidence_level`; or None for a new `BayesianLWR`.
        With `key` or several targets, a single model is only the template of the new ones.
    target
        The column to predict, or several, each with a model of its own. A `PlantMonitor` has none.
    features
        The columns to predict from. By default, all that have no other role.
    time
        The column of times, the columns of their parts, or "none" for no clock. By default a lone
        timestamp column, and failing that the row's number.
    key
        A column with one model for each of its values.
    delay
        How late labels arrive. Those still on their way at the end wait in `save`. Without that,
        a model in memory learns them then.
    horizon, known
        Forecast this far ahead, from what was known then and from the `known` columns.
    labels, arrived
        A file of labels with their samples' times, and its column of when each arrived.
    time_zone
        Of the times that have none, if others of the log's and the labels' do: "Europe/Berlin",
        "+02:00" or "UTC". It also settles an abbreviation with several meanings, such as CST.
    long, every, stale
        For a log with one reading a row: its columns of tags and of values; the step of a grid
        to put them on; and the age past which a value is unknown. `stale` is also the age
        past which a row is joined to none of `labels`.
    text
        How to read the log, where it cannot tell.
    confidence_level
        Of the intervals. By default, the model's.
    overlap
        Which rows are those that were read before, where that cannot be told: those at the same
        "time", those with the same "values" too, or "none".
    learn
        False to predict only, which leaves the model as it was.
    baseline, total, explain
        Without `learn`: predict by the model's `baseline()`; give its totals by "hour", "day",
        "week", "month" or "year", or for "all"; and add the parts of each prediction to `out`.
    follow
        Keep reading as the log grows, until `stop` is set.
    out, format
        A file for the predictions; or "-" for standard output, as "jsonl", "csv" or "arrow".
    save, save_every
        A file for the model and its job, written at the end and also this often. With
        `save_every`, the run goes on from that file if it is there.
    report
        A file for a page about the run.
    events
        With a `Monitor` or `PlantMonitor` as the model, a file for its events.
    checkpoint
        A file in which to keep progress, and from which the same call resumes.
    workers, scheduler
        Play a fleet on this many local Dask workers, or on the cluster at this address.
    progress
        Is told the rows done, and the share of the log that is read.
    stop
        Once this is set, the log ends where it is and the files are written.

    Returns
    -------
    The counts and scores, and the trained `model` or `fleet`. Damage to the log is also warned of.

    Examples
    --------
    >>> import pyarrow as pa
    >>> log = pa.table({"load": [i % 7 for i in range(50)], "y": [2 * (i % 7) for i in range(50)]})
    >>> summary = replay(log, target="y", delay=3)
    >>> summary.rows, summary.scored + summary.left_out, summary.pending
    (50, 46, 0)
    """
    job = Job.of(
        text,
        target=target,
        features=features,
        time=time,
        key=key,
        delay=delay,
        horizon=horizon,
        known=known,
        labels=labels and os.path.abspath(labels),
        arrived=arrived,
        time_zone=time_zone,
        long=long,
        every=every,
        stale=stale,
        confidence_level=confidence_level,
    )
    often = whole_length(save_every, "--save-every")
    files = out, format, save, often, report, checkpoint
    options = Options(
        learn, follow, *files, workers, scheduler, events, overlap, baseline, total, explain
    )
    # The command hands over a `Saved`, and took the locks before it read that.
    with locked() if isinstance(model, Saved) else locked(save, checkpoint):
        session = Session(source, model, job, options, stop or threading.Event())
        session.run(progress)
        summary = session.sum_up()
    for problem in summary.problems:
        warnings.warn(problem, stacklevel=2)
    return summary

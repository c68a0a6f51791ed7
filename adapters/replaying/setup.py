"""Setting a run up: what it starts from, and what it is to do."""

import copy
import dataclasses
import datetime as dt
import logging
import os
import warnings
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from streamlwr.models.baseline import Baseline
from streamlwr.models.local import BayesianLWR
from streamlwr.saving import container
from streamlwr.saving.container import StrPath

from . import fleet
from .events import among_sensors, check_targets
from .fleet import Fleet, Key
from .job import NO_CLOCK, Job
from .keys import Keys
from .lengths import Length, is_time
from .models import KINDS, Model, parameters_of, parameters_set
from .output import check_output
from .paths import same_file
from .periods import UNITS, frozen
from .prequential import Player, Progress
from .reading import Need
from .saved import SEVERAL, Saved, template_of
from .seen.by_time import Overlap

logger = logging.getLogger("streamlwr")
Start = Model | Fleet | Saved | StrPath | None


@dataclass(frozen=True)
class Options:
    """The keywords of `replay` that are no part of the job."""

    learn: bool
    follow: bool
    out: StrPath | None
    format: str | None
    save: StrPath | None
    save_every: Length
    report: StrPath | None
    checkpoint: StrPath | None
    workers: int | None
    scheduler: str | None
    events: StrPath | None = None
    overlap: str | None = None
    baseline: bool = False
    total: str | None = None
    explain: bool = False

    def check(self, job: Job) -> None:
        check_output(self.out, self.format)
        if self.workers is not None and (self.scheduler is not None or self.workers < 1):
            raise ValueError("give either a positive number of workers or a scheduler")
        if job.key is None and (self.workers or self.scheduler):
            raise ValueError("workers and a scheduler need a key column: give --key")
        if self.save_every and not self.save:
            raise ValueError("--save-every needs --save")
        if self.save_every and self.checkpoint:
            raise ValueError("--save-every and --checkpoint both resume a run: give one of them")
        if self.overlap not in (None, *Overlap):
            raise ValueError(f"--overlap must be time, values or none, not {self.overlap!r}")


def starting_point(model: Start, options: Options) -> Saved:
    """What the run goes on from. A run that saves as it goes takes up its own last save."""
    if isinstance(model, str | os.PathLike):
        start = load(model, options.out, options.report, options.checkpoint, options.events)
    elif isinstance(model, Saved):
        start = model
    elif model is None:
        start = Saved([BayesianLWR()])
    elif isinstance(model, (Fleet, *KINDS.values())):
        # Even a run that learns nothing has its model observe the rows.
        start = Saved([model if options.learn else copy.deepcopy(model)])
    else:
        raise TypeError(
            f"replay takes a BayesianLWR, a monitor or a Fleet, not {type(model).__name__}. "
            "For other River models, use iter_arrow"
        )
    if options.save_every and options.save and os.path.exists(options.save):
        template = template_of(start.models[0])
        last = start if start.is_from(options.save) else Saved.load(options.save, template)
        if last.job:
            if (kind := template_of(last.models[0]).KIND) != template.KIND:
                raise ValueError(f"{options.save} holds a {kind}, not a {template.KIND}")
            check_parameters(last, parameters_set(template))
            logger.info("Going on from %s.", options.save)
            return last
    return start


def answering(start: Saved, options: Options) -> tuple[Saved, list[str]]:
    """With its baselines in the models' place, if those are asked for; and what they warn of."""
    template = template_of(start.models[0])
    for flag in (name for name in ("baseline", "total", "explain") if getattr(options, name)):
        if options.learn or options.save or options.checkpoint:
            raise ValueError(f"{flag} is for predicting alone: give learn=False, and save nothing")
        if not isinstance(template, BayesianLWR):
            raise ValueError(f"--{flag} needs a saved model, and this is a {template.KIND}")
    if options.explain and not options.out:
        raise ValueError("--explain adds columns to the predictions: give --out FILE, or --out -")
    if options.total is not None and options.total not in UNITS:
        raise ValueError(f"--total must be one of {', '.join(UNITS)}, not {options.total!r}")
    if options.total and not (options.baseline or isinstance(template, Baseline)):
        raise ValueError("--total needs --baseline, since other predictions follow the last labels")
    if not options.baseline:
        return start, []
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        start = dataclasses.replace(start, models=[*map(frozen, start.models)], path=None)
    return start, [str(each.message) for each in (caught or [])[:1]]


def load(path: StrPath, *outputs: StrPath | None) -> Saved:
    if any(output and same_file(output, path) for output in outputs):
        raise ValueError(f"{path} is the model to be read, so only --save may replace it")
    return Saved.load(path)


def check_save(path: StrPath, start: Saved, job: Job) -> None:
    """Only a saved model is replaced, and one that the run does not go on from is told of."""
    if start.is_from(path) or not os.path.exists(path) or not os.path.getsize(path):
        return
    try:
        header = container.read(path, *KINDS, fleet.KIND, SEVERAL).header
    except ValueError as error:
        remedy = "So --save will not replace it: name another file, or delete it"
        raise ValueError(f"{error}. {remedy}") from None
    targets = (header.get("run", {}).get("job") or {}).get("target")
    is_fresh = not start.job and not is_trained(start.models[0])
    if is_fresh or (targets and targets != job.target):
        logger.info(
            "%s holds a saved model%s, which %s one will replace. To go on from it, give --model.",
            path,
            f" of {', '.join(targets)}" if targets else "",
            "a fresh" if is_fresh else "another",
        )


def check_parameters(saved: Saved, given: Mapping[str, Any]) -> None:
    own = parameters_of(template_of(saved.models[0]))
    if differing := [name for name, value in given.items() if own[name] != value]:
        flags = ", ".join(
            "--" + name.replace("_", "-").replace("guard", "no-guard") for name in differing
        )
        raise ValueError(f"a saved model keeps its own parameters, so leave out {flags}")


def job_for(start: Saved, given: Job, learns: bool) -> Job:
    job = given
    if start.job:
        job = start.job.continued_with(given, learns)
        if not learns and not given.labels:
            stale = job.stale if job.long else None
            job = dataclasses.replace(job, labels=None, arrived=None, stale=stale)
        elif job.labels and not given.labels and not os.path.exists(job.labels):
            raise FileNotFoundError(
                f"the model's labels came from {job.labels}, which is gone: give --labels"
            )
    if job.key is None and isinstance(start.models[0], Fleet):
        raise ValueError("a fleet needs a key column: give --key")
    job.check()
    check_targets(job, template_of(start.models[0]), learns)
    return job


def need_of(start: Saved, given: Job, job: Job, options: Options, from_file: bool) -> Need:
    """What the run asks of its log."""
    template = template_of(start.models[0])
    trained = [
        next(iter(m.values()), template) if isinstance(m, Fleet) else m for m in start.models
    ]
    learned = [name for model in trained for name in model.features if isinstance(name, str)]
    named = parameters_of(template).get("bandwidth") or getattr(template, "inputs", ())
    parameters = parameters_of(template) if options.learn else {}
    timed = [
        f"--{name.replace('_', '-')}"
        for name, value in parameters.items()
        if is_time(value) or isinstance(value, dt.date)
    ]
    return Need(
        features=list(dict.fromkeys(learned)),
        spellings=[n for n in named if isinstance(n, str)] if isinstance(named, Iterable) else [],
        keys=Keys(first if isinstance(first := start.models[0], Fleet) else ()),
        timed_flags=dataclasses.replace(
            job, delay=job.delay if options.learn else None
        ).timed_flags()
        + timed,
        typed=given,
        keeps_features=from_file and bool(learned) and not isinstance(start.models[0], Fleet),
        has_job=start.job is not None,
        learns=options.learn,
        overlap=Overlap(options.overlap) if options.overlap else None,
        may_go_on=bool(options.save),
        saves_midway=bool(options.save_every),
        follow=options.follow,
    )


def fit_to(start: Saved, job: Job) -> None:
    """Give each target a model of its own, or a fleet."""
    count = len(job.target or [None])
    if len(start.models) < count:
        if start.job or is_trained(start.models[0]):
            raise ValueError("a trained model has one target, so it cannot start several")
        start.models = [copy.deepcopy(among_sensors(start.models[0], job)) for _ in range(count)]
    if job.key is not None and not isinstance(start.models[0], Fleet):
        start.models, start.progress = [Fleet(template_of(model)) for model in start.models], []
    start.progress = start.progress or [{} for _ in start.models]


# How many rows each model in memory has been clocked through, by key. A file has this in its job.
_counted: weakref.WeakKeyDictionary[Model, dict[Key, int]] = weakref.WeakKeyDictionary()


def with_clock(start: Saved, job: Job, model: Start) -> Job:
    """Settle the clock for a log without a time, and say what it is."""
    if job.time is not None:
        return job
    is_in_memory = isinstance(model, (Fleet, *KINDS.values()))
    counts = _counted.get(template_of(cast(Model, model))) if is_in_memory else None
    if counts and not start.job:
        start.progress[0] |= {key: Progress(rows) for key, rows in counts.items()}
    elif not start.job and is_trained(start.models[0]):
        logger.info("Using no clock: the log has no time, and the model no count of its rows.")
        return dataclasses.replace(job, time=NO_CLOCK)
    logger.info("The log has no time, so its row number is the clock. --time none gives no clock.")
    return job


def keep_count(run: Saved) -> None:
    """So that a later run with the same models in memory goes on counting their rows."""
    for model, progress in zip(run.models, run.progress):
        _counted[template_of(model)] = {key: one.rows for key, one in progress.items()}


def features_of(start: Saved) -> tuple[str, ...]:
    """Those that any of its models has."""
    models = (
        m for held in start.models for m in (held.values() if isinstance(held, Fleet) else [held])
    )
    return tuple(dict.fromkeys(name for model in models for name in model.features))


def is_trained(model: Model | Fleet) -> bool:
    return bool((isinstance(model, Fleet) and len(model)) or template_of(model).n_learned)


def warm_up(template: Model) -> None:
    """Load or compile the machine code now, so that workers and the first answer are spared it."""
    row = {"row": np.zeros(1, int), "y": np.ones(1), "t": np.zeros(1)}
    Player(template.clone(), Job().schedule(0.5, learns=False, is_live=False)).play(row)

"""What was wrong with the data, and how the run was set up, in words."""

import datetime as dt

import numpy as np

from streamlwr.models.monitor import PlantMonitor

from ..replaying.job import Job
from ..replaying.lengths import spelled
from ..replaying.models import Model, parameters_set
from ..replaying.scores import Summary
from .statistics import Statistics
from .verdicts import counted, number

GAP_STEPS = 5  # A pause is a gap if it is this many times nearly every other step.
UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


def problems_of(found: Statistics, summary: Summary, is_dated: bool, has_target: bool) -> list[str]:
    rows, problems = summary.rows, list(summary.problems)
    unlabelled = (rows - found.labelled) * has_target
    some = ", ".join(f"{row['row'] + 1:,} ({number(row['y'])})" for row in found.left_out)
    some += ", …" * (summary.left_out > len(found.left_out))
    for count, thing, what in (
        (
            summary.left_out,
            "row",
            f"left out of the scores, as the target (in brackets) looked like a glitch: {some}",
        ),
        (summary.distrusted, "row", "taken for a glitch, and not learned"),
        (summary.blanked, "cell", "blanked: an absurd value of a feature was taken as unknown"),
        (summary.bad_lines, "bad line", "passed over"),
        (unlabelled, "row", "without a target: predicted, and not scored"),
        (found.backward, "row", "earlier in time than the row before"),
    ):
        if count:
            problems.append(f"{counted(count, thing)} {what}")
    if len(steps := found.steps.table()):
        usual, long = np.quantile(steps["step"], [0.5, 0.9], method="lower")
        if found.longest_gap > GAP_STEPS * long:
            gap, step = (lasting(length, is_dated) for length in (found.longest_gap, usual))
            problems.append(f"The longest gap between rows is {gap}; the usual step is {step}")
    for name, known in found.known.items():
        if known < rows:
            share = float(f"{100 - 100 * known / rows:.2g}")
            problems.append(f"{name} is unknown in {rows - known:,} of the rows ({share:g}%)")
        if known and len(set(found.extremes[name])) == 1:
            problems.append(f"{name} never changes")
    return problems


def settings_of(job: Job, model: Model, summary: Summary) -> list[tuple[str, str]]:
    """Each flag that decided the results, with its value."""
    flags = {"--time": "the row number", "--delay": "0: each label arrives before the next row"}
    if not summary.baselines or job.arrived:
        del flags["--delay"]
    flags |= dict(job.flags()) | {"--confidence-level": f"{summary.confidence_level:g}"}
    if isinstance(model, PlantMonitor):
        flags = {f: text for f, text in flags.items() if f not in ("--delay", "--confidence-level")}
    for name, value in parameters_set(model).items():
        text = spelled(value) if isinstance(value, dt.timedelta) else value
        text = ",".join(map(str, value)) if name == "inputs" else text
        flags.setdefault("--" + name.replace("_", "-"), str(text))
    return list(flags.items())


def unit_for(seconds: float) -> tuple[str, float]:
    """The largest of which that is at least two, and its length."""
    return next((unit for unit in UNITS if seconds >= 2 * unit[1]), UNITS[-1])


def lasting(length: float, is_dated: bool) -> str:
    unit, size = unit_for(length)
    return f"{length / size:.3g} {unit}" if is_dated else f"{length:.4g}"

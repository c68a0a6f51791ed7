"""Whether to trust the model, one question at a time."""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy

from streamlwr.numeric.jit import Floats

from ..replaying.fleet import Key
from ..replaying.prequential import BASELINES
from ..replaying.scores import COVERED, SCORED, Summary, errors_of, mean_of
from ..replaying.silences import in_words
from .changes import Changes

GOOD, DOUBTFUL, BAD = "good", "doubtful", "bad"
USEFUL_GAIN, LEAST_GAIN = 0.1, 0.02  # In mean error, on a baseline
LEAST_SCORED = 20
PARTS = 5
SLACK = 0.02  # In coverage, beyond chance
BIAS = 0.2  # In the chance of the rarer outcome, as a share of that
BLIND_RATIO = 6.0  # A check for changes that errs this many times as much as the model says little.
NOTABLE_SHARE = 0.1  # Of the rows, with inputs that the model does not know


class Verdict(NamedTuple):
    grade: str
    topic: str
    text: str


class Part(NamedTuple):
    """Some of the scored rows."""

    low: float  # Of the predictions
    high: float
    coverage: float
    is_narrow: bool
    predicted: float  # The means
    actual: float
    rows: int


def worst(verdicts: Sequence[Verdict]) -> str:
    return max((verdict.grade for verdict in verdicts), key=(GOOD, DOUBTFUL, BAD).index)


def headline(verdicts: Sequence[Verdict], is_monitor: bool) -> str:
    grade = worst(verdicts)
    if is_monitor:
        return {GOOD: "All normal", DOUBTFUL: "Worth a look", BAD: "Not normal"}[grade]
    if {verdict.topic for verdict in verdicts if verdict.grade == BAD} == {"Relation"}:
        return "The process has changed"
    return {GOOD: "Can be trusted", DOUBTFUL: "Use with care", BAD: "Do not rely on it"}[grade]


def number(value: Any) -> str:
    return "–" if value is None else f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def rough(size: float) -> str:
    """Without its sign, to three digits."""
    return number(float(f"{abs(size):.3g}"))


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def losses(family: str | None, y: Floats, guesses: Any) -> Any:
    """Absolute errors, which one glitch or the very first row does not swamp; or else deviances.

    A family needs those, since for rare events a guess of 0 has the least absolute error.
    """
    if family is None:
        return np.nan_to_num(np.abs(y - guesses))
    if family == "positive":
        return np.nan_to_num(scipy.special.kl_div(1.0, y / guesses))
    least = 0.5 / len(y)  # What has not happened yet is not impossible.
    found = scipy.special.kl_div(y, np.maximum(guesses, least))
    if family == "binary":
        found += scipy.special.kl_div(1 - y, np.maximum(1 - guesses, least))
    return np.nan_to_num(found)


def on_skill(summary: Summary, scores: pa.Table) -> Verdict:
    if len(scores) < LEAST_SCORED or summary.mae is None:
        return Verdict(DOUBTFUL, "Skill", f"{counted(summary.scored, 'scored row')} cannot tell.")
    y, *rivals = (scores[name].to_numpy() for name in ("y", *BASELINES))
    y = np.clip(y, -1e140, 1e140)
    own = losses(summary.family, y, scores["prediction"].to_numpy())
    constant = {"log's mean": y.mean()} if summary.family else {"log's median": np.median(y)}
    guesses = dict(zip(BASELINES, rivals)) if summary.baselines else constant

    def gain(rows: slice) -> tuple[float, str]:
        each = [(losses(summary.family, y, guess)[rows].mean(), n) for n, guess in guesses.items()]
        least, name = min(each)
        return 1 - own[rows].mean() / least if least else 0.0, name

    (whole, name), (lately, recent_name) = gain(slice(None)), gain(slice(-len(y) // PARTS, None))
    if whole < LEAST_GAIN:
        return Verdict(BAD, "Skill", f"It predicts no better than the {name}.")
    whose = "Once warmed up, its" if summary.baselines else "Its"
    error = "deviance" if summary.family else "mean error"
    text = f"{whose} {error} is {whole:.0%} below that of the {name}"
    if whole < USEFUL_GAIN:
        return Verdict(DOUBTFUL, "Skill", f"{text}, which is little.")
    if lately < LEAST_GAIN:
        text += f", but in the last fifth of the log it is no better than the {recent_name}."
        return Verdict(DOUBTFUL, "Skill", text)
    return Verdict(GOOD, "Skill", f"{text}{', the better baseline' if len(guesses) > 1 else ''}.")


def margin(level: float, rows: float, errors: float) -> float:
    """How far coverage may be off: the slack, and that many standard errors."""
    return SLACK + errors * math.sqrt(level * (1 - level) / rows)


def parts_of(scores: pa.Table, level: float) -> tuple[list[Part], list[Part]]:
    """Along the log, and along the target's range.

    That goes by the prediction: among the highest targets, even an honest interval misses often.
    """
    if len(scores) < PARTS * LEAST_SCORED:
        return [], []
    y, mu, lower, upper = (scores[n].to_numpy() for n in ("y", "prediction", "lower", "upper"))
    is_covered = (lower <= y) & (y <= upper)

    def parts(order: np.ndarray) -> Iterator[Part]:
        for rows in np.array_split(order, PARTS):
            coverage = float(is_covered[rows].mean())
            is_narrow = coverage < level - margin(level, len(rows), 3)
            means = mu[rows].mean(), y[rows].mean()
            yield Part(mu[rows].min(), mu[rows].max(), coverage, is_narrow, *means, len(rows))

    return list(parts(np.arange(len(y)))), list(parts(np.argsort(mu, kind="stable")))


def on_coverage(summary: Summary, along: list[Part], across: list[Part]) -> Verdict:
    level, coverage = summary.confidence_level, summary.coverage or 0.0
    off, allowed = coverage - level, margin(level, summary.scored, 2)
    text = f"Its {100 * level:g}% intervals cover {coverage:.1%} of the rows"
    if off < -allowed:
        return Verdict(BAD if off < -2 * allowed else DOUBTFUL, "Intervals", f"{text}: too narrow.")
    places = _places(along, across)
    if narrow := [(part.coverage, place) for place, part in places if part.is_narrow]:
        least, place = min(narrow)
        return Verdict(DOUBTFUL, "Intervals", f"{text}, but only {least:.0%} {place}.")
    if off > allowed and summary.family != "count":  # Whole numbers cannot hold just the level.
        return Verdict(DOUBTFUL, "Intervals", f"{text}: wider than they need be.")
    if not places:
        return Verdict(DOUBTFUL, "Intervals", f"{text}, which are too few to check in parts.")
    return Verdict(
        GOOD, "Intervals", f"{text}, and hold in each fifth of the log and of the range."
    )


def on_chances(along: list[Part], across: list[Part]) -> Verdict:
    """For a binary target, whose intervals say little: do 1s come as often as it says?"""
    if not along:
        return Verdict(DOUBTFUL, "Chances", "There are too few rows to check them.")
    for place, part in _places(along, across):
        variance = max(share * (1 - share) for share in (part.predicted, part.actual))
        if abs(part.actual - part.predicted) > BIAS * variance + 3 * (variance / part.rows) ** 0.5:
            text = f"It expects {part.predicted:.1%} of 1s {place}, and {part.actual:.1%} came."
            return Verdict(DOUBTFUL, "Chances", text)
    text = "1s come about as often as it says, in each fifth of the log and of the range."
    return Verdict(GOOD, "Chances", text)


def _places(along: list[Part], across: list[Part]) -> list[tuple[str, Part]]:
    places = [(f"in part {at} of {PARTS} of the log", part) for at, part in enumerate(along, 1)]
    return places + [(f"where it predicts {number(p.low)} to {number(p.high)}", p) for p in across]


def on_changes(changes: Mapping[Key, Changes], summary: Summary, scores: pa.Table) -> Verdict:
    keys, learns = summary.keys, bool(summary.baselines)
    if not changes:
        return Verdict(DOUBTFUL, "Relation", "There are too few labels to tell whether it changed.")
    changed = {key: found for key, found in changes.items() if found.is_changed}
    among = f"the {len(changes)} keys checked" if keys != len(changes) else f"the {keys} keys"
    if not changed:
        text = "No lasting change in the course of this log was found"
        text += f" in {among}" if keys else ""
        blur = min(found.usual_error for found in changes.values())
        if blur > BLIND_RATIO * _latest_error(scores) > 0:
            text += f", but one of less than about {rough(blur)} would not have shown."
            return Verdict(DOUBTFUL, "Relation", text)
        return Verdict(GOOD, "Relation", f"{text}.")
    text = f"It changed in {len(changed)} of {among} ({_some(changed)})" if keys else "It changed"
    events = [event for found in changed.values() for event in found.events]
    if events:
        event = max(events, key=lambda event: abs(event.size) / event.usual_error)
        text += f". That began at row {event.start_row + 1:,}, and the target "
        text += f"{_departure(event._asdict(), 'what a model of the start of the log predicts')}."
    else:
        growth = max(found.growth for found in changed.values())
        text += f": by the end, a model of the start of the log errs {growth:.1f} times as much."
    text += " The model follows such changes, so its errors would hide a fault." if learns else ""
    lasts = not events or any(event.end_row is None for event in events)
    return Verdict(BAD if lasts else DOUBTFUL, "Relation", text)


def largest_first(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Open ones by their sizes in usual errors, and then the others by that times their rows."""

    def rank(event: dict[str, Any]) -> tuple[bool, float]:
        is_open, size = event["end_row"] is None, abs(event["size"]) / event["usual_error"]
        return is_open, size if is_open else size * (event["end_row"] - event["start_row"])

    return sorted(events, key=rank, reverse=True)


def on_events(summary: Summary) -> Verdict:
    """For a monitor."""
    events = summary.events or []
    if not summary.watching:
        return Verdict(DOUBTFUL, "Events", "The normal period has not ended: nothing was watched.")
    if not events:
        return Verdict(GOOD, "Events", "None: all kept to what was normal.")
    still = [event for event in events if event["end_row"] is None]
    event = largest_first(events)[0]
    text = f"{counted(len(events), 'event')}, {len(still) or 'none'} still open. One began at row "
    text += (
        f"{event['start_row'] + 1:,}, and {'the target' if event['target'] else event['cause']} "
    )
    text += _departure(event, "normal" if event["target"] else "what the other sensors imply")
    text += f" for {_some([event['key']])}." if summary.keys else "."
    if event["target"] and event["cause"] not in (None, event["target"]):
        text += f" The reading of {event['cause']} explains that best."
    return Verdict(BAD if still else DOUBTFUL, "Events", text)


def _departure(event: Mapping[str, Any], expected: str) -> str:
    side = "above" if event["size"] > 0 else "below"
    return ("is now " if event["end_row"] is None else "was ") + {
        "shift": f"{rough(event['size'])} {side} {expected}",
        "noise": f"noisy or oscillating, by {rough(event['size'])} about {expected}",
        "stuck": "stuck",
    }[event["kind"]]


def on_silence(summary: Summary) -> Iterator[Verdict]:
    if summary.silent:
        yield Verdict(DOUBTFUL, "Target", f"It {in_words(summary.silent)}.")


def on_inputs(share: float, consequence: str) -> Iterator[Verdict]:
    if share >= NOTABLE_SHARE:
        text = f"In {share:.0%} of the rows they were new to the model, {consequence}."
        yield Verdict(DOUBTFUL, "Inputs", text)


def on_reference(usual_error: float, targets: Floats) -> Verdict:
    """For a monitor: what its inputs are worth, from the normal period's targets."""
    spread = float(np.std(targets))
    text = (
        f"Its usual error is {number(usual_error)}, where the target's spread is {number(spread)}"
    )
    if usual_error > (1 - USEFUL_GAIN) * spread:
        return Verdict(DOUBTFUL, "Reference", f"{text}: only the target's own level is watched.")
    return Verdict(GOOD, "Reference", f"{text}.")


def key_rows(
    by_key: Mapping[Key, Floats], summary: Summary, changed: Set[Key]
) -> list[dict[str, Any]]:
    """Each key's scores, and what is wrong with them. The worst come first."""
    rows, level = [], summary.confidence_level
    by, power = ("rmse", 2) if summary.family else ("mae", 1)
    for name, totals in by_key.items():
        errors, coverage = errors_of(totals), mean_of(totals, COVERED)
        own, best = errors["prediction"][by], min(errors[b][by] or 0.0 for b in BASELINES)
        gain = 1 - (own / best) ** power if own is not None and best else None
        faults = []
        if summary.events is None and coverage is not None and totals[SCORED] >= LEAST_SCORED:
            faults += ["no skill"] * (gain is not None and gain < LEAST_GAIN)
            faults += ["narrow intervals"] * (coverage < level - margin(level, totals[SCORED], 3))
        row = {"name": name, "totals": totals, "coverage": coverage, "gain": gain, "faults": faults}
        row["is_changed"] = name in changed
        rows.append(row | {predictor: each["rmse"] for predictor, each in errors.items()})
    return sorted(
        rows, key=lambda row: (not row["is_changed"], not row["faults"], row["gain"] or 0.0)
    )


def on_keys(rows: list[dict[str, Any]]) -> Verdict:
    if failing := [row["name"] for row in rows if row["faults"]]:
        text = f"{len(failing):,} of {len(rows):,} with no skill or narrow intervals"
        return Verdict(DOUBTFUL, "Keys", f"{text}: {_some(failing)}.")
    return Verdict(
        GOOD,
        "Keys",
        "Each that has enough rows to tell has skill, and intervals that are wide enough.",
    )


def _latest_error(scores: pa.Table) -> float:
    if not len(scores):
        return 0.0
    latest = scores[-len(scores) // PARTS :]
    return float(np.median(np.abs(latest["y"].to_numpy() - latest["prediction"].to_numpy())))


def _some(keys: Any) -> str:
    names = ["(no key)" if key is None else f"{key:.40}" for key in keys]
    return ", ".join(names[:3]) + (", …" if len(names) > 3 else "")

"""`streamlwr suggest`: from a sheet of the trials so far to the next ones."""

import math
import sys
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import pyarrow as pa

from streamlwr import BayesianLWR, Limit
from streamlwr.inputs.schema import Code

from ..logs.names import fold, is_listed, listed
from ..logs.options import TextOptions
from ..replaying.formats import CsvWriter
from .flags import option, parse_bounds
from .sheets import Row, failures_in, read_sheet
from .terminal import say

RESOLUTION = 1e-4  # Of a printed setting, as a share of its range


@dataclass
class SuggestFlags:
    target: Annotated[str, option("The column of results.", "COL")]
    goal: Annotated[str, option("min, max, explore, or a value to hit.", "GOAL")]
    n: Annotated[int | None, option("How many trials. Default: 1.", "N", None, "-n")] = None
    range: Annotated[
        list[str] | None, option("A setting's range, or its levels.", "heat=40:80|base=A,B")
    ] = None
    candidates: Annotated[Path | None, option("All the trials that can be run.", "FILE")] = None
    features: Annotated[list[str] | None, option("The columns that are settings.", "A,B")] = None
    limit: Annotated[
        list[str] | None, option("Bounds on a result. One may be left out.", "COL:LOW,HIGH")
    ] = None
    probability: Annotated[float | None, option("Of keeping a limit. Default: 0.95.", "P")] = None
    advise: Annotated[
        bool, option("Print the best setting by present knowledge.", None, None, "--advise")
    ] = False
    seed: Annotated[int | None, option("For another draw. Default: 0.", "N")] = None


def print_suggestions(path: Path, flags: SuggestFlags, text: TextOptions) -> None:
    if flags.range and flags.candidates:
        raise ValueError("give --range or --candidates, and not both")
    if flags.advise and flags.n is not None:
        raise ValueError("--advise gives one setting: leave out -n")
    bounds = [_limit(given) for given in flags.limit or ()]
    results = list(dict.fromkeys([flags.target, *(name for name, _ in bounds)]))
    region, settings, rows = _region_and_trials(path, flags, results, text)
    # The sheet's every result is meant, however far it is from the others.
    models = {name: BayesianLWR(guard=False) for name in results}
    pending, failed = list[Row](), list[Row]()
    for at, (row, has_failed) in enumerate(zip(rows, failures_in(path, flags.target, text)), 1):
        x = {
            name: Code(row[name]) if isinstance(row[name], str) else row[name] for name in settings
        }
        for name in (name for name in results if row[name] is not None):
            if isinstance(row[name], str):
                raise ValueError(f"{path}, row {at}: {name!r} is {row[name]!r:.60}, not a number")
            models[name].learn_one(x, row[name])
        if row[flags.target] is None and None not in x.values():
            (failed if has_failed else pending).append(x)
    model, goal = models[flags.target], _number_or_text(flags.goal.lower())
    probability = Limit.probability if flags.probability is None else flags.probability
    limits = [Limit(models[name], *ends, probability) for name, ends in bounds]
    say(f"Trials: {model.n_learned} done, {len(pending)} pending, {len(failed)} failed.")
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        if flags.advise:
            chosen = [model.advise(region, goal, limits)]
        else:
            n, seed = 1 if flags.n is None else flags.n, hash((flags.seed or 0, len(rows))) % 2**32
            chosen = model.suggest(region, goal, seed, n, pending, failed, limits)
    for warning in caught:
        say(f"Warning: {warning.message}.")
    columns = {name: pa.array(_rounded(x[name], region, name) for x in chosen) for name in settings}
    CsvWriter(sys.stdout.buffer).write(columns)


def _region_and_trials(
    path: Path, flags: SuggestFlags, results: list[str], text: TextOptions
) -> tuple[Any, list[str], list[Row]]:
    """The region, the names of its settings, and the sheet's rows with those and the results."""
    named = listed(flags.features or ())
    if flags.candidates:
        if not (table := read_sheet(flags.candidates, named or None, text)):
            raise ValueError(f"{flags.candidates} has no candidates")
        given = {n: [row[n] for row in table] for n in table[0] if not is_listed(n, results)}
    else:
        given = dict(_range(each, text) for each in flags.range or ())
        if len({*map(fold, given)}) < len(flags.range or ()):
            raise ValueError("--range names a setting twice")
    settings = [*given, *(name for name in named if not is_listed(name, given))]
    if both := [name for name in settings if is_listed(name, results)]:
        raise ValueError(f"{both[0]!r} is a result, so it cannot be a setting too")
    texts = [name for name, values in given.items() if any(isinstance(v, str) for v in values)]
    text = replace(text, categories=[*text.categories, *texts])
    settings = settings or _likely_settings(path, results, text)
    rows = read_sheet(path, settings + results, text)
    if flags.candidates:
        return [dict(zip(given, values)) for values in zip(*given.values())], settings, rows
    region = {name: given.get(name) or _tried(name, rows) for name in settings}
    return region, settings, rows


def _likely_settings(path: Path, results: list[str], text: TextOptions) -> list[str]:
    """Every column but the results, dates, a count of the runs, and remarks."""
    rows, settings = read_sheet(path, None, text), []
    for name in rows[0] if rows else ():
        cells = [row[name] for row in rows if isinstance(row[name], str | float | int)]
        if len(cells) > len(rows) / 2 and not is_listed(name, results):
            is_count = cells == [*range(1, len(cells) + 1)] or cells == [*range(len(cells))]
            is_remark = isinstance(cells[0], str) and len(set(cells)) == len(cells)
            settings += [] if is_count or is_remark else [name]
    if not settings:
        raise ValueError(f"{path} shows no settings yet: give --range or --candidates")
    say(f"Varying {', '.join(settings)} within what was tried. To choose, give --range.")
    return settings


def _tried(name: str, rows: list[Row]) -> Any:
    if not (values := {row[name] for row in rows} - {None}):
        raise ValueError(f"no trial has a value of {name!r} yet: give its --range")
    return values if isinstance(min(values), str | bool) else (min(values), max(values))


def _range(given: str, text: TextOptions) -> tuple[str, Any]:
    name, _, values = (part.strip() for part in given.partition("="))
    ends = [_number_or_text(end) for end in values.split(":")]
    is_text, levels = is_listed(name, text.categories), listed(values)
    if not name or not levels or (len(ends) > 1 and "," not in values and not is_text):
        if name and len(ends) == 2 and not any(isinstance(end, str) for end in ends):
            return name, tuple(ends)
        raise ValueError(f"--range must be like heat=40:80 or base=KOH,NaOH: not {given!r}")
    numbers = {_number_or_text(level) for level in levels}
    return name, {*levels} if is_text or any(isinstance(v, str) for v in numbers) else numbers


def _limit(given: str) -> tuple[str, tuple[float | None, float | None]]:
    name, _, ends = given.rpartition(":")
    if not name.strip():
        raise ValueError(f"--limit must be like impurity:,1.0 or purity:98,: not {given!r}")
    return name.strip(), parse_bounds(ends, f"the bounds in --limit {name}")


def _number_or_text(word: str) -> float | str:
    try:
        return float(word)
    except ValueError:
        return word


def _rounded(value: Any, region: Any, name: str) -> Any:
    """Nobody can set a dial to sixteen digits."""
    ends = region[name] if isinstance(region, dict) else None
    if not isinstance(ends, tuple) or ends[0] == ends[1]:
        return value
    digits = -math.floor(math.log10(RESOLUTION * (ends[1] - ends[0])))
    return min(max(round(value, digits), ends[0]), ends[1])

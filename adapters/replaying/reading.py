"""Reading a log for a job."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..joins.tables import TARGET
from ..logs.block import Block
from ..logs.names import Columns, fold, listed
from ..logs.options import TextOptions
from ..logs.roles import FEATURE, Roles, RowReader
from ..logs.sources import Source
from .job import NO_CLOCK, Job, options_set
from .keys import Keys
from .seen.by_time import Overlap

_SWITCH = pa.array(["off", "on"])


class Need(NamedTuple):
    """What a run asks of its log, beside what the job says."""

    features: Sequence[str]  # That the models have
    spellings: Sequence[str]  # Of further features, in their parameters
    keys: Keys  # As the models spell them
    timed_flags: Sequence[str]  # That need a time
    typed: Job  # The flags of this run. A column that only the saved job names may be absent.
    keeps_features: bool  # Whether a model without a job takes no new columns either
    has_job: bool
    learns: bool
    overlap: Overlap | None
    may_go_on: bool  # In a later run
    saves_midway: bool
    follow: bool

    @property
    def meets_duration(self) -> bool:
        return bool(set(self.timed_flags) - {"--long", "--labels"})


class JobReader:
    """Gives the columns row, t, time, key, one for each target, and the features.

    For a long log, they are row, t, time, key, tag and value. `settle` must come first.
    """

    def __init__(
        self,
        source: Source,
        job: Job,
        need: Need,
        lab: Sequence[str],
        idle: Callable[[], None] | None = None,
        is_quiet: bool = False,
    ) -> None:
        """`lab` are the targets that a file of labels has."""
        self.job, self._given, self._need, self._lab = job, job, need, lab
        self.tags: dict[str, None] = {}  # Of a long log, whether or not they are in use
        options, features = job.text_options(), job.features
        if features is None and need.keeps_features and not job.long:
            features = list(need.features)
        self._features = features and [*features, *(job.known or ())]
        roles = Roles(None, job.long, None if job.time == NO_CLOCK else job.time, job.key)
        if job.long:  # Tags that look like numbers are still names.
            options = dataclasses.replace(options, categories=listed(job.long)[:1])
        else:
            # Until the header is known, a comma with no space after it is taken to part two names.
            named = job.target or []
            likely = None if not named else named[0] if ", " in named[0] else listed(named)[0]
            wanted = None if self._features is None else [*named, *self._features]
            roles = roles._replace(target=likely, features=wanted)
        self.rows = RowReader(
            source,
            roles,
            options,
            [*need.spellings, *need.features],
            meets_duration=need.meets_duration,
            follow=need.follow,
            on_idle=idle,
            prepare=self._with_numbers_as_values,
            is_quiet=is_quiet,
        )
        self.log = self.rows.log

    @property
    def file(self) -> tuple[int, str]:
        """The number and the name of the latest table's. A file may be given twice."""
        return self.log.file_number, self.rows.file

    def __iter__(self) -> Iterator[pa.Table]:
        tables = map(self._need.keys.respelled, self.rows)
        return map(self._readings if self.job.long else self._with_targets, tables)

    def again(self) -> "JobReader":
        """Another reader of a finished log, which is settled and gives no notes."""
        other = JobReader(self.log.again, self._given, self._need, self._lab, is_quiet=True)
        other.settle()
        return other

    def text_options(self) -> dict[str, Any]:
        """The job's, and what this log has settled that a later one might not."""
        options = TextOptions(**self.job.text)
        order = options.date_order or next(iter(self.log.text.date_orders.values()), None)
        words = [name for name, is_text in self.rows.text_features.items() if is_text]
        categories = [*dict.fromkeys([*options.categories, *(() if self.job.long else words)])]
        return options_set(dataclasses.replace(options, date_order=order, categories=categories))

    def settle(self) -> None:
        """Read the first rows, and complete `job` by them."""
        job, need, (file, table) = self.job, self._need, self.rows.first
        names, roles = table.column_names, self.rows.roles
        columns = Columns(names, file)
        known = [*names, *self._lab, *(job.target or ()) * need.has_job]
        targets = listed(job.target or (), known)
        features = self._features and listed(self._features, [*names, *need.features])
        optional = self._optional(targets, features or ())
        if job.long:
            if len(pair := columns.find_all(job.long)) != 2:
                raise ValueError("--long takes two columns: the tags, and the values")
            job, roles = dataclasses.replace(job, long=pair), roles._replace(features=pair)
        else:
            if not need.has_job:  # A job keeps its own spelling.
                targets = self._as_spelled(targets, columns, optional)
                features = features and self._as_spelled(features, columns, optional)
            roles = self._wide_roles(roles, columns, targets, features)
        # Another target may take one as a feature, if --features names it.
        unshared = {*map(fold, targets)} - {*map(fold, listed(job.features or (), known))}
        if ahead := [name for name in listed(job.known or (), known) if fold(name) in unshared]:
            raise ValueError(f"{ahead[0]!r} is a target, so it cannot be --known in advance")

        time = self._settle_time(roles, columns, optional)
        taken = fold(self.rows.roles.time or ""), fold((key := self.rows.roles.key) or "")
        if clash := [name for name in targets if fold(name) in taken]:
            raise ValueError(f"{clash[0]!r} is a target, so it cannot be the time or the key too")
        if need.timed_flags and time in (None, NO_CLOCK):
            flags = " and ".join(need.timed_flags)
            raise ValueError(f"{flags} as given must have a time: give --time")
        self.job = dataclasses.replace(
            job, target=targets or None, features=features, time=time, key=key
        )

    def _optional(self, targets: Sequence[str], features: Sequence[str]) -> set[str]:
        """The folded names of the columns that the log may lack."""
        job, need, names = self.job, self._need, [*self._lab]
        if need.has_job or job.features is None:
            names += [*features, *job.text.get("categories", ())]
        if need.has_job and not need.typed.target and (not need.learns or self.log.is_live):
            names += targets
        if need.has_job and not need.typed.time and not need.learns:
            names.append(job.time or "")
        return {*map(fold, names)}

    def _as_spelled(self, names: list[str], columns: Columns, optional: set[str]) -> list[str]:
        """A field of JSON Lines may come in a later line."""
        may_lack = {n for n in names if fold(n) in optional or self.log.format == "jsonl"}
        return [n if n in may_lack and n not in columns else columns.find(n) for n in names]

    def _wide_roles(
        self, roles: Roles, columns: Columns, targets: list[str], features: list[str] | None
    ) -> Roles:
        """The reader takes one target, so it is given the others as features."""
        learned = self._need.features
        has_features = not learned or any(name in columns for name in learned)
        if not has_features and self.log.format != "jsonl":  # Whose later lines may have them
            listing = ", ".join(learned)
            raise ValueError(f"the log has none of the model's features: {listing:.2000}")
        if len(targets) == 1 and fold(targets[0]) in map(fold, features or ()):
            raise ValueError(f"{targets[0]!r} is the target, so it cannot be a feature too")
        first = targets[0] if targets else None
        if features is not None:
            features = [name for name in (*features, *targets) if fold(name) != fold(first or "")]
        return roles._replace(target=first, features=features)

    def _settle_time(self, roles: Roles, columns: Columns, optional: set[str]) -> str | None:
        """Settle the reader, and give the job's time."""
        time = self.job.time
        if roles.time and roles.time not in columns and fold(roles.time) in optional:
            cause = f"The log has no {time!r}, so its rows are answered with no clock"
            self.log.findings.note("time", cause)
            self.rows.settle(roles._replace(time=None), optional, finds_time=False)
            return NO_CLOCK
        if time == NO_CLOCK or (time is None and self._need.has_job):
            # A lone timestamp is then no clock, but is still shown in the output, and no feature.
            stamps = [f.name for f in self.rows.first[1].schema if pa.types.is_timestamp(f.type)]
            is_lone = len(stamps) == 1 and fold(stamps[0]) != fold(roles.key or "")
            shown = stamps[0] if is_lone else None
            self.rows.settle(roles._replace(time=shown), optional, finds_time=False)
            return time
        self.rows.settle(roles, optional)
        return self.rows.roles.time

    def _with_targets(self, rows: pa.Table) -> pa.Table:
        first, *others = self.job.target or [""]
        names = [TARGET + first if name == "y" else name for name in rows.column_names]
        rows = rows.rename_columns(names)
        if not others:
            return rows
        columns = dict(zip(names, rows.columns))
        spelled = {fold(name): name for name in names if name.startswith(FEATURE)}
        for target in others:
            column = columns.pop(spelled.get(fold(FEATURE + target), ""), pa.nulls(len(rows)))
            columns[TARGET + target] = numbers_in(column, f"the target {target!r}")
        for target in (first, *others):
            if fold(target) in map(fold, self.job.features or ()):
                columns[FEATURE + target] = columns[TARGET + target]
        return pa.table(columns)

    def _readings(self, rows: pa.Table) -> pa.Table:
        columns = {n: rows[n] for n in ("row", "t", "time", "key") if n in rows.column_names}
        found = {fold(name): rows[name] for name in rows.column_names if name.startswith(FEATURE)}
        tag, value = (
            found.get(fold(FEATURE + n), pa.nulls(len(rows))) for n in self.job.long or ()
        )
        columns["value"] = numbers_in(value, "the values of a long log")
        readings = pa.table(columns | {"tag": tag.cast(pa.string())})
        self.tags |= dict.fromkeys(readings["tag"].unique().drop_null().to_pylist())
        is_unused = self._are_unused(readings["tag"])
        return readings if is_unused is None else readings.filter(pc.invert(is_unused))

    def _with_numbers_as_values(self, block: Block) -> Block:
        """In a long log, on and off are a switch, and a tag not in use may hold anything."""
        if not self.job.long:
            return block
        cells, names = block.cells, [*map(fold, block.cells.schema.names)]
        pair = [*map(fold, listed(self.job.long, cells.schema.names))]
        if len(pair) != 2 or not {*pair} <= {*names}:
            return block
        tags, values = cells[names.index(pair[0])], cells[at := names.index(pair[1])]
        if (is_unused := self._are_unused(tags.cast(pa.string()))) is not None:
            values = pc.if_else(is_unused, pa.scalar(None, values.type), values)
        if values.type == pa.string():
            states = pc.index_in(pc.utf8_lower(pc.utf8_trim_whitespace(values)), _SWITCH)
            values = pc.coalesce(states.cast(pa.string()), values)
        return block._replace(cells=cells.set_column(at, cells.field(at), values))

    def _are_unused(self, tags: Any) -> Any:
        """For each reading, or None if every tag is in use."""
        if self.job.features is None:
            return None
        found = tags.unique().drop_null().to_pylist()
        named = {*map(fold, listed([*(self.job.target or ()), *self.job.features], found))}
        unused = [tag for tag in found if fold(tag) not in named]
        return pc.is_in(tags, pa.array(unused, pa.string())) if unused else None


def numbers_in(column: Any, what: str) -> np.ndarray:
    if pa.types.is_string(column.type):
        word = column.drop_null()[0].as_py()
        raise ValueError(f"{what} must hold numbers, not {word!r:.80}: see --missing")
    return np.asarray(column.cast(pa.float64()).to_numpy(zero_copy_only=False))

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
    remembers: bool  # The rows that it reads
    may_go_on: bool  # In a later run
    follow: bool

    @property
    def meets_duration(self) -> bool:
        return bool(set(self.timed_flags) - {"--long", "--labels"})


class JobReader(RowReader):
    """Gives the columns row, t, time, key, one for each target, and the features.

    For a long log, they are row, t, time, key, tag and value. The first rows settle `job`.
    """

    def __init__(
        self, source: Source, job: Job, need: Need, lab: Sequence[str], idle: Callable[[], None]
    ) -> None:
        """`lab` are the targets that a file of labels has."""
        self.job, self.file, self._need, self._lab = job, "", need, lab
        self._may_lack = set(map(fold, lab))
        self.tags: dict[str, None] = {}  # Of a long log, whether or not they are in use
        options, features = TextOptions(**job.text), job.features
        if features is None and need.keeps_features and not job.long:
            features = list(need.features)
        self._features = features and [*features, *(job.known or ())] if job.known else features
        named = job.long or job.target or []
        if job.long:  # Tags that look like numbers are still names.
            options = dataclasses.replace(options, categories=listed(job.long)[:1])
        time = None if job.time == NO_CLOCK else job.time
        # Until the header is known, a comma with no space after it is taken to part two names.
        likely = (
            None if job.long or not named else named[0] if ", " in named[0] else listed(named)[0]
        )
        wanted = (
            named if job.long else None if self._features is None else [*named, *self._features]
        )
        super().__init__(
            source,
            Roles(likely, wanted, time, job.key),
            options,
            [*need.spellings, *need.features],
            meets_duration=need.meets_duration,
            follow=need.follow,
            on_idle=idle,
        )

    def __iter__(self) -> Iterator[pa.Table]:
        tables = map(self._need.keys.respelled, super().__iter__())
        return map(self._readings if self.job.long else self._with_targets, tables)

    def text_options(self) -> dict[str, Any]:
        """The job's, and what this log has settled that a later one might not."""
        options = TextOptions(**self.job.text)
        words = [name for name, is_text in self.text_features.items() if is_text]
        return options_set(
            dataclasses.replace(
                options,
                date_order=options.date_order
                or next(iter(self.log.text.date_orders.values()), None),
                categories=[
                    *dict.fromkeys([*options.categories, *(() if self.job.long else words)])
                ],
            )
        )

    def _settle(self, file: str, table: pa.Table) -> None:
        job, need, names = self.job, self._need, table.column_names
        columns, known = (
            Columns(names, file),
            [*names, *self._lab, *(job.target or ()) * need.has_job],
        )
        targets = listed(job.target or (), known)
        features = (
            None if self._features is None else listed(self._features, [*names, *need.features])
        )
        if need.has_job or job.features is None:
            self._may_lack |= set(map(fold, [*(features or ()), *job.text.get("categories", ())]))
        if need.has_job and not need.typed.target and (not need.learns or self.log.is_live):
            self._may_lack |= set(map(fold, targets))
        if need.has_job and not need.typed.time and not need.learns:
            self._may_lack.add(fold(job.time or ""))
        if job.long:
            if len(pair := columns.find_all(job.long)) != 2:
                raise ValueError(
                    "--long takes two columns: that of the tags, and that of the values"
                )
            job, self._asked = (
                dataclasses.replace(job, long=pair),
                self._asked._replace(features=pair),
            )
        else:
            if not need.has_job:  # A job keeps its own spelling.
                targets = [self._find(columns, name) or name for name in targets]
                features = features and [self._find(columns, name) or name for name in features]
            has_features = not need.features or any(name in columns for name in need.features)
            if not has_features and self.log.format != "jsonl":  # Whose later lines may have them
                listing = ", ".join(need.features)
                raise ValueError(f"the log has none of the model's features: {listing:.2000}")
            if len(targets) == 1 and fold(targets[0]) in map(fold, features or ()):
                raise ValueError(f"{targets[0]!r} is the target, so it cannot be a feature too")
            first = targets[0] if targets else None
            rest = features and [f for f in (*features, *targets) if fold(f) != fold(first or "")]
            self._asked = self._asked._replace(
                target=first, features=targets[1:] if features == [] else rest
            )
        # Another target may take one as a feature, if --features names it.
        unshared = {*map(fold, targets)} - {*map(fold, listed(job.features or (), known))}
        if ahead := [name for name in listed(job.known or (), known) if fold(name) in unshared]:
            raise ValueError(f"{ahead[0]!r} is a target, so it cannot be --known in advance")
        super()._settle(file, table)
        time, key = self.roles.time, self.roles.key
        if clash := [t for t in targets if fold(t) in (fold(time or ""), fold(key or ""))]:
            raise ValueError(f"{clash[0]!r} is a target, so it cannot be the time or the key too")
        if time is not None and time not in columns and fold(time) in self._may_lack:
            self._note("time", f"The log has no {time!r}, so its rows are answered with no clock")
            self.roles, time = self.roles._replace(time=None), NO_CLOCK
        elif job.time == NO_CLOCK or (need.has_job and job.time is None):
            time = job.time
        if need.timed_flags and time in (None, NO_CLOCK):
            raise ValueError(
                f"{' and '.join(need.timed_flags)} as given must have a time: give --time"
            )
        self.job = dataclasses.replace(
            job, target=targets or None, features=features, time=time, key=key
        )

    def _find(self, columns: Columns, wanted: str | None) -> str | None:
        is_absent = wanted is not None and wanted not in columns and fold(wanted) in self._may_lack
        return None if is_absent else super()._find(columns, wanted)

    def _check_all_were_seen(self) -> None:
        roles = self.roles
        needed = [name for name in roles.features or () if fold(name) not in self._may_lack]
        target = None if fold(roles.target or "") in self._may_lack else roles.target
        self.roles = roles._replace(target=target, features=needed)
        super()._check_all_were_seen()
        self.roles = roles

    def _lone_time(self, table: pa.Table, taken: tuple[str | None, ...]) -> str | None:
        if self.job.time == NO_CLOCK or self._need.has_job:
            # It is no clock, but is still shown in the output, and is no feature.
            stamps = [field.name for field in table.schema if pa.types.is_timestamp(field.type)]
            return stamps[0] if len(stamps) == 1 and stamps[0] not in taken else None
        return super()._lone_time(table, taken)

    def _rows(self, file: str, table: pa.Table, start: int) -> tuple[pa.Table, dict[str, Any]]:
        self.file = file
        return super()._rows(file, table, start)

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

    def _untyped(self, block: Block) -> Block:
        """A tag that is not in use may have any values, such as a pump's RUNNING."""
        cells = block.cells
        names = [*map(fold, cells.schema.names)]
        pair = [*map(fold, listed(self.job.long or (), cells.schema.names))]
        if len(pair) == 2 and {*pair} <= {*names}:
            tags, at = cells[names.index(pair[0])].cast(pa.string()), names.index(pair[1])
            if (is_unused := self._are_unused(tags)) is not None:
                values = pc.if_else(is_unused, pa.scalar(None, cells[at].type), cells[at])
                block = block._replace(cells=cells.set_column(at, cells.field(at), values))
        return super()._untyped(block)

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

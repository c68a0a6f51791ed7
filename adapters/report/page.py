"""One self-contained page that says whether to trust the model."""

import datetime as dt
import itertools
import math
from importlib import resources
from typing import Any, cast

import numpy as np

from streamlwr.extras import require

from ..logs.roles import Roles, RowReader
from ..replaying.fleet import Fleet
from ..replaying.scores import ROWS, SCORED, Summary, coverage_of, errors_of
from .effects import QUERIES, effects
from .statistics import Digest

SHOWN_KEYS, SHOWN_FEATURES, SAMPLED_MODELS = 2000, 40, 6


class Report(Digest):
    def __init__(self, reader: RowReader, roles: Roles) -> None:
        super().__init__()
        require("matplotlib", "plot")
        self._jinja, self.reader, self.roles = require("jinja2", "plot"), reader, roles

    def render(self, summary: Summary, model: Any) -> str:
        environment = self._jinja.Environment(
            autoescape=True, undefined=self._jinja.StrictUndefined
        )
        environment.filters |= {"number": _number, "percent": _percent, "count": "{:,}".format}
        template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
        if isinstance(model, Fleet):
            sampled = list(itertools.islice(model, SAMPLED_MODELS))
            found = effects((cast(Any, model[key]) for key in sampled), QUERIES // 3)
        else:
            found = effects([model])
        keys: list[dict[str, Any]] = [
            {"name": name, "rows": int(totals[ROWS]), "coverage": coverage_of(totals)}
            | {predictor: errors["rmse"] for predictor, errors in errors_of(totals).items()}
            for name, totals in self.by_key.items()
        ]
        keys.sort(key=lambda row: -(row["prediction"] or 0) / (row["running mean"] or math.inf))
        page: str = environment.from_string(template).render(
            summary=summary,
            roles=self.roles,
            files=[file.name for file in self.reader.log.files],
            verdicts=self._verdicts(summary),
            charts=self._charts(summary),
            run_length=self.trace.length,
            first_key=next(iter(self.by_key)),
            ranges=self.extremes,
            effects=found[:SHOWN_FEATURES],
            surprises=self.surprises,
            problems=self._problems(summary),
            keys=keys[:SHOWN_KEYS] if summary.keys else [],
        )
        return page

    def _charts(self, summary: Summary) -> dict[str, str]:
        from . import charts

        whole, seen = self.trace.means(), self.trace.rows
        labels = self.reader.is_dated, self.roles.target or "", summary.confidence_level
        pictures = {
            "whole": charts.band(
                whole, self.trace.length * np.arange(1.0, whole.shape[1] + 1), *labels
            )
        }
        if self.trace.length > 1:
            rows = np.arange(seen - self.recent.shape[1], seen) + 1.0
            pictures["recent"] = charts.band(self.recent, rows, *labels)
        if scored := self.errors.sums[SCORED].sum():
            pictures["errors"] = charts.rolling_error(self.errors, bool(summary.baselines))
            pictures["coverage"] = charts.coverage(self.covered / scored)
        return pictures

    def _verdicts(self, summary: Summary) -> list[tuple[bool, str]]:
        """Each with whether it is good news."""
        if summary.coverage is None or summary.mae is None:
            return [(False, "No row has a target, so nothing could be scored.")]
        verdicts = []
        if summary.baselines:
            # By MAE, which one glitch or the very first row does not swamp.
            mae, name = min(
                (errors["mae"] or 0.0, name) for name, errors in summary.baselines.items()
            )
            if summary.mae < mae:
                gain = 1 - summary.mae / mae
                text = f"Its mean error is {gain:.0%} below the better baseline's, the {name}."
                verdicts.append((gain > 0.02, text))
            else:
                verdicts.append((False, f"Its mean error is no lower than the {name} baseline's."))
        level, scored = summary.confidence_level, self.errors.sums[SCORED].sum()
        margin = 0.02 + 2 * math.sqrt(level * (1 - level) / scored)
        off = summary.coverage - level
        how = "hold" if abs(off) <= margin else "are too wide" if off > 0 else "are too narrow"
        text = (
            f"Its {100 * level:g}% intervals {how}: they cover {summary.coverage:.1%} of the rows."
        )
        return [*verdicts, (abs(off) <= margin, text)]

    def _problems(self, summary: Summary) -> list[str]:
        rows, problems = summary.rows, list(summary.problems)
        unlabelled = rows - self.labelled
        for count, what in (
            (summary.distrusted, "taken for a glitch, and not learned"),
            (unlabelled, "without a target: predicted, and not learned"),
            (self.untimed if summary.time else 0, "without a time"),
            (self.backward, "earlier in time than the row before"),
        ):
            if count:
                problems.append(f"{count:,} {'row' if count == 1 else 'rows'} {what}")
        if self.longest_gap:
            gap = self.longest_gap
            length = (
                dt.timedelta(seconds=gap) if self.reader.is_dated and gap < 1e13 else f"{gap:g}"
            )
            problems.append(f"The longest gap between rows is {length}")
        for name, known in self.known.items():
            if known < rows:
                share = float(f"{100 - 100 * known / rows:.2g}")
                problems.append(f"{name} is unknown in {rows - known:,} of the rows ({share:g}%)")
            if known and len(set(self.extremes[name])) == 1:
                problems.append(f"{name} never changes")
        return problems


def joined(pages: list[str]) -> str:
    """One page with the body of each."""
    bodies = (page.partition("<body>")[2].partition("</body>")[0] for page in pages)
    return f"{pages[0].partition('<body>')[0]}<body>{''.join(bodies)}</body>\n</html>\n"


def _number(value: Any) -> str:
    return "–" if value is None else f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def _percent(value: float | None) -> str:
    return "–" if value is None else f"{value:.1%}"

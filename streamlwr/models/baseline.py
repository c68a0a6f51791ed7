"""The long-run relation: a model's rows, learned again in no order and then frozen."""

import math
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..bayes.distributions import Distribution
from ..bayes.priors import Prior
from ..inputs.batch import Action, Batch
from ..inputs.schema import Features, Schema
from ..local.adaptive.engine import AdaptiveEngine
from ..local.batches import Predictions, play
from ..local.engine import Engine
from ..local.stored import batch_of_rows
from ..numeric.checks import require
from ..numeric.cores import core_count
from ..numeric.jit import Floats, Ints
from .local import BayesianLWR
from .totals import BLOCKS, Errors

if TYPE_CHECKING:
    from ..saving.container import Contents

FEWEST_ROWS, MOST_FITTED, MOST_JUDGED = 12, 50_000, 200_000
FOLDS = 4  # Each fold is held out in turn, and has every fourth block of time.
LEVEL = 0.9  # Of the intervals that are checked on those
MOST_WIDENING = 100.0
FROZEN = "a baseline is frozen: teach the model that it came from, and take a new baseline"


class Baseline(BayesianLWR):
    """What `BayesianLWR.baseline` returns: a model that learns no more, and follows no clock.

    It predicts, explains, saves and loads as any model does, and adds `total`. It has the
    parameters `bandwidth`, `neighbors`, `kernel`, `degree`, `prior`, `tolerance`,
    `confidence_level`, `bounds`, `guard` and `family` of its source, but no `half_life`,
    `max_points` or `memory`.

    Examples
    --------
    >>> model = BayesianLWR()
    >>> for day in range(350):
    ...     model.learn_one({"cold": day % 7}, 100 + 5 * (day % 7) - 10 * (day >= 340), t=day)
    >>> tuple(round(m.predict_one({"cold": 0}, t=350), -1) for m in (model, model.baseline()))
    (90.0, 100.0)
    """

    KIND = "Baseline"
    _errors: Errors | None = None

    def total(self, X: Any, t: Any = None) -> Distribution:
        """Returns the `Distribution` of the sum of the targets of the rows in the frame `X`.

        It allows for errors that persist, so give each row's time in `t` unless the rows follow one
        another as those that were learned did.

        >>> model = BayesianLWR()
        >>> model.learn_many([[0], [1]] * 100, [100, 104, 102, 106] * 50)
        >>> round(model.baseline().total([[0], [1]]).mu)
        206
        """
        from ..inputs.frames import batch_of

        batch = batch_of(X, None, None, t, self.features)
        if t is not None and (lacking := np.flatnonzero(np.isnan(batch.times))).size:
            raise ValueError(f"row {lacking[0]} has no time: give t for every row, or for none")
        found = self._predict(batch)
        return self.total_of(found.mu, found.scale, found.mean_scale, batch.times)

    def total_of(self, mu: Floats, scale: Floats, mean_scale: Floats, t: Floats) -> Distribution:
        """Returns the `total` of rows whose `Predictions` had `mu`, `scale` and `mean_scale`.

        `t` is in seconds, or NaN.

        >>> model = BayesianLWR()
        >>> model.learn_many([[day % 7] for day in range(70)], [100, 105] * 35)
        >>> model.baseline().total_of(*np.array([[99, 104], [3, 3], [1, 1], [0, 1]])).mu
        203.0
        """
        if self._errors is None:
            raise ValueError("this baseline is empty: get one from a trained model's baseline()")
        if not len(mu):
            raise ValueError("a total needs at least one row")
        return self._errors.total(mu, scale, mean_scale, t)

    def learn_one(self, x: Features, y: Any, w: float = 1.0, t: Any = None) -> None:
        raise TypeError(FROZEN)

    def observe(self, x: Features, t: Any) -> None:
        pass

    def prequential(
        self, batch: Batch, rows: Ints, actions: Ints | Action, level: float | None = None
    ) -> Predictions:
        actions = np.broadcast_to(actions, len(rows))
        if (actions == Action.LEARN).any():
            raise TypeError(FROZEN)
        return super().prequential(batch, rows[actions == Action.PREDICT], Action.PREDICT, level)

    def contents(self) -> "Contents":
        contents = super().contents()
        return contents._replace(header=contents.header | {"errors": self._errors})

    @classmethod
    def from_contents(cls, contents: "Contents", prior: Prior | None = None) -> Self:
        baseline = super().from_contents(contents, prior)
        if saved := contents.header["errors"]:
            baseline._errors = errors = Errors(*saved)
            require(FEWEST_ROWS <= errors.rows <= MOST_JUDGED, "errors")
        return baseline

    def take_over(self, other: Self) -> None:
        super().take_over(other)
        self._errors = other._errors

    def _attach(self, engine: Engine) -> None:
        if isinstance(engine, AdaptiveEngine):
            engine.options["drift"] = False
        super()._attach(engine)


def empty_baseline(model: BayesianLWR) -> Baseline:
    unused: dict[str, Any] = dict.fromkeys(("half_life", "max_points", "memory"))
    return Baseline(**model._get_params() | unused)


def baseline_of(model: BayesianLWR) -> Baseline:
    with model._lock:
        engine = model._engine
        each = [engine.latest_rows(k, engine.arrivals) for k in engine.believed]
        batch, flags = batch_of_rows(engine, each), engine.schema.flags
    values, n = np.concatenate([rows.values for rows in each]), len(batch.targets)
    if n < FEWEST_ROWS:
        raise ValueError(f"a baseline needs {FEWEST_ROWS} rows or more, and the model has {n}")
    if n < model.n_learned:
        kept = f"{n:,} of its {model.n_learned:,} rows"
        warnings.warn(f"the baseline rests on what the model has kept: {kept}", stacklevel=3)
    # Sorted first, so that the order in which the rows came does not matter.
    shuffled = np.random.default_rng(0).permutation(np.lexsort(values.T))[:MOST_FITTED]
    has_times = np.isfinite(batch.times).sum() >= max(n / 2, FEWEST_ROWS)
    judged = np.argsort(batch.times, kind="stable") if has_times else np.arange(n)
    judged = judged[~np.isnan(batch.times[judged]) | (not has_times)][-MOST_JUDGED:]
    times, batch = batch.times[judged], batch._replace(times=np.full(n, np.nan))
    folds = np.full(n, -1)
    folds[judged] = np.arange(len(judged)) * BLOCKS // len(judged) % FOLDS

    def fit(rows: Ints) -> Baseline:
        baseline = empty_baseline(model)
        _teach(baseline._engine, batch, rows, flags)
        return baseline

    def held_out(fold: int) -> Predictions:
        others = fit(shuffled[folds[shuffled] != fold])
        return others.prequential(batch, judged[folds[judged] == fold], Action.PREDICT, LEVEL)

    with ThreadPoolExecutor(core_count()) as pool:
        whole, answers = pool.submit(fit, shuffled), np.hstack([*pool.map(held_out, range(FOLDS))])
    found = Predictions(*answers[:, np.argsort(np.argsort(folds[judged], kind="stable"))])
    baseline, errors = whole.result(), batch.targets[judged] - found.mu
    found = found._replace(
        scale=found.scale * _widen(baseline._engine, batch.targets[judged], found)
    )
    baseline._errors = Errors.of(errors, found, times if has_times else np.zeros(len(times)))
    return baseline


def _teach(engine: Engine, batch: Batch, rows: Ints, flags: set[Any]) -> None:
    """The rows have been through the guard already, and it could not judge them out of order."""
    if isinstance(engine, AdaptiveEngine):
        engine.options["guard"] = False
    play(engine, batch, rows, np.full(len(rows), Action.LEARN), None)
    if isinstance(engine, AdaptiveEngine):
        engine.options["guard"] = engine.screens_glitches
    old = engine.schema  # A flag's stored 0s stand for rows that lacked its key.
    columns = (
        c._replace(kind="flag") if c.numeric and c.feature in flags else c for c in old.columns
    )
    engine.extend(Schema(tuple(columns), old.degree, old.marks_absence, old.waiting), [])


def _widen(engine: Engine, targets: Floats, held_out: Predictions) -> float:
    """Out of order, a row's neighbours in time gave its error away. Returns the factor for that."""
    if not isinstance(engine, AdaptiveEngine) or engine.has_family:
        return 1.0
    lower, upper = held_out.lower, held_out.upper
    misses = np.abs(2 * targets - lower - upper) / (upper - lower + 1e-150)
    factor = float(np.clip(np.quantile(misses, LEVEL), 1.0, MOST_WIDENING))
    for parts in engine.state.parts:
        parts.predictive.horizons.calibrations["offset"] += math.log(factor)
    return factor

"""The local regressor that users see."""

import copy
import datetime as dt
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from river import base

from ..bayes.distributions import Distribution, check_level
from ..bayes.posterior import Posterior
from ..bayes.priors import Prior
from ..inputs.batch import Action, Batch
from ..inputs.schema import Features, values_of
from ..local import saved
from ..local.adaptive.engine import AdaptiveEngine
from ..local.adaptive.regimes.listing import Regime, listed
from ..local.batches import Predictions, play
from ..local.engine import Engine
from ..local.families.engine import FamilyEngine
from ..local.fixed.engine import TextbookEngine
from ..local.plans import play_plan
from ..local.rows import RowPort
from ..numeric.jit import Ints
from ..saving.values import decode_parameters, encode_parameters
from .answers import answer
from .debug import debug_text
from .decisions import Decisions
from .locks import new_lock
from .parameters import check_parameters

if TYPE_CHECKING:
    from ..saving.container import Contents

_FIXED = {"bandwidth", "neighbors", "kernel", "degree", "prior", "half_life", "max_points"}
_FIXED |= {"tolerance", "memory", "bounds", "guard", "family"}


class BayesianLWR(Decisions, base.Regressor):
    """Streaming Bayesian locally weighted regression.

    With neither `bandwidth` nor `neighbors`, the model tunes itself, follows drift, learns
    dynamics, keeps glitches apart and calibrates its intervals. With either, it is the textbook
    model: that one kernel, and nothing else.

    Parameters
    ----------
    bandwidth
        The kernel's width in the features' own units: a number, or a dict by feature.
    neighbors
        The width is the distance to the k-th nearest row. With `bandwidth`, that is the metric.
    kernel
        "gaussian", "tricube", "epanechnikov" or "uniform". For the textbook model.
    degree
        0, 1 or 2 (with cross terms).
    prior
        None is a weak prior scaled to the data. The self-tuning model puts it on its coarsest fit.
    half_life
        A row's weight halves after this many rows or, for a timedelta, this much time.
    max_points
        Raw rows kept; older ones live on as statistics. None keeps what fits in about 256 MB.
    tolerance
        The textbook model's typical error from using cached statistics, in posterior standard
        deviations of the mean. 0 is exact until rows are folded.
    confidence_level
        Of the interval that `predict_one(x, with_interval=True)` returns.
    memory
        How far back the inputs may act: rows or a timedelta. None finds it, up to 400 rows, and 0
        turns the history off.
    bounds
        The target's `(low, high)`, either of them None. Where none is given, a limit at which the
        targets pile up is found.
    guard
        Whether the self-tuning model keeps far readings apart, in regimes of their own.
    family
        "count", "binary" or "positive", for forecasts that are distributions of that kind. The
        prediction is still the mean: for "binary", the probability of a 1.

    Examples
    --------
    >>> model = BayesianLWR()
    >>> for i in range(200):
    ...     model.learn_one({"load": i % 50}, 3.0 * (i % 50))
    >>> round(model.predict_one({"load": 20}))
    60
    >>> round(model.posterior({"load": 20}).gradient["load"].mu, 1)
    3.0

    References
    ----------
    Atkeson, Moore and Schaal (1997), Locally weighted learning.
    """

    KIND = "BayesianLWR"  # In a saved file

    def __init__(
        self,
        bandwidth: float | Mapping[Any, float] | None = None,
        neighbors: int | None = None,
        kernel: str = "gaussian",
        degree: int = 1,
        prior: Prior | None = None,
        half_life: float | dt.timedelta | None = None,
        max_points: int | None = None,
        tolerance: float = 0.25,
        confidence_level: float = 0.95,
        memory: float | dt.timedelta | None = None,
        bounds: tuple[float | None, float | None] | None = None,
        guard: bool = True,
        family: str | None = None,
    ) -> None:
        self.bandwidth, self.neighbors, self.kernel = bandwidth, neighbors, kernel
        self.degree, self.prior, self.half_life = degree, prior, half_life
        self.max_points, self.tolerance = max_points, tolerance
        self.confidence_level = confidence_level
        self.memory, self.bounds, self.guard, self.family = memory, bounds, guard, family
        check_parameters(self)
        if family is not None:
            self._attach(FamilyEngine(family, degree, half_life, max_points, memory, guard))
        elif bandwidth is None and neighbors is None:
            limits = half_life, max_points, memory, bounds
            self._attach(AdaptiveEngine(degree, copy.deepcopy(prior), *limits, guard))
        else:
            widths, belief = copy.deepcopy((bandwidth, prior))
            options = widths, neighbors, kernel, degree, belief, half_life, max_points, tolerance
            self._attach(TextbookEngine(*options))

    @property
    def features(self) -> tuple[Any, ...]:
        """The names of the features in use."""
        return tuple(self._engine.schema.is_text)

    @property
    def n_learned(self) -> int:
        """How many rows went into the model, apart from those that it distrusts."""
        return self._engine.arrivals

    @property
    def n_blanked(self) -> int:
        """How many feature values of the rows learned were absurd, and were taken as unknown."""
        return self._engine.blanked

    @property
    def n_distrusted(self) -> int:
        """How many rows it takes for glitches: those of `regimes` that are never predicted."""
        return self._engine.distrusted

    @property
    def regimes(self) -> tuple[Regime, ...]:
        """Each `Regime` of the self-tuning model's targets, oldest first. Most streams have one."""
        engine = self._engine
        found = listed(engine.state.regimes) if isinstance(engine, AdaptiveEngine) else ()
        ends = engine.given_targets(np.array([(one.low, one.high) for one in found])).tolist()
        return tuple(one._replace(low=low, high=high) for one, (low, high) in zip(found, ends))

    def learn_one(self, x: Features, y: Any, w: float = 1.0, t: Any = None) -> None:
        """Learn that the features `x`, a dict of numbers and text, gave the target `y`.

        A value that is None, NaN or left out is unknown. The row counts `w` times as much as one of
        weight 1. `t` is its time, in seconds or as a datetime: for a late label, that of its row.

        >>> model = BayesianLWR()
        >>> model.learn_one({"rpm": 900, "mode": "idle"}, 3.2, t=0)
        >>> model.features, model.n_learned
        (('mode', 'rpm'), 1)
        """
        with self._lock:
            self._port.learn(x, y, w, t)

    def observe(self, x: Features, t: Any) -> None:
        """Add the features `x` at time `t` to the inputs' history, with no label (yet).

        >>> model = BayesianLWR()
        >>> for minute in range(600):
        ...     model.observe({"feed": minute % 50}, t=60 * minute)
        ...     if minute % 7 == 6:  # A lab result, for the sample of 5 minutes ago
        ...         model.learn_one({}, 2.0 * ((minute - 5) % 50), t=60 * (minute - 5))
        >>> round(model.predict_one({"feed": 20}))
        40
        """
        with self._lock:
            self._port.observe(x, t)

    def predict_one(
        self, x: Features, t: Any = None, with_interval: bool = False, with_dist: bool = False
    ) -> Any:
        """Predict the target at the features `x`. Predicting changes nothing.

        With a time `t` the answer is about that moment. Without it, a model that was taught with
        times gives the steady state, and any other the next row.

        Returns a float; or `with_interval`, a River `Interval` at the model's `confidence_level`;
        or `with_dist`, the `Distribution` of the next observation.

        >>> model = BayesianLWR(bandwidth=5.0)
        >>> for i in range(100):
        ...     model.learn_one({"load": i % 10}, 3 * (i % 10) + (-1) ** (i // 10))
        >>> round(model.predict_one({"load": 4}))
        12
        >>> 13 in model.predict_one({"load": 4}, with_interval=True)
        True
        """
        if with_interval or with_dist or not self._engine.forecasts_are_exact:
            future = self.predict_dist_one(x, t)
            return answer(future, self.confidence_level, with_interval, with_dist)
        with self._lock:
            return self._port.forecast(x, t)[0]

    def predict_dist_one(self, x: Features, t: Any = None) -> Distribution:
        """Returns the `Distribution` of the next observation at `x`; `t` is as in `predict_one`.

        >>> BayesianLWR().predict_dist_one({"rpm": 900}).cdf(0)
        0.5
        """
        if not self._engine.forecasts_are_exact:
            return self.posterior(x, t).future
        with self._lock:
            return self._engine.future(tuple(self._port.forecast(x, t)))

    def posterior(self, x: Features, t: Any = None) -> Posterior:
        """Everything that is known at `x`, with `t` as in `predict_one`.

        Returns a `Posterior`: the mean response, the next observation, the noise and the slopes.

        >>> model = BayesianLWR(bandwidth=5.0)
        >>> for i in range(100):
        ...     model.learn_one({"load": i % 10}, 3 * (i % 10) + (-1) ** (i // 10))
        >>> post = model.posterior({"load": 4})
        >>> round(post.mean.mu), round(post.noise.mu), round(post.gradient["load"].mu)
        (12, 1, 3)
        """
        with self._lock:
            port = self._port_for(x)
            port.ask(x, t)
            return port.engine.posterior(port.steps)

    def learn_many(self, X: Any, y: Any, w: Any = None, t: Any = None) -> None:
        """Learn the rows of `X` in order: all of them or, if one is invalid, none.

        `X` is a pandas, Polars or Arrow frame, or an array, whose features are named 0, 1, 2 ...
        `y`, `w` and `t` are as in `learn_one`, with a value for each row or one for all.

        >>> import pyarrow as pa
        >>> model = BayesianLWR()
        >>> model.learn_many(pa.table({"load": range(100)}), [3.0 * i for i in range(100)])
        >>> model.n_learned
        100
        """
        from ..inputs.frames import batch_of

        batch = batch_of(X, y, w, t, self.features)
        self.prequential(batch, np.arange(len(batch.targets)), Action.LEARN)

    def predict_many(self, X: Any, t: Any = None, with_interval: bool = False) -> Any:
        """Predict the rows of `X`, each as `predict_one` would. The model is unchanged.

        `t` has a time for each row, or one for all. New times make `X` a plan: a row sees those at
        earlier times as its history. Rows that tie are alternatives, and later ones see the first.

        Returns a series of the frame's own kind; or `with_interval`, a frame with the columns
        prediction, lower and upper. For an array, those are an array and a record array.

        >>> import pyarrow as pa
        >>> model = BayesianLWR(bandwidth=20.0)
        >>> model.learn_many(pa.table({"load": range(100)}), [3.0 * i for i in range(100)])
        >>> model.predict_many(pa.table({"load": [20, 30]})).to_numpy().round()
        array([60., 90.])
        >>> model.predict_many(pa.table({"load": [20]}), with_interval=True).column_names
        ['prediction', 'lower', 'upper']
        """
        from ..inputs.frames import batch_of, frame_like, series_like

        batch = batch_of(X, None, None, t, self.features)
        if not with_interval:
            return series_like(X, self._predict(batch).mu)
        answers = self._predict(batch, self.confidence_level)
        return frame_like(X, prediction=answers.mu, lower=answers.lower, upper=answers.upper)

    def prequential(
        self, batch: Batch, rows: Ints, actions: Ints | Action, level: float | None = None
    ) -> Predictions:
        """Predict, observe and learn the rows of a `batch` in any order, as single calls would.

        Step i does `actions[i]` with row `rows[i]`; a lone `Action` holds for every step. Returns
        `Predictions`, with intervals and tail probabilities if they are given a `level`.

        >>> batch = Batch({"load": np.arange(2.0)}, np.full(2, 5.0), np.ones(2), np.arange(2.0))
        >>> actions = np.array([Action.LEARN, Action.PREDICT])
        >>> BayesianLWR().prequential(batch, np.arange(2), actions).mu.round()
        array([5.])
        """
        with self._lock:
            return play(self._engine, batch, rows, np.broadcast_to(actions, len(rows)), level)

    def debug_one(self, x: Features) -> str:
        """Returns text: the prediction at `x`, any regimes, scales, slopes and nearest rows.

        >>> BayesianLWR().debug_one({"rpm": 900}).splitlines()[0]
        'prediction  0'
        """
        with self._lock:
            port = self._port_for(x)
            port.ask(x, None)
            posterior = port.engine.posterior(port.steps)
            return debug_text(port.engine, posterior, self.regimes, self.confidence_level)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to an Arrow file at `path`, atomically. A custom prior is left out.

        >>> BayesianLWR().save("pump.arrow")
        """
        from ..saving import container

        container.write(path, self.contents())

    @classmethod
    def load(cls, path: str | os.PathLike[str], prior: Prior | None = None) -> Self:
        """Returns the model that was saved at `path`, which continues as the original would.

        If it had a custom `prior`, hand that over again.

        >>> BayesianLWR(degree=2).save("pump.arrow")
        >>> BayesianLWR.load("pump.arrow").degree
        2
        """
        from ..saving import container

        return cls.from_contents(container.read(path, cls.KIND), prior)

    def contents(self) -> "Contents":
        """Returns the header and arrays that `save` writes, for a file with more than this model.

        >>> BayesianLWR().contents().header["kind"]
        'BayesianLWR'
        """
        from ..saving.container import Contents

        with self._lock:
            engine = self._engine.snapshot()
        header, parts = saved.pack(engine)
        parameters = encode_parameters(self._get_params())
        return Contents({"kind": self.KIND, "parameters": parameters} | header, parts)

    @classmethod
    def from_contents(cls, contents: "Contents", prior: Prior | None = None) -> Self:
        """Returns the model that gave these `contents`, with `prior` as in `load`.

        Header entries and parts that others added are ignored.

        >>> BayesianLWR.from_contents(BayesianLWR(degree=2).contents()).degree
        2
        """
        model = cls(**decode_parameters(contents.header["parameters"], prior=prior))
        saved.unpack(model._engine, contents.header, dict(contents.arrays))
        return model

    def take_over(self, other: Self) -> None:
        """Forget what this model has learned, and go on from a copy of what `other` has.

        >>> model, trained = BayesianLWR(), BayesianLWR()
        >>> trained.learn_one({"rpm": 900}, 3.2)
        >>> model.take_over(trained)
        >>> model.n_learned
        1
        """
        self._attach(copy.deepcopy(other)._engine)

    def _predict(self, batch: Batch, level: float | None = None) -> Predictions:
        with self._lock:
            return play_plan(self._engine, batch, level)

    def _learn_estimate(self, x: Features, estimate: float, t: Any) -> None:
        for y, w in self._engine.stand_ins(estimate):
            self.learn_one(x, y, w, t)

    def _port_for(self, x: Features) -> RowPort:
        """An empty model has no columns yet, so a copy of it borrows those of x."""
        if self._engine.arrivals:
            return self._port
        engine = self._engine.snapshot()
        engine.take_in(values_of(x))
        return RowPort(engine)

    def _attach(self, engine: Engine) -> None:
        self._engine, self._port, self._lock = engine, RowPort(engine), new_lock()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "confidence_level":
            check_level(value, name)
        if name not in _FIXED or "_engine" not in vars(self):
            super().__setattr__(name, value)
        elif self.features or self.n_learned or self.n_distrusted:
            raise AttributeError(
                f"{name} cannot change once the model has seen a row: use clone({{{name!r}: ...}})"
            )
        else:
            vars(self).update(vars(self.clone({name: value})))

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Returns an empty model with these parameters, but for those in the dict `new_params`.

        With `include_attributes` it keeps what was learned, and only `confidence_level` may change.

        >>> BayesianLWR(half_life=500).clone({"degree": 2}).half_life
        500
        """
        clone = super().clone(new_params)
        if include_attributes:
            if (new_params or {}).keys() - self._mutable_attributes:
                raise ValueError("what was learned cannot be kept under other parameters")
            clone.take_over(self)
        return clone

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            state = vars(self) | {"_engine": self._engine.snapshot()}
        return {name: value for name, value in state.items() if name not in ("_port", "_lock")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._attach(self._engine)

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"confidence_level"}

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield from ({}, {"bandwidth": 5.0}, {"neighbors": 20})

"""The local regressor that users see."""

import copy
import datetime as dt
import numbers
import os
import threading
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from river import base

from ..bayes.distributions import Distribution, Seed, StudentT, check_level
from ..bayes.posterior import Posterior
from ..bayes.priors import KnownNoise, LogNormalNoise, NormalGamma, Prior
from ..inputs.batch import Action, Batch
from ..inputs.schema import Features, known_values
from ..local import saved
from ..local.adaptive.engine import TunedEngine
from ..local.batches import Predictions, play
from ..local.engine import Engine
from ..local.fixed.engine import TextbookEngine
from ..local.fixed.kernels import KERNELS
from ..local.rows import RowPort
from ..numeric.jit import Ints
from ..saving.values import decode_parameters, encode_parameters
from .answers import answer
from .debug import explain
from .suggest import suggest

if TYPE_CHECKING:
    from ..saving.container import Contents


class BayesianLWR(base.MiniBatchRegressor):
    """Streaming Bayesian locally weighted regression.

    With neither `bandwidth` nor `neighbors`, the model tunes itself, follows drift, screens out
    glitches and calibrates its intervals. With either, it is the textbook model: that one kernel,
    and nothing else.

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
        For the textbook model. None is a weak prior scaled to the data.
    half_life
        A row's weight halves after this many rows or, for a timedelta, this much time.
    max_points
        Raw rows kept; older ones live on as statistics. None keeps what fits in about 256 MB.
    tolerance
        The textbook model's typical error from using cached statistics, in posterior standard
        deviations of the mean. 0 is exact until rows are folded.
    confidence_level
        Of the interval that `predict_one(x, with_interval=True)` returns.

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
    ) -> None:
        self.bandwidth, self.neighbors, self.kernel = bandwidth, neighbors, kernel
        self.degree, self.prior, self.half_life = degree, prior, half_life
        self.max_points, self.tolerance = max_points, tolerance
        self.confidence_level = confidence_level
        _check_parameters(self)
        if bandwidth is None and neighbors is None:
            self._attach(TunedEngine(degree, half_life, max_points))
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
        """How many rows went into the model."""
        return self._engine.arrivals

    @property
    def n_blanked(self) -> int:
        """How many feature values of the rows learned were absurd, and were taken as unknown."""
        return self._engine.blanked

    @property
    def n_distrusted(self) -> int:
        """How many rows were left out as glitches, or are being held back as such."""
        return self._engine.distrusted

    def learn_one(self, x: Features, y: Any, w: float = 1.0, t: Any = None) -> None:
        """Learn a row. It counts as `w` copies; `t` is its time, in seconds or as a datetime."""
        with self._lock:
            self._port.learn(x, y, w, t)

    def predict_one(
        self, x: Features, t: Any = None, with_interval: bool = False, with_dist: bool = False
    ) -> Any:
        """The prediction; or else its interval, or its distribution."""
        if with_interval or with_dist or not self._engine.forecasts_are_exact:
            future = self.predict_dist_one(x, t)
            return answer(future, self.confidence_level, with_interval, with_dist)
        with self._lock:
            return self._port.forecast(x, t)[0]

    def predict_dist_one(self, x: Features, t: Any = None) -> Distribution:
        """The distribution of the next observation at x."""
        if not self._engine.forecasts_are_exact:
            return self.posterior(x, t).future
        with self._lock:
            return StudentT(*self._port.forecast(x, t)[:3])

    def posterior(self, x: Features, t: Any = None) -> Posterior:
        """Everything that is known at x."""
        with self._lock:
            port = self._port_for(x)
            port.ask(x, t)
            return port.engine.posterior(port.steps)

    def learn_many(self, X: Any, y: Any, w: Any = None, t: Any = None) -> None:
        """Learn a frame's rows in order: all of them or, if one is invalid, none."""
        from ..inputs.frames import batch_of

        batch = batch_of(X, y, w, t)
        self.prequential(batch, np.arange(len(batch.targets)), Action.LEARN)

    def predict_many(self, X: Any, t: Any = None) -> Any:
        """Predict a frame's rows on all cores, as a series of the frame's own kind."""
        from ..inputs.frames import batch_of, series_like

        return series_like(X, self._predict(batch_of(X, None, None, t)).mu)

    def prequential(
        self, batch: Batch, rows: Ints, actions: Ints | Action, level: float | None = None
    ) -> Predictions:
        """Predict, observe and learn a batch's rows in any order, as single calls would."""
        with self._lock:
            return play(self._engine, batch, rows, np.broadcast_to(actions, len(rows)), level)

    def suggest(
        self, region: Mapping[Any, Any], goal: str | float, seed: Seed = None
    ) -> dict[Any, Any]:
        """The next x to try, within `{name: (low, high)}`. A single value fixes a feature.

        The goal is "min", "max", "explore" or a target value.
        """
        return suggest(self._predict, self._engine.arrivals, region, goal, seed)

    def debug_one(self, x: Features) -> str:
        """The scales in use, the slopes, the support and the nearest rows, as text."""
        with self._lock:
            port = self._port_for(x)
            port.ask(x, None)
            return explain(port.engine, port.engine.posterior(port.steps), self.confidence_level)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to an Arrow file, atomically."""
        from ..saving import container

        container.write(path, self.contents())

    @classmethod
    def load(cls, path: str | os.PathLike[str], prior: Prior | None = None) -> Self:
        """Read a saved model, which continues as the original would. Hand over a custom prior."""
        from ..saving import container

        return cls.from_contents(container.read(path, cls.KIND), prior)

    def contents(self) -> "Contents":
        """What `save` writes, for a file that holds more than this model."""
        from ..saving.container import Contents

        with self._lock:
            engine = self._engine.snapshot()
        header, parts = saved.pack(engine)
        parameters = encode_parameters(self._get_params())
        return Contents({"kind": self.KIND, "parameters": parameters} | header, parts)

    @classmethod
    def from_contents(cls, contents: "Contents", prior: Prior | None = None) -> Self:
        """The inverse of `contents`. Header entries and parts that others added are ignored."""
        model = cls(**decode_parameters(contents.header["parameters"], prior=prior))
        saved.unpack(model._engine, contents.header, dict(contents.arrays))
        return model

    def take_over(self, other: Self) -> None:
        """Forget what this model has learned, and go on from a copy of what `other` has."""
        self._attach(copy.deepcopy(other)._engine)

    def _predict(self, batch: Batch) -> Predictions:
        return self.prequential(batch, np.arange(len(batch.targets)), Action.PREDICT)

    def _port_for(self, x: Features) -> RowPort:
        """An empty model has no columns yet, so a copy of it borrows those of x."""
        if self._engine.arrivals:
            return self._port
        engine = self._engine.snapshot()
        engine.extend(*engine.schema.extended(known_values(x), has_rows=False))
        return RowPort(engine)

    def _attach(self, engine: Engine) -> None:
        self._engine, self._port, self._lock = engine, RowPort(engine), threading.Lock()

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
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


def _check_parameters(model: BayesianLWR) -> None:
    def check(name: str, value: Any, kind: Any, low: float, high: float = 1e100) -> None:
        if not isinstance(value, kind) or isinstance(value, bool):
            noun = "a whole number" if kind is numbers.Integral else "a number"
            raise TypeError(f"{name} must be {noun}, not {value!r}")
        if not low <= value <= high:
            least = "above 0" if 0 < low < 1 else f"at least {low:g}"
            raise ValueError(f"{name} must be {least} and at most {high:g}, not {value!r}")

    if isinstance(model.bandwidth, Mapping):
        for feature, width in model.bandwidth.items():
            check(f"the bandwidth of {feature!r}", width, numbers.Real, 1e-60)
    elif model.bandwidth is not None:
        check("bandwidth", model.bandwidth, numbers.Real, 1e-60)
    if model.neighbors is not None:
        check("neighbors", model.neighbors, numbers.Integral, 1, 1e8)
    if model.max_points is not None:
        check("max_points", model.max_points, numbers.Integral, 1, 1e10)
    if isinstance(model.half_life, dt.timedelta):
        check("half_life", model.half_life.total_seconds(), numbers.Real, 1e-9)
    elif model.half_life is not None:
        check("half_life", model.half_life, numbers.Real, 1e-9)
    check("degree", model.degree, numbers.Integral, 0, 2)
    check("tolerance", model.tolerance, numbers.Real, 0)
    check_level(model.confidence_level, "confidence_level")
    if model.kernel not in KERNELS:
        raise ValueError(f"kernel must be one of {', '.join(KERNELS)}, not {model.kernel!r}")
    if model.prior is not None and not isinstance(model.prior, Prior):
        raise TypeError(f"prior must be a prior, such as NormalGamma, not {model.prior!r}")
    if model.bandwidth is None and model.neighbors is None:
        for name, default in (("prior", None), ("kernel", "gaussian")):
            if getattr(model, name) != default:
                raise ValueError(
                    f"the self-tuning model takes no {name}: give bandwidth or neighbors"
                )
    if isinstance(model.prior, NormalGamma | KnownNoise | LogNormalNoise):
        for name, value in vars(model.prior).items():
            if not isinstance(value, Mapping) and np.ndim(value):
                raise TypeError(
                    f"a local model gains features as it goes, so the prior's {name} must be a "
                    "number or a dict by coefficient name, not an array"
                )

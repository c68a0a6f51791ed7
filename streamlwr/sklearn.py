"""`BayesianLWR` as a scikit-learn regressor. It needs the extra `streamlwr[sklearn]`."""

import datetime as dt
from collections.abc import Mapping
from typing import Any, Self

import narwhals as nw
import numpy as np

from .bayes.priors import Prior
from .extras import require
from .inputs.batch import Action, Batch
from .inputs.frames import batch_of
from .inputs.tables import in_no_order
from .local.batches import values_at
from .models.local import BayesianLWR

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, RegressorMixin  # noqa: E402
from sklearn.utils.validation import (  # noqa: E402
    check_array,
    check_is_fitted,
    column_or_1d,
    validate_data,
)


class BayesianLWRRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Bayesian locally weighted regression, for arrays and for frames with text and gaps.

    Parameters
    ----------
    bandwidth, neighbors, kernel, degree, prior, half_life, max_points, tolerance
    confidence_level, memory, bounds, guard, family
        As in `BayesianLWR`.

    Attributes
    ----------
    model_
        The `BayesianLWR` that was taught. Its features are a frame's names, or else 0, 1, 2 ...

    Examples
    --------
    >>> X = np.arange(100.0).reshape(-1, 1)
    >>> BayesianLWRRegressor().fit(X, 3 * X[:, 0]).predict([[20.0]]).round()
    array([60.])
    """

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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the table `X` and its targets `y` afresh. Returns the regressor.

        The order of the rows does not matter, unless there is a `half_life`. `sample_weight` is
        how much each counts.

        >>> BayesianLWRRegressor().fit([[1], [2], [3]], [2, 4, 6]).model_.n_learned
        3
        """
        self.__dict__.pop("model_", None)
        model = BayesianLWR(**self.get_params(deep=False))
        batch = self._labelled(X, y, sample_weight, None)
        if not batch.weights.any():
            raise ValueError("sample_weight is zero for every row")
        rows = np.arange(len(batch.targets))
        if self.half_life is None:
            batch, rows = in_no_order(batch)
        model.prequential(batch, rows, Action.LEARN)
        self.model_ = model
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, t: Any = None) -> Self:
        """Learn `X` and `y` as the next rows of a stream, following drift. Returns the regressor.

        `sample_weight` is as in `fit`, and `t` has the rows' times.

        >>> regressor = BayesianLWRRegressor().partial_fit([[1], [2]], [2, 4])
        >>> regressor.partial_fit([[3]], [6]).model_.n_learned
        3
        """
        model = vars(self).get("model_") or BayesianLWR(**self.get_params(deep=False))
        batch = self._labelled(X, y, sample_weight, t)
        model.prequential(batch, np.arange(len(batch.targets)), Action.LEARN)
        self.model_ = model
        return self

    def predict(self, X: Any, return_std: bool = False, t: Any = None) -> Any:
        """Returns the predictions for `X` and, with `return_std`, their standard deviations.

        Those are of the next observation, so they include the noise. `t` has the rows' times.

        >>> regressor = BayesianLWRRegressor(bandwidth=1.0).fit([[0]] * 100, [9, 11] * 50)
        >>> np.round(regressor.predict([[0]], return_std=True), 1).tolist()
        [[10.0], [1.0]]
        """
        check_is_fitted(self)
        batch = self._batch(X, None, None, t)
        rows = np.arange(len(batch.targets))
        if not return_std:
            return self.model_.prequential(batch, rows, Action.PREDICT).mu
        futures = [
            self.model_.predict_dist_one(values_at(batch, i), at)
            for i, at in enumerate(batch.times)
        ]
        return np.array([one.mu for one in futures]), np.array([one.sigma for one in futures])

    def _labelled(self, X: Any, y: Any, weights: Any, t: Any) -> Batch:
        if y is None:
            raise ValueError("the regressor requires y to be passed, but the target y is None")
        y = column_or_1d(check_array(y, ensure_2d=False, input_name="y"), warn=True)
        if weights is not None:
            weights = np.asarray(weights, float)
            if weights.shape not in ((), y.shape):
                raise ValueError(f"sample_weight has the shape {weights.shape}, and y {y.shape}")
            weights = np.broadcast_to(weights, y.shape)
        return self._batch(X, y, weights, t)

    def _batch(self, X: Any, y: Any, weights: Any, t: Any) -> Batch:
        """As everywhere in scikit-learn, columns go by their places."""
        if not nw.dependencies.is_into_dataframe(X):
            if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
                X = np.array(X, object)  # Or its numbers would become text too.
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=not self.__sklearn_is_fitted__(), skip_check_array=True)
        batch = batch_of(X, y, weights, t)
        names = vars(self).get("feature_names_in_", range(len(batch.features)))
        return batch._replace(features=dict(zip(names, batch.features.values())))

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

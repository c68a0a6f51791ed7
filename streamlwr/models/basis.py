"""Global Bayesian regression on any basis."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from river import base

from ..bayes.distributions import Coefficients, Distribution, check_level
from ..bayes.priors import Evidence, Fit, NormalGamma, Prior
from ..inputs.limits import LARGEST, check_weight
from ..inputs.schema import Features, to_number
from ..numeric.jit import Floats
from ..numeric.linalg import rotate_rows_in
from .answers import answer
from .bases import PolynomialBasis

Basis = Callable[[Any], ArrayLike]


class BasisPosterior(NamedTuple):
    """For a vector target, `mean` and `future` are lists, with a distribution per component."""

    mean: Any
    future: Any
    noise: Distribution
    coefficients: Coefficients


class Variance(NamedTuple):
    """The two parts of the next observation's variance. Only the second shrinks with data."""

    noise: Any
    coefficients: Any


class BasisRegression(base.Regressor):
    """Bayesian linear regression on `basis(x)`, in constant memory.

    Parameters
    ----------
    basis
        Returns M values, or a k × M matrix for a target of k values. If it has `names`, they
        name the coefficients; otherwise they are numbered from 0.
    prior
        `NormalGamma`, `KnownNoise`, `LogNormalNoise`, or any other `Prior`.
    confidence_level
        Of the interval that `predict_one(x, with_interval=True)` returns.

    Examples
    --------
    >>> model = BasisRegression(PolynomialBasis(["x"], degree=2), NormalGamma())
    >>> for x in range(10):
    ...     model.learn_one({"x": x}, 1 + x * x)
    >>> round(model.predict_one({"x": 20}))
    401
    """

    def __init__(self, basis: Basis, prior: Prior, confidence_level: float = 0.95) -> None:
        self.basis, self.prior, self.confidence_level = basis, prior, confidence_level
        if not callable(basis):
            raise TypeError(f"basis must be a function of x, not {basis!r}")
        if not isinstance(prior, Prior):
            raise TypeError(f"prior must be a prior, such as NormalGamma, not {prior!r}")
        check_level(confidence_level, "confidence_level")
        self._evidence: Evidence | None = None
        self._fitted: tuple[Evidence, Fit] | None = None

    @property
    def coefficients(self) -> Coefficients:
        """The joint posterior of the coefficients."""
        return self._fit().coefficients

    @property
    def noise(self) -> Distribution:
        """The posterior of the noise's standard deviation."""
        return self._fit().noise

    @property
    def log_evidence(self) -> float:
        """The log probability of the targets so far under this basis and prior."""
        return 0.0 if self._evidence is None else self._fit().log_evidence

    def learn_one(self, x: Features, y: Any, w: float = 1.0, t: Any = None) -> None:
        """Learn a row, as `w` copies. `t` is accepted and not used."""
        check_weight(w := to_number(w, "the weight w"))
        design = np.atleast_2d(self._design(x))
        values = np.asarray(y, object).reshape(-1)
        targets = np.array([to_number(value, "the target y") for value in values])
        if len(targets) != len(design):
            raise ValueError(f"the target y has {len(targets)} values; the basis has {len(design)}")
        if not (np.abs(targets) <= LARGEST).all():
            raise ValueError(f"the target y must be known, and under {LARGEST:g} in size: {y!r}")
        if self._evidence is None:
            self._fit(design.shape[1])  # A prior that does not suit the basis fails here.
        if w:
            rows = np.ascontiguousarray(math.sqrt(w) * np.column_stack([design, targets]))
            with _LEARNING:
                names, root, weight = self._evidence_for(design.shape[1])
                rotate_rows_in(root := root.copy(), rows)
                self._evidence = Evidence(names, root, weight + w * len(rows))

    def predict_one(
        self, x: Features, t: Any = None, with_interval: bool = False, with_dist: bool = False
    ) -> Any:
        """The prediction; or else its interval, or its distribution."""
        future, options = (
            self.predict_dist_one(x),
            (self.confidence_level, with_interval, with_dist),
        )
        if not isinstance(future, list):
            return answer(future, *options)
        answers = [answer(component, *options) for component in future]
        return answers if with_interval or with_dist else np.array(answers)

    def predict_dist_one(self, x: Features, t: Any = None) -> Any:
        """The distribution of the next observation at x."""
        return self.posterior(x).future

    def posterior(self, x: Features, t: Any = None) -> BasisPosterior:
        design = self._design(x)
        joint, noise, noise_scales, _ = self._fit(design.shape[-1])
        means = [joint.along(row) for row in np.atleast_2d(design)]
        futures = [joint.along(row, noise_scales) for row in np.atleast_2d(design)]
        if design.ndim == 1:
            return BasisPosterior(means[0], futures[0], noise, joint)
        return BasisPosterior(means, futures, noise, joint)

    def predict_variance_one(self, x: Features) -> Variance:
        """The variance of the next observation, split by its source."""
        mean, _, noise, _ = self.posterior(x)
        sd = np.array([m.sigma for m in mean]) if isinstance(mean, list) else mean.sigma
        return Variance(noise=noise.mu**2 + noise.sigma**2, coefficients=sd**2)

    def debug_one(self, x: Features) -> str:
        """Each coefficient with its basis values at x, and the prediction, as text."""
        posterior, design = self.posterior(x), self._design(x)
        joint = posterior.coefficients
        lines = [f"{name}: {joint[name]} × {at}" for name, at in zip(joint.names, design.T)]
        return "\n".join([*lines, f"noise: {posterior.noise}", f"prediction: {posterior.future}"])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to an Arrow file, atomically. A custom basis or prior is left out."""
        from ..saving import container, values

        evidence = self._evidence
        header = {
            "kind": "BasisRegression",
            "parameters": values.encode_parameters(self._get_params()),
            "weight": evidence.weight if evidence else 0.0,
        }
        arrays = [("root", evidence.root)] if evidence else []
        container.write(path, container.Contents(header, arrays))

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], basis: Basis | None = None, prior: Prior | None = None
    ) -> Self:
        """Read a saved model. If it had a custom basis or prior, hand that over again."""
        from ..saving import container, values

        header, arrays = container.read(path, "BasisRegression")
        model = cls(**values.decode_parameters(header["parameters"], basis=basis, prior=prior))
        for _, root in arrays:
            names, blank, _ = model._evidence_for(len(root) - 1)
            if root.shape != blank.shape:
                raise ValueError(f"{path} is damaged: its statistics have shape {root.shape}")
            model._evidence = Evidence(names, np.array(root, float), header["weight"])
        return model

    def _design(self, x: Features) -> Floats:
        design = np.asarray(self.basis(x), float)
        if design.ndim not in (1, 2) or not design.size:
            raise ValueError(
                f"the basis must return a vector or a matrix, not shape {design.shape}"
            )
        if not (np.abs(design) <= LARGEST).all():
            raise ValueError(f"the basis is not finite, or is past {LARGEST:g}, at {x!r}")
        return design

    def _evidence_for(self, size: int | None) -> Evidence:
        evidence = self._evidence
        if evidence is None:
            names = list(getattr(self.basis, "names", range(size or self._size_from_prior())))
            evidence = Evidence(names, np.zeros((len(names) + 1,) * 2), 0.0)
        if size not in (None, len(evidence.names)):
            raise ValueError(f"the basis gave {size} values for {len(evidence.names)} coefficients")
        return evidence

    def _size_from_prior(self) -> int:
        sizes = [len(value) for value in vars(self.prior).values() if np.ndim(value)]
        if not sizes and not hasattr(self.basis, "names"):
            raise ValueError("the number of coefficients is unknown until a row is learned")
        return max(sizes, default=0)

    def _fit(self, size: int | None = None) -> Fit:
        evidence, fitted = self._evidence_for(size), self._fitted
        if fitted is None or fitted[0] is not evidence:
            fitted = self._fitted = evidence, self.prior.posterior(evidence)
        return fitted[1]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fitted": None}

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"basis": PolynomialBasis(["gallup", "ipsos"]), "prior": NormalGamma()}


_LEARNING = threading.Lock()  # Held for microseconds, so all models can share it.

"""Global Bayesian regression on any basis."""

import math
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from river import base

from ..bayes.coefficients import Coefficients, Draws
from ..bayes.conjugate import Conjugate, Evidence, Fit, add_row, forecast_at
from ..bayes.distributions import Distribution, Seed, StudentT, check_level
from ..bayes.priors import KnownNoise, NormalGamma, Prior
from ..inputs.limits import LARGEST, MAX_WEIGHT, check_weight
from ..inputs.schema import Features, to_number
from ..numeric.checks import require
from ..numeric.jit import Floats
from ..saving.values import decode_parameters, encode_parameters
from .answers import answer
from .bases import PolynomialBasis
from .gaussian_process import GaussianProcessBasis

Basis = Callable[[Any], ArrayLike]


class BasisPosterior(NamedTuple):
    """What `BasisRegression.posterior(x)` returns.

    Attributes
    ----------
    mean, future
        The distributions of the average response at x, and of the next observation there. For a
        target of k values, each is a list of k.
    noise, coefficients
        The posteriors of the noise's standard deviation and of the coefficients.

    Examples
    --------
    >>> post = BasisRegression(lambda x: [1], KnownNoise(0, 9, variance=16)).posterior({})
    >>> post.mean, post.future
    (StudentT(mu=0, sigma=3), StudentT(mu=0, sigma=5))
    """

    mean: Any
    future: Any
    noise: Distribution
    coefficients: Coefficients

    def sample(self, n: int, seed: Seed = None) -> Draws:
        """Returns `n` joint `Draws` of the coefficients and the noise. `seed` fixes them.

        >>> BasisRegression(lambda x: [1], KnownNoise()).posterior({}).sample(5).coefficients.shape
        (5, 1)
        """
        return self.coefficients.sample_with(self.noise, n, seed)


class Variance(NamedTuple):
    """The next observation's variance: from the `noise`, and from doubt in the `coefficients`.

    Only the second shrinks with data.

    >>> sum(BasisRegression(lambda x: [1], KnownNoise(0, 4, 1)).predict_variance_one({}))
    5.0
    """

    noise: Any
    coefficients: Any


# What is learned is replaced and never changed, so readers need no lock. It is the names, the
# prior if it is conjugate, the roots of the evidence and of any such posterior, and the weight.
_Learned = tuple[list[Hashable], Conjugate | None, Floats, float]
_EVIDENCE, _POSTERIOR = 0, 1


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
    >>> round(model.coefficients["x*x"].mu, 3)
    1.0
    >>> 26 in model.predict_one({"x": 5}, with_interval=True)
    True
    """

    KIND = "BasisRegression"  # In a saved file

    def __init__(self, basis: Basis, prior: Prior, confidence_level: float = 0.95) -> None:
        self.basis, self.prior, self.confidence_level = basis, prior, confidence_level
        if not callable(basis):
            raise TypeError(f"basis must be a function of x, not {basis!r}")
        if not isinstance(prior, Prior):
            raise TypeError(f"prior must be a prior, such as NormalGamma, not {prior!r}")
        self._learned: _Learned | None = None
        self._fitted: tuple[_Learned, Fit] | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "confidence_level":
            check_level(value, name)
        super().__setattr__(name, value)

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
        return 0.0 if self._learned is None else self._fit().log_evidence

    def learn_one(self, x: Features, y: Any, w: float = 1.0, t: Any = None) -> None:
        """Learn that `x` gave `y`, a number or k of them, as `w` copies. `t` is not used.

        >>> model = BasisRegression(lambda x: [1], NormalGamma())
        >>> model.learn_one({}, 0)
        >>> model.learn_one({}, 8, w=3)
        >>> round(model.predict_one({}))
        6
        """
        if not (type(w) is float and 0 <= w < MAX_WEIGHT):
            check_weight(w := to_number(w, "the weight w"))
        design = self._design(x)
        if design.ndim == 1 and type(y) is float and abs(y) <= LARGEST:
            rows: Any = ((design, y),)
        else:
            design = np.atleast_2d(design)
            rows = list(zip(design, _targets(y, len(design))))
        if self._learned is None:
            self._fit(design.shape[-1])  # A prior that does not suit the basis fails here.
        if w:
            with _LEARNING:
                names, prior, roots, weight = self._learned_for(design.shape[-1])
                roots = roots.copy()
                for values, target in rows:
                    add_row(roots, values, target, w)
                self._learned = names, prior, roots, weight + w * len(rows)

    def predict_one(
        self, x: Features, t: Any = None, with_interval: bool = False, with_dist: bool = False
    ) -> Any:
        """Predict the target at `x`. `t` is not used.

        Returns a float; or `with_interval`, a River `Interval` at the model's `confidence_level`;
        or `with_dist`, a `Distribution`. A target of k values gets an array, or else a list, of k.

        >>> model = BasisRegression(lambda x: [1], KnownNoise(mean=10, covariance=9, variance=16))
        >>> round(model.predict_one({})), round(model.predict_one({}, with_interval=True).upper)
        (10, 20)
        """
        future, level = self.predict_dist_one(x), self.confidence_level
        if not isinstance(future, list):
            return answer(future, level, with_interval, with_dist)
        answers = [answer(component, level, with_interval, with_dist) for component in future]
        return answers if with_interval or with_dist else np.array(answers)

    def predict_dist_one(self, x: Features, t: Any = None) -> Any:
        """Returns the next observation's distribution at `x`, or a list of k. `t` is not used.

        >>> BasisRegression(lambda x: [1], KnownNoise(10, 9, variance=16)).predict_dist_one({})
        StudentT(mu=10, sigma=5)
        """
        return self._at(self._design(x), noisy=True)

    def posterior(self, x: Features, t: Any = None) -> BasisPosterior:
        """Returns a `BasisPosterior` of all that is known at `x`. `t` is not used.

        >>> BasisRegression(lambda x: [x["a"]], KnownNoise(10, 9)).posterior({"a": 2}).mean
        StudentT(mu=20, sigma=6)
        """
        design = self._design(x)
        joint, noise, _, _ = self._fit(design.shape[-1])
        mean, future = self._at(design.copy(), noisy=False), self._at(design, noisy=True)
        return BasisPosterior(mean, future, noise, joint)

    def predict_variance_one(self, x: Features) -> Variance:
        """Returns the `Variance` of the next observation at `x`, split by its source.

        >>> BasisRegression(lambda x: [1], KnownNoise(0, 4, variance=1)).predict_variance_one({})
        Variance(noise=1.0, coefficients=4.0)
        """
        mean, _, noise, _ = self.posterior(x)
        sd = np.array([m.sigma for m in mean]) if isinstance(mean, list) else mean.sigma
        return Variance(noise=noise.mu**2 + noise.sigma**2, coefficients=sd**2)

    def debug_one(self, x: Features) -> str:
        """Returns text: each coefficient with its basis values at `x`, and the prediction.

        >>> print(BasisRegression(lambda x: [2], KnownNoise(10, 4, variance=9)).debug_one({}))
        0: StudentT(mu=10, sigma=2) × 2.0
        noise: Constant(mu=3, sigma=0)
        prediction: StudentT(mu=20, sigma=5)
        """
        posterior, design = self.posterior(x), self._design(x)
        joint = posterior.coefficients
        lines = [f"{name}: {joint[name]} × {at}" for name, at in zip(joint.names, design.T)]
        return "\n".join([*lines, f"noise: {posterior.noise}", f"prediction: {posterior.future}"])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to an Arrow file at `path`, atomically, less a custom basis or prior.

        >>> BasisRegression(PolynomialBasis(["x"]), NormalGamma()).save("line.arrow")
        """
        from ..saving import container

        learned, parameters = self._learned, encode_parameters(self._get_params())
        header = {"kind": self.KIND, "parameters": parameters, "weight": 0.0}
        parts: list[tuple[str, Floats]] = []
        if learned:
            _, _, roots, header["weight"] = learned
            parts += zip(("root", "posterior"), roots)
        if isinstance(self.basis, GaussianProcessBasis):
            parts.append(("projection", self.basis.projection))
        container.write(path, container.Contents(header, parts))

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], basis: Basis | None = None, prior: Prior | None = None
    ) -> Self:
        """Returns the model that was saved at `path`. Hand a custom `basis` or `prior` over again.

        >>> BasisRegression(lambda x: [1], KnownNoise(mean=10)).save("level.arrow")
        >>> round(BasisRegression.load("level.arrow", basis=lambda x: [1]).predict_one({}))
        10
        """
        from ..saving import container

        header, arrays = container.read(path, cls.KIND)
        model = cls(**decode_parameters(header["parameters"], basis=basis, prior=prior))
        parts = dict(arrays)
        if "projection" in parts and isinstance(model.basis, GaussianProcessBasis):
            model.basis = model.basis.with_projection(parts["projection"])
        if (root := parts.get("root")) is not None:
            names, conjugate, blank, _ = model._learned_for(len(root) - 1)
            roots, weight = [root], float(header["weight"])
            require(root.shape == parts.get("posterior", root).shape == blank[0].shape, "roots")
            if conjugate:  # Its saved root, if any, differs only in rounding.
                updated = conjugate.updated(Evidence(names, root, weight))
                roots.append(parts.get("posterior", updated))
            model._learned = names, conjugate, np.array(roots, float), weight
        return model

    def _design(self, x: Features) -> Floats:
        """A new array of the basis's values."""
        design = np.array(self.basis(x), float, order="C")
        if design.ndim not in (1, 2) or not design.size:
            raise ValueError(
                f"the basis must return a vector or a matrix, not shape {design.shape}"
            )
        is_small = design.ndim == 1 and math.hypot(*design.tolist()) <= LARGEST  # The quick test
        if not (is_small or (np.abs(design) <= LARGEST).all()):
            raise ValueError(f"the basis is not finite, or is past {LARGEST:g}, at {x!r}")
        return design

    def _at(self, design: Floats, noisy: bool) -> Any:
        """The distribution of the next observation, or else of the mean. Overwrites the design."""
        if design.ndim == 2:
            return [self._at(row, noisy) for row in design]
        _, prior, roots, weight = self._learned_for(len(design))
        if prior is None:
            joint, _, noise_scales, _ = self._fit(len(design))
            return joint.along(design, noise_scales if noisy else 0.0)
        root = roots[_POSTERIOR]
        mu, scale, dof, mean_scale = forecast_at(root, design, prior.shape, prior.rate, weight)
        return StudentT(mu, scale if noisy else max(mean_scale, 1e-150), dof)

    def _learned_for(self, size: int | None) -> _Learned:
        learned = self._learned or self._nothing_learned(size)
        if size != len(learned[0]) and size is not None:
            raise ValueError(f"the basis gave {size} values for {len(learned[0])} coefficients")
        return learned

    def _nothing_learned(self, size: int | None) -> _Learned:
        names = list(getattr(self.basis, "names", range(size or self._size_from_prior())))
        roots = [np.zeros((len(names) + 1,) * 2)]
        prior: Any = self.prior
        if type(prior) not in (NormalGamma, KnownNoise):
            return names, None, np.array(roots), 0.0
        conjugate = prior.conjugate(names)
        return names, conjugate, np.array([*roots, conjugate.root]), 0.0

    def _size_from_prior(self) -> int:
        sizes = [len(value) for value in vars(self.prior).values() if np.ndim(value)]
        if not sizes and not hasattr(self.basis, "names"):
            raise ValueError("the number of coefficients is unknown until a row is learned")
        return max(sizes, default=0)

    def _fit(self, size: int | None = None) -> Fit:
        learned, fitted = self._learned_for(size), self._fitted
        if fitted is None or fitted[0] is not learned:
            names, prior, roots, weight = learned
            if prior is None:
                fit = self.prior.posterior(Evidence(names, roots[_EVIDENCE], weight))
            else:
                fit = prior.fit(names, roots[_POSTERIOR], weight)
            fitted = self._fitted = learned, fit
        return fitted[1]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fitted": None}

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"basis": PolynomialBasis(["gallup", "ipsos"]), "prior": NormalGamma()}


def _targets(y: Any, expected: int) -> list[float]:
    targets = [to_number(value, "the target y") for value in np.asarray(y, object).reshape(-1)]
    if len(targets) != expected:
        raise ValueError(f"the target y has {len(targets)} values; the basis has {expected}")
    if not all(abs(target) <= LARGEST for target in targets):
        raise ValueError(f"the target y must be known, and under {LARGEST:g} in size: {y!r}")
    return targets


_LEARNING = threading.Lock()  # Held for microseconds, so all models can share it.

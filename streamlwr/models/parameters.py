"""Checking the local regressor's parameters."""

import datetime as dt
import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..bayes.priors import KnownNoise, LogNormalNoise, NormalGamma, Prior
from ..local.adaptive.dynamics.history import MOST_ROWS
from ..local.families.kinds import FAMILIES
from ..local.fixed.kernels import KERNELS

_ENDS = -math.inf, math.inf


def check_parameters(model: Any) -> None:
    """Raise an error that names the first of a `BayesianLWR`'s parameters that is wrong."""

    def check(name: str, value: Any, kind: Any, low: float, high: float = 1e100) -> None:
        if isinstance(value, np.timedelta64):
            raise TypeError(f"{name} must be a number or a datetime.timedelta, not {value!r}")
        if not isinstance(value, kind) or isinstance(value, bool):
            noun = "a whole number" if kind is numbers.Integral else "a number"
            raise TypeError(f"{name} must be {noun}, not {value!r}")
        if not low <= (float(value) if isinstance(value, np.floating) else value) <= high:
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
    if model.kernel not in KERNELS:
        raise ValueError(f"kernel must be one of {', '.join(KERNELS)}, not {model.kernel!r}")
    if model.prior is not None and not isinstance(model.prior, Prior):
        raise TypeError(f"prior must be a prior, such as NormalGamma, not {model.prior!r}")
    if isinstance(model.memory, dt.timedelta):
        check("memory", model.memory.total_seconds(), numbers.Real, 0)
    elif model.memory is not None:
        check("memory", model.memory, numbers.Real, 0, MOST_ROWS // 2)
    if model.bounds is not None:
        if not isinstance(model.bounds, tuple | list) or len(model.bounds) != 2:
            raise TypeError(f"bounds must be (low, high), not {model.bounds!r}")
        for bound in (bound for bound in model.bounds if bound is not None):
            check("each of the bounds", bound, numbers.Real, -math.inf, math.inf)
        low, high = (end if given is None else given for given, end in zip(model.bounds, _ENDS))
        if not low < high:
            raise ValueError(f"bounds must have low below high, unlike {model.bounds!r}")
    if not isinstance(model.guard, bool):
        raise TypeError(f"guard must be True or False, not {model.guard!r}")
    if model.family is not None:
        if model.family not in FAMILIES:
            raise ValueError(f"family must be one of {', '.join(FAMILIES)}, not {model.family!r}")
        for name in ("bandwidth", "neighbors", "prior", "bounds"):
            if getattr(model, name) is not None:
                raise ValueError(f"a model with a family takes no {name}: leave one of them out")
    if model.bandwidth is None and model.neighbors is None:
        if model.kernel != "gaussian":
            raise ValueError("the self-tuning model takes no kernel: give bandwidth or neighbors")
    elif model.memory or model.bounds is not None:
        raise ValueError(
            "memory and bounds are for the self-tuning model: leave out bandwidth and neighbors"
        )
    if isinstance(model.prior, NormalGamma | KnownNoise | LogNormalNoise):
        for name, value in vars(model.prior).items():
            if not isinstance(value, Mapping) and np.ndim(value):
                raise TypeError(
                    f"a local model gains features as it goes, so the prior's {name} must be a "
                    "number or a dict by coefficient name, not an array"
                )

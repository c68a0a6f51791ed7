"""The Python side of the textbook model: its metric, its prior and its posterior."""

import datetime as dt
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from ...bayes.conjugate import Conjugate, Evidence
from ...bayes.distributions import StudentT
from ...bayes.posterior import Posterior
from ...bayes.priors import KnownNoise, NormalGamma, Prior
from ...inputs.schema import Schema
from ...numeric.jit import Floats, Records
from ...numeric.pinning import Pinned
from ..engine import Engine
from ..steps import Model
from .kernels import KERNELS
from .run import MODEL, Scratch, new_scratch, run
from .walk import TOTAL


class TextbookEngine(Engine):
    entry = staticmethod(run)

    def __init__(
        self,
        bandwidth: float | Mapping[Any, float] | None,
        neighbors: int | None,
        kernel: str,
        degree: int,
        prior: Prior | None,
        half_life: float | dt.timedelta | None,
        max_points: int | None,
        tolerance: float,
    ) -> None:
        super().__init__(Schema((), degree, marks_absence=False), half_life, max_points, math.inf)
        self.bandwidth, self.neighbors, self.shape = (
            bandwidth,
            neighbors or 0,
            KERNELS.index(kernel),
        )
        self.prior, self.tolerance, self.state = prior, tolerance, ()
        self.forecasts_are_exact = prior is None or isinstance(prior, NormalGamma | KnownNoise)

    def check_schema(self, schema: Schema) -> None:
        self.metric_for(schema, self.tree.metric)

    def metric_for(self, schema: Schema, old: Floats) -> Floats:
        features = [column.feature for column in schema.columns]
        if not isinstance(self.bandwidth, Mapping):
            return np.array([0.0] + [float(self.bandwidth or 1.0) ** -2] * len(features))
        for feature in features:
            if feature not in self.bandwidth:
                raise ValueError(f"bandwidth has no entry for feature {feature!r}")
        return np.array([0.0, *(float(self.bandwidth[feature]) ** -2 for feature in features)])

    def widened_state(self, schema: Schema, fills: Floats) -> tuple[()]:
        return ()

    def new_scratch(self) -> Scratch:
        names = self.schema.coefficient_names
        scratch = new_scratch(len(self.tree.metric), self.schema.pairs, len(names), self.neighbors)
        scaled, shape, rate = True, 0.0, 0.0
        if isinstance(self.prior, NormalGamma | KnownNoise):
            scaled, (scratch.prior[:], shape, rate) = False, self.prior.conjugate(names)
        scratch.options[0] = self.shape, self.neighbors, self.tolerance, scaled, shape, rate
        return scratch

    def pin(self, scratch: Scratch, before: Pinned | None = None) -> Pinned:
        return MODEL.pin(Model(self.tree, self.schema.sources, (), scratch), before)

    def future(self, forecast: tuple[float, ...]) -> StudentT:
        return StudentT(*forecast[:3])

    def bands(self, forecasts: Records, level: float, targets: Floats) -> tuple[Floats, ...]:
        mu, scale, dof = forecasts["mu"], forecasts["scale"], forecasts["dof"]
        half_width = scale * scipy.special.stdtrit(dof, 0.5 + level / 2)
        tail = scipy.special.stdtr(dof, -np.abs(targets - mu) / scale)
        return mu - half_width, mu + half_width, 2 * tail

    def posterior(self, steps: Pinned) -> Posterior:
        self.run(steps, 0, 1)
        scratch, names = self.scratch, self.schema.coefficient_names
        weight = scratch.walk.sums.weight.item(TOTAL)
        if self.prior is None or self.forecasts_are_exact:
            prior = Conjugate(
                scratch.prior, scratch.options["shape"].item(), scratch.options["rate"].item()
            )
            joint, noise, _, _ = prior.fit(names, scratch.root, weight)
            mu, scale, dof, mean_scale = steps.value.forecasts.item(0)[:4]
            mean: Any = StudentT(mu, mean_scale, dof)
            future: Any = StudentT(mu, scale, dof)
        else:
            evidence, first = (
                Evidence(names, scratch.evidence.copy(), weight),
                np.eye(len(names))[0],
            )
            joint, noise, noise_scales, _ = self.prior.posterior(evidence)
            mean, future = joint.along(first), joint.along(first, noise_scales)
        return Posterior(mean, future, noise, joint, weight, self.schema, scratch.row.copy())

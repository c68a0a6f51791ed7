"""A user's prior, as the relation holds it."""

from typing import NamedTuple

import numpy as np

from ....bayes.conjugate import Evidence
from ....bayes.priors import Prior
from ....inputs.schema import Schema
from ....numeric.jit import Floats, compiled

STATED_ROWS = 30.0  # The most rows that a prior's noise outweighs, so that a wrong one gives way


class Beliefs(NamedTuple):
    """A prior's marginals, for the coarsest fit. With no prior, every precision is 0."""

    mean: Floats  # [term]
    precision: Floats  # [term]: as a multiple of the noise's
    noise: Floats  # Its variance, and how many rows that guess is worth


def no_beliefs(terms: int) -> Beliefs:
    return Beliefs(np.zeros(terms), np.zeros(terms), np.array([1.0, 0.0]))


@compiled
def stated_share(beliefs: Beliefs, rows: int) -> float:
    """How far to go by the prior's noise, and not by the errors of so many rows."""
    worth = min(beliefs.noise[1], STATED_ROWS)
    return float(worth / (worth + rows))


def beliefs_of(prior: Prior | None, schema: Schema) -> Beliefs:
    beliefs = no_beliefs(1 + len(schema.columns) + len(schema.pairs))
    if prior is not None:
        n = len(names := schema.coefficient_names)
        joint, noise, scales, _ = prior.posterior(Evidence(names, np.zeros((n + 1, n + 1)), 0.0))
        variance = float(np.exp(joint.weights @ np.log(scales)))
        beliefs.mean[:n] = joint.mu
        beliefs.precision[:n] = variance / (joint.axes**2 @ (joint.weights @ joint.spreads**2))
        # From n rows, the log of a standard deviation is known to within 1 / √(2n).
        with np.errstate(all="ignore"):
            doubt = np.log(np.divide(*noise.quantile([0.8413, 0.1587]))) / 2
            beliefs.noise[:] = variance, min(np.nan_to_num(0.5 / doubt**2), 1e6)
    return beliefs

"""A family's slopes: the GLM's and the local model's, blended as their forecasts are."""

import numpy as np

from ...bayes.coefficients import Coefficients
from ...bayes.posterior import Posterior
from ...inputs.schema import NUMBER
from ...numeric.jit import Floats, Ints
from .blending import BLEND, SHARPNESS, WINNING_LEAD
from .kinds import BINARY, COUNT, LIFTED_ZERO
from .run import Family
from .terms import Terms, design_of

NUDGE = 1e-4  # Of a feature's range


def blended_slopes(
    family: Family, local: Posterior, mu: float, row: Floats, sources: Ints
) -> Coefficients:
    """In the target's units, at a row whose forecast is `mu`. `sources` is as in the schema."""
    kind, glm, settings, own = (
        family.tally["kind"][0],
        family.glm,
        family.settings,
        local.coefficients,
    )
    changes = np.zeros((len(own.names), len(glm.coefficients)))
    for column in np.flatnonzero(sources[: len(changes), 1] == NUMBER)[1:]:
        changes[column] = _changes_along(glm.terms, row, sources[column, 0])
    is_shared = changes.any(axis=1) & (settings.lead[0] <= WINNING_LEAD)
    blend = np.where(is_shared, settings.values[BLEND], 1.0)
    sharpness = np.where(is_shared, settings.values[SHARPNESS], 1.0)
    # Lifting the zeros has flattened the local model's slopes of a count.
    of_local = blend * sharpness
    of_local *= 1 + (kind == COUNT) * (1 - LIFTED_ZERO) / max(local.future.mu, LIFTED_ZERO)
    changes *= ((1 - blend) * sharpness * mu * (1 - mu if kind == BINARY else 1))[:, None]
    means = of_local * own.mu + changes @ glm.coefficients
    means[0] = mu
    values, vectors = np.linalg.eigh(glm.covariance.reshape(len(glm.coefficients), -1))
    axes = (
        of_local[:, None] * own.axes * np.sqrt(own.weights @ own.spreads**2),
        changes @ (vectors * np.sqrt(values.clip(0))),
    )
    root = np.transpose(np.linalg.qr(np.hstack(axes).T, "r"))
    return Coefficients.student(own.names, means, root, own.dof)


def _changes_along(terms: Terms, row: Floats, place: int) -> Floats:
    """Each term's derivative. All are 0 if the feature is unknown, or past the GLM's ramps."""
    factors = terms.factors[terms.factors["place"] == place]
    step = NUDGE * np.nanmax(factors["high"] - factors["low"], initial=0.0)
    rows = np.tile(row, (2, 1))
    rows[:, place] += (-step, step)
    return np.asarray(np.diff(design_of(terms, rows), axis=0)[0] / (2 * step or 1.0))

"""The self-tuning model's posterior, put together from the rungs of its last query."""

import numpy as np

from ...bayes.coefficients import Coefficients
from ...bayes.distributions import StudentT
from ...bayes.noise import GammaNoise
from ...bayes.posterior import Posterior
from ...inputs.schema import Schema
from ...kdtree.tree import Tree
from ...numeric.jit import Floats
from ..steps import Steps
from .heads import TREND
from .ladder import FIRST_LOCAL, RUNGS
from .state import Scratch, State


def describe(schema: Schema, tree: Tree, state: State, scratch: Scratch, steps: Steps) -> Posterior:
    mu, scale, dof, mean_scale = steps.forecasts[0].item()
    names, weights = schema.coefficient_names, scratch.ladder.moments.weight
    noise = max(scale**2 - mean_scale**2, 1e-4 * scale**2)
    if tree.header["arrivals"][0]:
        mean, cov = _joint(state, scratch, len(names), scale)
        shares, origin = scratch.shares, scratch.query.copy()
        fitted = np.maximum.accumulate(np.where(weights > 0, np.arange(RUNGS), 0))
        support = float(shares @ weights[fitted])
    else:
        mean, cov = np.zeros(len(names)), scale**2 * np.eye(len(names))
        support, origin = 0.0, np.nan_to_num(steps.rows[0])

    # The value's own spread is calibrated, so it replaces what the rungs say of it.
    sds = np.sqrt(np.abs(np.diag(cov)) + 1e-300)
    variances, directions = np.linalg.eigh(np.clip(cov / sds / sds[:, None], -1, 1))
    mean[0], sds[0] = mu, mean_scale
    axes = sds[:, None] * directions * np.sqrt(np.maximum(variances, 0.0))
    shape = 1.5 + min(weights[FIRST_LOCAL], support) / 2
    return Posterior(
        mean=StudentT(mu, mean_scale, dof),
        future=StudentT(mu, scale, dof),
        noise=GammaNoise(shape, (shape - 1) * noise * dof / (dof - 2)),
        coefficients=Coefficients.student(names, mean, axes, dof),
        support=support,
        _schema=schema,
        _origin=origin,
    )


def _joint(state: State, scratch: Scratch, terms: int, scale: float) -> tuple[Floats, Floats]:
    """The shares are tuned for the value. Slopes are noisier in the fine rungs, so each rung's
    change to one is kept only as far as it stands out from that noise."""
    fits, shares = scratch.ladder.coefficients[:, :terms], scratch.shares
    noise = float(shares @ scratch.ladder.noise) + scratch.reading["floor"][0] ** 2
    covs, unsettled = _covariances(scratch, terms, noise, scratch.variance[0] + scale**2)
    mean, cov, expected = fits[0].copy(), covs[0] + np.tensordot(shares, unsettled, 1), None
    for rung in 1 + np.flatnonzero(scratch.ladder.moments.weight[1:] > 0):
        change, variance = fits[rung] - fits[rung - 1], np.abs(np.diag(covs[rung]))
        # A true change is about as large as the one before it, unless this one is plainly larger.
        excess = np.maximum(change**2 - 3 * variance, 0.0)
        signal = (variance if expected is None else expected) + excess / 2
        kept, reached = 1 / (1 + variance / (signal + 1e-300)), shares[rung:].sum()
        expected = (kept * change) ** 2 + kept * variance
        mean += reached * kept * change
        cov += 0.7 * reached * covs[rung] * np.outer(np.sqrt(kept), np.sqrt(kept))
        cov += np.diag(0.12 * shares[rung] * (kept * change) ** 2)  # The change still to come

    if terms > 1:
        share = scratch.outlook.shares[TREND] * scratch.reading["familiarity"][0]
        trend = state.drift.trends[state.progress["scored"][0] % len(state.drift.trends)]
        change = share * trend[1] * mean
        change[1 : len(scratch.query)] += share * trend[2:]
        mean, cov = mean + change, cov + np.diag(0.25 * change**2)
    return mean, cov


def _covariances(
    scratch: Scratch, terms: int, noise: float, spread: float
) -> tuple[Floats, Floats]:
    """[rung, term, term]: from noise; and from what no rung so far has settled."""
    ladder, (covs, open_covs) = scratch.ladder, np.zeros((2, RUNGS, terms, terms))
    # Before any data, one spread of a feature may move the target by all of its own spread.
    units = np.where(
        scratch.variance > 1e-100, scratch.variance, 0.01 * np.maximum(scratch.query**2, 1.0)
    )
    units = np.append(units, units[ladder.moments.pairs].prod(axis=1))[1:terms]
    unsettled = np.diag(np.sqrt(spread / units))
    for rung, cov in enumerate(covs):
        weight, precision = ladder.moments.weight[rung], ladder.precision[rung, :terms]
        if rung and weight <= 0:
            open_covs[rung] = open_covs[rung - 1]
            continue
        lower = np.tril(weight * ladder.moments.cov[rung, 1:terms, 1:terms])
        scatter = lower + np.tril(lower, -1).T
        inverse = _inverse(scatter + np.diag(precision[1:]))
        unsettled = (inverse * precision[1:]) @ unsettled
        cov[0, 0] = noise / (weight + precision[0])
        cov[1:, 1:] = noise * inverse @ scatter @ inverse
        to_query = np.eye(terms)
        to_query[0, 1:] = -ladder.moments.mean[rung, 1:terms]
        cov[:] = to_query @ cov @ to_query.T + 1e-300 * np.eye(terms)
        open_covs[rung] = (to_query[:, 1:] @ unsettled) @ (to_query[:, 1:] @ unsettled).T
    return covs, open_covs


def _inverse(matrix: Floats) -> Floats:
    units = np.outer(*[np.sqrt(np.diag(matrix))] * 2)
    return np.asarray(np.linalg.inv(matrix / units + 1e-13 * np.eye(len(matrix))) / units)

"""The posterior of the local polynomial, for the query that a regime has just answered."""

import math

from ...kdtree.moments import dot
from ...numeric.jit import Records, compiled, merged
from ...numeric.stacking import loss_of
from .answering import consult_history, set_experts
from .dynamics.linear import whitened
from .dynamics.teaching import STEADY_PERSISTENCE
from .dynamics.terms import BY_RELATION, BY_RESPONSE
from .posterior.slopes import NUDGE, disagreement, limit_doubt, put_together
from .relation.order import error_correlation
from .relation.slopes import BENDING, describe_relation, spread_of_term
from .state import Model


@compiled
def nudged_correction(model: Model, c: int, step: float) -> float:
    """The experts' correction with a feature moved, and the relation with it; or (0) that alone."""
    scratch, panel = model.scratch, model.scratch.panel
    query, row = scratch.fit.query, scratch.row
    before = query[0], query[c], row[c]
    query[c], row[c] = query[c] + step, row[c] + step
    query[0] += step * scratch.joint.mean[c] if c else 0.0
    consult_history(model)
    set_experts(model, int(not math.isnan(scratch.moment[0].time)))
    query[0], query[c], row[c] = before
    return dot(panel.weights, panel.experts, len(panel.experts))


@merged
def variance_off_line(model: Model) -> float:
    """How far a gain, per spread, may be from the linear model's: by what that leaves unexplained.

    Members that only tie with it share the weight, and would add their noise to the gain.
    """
    stacks, linear = model.dynamics.stacks, model.dynamics.linear
    products, last = stacks.steady_products, len(linear.mean) - 1
    if not linear.summary[0].due:
        return math.inf
    missed = products[BY_RESPONSE, BY_RESPONSE] - loss_of(stacks.steady_weights, products)
    rho = min(error_correlation(model.relation.order), STEADY_PERSISTENCE)
    share = abs(missed) / (whitened(linear, last, last, max(rho, 0.0)) + 1e-300)
    return float(BENDING * share * model.scratch.fit.result[0].target_variance)


@merged
def doubt_gains(model: Model) -> None:
    """In the steady state, the doubt of a slope comes from the parts that explain the target.

    The relation takes a lag for curvature, and so doubts its slopes far beyond their likely size.
    That counts only by the odds that it explains the target.
    """
    scratch, stacks, fit = model.scratch, model.dynamics.stacks, model.scratch.fit
    joint, variances, terms = scratch.joint, scratch.additions.variances, fit.terms[0]
    share = 1 - stacks.steady_weights[BY_RELATION]
    alone = stacks.steady_products[BY_RELATION, BY_RELATION]
    loss = max(loss_of(stacks.steady_weights, stacks.steady_products), 0.0)
    for a in range(1, terms):
        likely = fit.result[0].target_variance / spread_of_term(fit, a) ** 2
        if loss < alone:
            limit_doubt(joint.cov, joint.unknown, a, terms, likely * (loss / (alone - loss)))
        if a < len(variances):  # No part knows a slope beyond the data.
            unseen = min(fit.result[0].outside, 1.0) if fit.spreads[a] or fit.is_idle[a] else 1.0
            variances[a] += share * unseen * likely + scratch.additions.feedback[a]
    for k, c in enumerate(scratch.terms.chosen):
        variances[c] += 2 * share * model.dynamics.linear.gain_variances[k]


@merged
def describe_query(model: Model, forecast: Records) -> None:
    scratch, joint, additions = model.scratch, model.scratch.joint, model.scratch.additions
    fit, members, is_steady = scratch.fit, scratch.terms.members, scratch.moment[0].is_steady != 0
    terms, weights = fit.terms[0], model.dynamics.stacks.steady_weights
    describe_relation(model.tree.metric, model.relation, fit, joint)
    bend = variance_off_line(model) if is_steady else 0.0
    for member in range(len(members)):
        additions.members[member] = members[member]
    for c in range(min(terms, len(fit.query))):
        additions.slopes[c] = additions.variances[c] = 0.0
        step = NUDGE * fit.spreads[c]
        if step:
            slope = (nudged_correction(model, c, step) - scratch.panel.mix[0].correction) / step
            additions.slopes[c], additions.variances[c] = slope, (slope / 2) ** 2
            if is_steady and c:
                slope += joint.mean[c]
                doubt = disagreement(weights, additions.members, members, step, slope)
                linear = (members[BY_RESPONSE] - additions.members[BY_RESPONSE]) / step
                room = bend / fit.spreads[c] ** 2
                dropped = doubt / (doubt + room + 1e-300)
                additions.slopes[c] += dropped * (linear - slope)
                additions.variances[c] = (1 - dropped) * doubt
    if is_steady:
        doubt_gains(model)
    put_together(joint.mean, joint.cov, joint.unknown, terms, additions, is_steady, forecast)

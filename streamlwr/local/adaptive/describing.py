"""The posterior of the local polynomial, for the query that a regime has just answered."""

import math

from ...kdtree.moments import dot
from ...numeric.jit import Records, compiled, merged
from .answering import consult_history, set_experts
from .dynamics.terms import BY_RELATION
from .posterior.slopes import NUDGE, disagreement, put_together
from .relation.slopes import describe_relation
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
def describe_query(model: Model, forecast: Records) -> None:
    scratch, joint, additions = model.scratch, model.scratch.joint, model.scratch.additions
    fit, members, is_steady = scratch.fit, scratch.terms.members, scratch.moment[0].is_steady != 0
    terms, weights = fit.terms[0], model.dynamics.stacks.steady_weights
    describe_relation(model.tree.metric, model.relation, fit, joint)
    for member in range(len(members)):
        additions.members[member] = members[member]
    for c in range(min(terms, len(fit.query))):
        additions.slopes[c] = additions.variances[c] = 0.0
        step = NUDGE * fit.spreads[c]
        if step:
            slope = (nudged_correction(model, c, step) - scratch.panel.mix[0].correction) / step
            additions.slopes[c], additions.variances[c] = slope, (slope / 2) ** 2
            if is_steady:
                slope += joint.mean[c]
                additions.variances[c] = disagreement(
                    weights, additions.members, members, step, slope
                )
    for k, c in enumerate(scratch.terms.inputs):
        if is_steady:
            share = 1 - weights[BY_RELATION]
            additions.variances[c] += 2 * share * model.dynamics.linear.gain_variances[k]
    put_together(joint.mean, joint.cov, joint.unknown, terms, additions, is_steady, forecast)

"""The posterior of the relation's local polynomial, from the members that answered a query."""

import math

from ....kdtree.moments import dot, squared_radius
from ....numeric.jit import Floats, compiled, merged
from ....numeric.linalg import backward, forward
from .extrapolation import UNSEEN_BEND, spread_of_constant
from .joint import Joint, describe_remainder
from .network import consult
from .order import error_correlation, input_correlation
from .remainder import FEWEST_ROWS, evenness_weight
from .scales import FIRST_LOCAL, SCALES, fitted_terms
from .state import Relation, Workspace
from .tuning import MEMBERS, REMAINDER
from .weighing import SPREAD_SHARE

NETWORK_STEP = 1e-5  # In spreads
IDLE_T2, IDLE_ROWS = 4.0, 2048.0  # How large an idle input's slope may be, and over how many rows
MISFIT = 1.3  # A wide fit misfits once its residual variance is this multiple of the noise's.
SIGNIFICANT = 3.0  # A change is noise up to this multiple of its variance.
BENDING = 6.0  # It is 5 for a parabola over evenly spread rows, and more for other shapes.


@compiled
def spread_of_term(work: Workspace, term: int) -> float:
    columns, pairs, spread = len(work.spreads), work.fits.moments.pairs, 1.0
    for side in range(1 + (term >= columns)):
        c = pairs[term - columns, side] if term >= columns else term
        own = math.sqrt(work.variance[c]) if work.is_idle[c] else work.spreads[c]
        spread *= own or spread_of_constant(work.query[c])
    return spread


@compiled
def add_scale(work: Workspace, scale: int, variance: float, curved: float, joint: Joint) -> None:
    """Add `variance` times a scale's (S + P)⁻¹ and, for scale 0, what its prior leaves open.

    The stack is tuned for the value, and the other coefficients are noisier. So of the scale's
    change to the coarser fit, keep what stands out from its noise, or what a Kalman filter would.
    """
    fits, terms, columns = work.fits, work.terms[0], len(work.spreads)
    inverse, cov, offset = joint.work, joint.cov, fits.moments.mean[scale]
    fitted, column = fitted_terms(fits, scale, terms), fits.solved[0]
    for a in fitted[1:]:
        for j in range(len(fitted)):
            column[j] = fitted[j] == a
        forward(fits.factor[scale], column, 1, len(fitted))
        backward(fits.factor[scale], column, 1, len(fitted))
        for b in range(terms):
            inverse[a, b] = 0.0
        for j in range(len(fitted)):
            inverse[a, fitted[j]] = column[j]
    matters = joint.inflation
    cov[0, 0] += variance * fits.leverage[scale]
    for i in range(1, len(fitted)):
        a = fitted[i]
        change = fits.coefficients[scale, a] - joint.shrunk[a]
        is_curve = a >= columns and fits.moments.weight[FIRST_LOCAL - 1] > 0
        noise = fits.noise[scale] * inverse[a, a] * (scale >= FIRST_LOCAL or is_curve)
        kept = max(1 - SIGNIFICANT * noise / (change * change + 1e-300), 0.0)
        gain = max(kept, joint.bias[a] / (joint.bias[a] + noise + 1e-300)) if scale else 1.0
        joint.shrunk[a] += gain * change
        joint.bias[a] *= 1 - gain
        if is_curve:  # Its doubt goes from scale to scale. The next change may be half of this one.
            joint.bias[a] += kept * noise + (gain * change / 2) ** 2 if scale else noise
            kept = 0.0
        is_varying = a >= columns or work.spreads[a] > 0
        matters[a] = math.sqrt(kept) * is_varying
        cov[a, 0] -= variance * dot(inverse[a], offset, terms) * matters[a]
        for b in fitted[1 : i + 1]:
            cov[a, b] += (
                (variance + curved * (b >= columns)) * inverse[a, b] * matters[a] * matters[b]
            )
    joint.shrunk[0] = fits.coefficients[scale, 0]
    for c in fitted[1 : 0 if scale else terms]:
        own = fits.precision[0, c] - work.beliefs.precision[c]
        left_open = own * work.spreads[0] / spread_of_term(work, c)  # Its square may overflow.
        for a in range(1, terms):
            for b in range(1, a + 1):
                cov[a, b] += (left_open * inverse[c, a]) * (left_open * inverse[c, b])


@compiled
def curvature(work: Workspace, metric: Floats) -> float:
    """The variance of a slope's change over a unit of distance, from what the wide fits miss.

    A line through rows of squared radius R misses a variance of that times R² / BENDING.
    """
    fits, largest = work.fits, 0.0
    noise = MISFIT * work.result[0].noise
    for scale in range(FIRST_LOCAL - 1, -1, -1):
        rows = fits.moments.weight[scale]
        if rows > 0:
            radius = max(squared_radius(fits.moments, scale, metric), 1e-12)
            largest = max(largest, BENDING * (fits.noise[scale] - noise) / radius / radius)
            noise = min(noise, fits.noise[scale] * (1 + SIGNIFICANT / math.sqrt(rows)))
    return largest


@compiled
def add_network(relation: Relation, work: Workspace, joint: Joint) -> None:
    """Mix in its slopes. It has no posterior, so its gap from the others' stands for its doubt."""
    result, offsets = work.result[0], work.fits.moments.mean[0]
    for c in range(1, len(work.spreads)):
        if work.spreads[c]:
            before, step = offsets[c], NETWORK_STEP * work.spreads[c]
            offsets[c] -= step
            rise = consult(relation.smooth, offsets, work.spreads, work.smooth) - result.network
            offsets[c], lead = before, rise / step - joint.mean[c]
            joint.mean[c] += result.network_weight * lead
            joint.cov[c, c] += SPREAD_SHARE * result.network_weight * lead**2


@merged
def describe_relation(metric: Floats, relation: Relation, work: Workspace, joint: Joint) -> None:
    """Stack the members' coefficients and covariances."""
    terms, fits, weights, base = work.terms[0], work.fits, work.weights, work.result[0]
    if base.has_remainder:
        describe_remainder(work.process, fits, work.spreads[0], terms, joint)
    mean, cov, result = joint.mean, joint.cov, work.process.result[0]
    columns, own = len(work.spreads), weights[REMAINDER]
    support, fitted, bending = own * result.rows, 0, curvature(work, metric)
    errors = error_correlation(relation.order)
    bending *= 1 - errors  # Errors that persist pass for misfit too.
    for a in range(terms):
        mean[a] = own * joint.remainder[a] if a < columns and own else 0.0
        joint.shrunk[a] = joint.bias[a] = 0.0
        for b in range(a + 1):
            cov[a, b] = own * base.inflation * cov[a, b] if own else 0.0
    for scale in range(SCALES):
        fitted = scale if fits.moments.weight[scale] > 0 else fitted
        support += weights[scale] * fits.moments.weight[fitted]
        # The remainder rests on the finest wide fit, once that is trusted. Its own curvature is
        # too rough to be of use, so it takes that of the widest local fit.
        share = weights[scale]
        for finer in range(FIRST_LOCAL, MEMBERS if scale == FIRST_LOCAL - 1 else 0):
            share += weights[finer] * (finer != REMAINDER or not result.bases)
        curved = own * (scale >= FIRST_LOCAL - 1 and scale <= FIRST_LOCAL and terms > columns)
        if share + curved > 0 or scale in (0, FIRST_LOCAL) or (terms > columns and fitted == scale):
            noise = fits.noise[fitted] if scale < FIRST_LOCAL else base.noise
            add_scale(work, fitted, share * noise, curved * fits.noise[fitted], joint)
        for c in range(1, min(terms, columns) if scale < FIRST_LOCAL else 0):
            joint.bias[c] = bending * fits.radius[fitted] * metric[c]
        for a in range(terms):
            weight = weights[scale] + curved * (a >= columns and scale == FIRST_LOCAL)
            mean[a] += weight * joint.shrunk[a]
            cov[a, a] += weight * joint.bias[a]
            joint.members[scale, a] = joint.shrunk[a]
    for a in range(terms):
        joint.members[REMAINDER, a] = (
            joint.remainder[a] if a < columns else joint.members[FIRST_LOCAL, a]
        )
    joint.support[0] = support * base.closeness * base.nearness

    doubt = relation.remainder.summary[0].noise_doubt
    doubt += (
        evenness_weight(relation.remainder, result.rows)
        * 2
        / max(result.rows, FEWEST_ROWS * (not own), 1)
    )
    joint.noise[0], joint.noise[1] = base.noise, doubt

    for a in range(terms):
        # Errors that persist average out more slowly, along an input that persists too. Half of
        # that, on a log scale, the remainder's passing errors have allowed for already.
        inputs = input_correlation(relation.order, work.variance, a) if 0 < a < columns else 0.0
        joint.inflation[a] = ((1 + errors * inputs) / (1 - errors * inputs)) ** 0.25
        for b in range(a + 1):
            cov[a, b] *= joint.inflation[a] * joint.inflation[b]
    for member in range(SCALES + 1):
        other = joint.members[member]
        for a in range(terms):
            for b in range(a + 1):
                cov[a, b] += (
                    SPREAD_SHARE * weights[member] * (other[a] - mean[a]) * (other[b] - mean[b])
                )
    if base.network_weight and terms > 1:
        add_network(relation, work, joint)
    for c in range(1, min(terms, len(work.row))):
        if work.query[c] != work.row[c]:  # The fit has levelled off.
            cov[c, c] += mean[c] ** 2
            mean[c] = 0.0
    rows = fits.moments.weight[0] + 1
    unseen = UNSEEN_BEND * (1 - base.closeness) ** 2 + min(base.outside, 1.0)
    for a in range(1, terms):
        share = unseen + (a < columns and not work.spreads[a])
        if a < columns and work.is_idle[a] and work.variance[a]:  # Its slope did not stand out.
            share = unseen + IDLE_T2 * base.noise / base.target_variance / min(rows, IDLE_ROWS)
        joint.unknown[a] = (share * base.target_variance + base.bend) / spread_of_term(work, a) ** 2

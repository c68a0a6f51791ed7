"""The posterior of the local polynomial, put together from the parts that answered a query."""

import math

from ...kdtree.moments import dot, squared_radius
from ...numeric.jit import Floats, Records, compiled, merged
from ...numeric.linalg import backward, factorise, forward
from ...numeric.scalars import clip
from .horizons import BY_RELATION, EXPERTS, FREE_MEMBERS
from .relation import CONSTANT_SPREAD, SPREAD_SHARE, UNSEEN_BEND, error_correlation
from .remainder import evenness_weight
from .scales import FIRST_LOCAL, SCALES, fitted_terms
from .state import Scratch, State
from .tuning import MEMBERS, REMAINDER

MISFIT = 1.3  # A wide fit misfits once its residual variance is this multiple of the noise's.
SIGNIFICANT = 3.0  # A change is noise up to this multiple of its variance.
BENDING = 6.0  # It is 5 for a parabola over evenly spread rows, and more for other shapes.
NUDGE = 1e-5  # In spreads


@compiled
def spread_of_term(state: State, scratch: Scratch, term: int) -> float:
    columns, pairs, spread = len(scratch.spreads), scratch.fits.moments.pairs, 1.0
    for side in range(1 + (term >= columns)):
        c = pairs[term - columns, side] if term >= columns else term
        spread *= scratch.spreads[c] or CONSTANT_SPREAD * (abs(state.guard.low[c]) or 1.0)
    return spread


@compiled
def add_scale(
    state: State, scratch: Scratch, scale: int, variance: float, curved: float, terms: int
) -> None:
    """Add `variance` times a scale's (S + P)⁻¹ and, for scale 0, what its prior leaves open.

    The stack is tuned for the value, and the other coefficients are noisier. So of the scale's
    change to the coarser fit, keep what stands out from its noise, or what a Kalman filter would.
    """
    fits, joint, columns = scratch.fits, scratch.joint, len(scratch.spreads)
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
        is_varying = a >= columns or scratch.spreads[a] > 0
        matters[a] = math.sqrt(kept) * is_varying
        cov[a, 0] -= variance * dot(inverse[a], offset, terms) * matters[a]
        for b in fitted[1 : i + 1]:
            cov[a, b] += (
                (variance + curved * (b >= columns)) * inverse[a, b] * matters[a] * matters[b]
            )
    joint.shrunk[0] = fits.coefficients[scale, 0]
    for c in range(1, 0 if scale else terms):
        own = fits.precision[0, c] - scratch.beliefs.precision[c]
        unsettled = (own * scratch.spreads[0] / spread_of_term(state, scratch, c)) ** 2
        for a in range(1, terms):
            for b in range(1, a + 1):
                cov[a, b] += unsettled * inverse[c, a] * inverse[c, b]


@compiled
def curvature(scratch: Scratch, metric: Floats) -> float:
    """The variance of a slope's change over a unit of distance, from what the wide fits miss.

    A line through rows of squared radius R misses a variance of that times R² / BENDING.
    """
    fits, largest = scratch.fits, 0.0
    noise = MISFIT * scratch.process.result[0].noise
    for scale in range(FIRST_LOCAL - 1, -1, -1):
        rows = fits.moments.weight[scale]
        if rows > 0:
            radius = squared_radius(fits.moments, scale, metric)
            largest = max(largest, BENDING * (fits.noise[scale] - noise) / radius / radius)
            noise = min(noise, fits.noise[scale] * (1 + SIGNIFICANT / math.sqrt(rows)))
    return largest


@merged
def describe_relation(metric: Floats, state: State, scratch: Scratch, terms: int) -> None:
    """Stack the members' coefficients and covariances. `cov` holds the remainder's on entry."""
    joint, fits, weights, base = scratch.joint, scratch.fits, scratch.weights, scratch.base[0]
    mean, cov, result = joint.mean, joint.cov, scratch.process.result[0]
    columns, own = len(scratch.spreads), weights[REMAINDER]
    support, fitted, bending = own * result.rows, 0, curvature(scratch, metric)
    errors = error_correlation(state)
    bending *= 1 - errors  # Errors that persist pass for misfit too.
    for a in range(terms):
        mean[a] = own * joint.remainder[a] if a < columns else 0.0
        joint.shrunk[a] = joint.bias[a] = 0.0
        for b in range(a + 1):
            cov[a, b] *= own * base.doubt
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
            noise = fits.noise[fitted] if scale < FIRST_LOCAL else result.noise
            add_scale(state, scratch, fitted, share * noise, curved * fits.noise[fitted], terms)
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

    doubt = state.remainder.summary[0].noise_doubt
    doubt += evenness_weight(state.remainder, result.rows) * 2 / max(result.rows, 1)
    joint.noise[0], joint.noise[1] = result.noise, doubt

    for a in range(terms):
        # Errors that persist average out more slowly, along an input that persists too. Half of
        # that, on a log scale, the remainder's passing errors have allowed for already.
        inputs = 0.0
        if 0 < a < len(scratch.spreads) and scratch.spreads[a]:
            inputs = clip(1 - state.running.changes[a] / (2 * scratch.variance[a]), 0.0, 1.0)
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
    for c in range(1, min(terms, len(scratch.row))):
        if scratch.query[c] != scratch.row[c]:  # The fit has levelled off.
            cov[c, c] += mean[c] ** 2
            mean[c] = 0.0
    for member in range(FREE_MEMBERS):
        joint.saved[3 + member] = scratch.panel.free[member]


@compiled
def nudge(scratch: Scratch, c: int, sign: float) -> None:
    """Move the query a little along a feature, and the relation with it; or (-1) put it back.

    Column 0 moves the relation alone.
    """
    saved, step = scratch.joint.saved, NUDGE * scratch.spreads[c]
    if sign > 0:
        saved[0], saved[1], saved[2] = scratch.base[0].value, scratch.query[c], scratch.asked[c]
    step *= sign > 0
    scratch.query[c], scratch.asked[c] = saved[1] + step, saved[2] + step
    scratch.query[0] = scratch.base[0].value = saved[0] + step * (
        scratch.joint.mean[c] if c else 1.0
    )


@compiled
def note_change(state: State, scratch: Scratch, c: int) -> None:
    """Note what the experts, just set for a nudged query, add to the slope and to its variance."""
    joint, panel, step = scratch.joint, scratch.panel, NUDGE * scratch.spreads[c]
    change = dot(panel.weights, panel.experts, EXPERTS) - panel.mix[0].correction
    joint.nudged[c] = change / step if step else 0.0
    slope, weights = joint.mean[c] + joint.nudged[c], state.horizons.steady_weights
    joint.inflation[c] = 0.0 if scratch.moment[0].steady else (joint.nudged[c] / 2) ** 2
    for member in range(FREE_MEMBERS if scratch.moment[0].steady and step else 0):
        own = (panel.free[member] - joint.saved[3 + member]) / step
        joint.inflation[c] += weights[member] * (own - slope) ** 2


@compiled
def finish_joint(state: State, scratch: Scratch, terms: int, forecast: Records) -> None:
    """Add the experts' part, give the value its forecast's scale, and factorise."""
    joint, columns = scratch.joint, min(terms, len(scratch.row))
    mean, cov, factor = joint.mean, joint.cov, 1 + joint.nudged[0]
    for a in range(terms):
        mean[a] = mean[a] + joint.nudged[a] if a < columns else factor * mean[a]
        for b in range(a + 1):
            cov[a, b] *= factor * factor if scratch.moment[0].steady else max(factor * factor, 1.0)
        if a:
            unknown = UNSEEN_BEND * (1 - scratch.base[0].closeness) ** 2 + min(
                scratch.base[0].beyond, 1.0
            )
            unknown += a < columns and not scratch.spreads[a]
            unknown += scratch.base[0].bend / scratch.spreads[0] ** 2
            cov[a, a] += unknown * (scratch.spreads[0] / spread_of_term(state, scratch, a)) ** 2
    for c in range(1, columns):
        cov[c, c] += joint.inflation[c]
    if scratch.moment[0].steady:
        share = 1 - state.horizons.steady_weights[BY_RELATION]
        for k, c in enumerate(scratch.workshop.inputs):
            if c < columns:
                cov[c, c] += 2 * share * state.dynamics.linear.gain_variances[k]
    ratio = forecast.mean_scale / math.sqrt(max(cov[0, 0], 1e-300))
    for a in range(1, terms):
        cov[a, 0] *= min(ratio, 1.0)
    mean[0], cov[0, 0] = forecast.mu, forecast.mean_scale**2
    factorise(cov, 0, terms)
    for a in range(terms):
        cov[a, a] = 1 / cov[a, a] if cov[a, a] else 0.0
        for b in range(a + 1, terms):
            cov[a, b] = 0.0

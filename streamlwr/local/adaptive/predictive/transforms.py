"""From a regime's own forecast to the user's: off a log scale, and beside a rival regime."""

import math

from ....bayes.predictive import KNOTS
from ....numeric.jit import Records, compiled
from ....numeric.scalars import clip

NODES, FARTHEST = 48, 6.0  # Of the midpoint rule over a normal


@compiled
def exponentiate(out: Records) -> None:
    """Make the mean and the scales of a FORECAST of the log those of the target."""
    total = mass = 0.0
    for node in range(NODES):
        u, k = FARTHEST * ((2 * node + 1) / NODES - 1), 0
        while k < len(KNOTS) - 2 and u > KNOTS[k + 1]:
            k += 1
        along = (u - KNOTS[k]) / (KNOTS[k + 1] - KNOTS[k])
        height = out.knots[k] + along * (out.knots[k + 1] - out.knots[k])
        log_density = -u * u / 2
        total += math.exp(log_density + clip(out.location + out.scale * height, out.low, out.high))
        mass += math.exp(log_density)
    out.mu = out.mean = total / mass
    out.log_scale, out.scale, out.mean_scale = (
        out.scale,
        out.mu * out.scale,
        out.mu * out.mean_scale,
    )


@compiled
def keep_as_rival(out: Records) -> None:
    """Keep a FORECAST as a normal, so that the likelier regime's can take its place."""
    out.rival, out.rival_scale = out.mu, out.scale
    out.rival_low = 0.0 if out.log_scale else min(out.low, out.mu)


@compiled
def mix_in_rival(share: float, occasions: float, out: Records) -> None:
    """Its `share` is known from so many `occasions`."""
    moved = share * (out.rival - out.mu)
    out.share, out.mu, out.mean = share, out.mu + moved, out.mean + moved
    out.mean_scale = math.hypot(out.mean_scale, moved / math.sqrt(max(occasions, 1.0)))

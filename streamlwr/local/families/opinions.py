"""What the GLM and the local model each think of a row: the link, and its variance."""

import math

import numpy as np

from ...bayes.predictive import KNOTS
from ...kdtree.moments import dot
from ...numeric.jit import Floats, Records, compiled
from ...numeric.scalars import clip
from .glm import GLM, WIDEST_LINK
from .kinds import BINARY, COUNT, LIFTED_ZERO
from .quantiles import tame
from .terms import set_terms, unseen

MOST_DOUBT = 25.0  # Of the link's variance
LEAST_COUNT_SD = 0.15  # So that the neighbours of a count that has been constant are possible
OPINIONS = np.dtype(
    [
        *((name, "f8") for name in ("glm", "glm_doubt", "local", "local_doubt")),
        ("quantiles", "f8", len(KNOTS)),  # The local model's, of the target's log
        ("tried", "f8", len(KNOTS)),  # Room for those of a blend
    ]
)


@compiled
def read_glm(glm: GLM, row: Floats, terms: Floats, opinions: Records) -> None:
    factors, summary, n, doubt = glm.terms.factors, glm.summary[0], len(terms), 0.0
    set_terms(factors, glm.terms.pairs, row, 0.0, terms)
    for k in range(n):
        doubt += terms[k] * dot(glm.covariance[k * n :], terms, n)
        if 0 < k < len(factors):
            doubt += (glm.coefficients[k] * unseen(factors[k], row)) ** 2
    link = summary.centre + clip(dot(glm.coefficients, terms, n), -WIDEST_LINK, WIDEST_LINK)
    opinions.glm, opinions.glm_doubt = min(link, summary.top), clip(doubt, 1e-12, MOST_DOUBT)


@compiled
def soft_log(mean: float, sd: float) -> float:
    """The log of a mean that is known to be above 0, whatever its estimate."""
    root = math.hypot(mean, 2 * sd)
    return math.log((mean + root) / 2 if mean > 0 else 2 * sd * sd / (root - mean) + 1e-300)


@compiled
def read_local(kind: int, forecast: Records, labels: int, opinions: Records) -> None:
    """From the local model's FORECAST. Without labels, it agrees with the GLM."""
    mean, sd = forecast.mean, forecast.mean_scale
    location, scale = forecast.location, forecast.log_scale
    if not scale:  # A far regime, which is not on a log scale
        location, scale = soft_log(mean, sd), forecast.scale / math.hypot(mean, 2 * forecast.scale)
    unseen = math.hypot(sd, 0.5 / (labels + 1))  # A constant may yet change.
    if not labels:
        link = location = opinions.glm
        sd = scale = math.sqrt(opinions.glm_doubt)
    elif kind == BINARY:
        link = soft_log(mean, unseen) - soft_log(1 - mean, unseen)
        sd = unseen / math.hypot(mean, 2 * unseen) + unseen / math.hypot(1 - mean, 2 * unseen)
    elif kind == COUNT:  # The lift is taken off in step with the chance of a zero.
        link = soft_log(mean - LIFTED_ZERO, min(unseen, LIFTED_ZERO))
        link += math.log1p(LIFTED_ZERO / (math.exp(link) + 1 - LIFTED_ZERO))
        sd = unseen / math.hypot(mean - LIFTED_ZERO, 2 * unseen)
        link -= sd * sd / 2  # Doubt alone raises a mean on a log scale.
    else:
        link, sd = location, sd / math.hypot(mean, 2 * sd)
    opinions.local, opinions.local_doubt = link, min(MOST_DOUBT, sd * sd)
    scale = min(scale, math.sqrt(MOST_DOUBT))
    least = (kind == COUNT) * LEAST_COUNT_SD / (math.exp(location) + 1)
    for k in range(len(KNOTS)):
        opinions.quantiles[k] = location + scale * forecast.knots[k] + least * KNOTS[k]
    tame(opinions.quantiles)

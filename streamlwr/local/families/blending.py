"""A family's forecast, from two opinions on the link's scale: the local model's and the GLM's.

    link = centre + level + sharpness · ((1 - blend) · GLM + blend · local - centre)

    binary     Bernoulli, drawn towards 1/2 by the link's variance (MacKay, 1992)
    positive   the log has quantiles between the GLM's errors' and the local model's
    count      negative binomial, of variance μ + dispersion · μ² and the link's own;
               or, where that fits worse, the local model's forecast rounded to whole numbers

Each *setting* has a grid of values, and is the mean of a posterior over them. That follows the
likelihood of labels before they are learned, with the other settings held, and always leaves a
little to every value, so that it can follow a change (Herbster and Warmuth, 1998).
"""

import math
from typing import NamedTuple

import numpy as np

from ...bayes.predictive import KNOTS
from ...numeric.jit import Floats, Records, compiled
from ...numeric.scalars import clip
from .kinds import BINARY, COUNT, POSITIVE
from .quantiles import LARGEST_LOG, chance_of_count, mean_above, mean_of_count, straighten, tame

# SPREAD is the log of a count's dispersion, or a factor on the GLM's noise. SHAPE is the power
# by which the dispersion falls with the mean, or the local model's share in those quantiles.
BLEND, SHARPNESS, LEVEL, SPREAD, SHAPE = range(5)
_LINK = np.linspace(0, 1, 6), (0.8, 1.0, 1.2, 1.5), (-0.4, -0.15, 0.0, 0.15, 0.4)
GRIDS = {
    COUNT: (*_LINK, np.arange(-11, 4.1, 0.5), (0.0, 0.5, 1.0)),
    BINARY: _LINK,
    POSITIVE: (*_LINK, np.linspace(0.1, 1.9, 19), np.linspace(0, 1, 4)),
}
LEAST_SWITCHING = 1e-7  # The chance in a row that a setting changes. At first it is 1 / rows².
MOST_EVIDENCE = 5.0  # In nats, from one label
# Of a count's rounded forecast over the negative binomial, in nats: the most that one label adds to
# its lead, the share of that which fades with each label, and the lead at which it takes over
MOST_LEAD, FADING, WINNING_LEAD = 15.0, 0.001, 30.0
CELL = np.dtype([("setting", "i8"), ("value", "f8"), ("belief", "f8"), ("score", "f8")])


class Settings(NamedTuple):
    values: Floats  # [setting]
    cells: Records
    lead: Floats  # [1]


def new_settings(kind: int) -> Settings:
    grids = list(enumerate(GRIDS[kind]))
    cells = [(k, value, 1 / len(grid), 0.0) for k, grid in grids for value in grid]
    values = np.array([0.5, 1.0, 0.0, float(kind == POSITIVE), 0.5])
    return Settings(values, np.array(cells, CELL), np.zeros(1))


@compiled
def blended(opinions: Records, summary: Records, values: Floats) -> tuple[float, float]:
    """The link, and its variance."""
    blend, sharpness = values[BLEND], values[SHARPNESS]
    link = opinions.glm + blend * (opinions.local - opinions.glm)
    doubt = opinions.glm_doubt + blend * (opinions.local_doubt - opinions.glm_doubt)
    link = summary.centre + values[LEVEL] + sharpness * (link - summary.centre)
    return clip(link, -LARGEST_LOG, summary.top), sharpness**2 * doubt


@compiled
def dispersion_at(link: float, doubt: float, summary: Records, values: Floats) -> float:
    own = math.exp(values[SPREAD] + values[SHAPE] * (summary.centre - link))
    return own + (1 + own) * doubt


@compiled
def log_odds(link: float, doubt: float) -> float:
    return clip(link / math.sqrt(1 + math.pi * doubt / 8), -30.0, 30.0)


@compiled
def set_quantiles(opinions: Records, summary: Records, values: Floats, out: Floats) -> None:
    """Of a positive target's log."""
    link, doubt = blended(opinions, summary, values)
    scale = math.sqrt((values[SPREAD] * summary.noise) ** 2 + doubt)
    for k in range(len(KNOTS)):
        own = summary.knots[k] * scale
        out[k] = link + own + values[SHAPE] * (opinions.quantiles[k] - opinions.local - own)
    tame(out)


@compiled
def score(kind: int, y: float, opinions: Records, summary: Records, values: Floats) -> float:
    """The log likelihood; for a positive target, but for what depends only on y."""
    if kind == POSITIVE:
        set_quantiles(opinions, summary, values, opinions.tried)
        u, slope = straighten(opinions.tried, math.log(y))
        return -0.5 * u * u - math.log(slope)
    link, doubt = blended(opinions, summary, values)
    if kind == BINARY:
        return -math.log1p(math.exp(log_odds(link, doubt) * (1 - 2 * y)))
    size = 1 / dispersion_at(link, doubt, summary, values)
    odds = math.exp(link) / size
    ways = math.lgamma(y + size) - math.lgamma(size) - math.lgamma(y + 1) if y else 0.0
    return ways - y * math.log1p(1 / odds) - size * math.log1p(odds)


@compiled
def error_of(kind: int, y: float, opinions: Records, summary: Records, values: Floats) -> float:
    """Roughly, and in a unit that no one label can swamp."""
    link = blended(opinions, summary, values)[0]
    if kind == BINARY:
        return y - 1 / (1 + math.exp(-link))
    mean = math.exp(link)
    return (y - mean) / (y + mean + (kind == COUNT))


@compiled
def follow(
    kind: int,
    y: float,
    weight: float,
    labels: int,
    opinions: Records,
    summary: Records,
    settings: Settings,
) -> None:
    """Update each setting in turn, for a label with this weight."""
    cells, values, start = settings.cells, settings.values, 0
    switching = max(1 / (labels + 2) ** 2, LEAST_SWITCHING)
    if kind == COUNT:
        rounded = math.log(chance_of_count(opinions.quantiles, y) + 1e-300)
        gain = weight * (rounded - score(kind, y, opinions, summary, values))
        settings.lead[0] += clip(gain, -MOST_LEAD, MOST_LEAD) - FADING * settings.lead[0]
    while start < len(cells):
        setting, stop, best, total = cells[start].setting, start, -math.inf, 0.0
        while stop < len(cells) and cells[stop].setting == setting:
            values[setting] = cells[stop].value
            cells[stop].score = weight * score(kind, y, opinions, summary, values)
            best, stop = max(best, cells[stop].score), stop + 1
        for cell in cells[start:stop]:
            cell.belief *= math.exp(max(-MOST_EVIDENCE, cell.score - best))
            total += cell.belief
        values[setting] = 0.0
        for cell in cells[start:stop]:
            cell.belief = (1 - switching) * cell.belief / total + switching / (stop - start)
            values[setting] += cell.belief * cell.value
        start = stop


@compiled
def write_forecast(
    kind: int, opinions: Records, summary: Records, settings: Settings, out: Records
) -> None:
    """Over the local model's FORECAST. With a `log_scale` of 1, its knots are the log's quantiles.

    Otherwise it is of a negative binomial or a Bernoulli, whose sd is its `scale`.
    """
    values = settings.values
    link, doubt = blended(opinions, summary, values)
    out.share = out.log_scale = out.location = out.low = 0.0
    out.average = math.nan if kind == COUNT else out.average  # Its zeros were lifted.
    out.high = 1.0 if kind == BINARY else math.inf
    if kind == POSITIVE or settings.lead[0] > WINNING_LEAD:
        if kind == POSITIVE:
            set_quantiles(opinions, summary, values, out.knots)
            mean = mean_above(out.knots, -math.inf, summary.top)
        else:
            for k in range(len(KNOTS)):
                out.knots[k] = opinions.quantiles[k]
            mean, doubt = mean_of_count(out.knots, summary.top), opinions.local_doubt
        out.log_scale, slope = 1.0, mean
        out.scale = mean * (out.knots[-2] - out.knots[1]) / (KNOTS[-2] - KNOTS[1])
    elif kind == COUNT:
        mean = slope = math.exp(link)
        out.scale = math.sqrt(mean + mean * mean * dispersion_at(link, doubt, summary, values))
    else:
        mean = 1 / (1 + math.exp(-log_odds(link, doubt)))
        variance = mean * (1 - mean)
        slope = variance / math.sqrt(1 + variance * doubt)  # Its sd is below the target's.
        out.scale = math.sqrt(variance)
    out.mu = out.mean = mean
    out.mean_scale = slope * math.sqrt(doubt)

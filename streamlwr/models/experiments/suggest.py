"""Choosing the next experiments, each by an optimistic bound on the mean response."""

import itertools
import math
import numbers
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...bayes.distributions import Seed
from ...inputs.schema import Features
from ...numeric.jit import Floats
from .campaign import Campaign, expected_cost
from .limits import shortfall
from .region import Region, is_among, rows_in
from .search import Cost, Effort, search
from .trials import Trials

if TYPE_CHECKING:
    from ..local import BayesianLWR

EFFORT = Effort(128, 48, (0.15, 0.05, 0.015))
START = 4  # Trials beyond one for each axis, before the model has a scale to be optimistic in
OPTIMISM = 2.0  # In posterior scales. It doubles as the search stalls, to leave a local optimum.
LOCAL_OPTIMISM = 1.5  # In a trust region. With less, a search settles in the first ripple.
RADII = 0.025, 0.2  # The least and the most that a trust region reaches
PROGRESS = 0.05  # A smaller gain than this share of the results' spread is none.
PATIENCE = 5  # In d dimensions, a search is half stalled after d² times this many trials in vain.
APART = 0.02  # A trial this near to a pending one, as a share of the region, adds little.
LENIENCE = 2.0  # If no trial keeps the limits, one may have this power of the best chance.
CROWDED = 2.0  # What a failure among the first trials is worth, in the units of `_crowding`

Attempt = tuple[Region, Cost, float]  # Where to search, by what cost, and that of a wasted trial


def suggest(
    model: "BayesianLWR",
    trials: Trials,
    region: Any,
    goal: str | float,
    seed: Seed,
    n: int | None,
    pending: Any,
    failed: Any,
    limits: Any,
) -> Any:
    if n is not None and (isinstance(n, bool) or not isinstance(n, numbers.Integral) or n < 1):
        raise ValueError(f"n must be a whole number from 1 up, not {n!r}")
    campaign = Campaign(model, trials, region, goal, limits, rows_in(failed, "failed"))
    pending, rng, wanted = rows_in(pending, "pending"), np.random.default_rng(seed), n or 1
    taken = campaign.region.points_of(pending, "pending")
    left = campaign.region.without(np.vstack([taken, campaign.failed])).candidates
    if left is not None and len(left) < wanted:
        raise ValueError(
            f"the region has {len(left)} trials that are neither pending nor failed, not {wanted}"
        )
    campaign.believe_the_rest()
    is_starting = campaign.model.n_learned < campaign.region.dimension + START
    chosen, worst_miss = list[Features](), 0.0
    for _ in range(wanted):
        for x in () if is_starting else chosen[-1:] or pending:
            campaign.stand_in_for(x)
        point, miss = _next_trial(campaign, taken, is_starting, rng)
        chosen.append(campaign.region.setting(point))
        taken, worst_miss = np.vstack([taken, point]), max(worst_miss, miss)
    if worst_miss > 1:
        warnings.warn(
            "too few trials are known to keep every limit, so one that is suggested may break one",
            stacklevel=3,
        )
    return chosen if n else chosen[0]


def _next_trial(
    campaign: Campaign, taken: Floats, is_starting: bool, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Its point; and the least shortfall that was found, if no trial keeps the limits."""
    barred = np.vstack([taken, campaign.failed])
    tried, region = np.vstack([barred, campaign.worked]), campaign.region
    untried = region.without(tried)
    if region.has_levels.all() and (untried.candidates is None or len(untried.candidates)):
        barred = tried
    region, missing = region.without(barred), partial(shortfall, campaign.limits)

    def allowing(cost: Cost, wasted: float, points: Floats) -> Floats:
        gaps = region.squared_distances(points, taken).min(axis=1, initial=np.inf)
        chances = np.maximum(campaign.chance_of_failure(points), np.exp(-gaps / APART**2))
        costs = expected_cost(cost(points), chances, wasted)
        return np.where(is_among(points, barred), np.inf, costs)

    # Exploring needs no exact place, and a closer search would only press against the edges.
    effort = EFFORT._replace(spreads=()) if campaign.explores else EFFORT
    attempts: Iterable[Attempt]
    if is_starting:
        attempts = [(region, partial(_crowding, region, tried), CROWDED)]
    elif campaign.explores:
        attempts = [(region, _information(campaign, rng), 0.0)]
    else:
        attempts = _optimistic_attempts(campaign, region, rng)
    for where, plain_cost, wasted in attempts:
        cost = partial(allowing, plain_cost, wasted)
        point, miss = search(where, cost, missing, effort, rng)
        if miss <= 1:
            return point, miss
    # The nearest miss alone would be tried again and again, and teach nothing.
    other, excess = search(where, cost, lambda x: missing(x) / (LENIENCE * miss), effort, rng)
    return other if excess <= 1 else point, miss


def _crowding(region: Region, tried: Floats, points: Floats) -> Floats:
    """How many trials share a point's strata, over what chance gives: least on a Latin design."""
    most = region.dimension + START
    strata = np.array(
        [len(a.levels) if a.is_text else min(len(a.levels) or most, most) for a in region.axes]
    )
    ours, theirs = (np.minimum(np.floor(p * strata), strata - 1) for p in (points, tried))
    shared = (ours[:, None] == theirs).sum(axis=1) * strata / max(len(tried), 1)
    return np.asarray(shared.mean(axis=1))


def _information(campaign: Campaign, rng: np.random.Generator) -> Cost:
    """Lowest where the mean is in doubt, and much of the region's doubt lies near."""
    region = campaign.region
    places = region.draw(EFFORT.anywhere, rng)
    variances = campaign.predict(places).mean_scale ** 2
    spacing = campaign.model.n_learned ** (-1 / region.dimension)

    def cost(points: Floats) -> Floats:
        nearby = np.exp(-region.squared_distances(points, places) / spacing**2) @ variances
        return np.asarray(-campaign.predict(points).mean_scale * nearby**0.25)

    return cost


def _optimistic_attempts(
    campaign: Campaign, region: Region, rng: np.random.Generator
) -> Iterator[Attempt]:
    """Perhaps a search near the best trials; and, unless it keeps the limits, one all over.

    In many dimensions the doubt is always greatest in some corner, so most trials keep to a trust
    region: the more so, the more dimensions there are and the fresher the best result is.
    """

    def bound(optimism: float, points: Floats) -> Floats:
        answers = campaign.predict(points)
        hope, family = optimism * answers.mean_scale, campaign.model.family
        if (family and campaign.sign > 0) or (family == "binary" and campaign.sign):
            # Its doubt grows with its distance from 0 or 1, which it cannot pass.
            room = answers.mean if campaign.sign > 0 else 1 - answers.mean
            hope = -room * np.expm1(-hope / room)
        return campaign.loss(answers.mean) - hope

    d, worst = region.dimension, campaign.losses.max(initial=-np.inf)
    idle = _trials_since_progress(campaign.losses)
    stalled = idle / (idle + PATIENCE * d**2)
    roaming = 1 - (1 - 0.5 ** (d - 1)) * (1 - stalled)
    is_local = region.candidates is None and rng.random() > roaming
    if is_local and (centre := _centre(campaign)) is not None:
        radius = math.exp(rng.uniform(*np.log(RADII)))
        yield region.around(centre, radius), partial(bound, LOCAL_OPTIMISM), worst
    # A target is met all along a contour, so less optimism finds it.
    optimism = OPTIMISM * (1 + stalled) if campaign.sign else OPTIMISM / 2
    yield region, partial(bound, optimism), worst


def _trials_since_progress(losses: Floats) -> int:
    if not len(losses):
        return 0
    return len(losses) - 1 - int(np.argmax(losses <= losses.min() + PROGRESS * losses.std()))


def _centre(campaign: Campaign) -> Floats | None:
    """The weighted mean of the best d / 2 trials that keep the limits, as in CMA-ES.

    Trials on either side of a valley average to a point on its floor.
    """
    region, d = campaign.region, campaign.region.dimension
    best = campaign.worked[np.argsort(campaign.losses)[: EFFORT.nearby]]
    points = region.snapped(np.nan_to_num(best, nan=0.5))
    ranked = points[np.argsort(campaign.loss(campaign.predict(points).mean))]
    safe = (point for point in ranked if shortfall(campaign.limits, region.setting(point)) <= 1)
    if not (elite := list(itertools.islice(safe, math.ceil(d / 2)))):
        return None
    weights = np.log((len(elite) + 0.5) / np.arange(1, len(elite) + 1))
    return np.asarray(np.average(elite, axis=0, weights=weights))

"""The best setting by present knowledge."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...inputs.schema import to_number
from ...numeric.jit import Floats
from .campaign import Campaign, expected_cost
from .limits import NoSafeSetting, shortfall
from .search import Effort, search
from .trials import Trials

if TYPE_CHECKING:
    from ..local import BayesianLWR

# No later trial corrects the answer, so the search is long, and it asks about every candidate.
EFFORT = Effort(512, 64, np.geomspace(0.3, 0.002, 16).tolist())


def advise(
    model: "BayesianLWR", trials: Trials, region: Any, goal: str | float, limits: Any, t: Any
) -> dict[Any, Any]:
    campaign, time = Campaign(model, trials, region, goal, limits, []), to_number(t, "t")
    if campaign.explores:
        raise ValueError('advice never explores: use suggest, or the goal "min", "max" or a value')
    if not all(getattr(m, "n_learned", True) for m in (model, *(k.model for k in campaign.limits))):
        raise ValueError("the model, or a limit's, has learned nothing to advise by: use suggest")
    campaign.leave_out_penalties()

    def cost(points: Floats) -> Floats:
        answers = campaign.predict(points, time)
        losses = campaign.loss(answers.mu)
        if not campaign.sign:  # Many settings may hit a target, so take the surest.
            losses = np.hypot(losses, answers.mean_scale)
        worst = campaign.losses.max(initial=-np.inf)
        return expected_cost(losses, campaign.chance_of_failure(points), worst)

    listed, missing = campaign.region.candidates, partial(shortfall, campaign.limits, t=t)
    effort = EFFORT if listed is None else EFFORT._replace(anywhere=len(listed))
    # A fixed seed gives the same advice for the same knowledge.
    best, miss = search(campaign.region, cost, missing, effort, np.random.default_rng(0))
    x = campaign.region.setting(best)
    if miss > 1:
        chances = [limit.chance(x, t) for limit in campaign.limits]
        pairs = (f"{c:.3g} for {k.probability:g} asked" for c, k in zip(chances, campaign.limits))
        nearest = f"The nearest miss is {x}, with a probability of {', and '.join(pairs)}"
        raise NoSafeSetting(f"no setting keeps every limit. {nearest}", x, chances)
    return x

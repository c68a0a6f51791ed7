"""Stacking (Breiman, 1996): the convex mix of predictions that has had the least squared error.

With C the running mean of the products of the members' errors, the weights minimise wᵀCw.
"""

from .jit import Floats, compiled, vectorised

MEMORY_SHARE = 8.0  # Errors are remembered for about 1 / 8 of the rows so far.
STACK_MEMORY_SHARE = 6.0  # The same, for a stack, which has more to estimate
EAGER_ROWS = 100  # Until then, every member trades on every row.


@compiled
def forgetting_rate(seen: float) -> float:
    return MEMORY_SHARE / (seen + 2 * MEMORY_SHARE)


@vectorised
def loss_of(weights: Floats, products: Floats) -> float:
    """wᵀCw."""
    loss = 0.0
    for a in range(len(weights)):
        for b in range(len(weights)):
            loss += weights[a] * weights[b] * products[a, b]
    return loss


@vectorised
def update_weights(
    weights: Floats,
    products: Floats,
    errors: Floats,
    seen: float,
    share: float,
    turn: int,
    default: int,
    doubt: float,
    caution: float,
) -> None:
    """Average in the products of `errors`, as `share` of a row, and take a coordinate step.

    One member trades with the others. It is chosen by `turn` and not by merit, so that rounding
    never decides a step. What the data cannot settle goes to the `default` member, as far as its
    `doubt` is below 1, and otherwise evenly to all. That prior is worth `caution` rows.
    """
    n, rate = len(weights), share * STACK_MEMORY_SHARE / (seen + 2 * STACK_MEMORY_SHARE)
    for a in range(n):
        for b in range(n):
            products[a, b] += rate * (errors[a] * errors[b] - products[a, b])
    caution *= rate / share * abs(loss_of(weights, products))
    for step in range(n if seen < EAGER_ROWS else 1):
        a = (turn + step) % n
        for b in range(n):
            caution_a, caution_b = (
                caution * (doubt if a == default else 1.0),
                caution * (doubt if b == default else 1.0),
            )
            apart = products[a, a] + products[b, b] - 2 * products[a, b]
            if b == a or weights[a] + weights[b] == 0.0 or apart + caution_a + caution_b <= 0.0:
                continue
            slope = caution_b * weights[b] - caution_a * weights[a]
            for k in range(n):
                slope += (products[b, k] - products[a, k]) * weights[k]
            moved = min(max(slope / (apart + caution_a + caution_b), -weights[a]), weights[b])
            weights[a] += moved
            weights[b] -= moved

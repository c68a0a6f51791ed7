"""The convex mix of several predictions that has had the least squared error."""

from ...numeric.jit import Floats, compiled

MEMORY_SHARE = 8.0  # Errors are remembered for about 1 / 8 of the rows so far.


@compiled
def forgetting_rate(seen: float) -> float:
    return min(MEMORY_SHARE / seen, max(0.02, 1 / (seen + 4)))


@compiled
def update_shares(
    shares: Floats, products: Floats, errors: Floats, rate: float, turn: int, default: int
) -> None:
    """Average in the products of `errors`, then trade shares between one member and the others.

    The member is chosen by `turn` and not by merit, so that rounding never decides a step.
    What the data cannot settle goes to the `default` member or, if that is -1, evenly to all.
    """
    n = len(shares)
    loss = 0.0
    for a in range(n):
        for b in range(n):
            products[a, b] += rate * (errors[a] * errors[b] - products[a, b])
            loss += shares[a] * shares[b] * products[a, b]
    caution = 3 * rate * abs(loss)
    a = turn % n
    for b in range(n):
        caution_a, caution_b = caution * (a != default), caution * (b != default)
        curvature = products[a, a] + products[b, b] - 2 * products[a, b] + caution_a + caution_b
        if b == a or curvature <= 0.0:
            continue
        slope = caution_b * shares[b] - caution_a * shares[a]
        for k in range(n):
            slope += (products[b, k] - products[a, k]) * shares[k]
        step = min(max(slope / curvature, -shares[a]), shares[b])
        shares[a] += step
        shares[b] -= step

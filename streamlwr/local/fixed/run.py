"""The textbook model's entry point, and its default prior."""

import math
from typing import NamedTuple

import numpy as np

from ...bayes.conjugate import forecast
from ...inputs.limits import LARGEST
from ...kdtree.capacity import EMPTY_TREE
from ...kdtree.insert import SPARE_SLOTS, has_room, insert
from ...kdtree.moments import Moments, new_moments, recentre
from ...kdtree.tree import NONE, Tree, fill_unknown, overall
from ...numeric.jit import Floats, Ints, Records, compiled, entry_point
from ...numeric.linalg import factorise, rotate_in
from ...numeric.pinning import Layout
from ..steps import EMPTY_SCALE, LEARN, NO_SOURCES, Model, expand, unpin_steps
from .doubted import add_doubted, present
from .walk import PART, TOTAL, Walk, accumulate, kth_distance, new_walk

WEAK, WEAK_SHAPE = 1e-3, 1.5  # The default prior is worth this many rows.
SMALLEST_UNIT = 1e-100  # The largest target over its square, a curvature, must not overflow.
OPTIONS = np.dtype(
    [
        ("kernel", "i8"),
        ("neighbors", "i8"),  # 0 for a fixed bandwidth
        ("tolerance", "f8"),
        ("scaled_prior", "i8"),  # Whether the prior is the default, made anew for each query
        ("shape", "f8"),  # With `rate` and `prior`, a `Conjugate`
        ("rate", "f8"),
    ]
)


class Scratch(NamedTuple):
    options: Records  # [1]
    row: Floats  # [column], with unknown values filled in
    prior: Floats  # The three roots have a column for each coefficient, then the target
    evidence: Floats
    root: Floats
    line: Floats
    walk: Walk


def new_scratch(columns: int, pairs: Ints, coefficients: int, neighbors: int) -> Scratch:
    n = coefficients + 1
    sums, spare = new_moments(2, columns, pairs), new_moments(SPARE_SLOTS, columns, pairs)
    return Scratch(
        options=np.zeros(1, OPTIONS),
        row=np.zeros(columns),
        prior=np.zeros((n, n)),
        evidence=np.zeros((n, n)),
        root=np.zeros((n, n)),
        line=np.zeros(n),
        walk=new_walk(sums, spare, neighbors),
    )


@compiled
def scale_prior(tree: Tree, whole: Moments, query: Floats, options: Records, prior: Floats) -> None:
    """The default prior: centred on the mean target, and as wide as the data in every unit."""
    mean, cov, last = whole.mean[PART], whole.cov[PART], len(prior) - 1
    arrivals = tree.header[0].arrivals
    for a in range(1, last):
        if a >= len(query):
            i, j = whole.pairs[a - len(query), 0], whole.pairs[a - len(query), 1]
            prior[a, a] = prior[i, i] * prior[j, j] / math.sqrt(WEAK)
        elif arrivals:  # A constant feature is measured by the query's departure from it.
            unit = math.sqrt(max(cov[a, a], 0.0)) or abs(query[a] - mean[a]) or abs(mean[a]) or 1.0
            prior[a, a] = math.sqrt(WEAK) * max(unit, SMALLEST_UNIT)
        else:
            prior[a, a] = math.sqrt(WEAK)
    centre = mean[0] if arrivals else 0.0
    prior[0, 0], prior[0, last] = math.sqrt(WEAK), math.sqrt(WEAK) * centre
    rows, variance = float(arrivals), max(cov[0, 0], 0.0)
    if tree.header[0].half_life < np.inf:  # Forgetting must bring the doubt back.
        rows = min(rows, whole.weight[PART])
        for root in tree.roots:
            if root != NONE:
                span = max(tree.high[root, 0] - centre, centre - tree.low[root, 0])
                variance = max(variance, (span / (2 + rows)) ** 2)
    variance = (variance or centre**2 or 1.0) if arrivals else EMPTY_SCALE**2
    options.shape = WEAK_SHAPE
    options.rate = max(WEAK_SHAPE * variance * (WEAK + 4 / (1 + rows) ** 2), 1e-300)


@compiled
def take_root(sums: Moments, query: Floats, evidence: Floats) -> None:
    """Turn the TOTAL into rows with the same sums: its mean, and a root of its covariance."""
    mean, cov, last = sums.mean[TOTAL], sums.cov[TOTAL], len(evidence) - 1
    for a in range(last + 1):
        for b in range(last + 1):
            evidence[a, b] = 0.0
    if sums.weight[TOTAL] <= 0.0:
        return
    scale = math.sqrt(sums.weight[TOTAL])
    recentre(sums, TOTAL, mean, query)
    factorise(cov, 0, last)
    evidence[last, 0] = scale
    for a in range(last):
        column = a if a else last
        evidence[last, column] = scale * (mean[a] - query[a] if 0 < a < len(query) else mean[a])
        length = evidence[last, column] ** 2
        for b in range(a):
            evidence[b, column] = scale * cov[a, b]
            length += evidence[b, column] ** 2
        # Under a flat prior, rounding would otherwise pass for a direction that the rows lack.
        least = 1e-10 * math.sqrt(length) if a else 0.0

        evidence[a, column] = scale / cov[a, a] if cov[a, a] else least


@compiled
def conjugate_forecast(scratch: Scratch, weight: float, out: Records) -> None:
    options, root, line, n = scratch.options[0], scratch.root, scratch.line, len(scratch.line)
    for a in range(n):
        for b in range(n):
            root[a, b] = scratch.prior[a, b]
    for a in range(n):
        for b in range(n):
            line[b] = scratch.evidence[a, b]
        rotate_in(root, line)
    for a in range(n):
        line[a] = a == 0  # The query is the origin, so only the intercept counts there.
    out.mu, out.scale, out.dof, out.mean_scale = forecast(
        root, line, options.shape, options.rate, weight
    )
    out.mean = out.mu


MODEL = Layout(
    lambda: Model(EMPTY_TREE, NO_SOURCES, (), new_scratch(1, EMPTY_TREE.moments.pairs, 1, 0))
)
unpin_model = MODEL.unpin


@entry_point
def run(pinned_model: Ints, pinned_steps: Ints, start: int, stop: int) -> int:
    """Take steps until `stop`, and return -1; or return the step that needs a larger store."""
    model, steps = unpin_model(pinned_model), unpin_steps(pinned_steps)
    tree, scratch = model.tree, model.scratch
    header, options, walk, row = tree.header[0], scratch.options[0], scratch.walk, scratch.row
    for step in range(start, stop):
        request = steps.requests[step]
        if request.action == LEARN and not has_room(tree):
            return step
        now, believed = present(header, request.time)
        overall(tree, now, walk.sums, PART, walk.spare)
        if header.doubted:
            add_doubted(tree, now, believed, row, options.kernel, math.inf, walk, PART)
        expand(steps.rows[step], model.sources, row)
        fill_unknown(row, walk.sums.mean[PART], row)
        if request.action == LEARN:
            insert(tree, row, request.weight, request.time, False, walk.block, walk.spare)
            continue
        for c in range(len(row)):
            row[c] = min(max(row[c], -LARGEST), LARGEST) if c else 0.0  # A query has no target.
        if options.scaled_prior:
            scale_prior(tree, walk.sums, row, options, scratch.prior)
        width = 1.0
        if options.neighbors and header.arrivals:
            # A little more, so that rounding never leaves the last neighbour out.
            width = max((1 + 1e-14) * kth_distance(tree, row, options.neighbors, walk), 1e-150)
        accumulate(tree, row, options.kernel, width, options.tolerance, now, walk)
        if header.doubted:
            add_doubted(tree, now, believed, row, options.kernel, width, walk, TOTAL)
        take_root(walk.sums, row, scratch.evidence)
        conjugate_forecast(scratch, walk.sums.weight[TOTAL], steps.forecasts[step])
    return -1

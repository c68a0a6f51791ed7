"""The state of format 2, which had one regime and a guard, in today's parts."""

import numpy as np

from ...inputs.schema import Schema
from ...kdtree.knowledge import rows_of
from ...kdtree.tree import Tree
from ...numeric.jit import Floats, entry_point
from ..parts import Arrays, filled
from .disturbance.kalman import Disturbance, new_disturbance, new_room, update
from .dynamics.history import with_inputs
from .dynamics.labels import SPARSE_STEPS
from .dynamics.terms import (
    BY_RELATION,
    BY_RESPONSE,
    BY_SIMULATION,
    LABEL_SIGNALS,
    UNITS,
    Dynamics,
    count_given,
)
from .predictive.forecast import Predictive
from .predictive.horizons import FIRST_OBSERVED, FREE_PLUS, IN_STEP, SIMULATED_PLUS
from .relation.state import OF_NETWORK, Relation
from .relation.tuning import MEMBERS
from .state import Parts, State, inputs_of, new_parts, new_state

# For each old expert, today's. A disturbance now does what the latest label's error did.
EXPERTS = [0, 1, 2, 3, 4, 9, 5, 6, 6, 7, 5, 8, 10, 11]
LIKE_EXPERTS = [0, 1, 2, 3, 4, 6, 7, 9, 11, 5, 12, 13]
# The same for the relation's members, of which there was one more local scale
MEMBERS_NOW, LIKE_MEMBERS = [0, 1, 2, 3, 4, 5, 6, 6, 7], [0, 1, 2, 3, 4, 5, 7, 8]
OLD_FREE, OLD_SIMULATED = [0, 6, 7, 8, 9], [10, 11]


def from_format_2(schema: Schema, tree: Tree, old: Arrays) -> State:
    state = new_state(schema)
    state = state._replace(history=with_inputs(state.history, np.arange(len(inputs_of(schema)))))
    parts = new_parts(schema, state.history if len(old["dynamics.scales"]) else None)
    _copy_fields(state.history.clock, old["history.clock"])
    new = {
        f"history.{name}": getattr(state.history, name) for name in ("clock", "timeline", "chosen")
    }
    history = filled(state.history, {**old, **new}, "history")
    rows = history.clock["rows"][0]
    history.timeline["latest"] = history.times[(rows - 1) % len(history.times)] if rows else np.nan

    regimes, relation, progress = state.regimes, parts.relation, old["running.progress"]
    regimes.low[0], regimes.high[0] = old["guard.low"], old["guard.high"]
    regimes.known[0], regimes.opening[0] = old["guard.known"], old["guard.early"].T
    regimes.tally["blanked"], summary = old["guard.counts"]["blanked"], regimes.summaries[0]
    if len(targets := rows_of(tree).values[:, 0]):
        changes = np.abs(np.diff(targets)[np.diff(targets) != 0])
        summary["mean"], summary["last"], summary["moves"] = (
            targets.mean(),
            targets[-1],
            len(changes),
        )
        summary["change"] = summary["recent_change"] = changes.sum() / max(len(changes), 1)
    summary["rows"] = tree.header["arrivals"][0]
    summary["total"] = summary["rows"] * summary["mean"]
    _copy_fields(relation.usual, progress)
    _copy_fields(relation.order.tally, progress)
    relation.order.last_row[:], relation.order.changes[:] = (
        old["running.last_row"],
        old["running.changes"],
    )
    relation.sizes[:] = old["horizons.sizes"][:1]
    relation = relation._replace(remainder=filled(relation.remainder, old, "remainder"))
    _fill_tuning(relation, old)
    spacing = float(np.exp(old["labels.tally"]["log_spacing"][0]))
    is_sparse = spacing >= SPARSE_STEPS * history.clock["step"][0]
    parts = Parts(
        relation,
        _dynamics(parts.dynamics, old, is_sparse),
        filled(parts.drift, old, "drift"),
        parts.disturbance,
        _predictive(parts.predictive, old, is_sparse),
    )
    if count := old["labels.tally"]["count"][0]:
        _warm(
            parts,
            old["labels.ring"],
            count,
            summary["mean"],
            spacing,
        )
    return state._replace(history=history, parts=(parts,))


def _copy_fields(new: np.ndarray, old: np.ndarray) -> None:
    for name in set(new.dtype.names or ()) & set(old.dtype.names or ()):
        new[name] = old[name]


def _fill_tuning(relation: Relation, old: Arrays) -> None:
    tuning, members = relation.tuning, np.eye(MEMBERS)[MEMBERS_NOW]
    tuning.weights[:] = old["tuning.weights"] @ members
    tuning.error_products[:] = old["tuning.error_products"][np.ix_(LIKE_MEMBERS, LIKE_MEMBERS)]
    for name in ("ridge", "log_ridge", "ridge_energy"):
        getattr(tuning, name)[:] = old[f"tuning.{name}"][LIKE_MEMBERS[:-1]]
    for name in ("log_metric", "metric_energy"):
        getattr(tuning, name)[:] = old[f"tuning.{name}"]
    tuning.adopted[1:] = relation.remainder.offsets[3:]
    relation.worths["is_asleep"][OF_NETWORK] = True


def _fill_networks(new: Dynamics, old: Arrays) -> None:
    """A unit's weights were a row, and the signals of the labels came after FREE's padding."""
    given, padded = count_given(new) + 2, old["dynamics.free"].shape[-1]
    was = np.append(np.arange(given), padded + np.arange(LABEL_SIGNALS))
    for network, name, places in ((new.free, "free", was[:given]), (new.led, "led", was)):
        weights = old[f"dynamics.{name}"]
        network.first[:, : len(places)] = weights[:, :UNITS, places].transpose(0, 2, 1)
        network.line[:, 0, : len(places)] = weights[:, UNITS, places]
        network.first[:, -1] = weights[:, UNITS + 1, :UNITS]
    for name in ("centres", "variances", "scales"):  # These end in the two targets.
        getattr(new, name)[[*range(len(was)), -2, -1]] = old[f"dynamics.{name}"][[*was, -2, -1]]


def _dynamics(new: Dynamics, old: Arrays, is_sparse: bool) -> Dynamics:
    if not len(new.scales):
        return new
    _copy_fields(new.progress, old["dynamics.progress"])
    new.progress["least_error"] = old["dynamics.progress"]["calmest"]
    stacks, weights = new.stacks, old["horizons.weights"][FIRST_OBSERVED:IN_STEP]
    # The simulation gets the share that it had at the longest gaps that were trained.
    seen = old["horizons.calibrations"]["seen"][FIRST_OBSERVED:IN_STEP]
    weights = weights[np.flatnonzero(seen > seen.max() / 8)[-1:]].sum(axis=0)
    share = weights[OLD_SIMULATED[0]] / (weights[OLD_FREE].sum() + weights[OLD_SIMULATED[0]] + 1e-9)
    share *= not is_sparse
    stacks.weights[:] = *((1 - share) * old["horizons.free_weights"]), share
    stacks.products[:BY_SIMULATION, :BY_SIMULATION] = old["horizons.free_products"]
    for name in ("steady_weights", "steady_products", "last_errors"):
        getattr(stacks, name)[:] = old[f"horizons.{name}"]
    _fill_networks(new, old)
    labels, linear = filled(new.labels, old, "labels"), filled(new.linear, old, "dynamics.linear")
    return new._replace(labels=labels, linear=linear)


def _predictive(new: Predictive, old: Arrays, is_sparse: bool) -> Predictive:
    horizons, progress = new.horizons, old["running.progress"][0]
    kept = slice(len(horizons.weights))
    horizons.weights[:] = old["horizons.weights"][kept] @ np.eye(len(LIKE_EXPERTS))[EXPERTS]
    if is_sparse:  # Format 2 then had no simulation.
        horizons.weights[:, FREE_PLUS] += horizons.weights[:, SIMULATED_PLUS]
        horizons.weights[:, SIMULATED_PLUS] = 0.0
    products = old["horizons.error_products"][kept]
    horizons.error_products[: len(products)] = products[:, LIKE_EXPERTS][:, :, LIKE_EXPERTS]
    _copy_fields(horizons.calibrations, old["horizons.calibrations"][kept])
    horizons.calibrations["additions"] = progress["log_unusual"], progress["log_filling"]
    new.sizes[:], new.lateness[0] = (
        old["horizons.sizes"][1:],
        (progress["is_late"], progress["lateness"]),
    )
    return new._replace(piles=filled(new.piles, old, "piles"))


def _warm(parts: Parts, ring: np.ndarray, count: int, mean: float, spacing: float) -> None:
    """The labels were kept with what each prediction had made of them."""
    numbers = np.arange(max(count - len(ring), 0), count)
    labels, stacks, volatilities = (
        ring[numbers % len(ring)],
        parts.dynamics.stacks,
        parts.predictive.volatilities,
    )
    bases = [
        np.full(len(labels), mean),
        *(labels[n] for n in ("relation", "free", "response", "simulated")),
    ]
    errors = np.ascontiguousarray((labels["target"] - np.array(bases)).T)
    least = 1e-12 * (np.mean(errors[:, 0] ** 2) or 1.0)
    follow_errors(
        parts.disturbance, numbers[0], labels["time"].copy(), errors, spacing, least, new_room()
    )
    volatilities[numbers % len(volatilities)] = np.column_stack([labels["unrest"], labels["burst"]])
    recent = errors[-len(errors) // 6 - 1 :]
    products = recent.T @ recent[:, -1] / len(recent)  # The level and network go as their stack.
    like = np.full(len(stacks.weights), products[2])
    like[[BY_RELATION, BY_RESPONSE, BY_SIMULATION]] = products[[1, 3, 4]]
    stacks.products[BY_SIMULATION] = stacks.products[:, BY_SIMULATION] = like


@entry_point
def follow_errors(
    disturbance: Disturbance,
    first: int,
    times: Floats,
    errors: Floats,
    spacing: float,
    least: float,
    room: Floats,
) -> None:
    for i in range(len(times)):
        update(disturbance, first + i, times[i], errors[i], spacing, least, room)


def compile_follow_errors() -> None:
    follow_errors(new_disturbance(1), 0, np.zeros(0), np.zeros((0, 1)), 1.0, 1.0, new_room())

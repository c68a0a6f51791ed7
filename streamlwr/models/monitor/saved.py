"""A monitor's state as a file's header and parts. docs/file-format.md lists them."""

import math
from array import array
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from ...bayes.priors import Prior
from ...numeric.checks import require
from ...numeric.jit import Records
from ...saving.values import decode, encode
from ..local import BayesianLWR
from . import records
from .charts import Charts
from .detector import LABEL, LEAST_ROWS, Detector, new_detector
from .events import moment_of
from .fitting import fit_detector
from .innovations import REACH
from .lessons import Course, Marks
from .normal import NormalPeriod, Progress
from .novelty import Novelty
from .records import Parts, numbers_in, parts_of, record_of
from .reference import ANSWER, Answer, ignore_labels
from .stream import Stream
from .watch import ARMED, Bearings, Watch

if TYPE_CHECKING:
    from ...saving.container import Contents


def pack(kind: str, stream: Stream) -> "Contents":
    from ...saving.container import Contents

    phase, parts = stream.phase, {"clock": records.clock_record(stream.clock)}
    header = records.header_of(
        kind, stream.normal_until, stream.rows_per_false_event, stream.journal
    )
    if stream.ranges:
        header["sensors"] = encode(stream.sensors)
        header["ranges"] = encode([stream.ranges.known, stream.ranges.taught])
    earlier = phase.earlier if isinstance(phase, NormalPeriod) else phase.course.earlier
    models = {"model": stream.model} | ({"earlier": earlier} if earlier else {})
    if isinstance(phase, NormalPeriod):
        parts["normal"] = record_of(phase.progress)
        parts["answers"] = np.array(phase.answers).view(ANSWER)
    else:
        parts |= {"bearings": record_of(phase.bearings), "novelty": record_of(phase.novelty)}
        parts["marks"] = record_of(phase.course.marks)
        parts |= parts_of("detector", phase.detector) | parts_of("charts", phase.charts)
    for name, each in models.items():
        header[name], own = each.contents()
        parts |= {f"{name}/{inner}": part for inner, part in own}
    return Contents(header, list(parts.items()))


def unpack(contents: "Contents", prior: Prior | None) -> Stream:
    """The inverse of `pack`."""
    header, parts = contents.header, dict(contents.arrays)

    def model_in(name: str) -> BayesianLWR:
        own = [(n.partition("/")[2], p) for n, p in parts.items() if n.startswith(f"{name}/")]
        return BayesianLWR.from_contents(type(contents)(header[name], own), prior)

    parameters = (
        records.until_in(header),
        header["rows_per_false_event"],
        decode(header.get("sensors")),
    )
    stream = Stream(model_in("model"), *parameters, records.clock_in(parts))
    if stream.ranges:
        stream.ranges.known, stream.ranges.taught = decode(header["ranges"])
    earlier = model_in("earlier") if "earlier" in header else None
    if "events" not in header:
        saved, whole = parts["answers"], np.zeros(len(parts["answers"]), ANSWER)
        require(saved.dtype.names in (ANSWER.names, Answer._fields[:-1]), "answers")
        whole[[*saved.dtype.names]] = saved  # An older file has no history.
        answers = array("d", whole.tobytes())
        stream.phase = NormalPeriod(numbers_in(Progress, parts["normal"]), answers, earlier)
        return stream
    if "journal" not in header:
        header = header | {"journal": _journal_counts(parts, len(header["events"]))}
        parts |= parts_of("charts", Charts.idle(len(ARMED)))  # Its normal errors are gone.
    if "watch" in parts:
        parts |= _from_components(parts["watch"][0], parts["detector"][0], header)
        ignore_labels(stream.model)
    stream.phase = Watch(
        numbers_in(Bearings, parts["bearings"]),
        numbers_in(Novelty, parts["novelty"]),
        Course(numbers_in(Marks, parts["marks"]), earlier),
        _detector(parts),
        records.charts_in(parts, len(ARMED)),
        records.journal_in(header),
    )
    return stream


def _detector(parts: Parts) -> Detector:
    """Compiled code trusts its indices."""
    records.read_into(detector := new_detector(), "detector", parts)
    (count, done), ages = detector.state[["count", "done"]].item(), detector.hypotheses["age"]
    require(0 <= done <= count < done + LEAST_ROWS + 1, "detector/state")
    require(0 <= ages.min() <= ages.max() <= REACH, "detector/hypotheses")
    require((detector.latest["gap"] >= 0).all(), "detector/latest")
    return detector


def _journal_counts(parts: Parts, events: int) -> dict[str, Any]:
    """From a file that has them among its other numbers."""
    own, spell = (parts.get("watch", parts.get(name))[0] for name in ("bearings", "novelty"))
    first = spell["first"] if "watch" in parts else (spell["first_row"], spell["first_time"])
    return {
        "first_row": int(own["first_row"]),
        "overrun": int(own["overrun"]) if "overrun" in own.dtype.names else 0,
        "turns": 2 * events,
        "since": REACH,
        "strangers": int(spell["strangers"]),
        "first_stranger": moment_of(*first),
        "calm": int(spell["calm"]),
    }


def _from_components(watch: Records, old: Records, header: Mapping[str, Any]) -> Parts:
    """The parts of a file that gives the errors' law as white noise plus AR(1) components.

    Their time constants are 1, 3, 9 ... rows. The detector is fitted to a draw from that law.
    """
    rng, labels = np.random.default_rng(0), np.zeros(8 * REACH, LABEL)
    white = old["innovation_variance"] * (1 - old["gains"].sum())
    labels["error"] = rng.normal(0, math.sqrt(max(white, 0.0)), len(labels))
    for k, variance in enumerate(old["variances"]):
        decay = math.exp(-(3.0**-k))
        shocks = rng.normal(0, math.sqrt(variance * (1 - decay**2)), len(labels))
        labels["error"] += scipy.signal.lfilter([1.0], [1.0, -decay], shocks)
    detector = fit_detector(labels, header["rows_per_false_event"])
    for name in ("age", "total", "shift"):
        detector.state[name] = old[name]
    detector.state["shift_age"], doubt = old["age"], math.sqrt(old["usual_doubt"])
    return parts_of("detector", detector) | {
        "bearings": record_of(Bearings(watch["usual_error"])),
        "novelty": record_of(Novelty(watch["scale"], doubt, doubt)),
        "marks": record_of(Course.after(int(watch["first_row"])).marks),
    }

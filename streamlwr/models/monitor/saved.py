"""A monitor's state as a file's header and parts. docs/file-format.md lists them."""

from array import array
from typing import TYPE_CHECKING, Any

import numpy as np

from ...bayes.priors import Prior
from ...numeric.checks import require
from ...saving.values import decode, encode
from ..local import BayesianLWR
from . import records
from .charts import Charts
from .detector import LEAST_ROWS, Detector, new_detector
from .events import moment_of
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


def pack(stream: Stream) -> tuple[dict[str, Any], Parts]:
    phase, header, parts = stream.phase, dict[str, Any](), dict[str, Any]()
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
    return header, parts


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
        ignore_labels(earlier or stream.model)  # Such a file has that in its weights alone.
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
    own, spell = parts["bearings"][0], parts["novelty"][0]
    return {
        "first_row": int(own["first_row"]),
        "overrun": int(own["overrun"]),
        "turns": 2 * events,
        "since": REACH,
        "strangers": int(spell["strangers"]),
        "first_stranger": moment_of(spell["first_row"], spell["first_time"]),
        "calm": int(spell["calm"]),
    }

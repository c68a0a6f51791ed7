"""A plant monitor's state as a file's header and parts. docs/file-format.md lists them."""

import itertools
from array import array
from typing import TYPE_CHECKING, Any

import numpy as np

from ....numeric.checks import require
from ....saving.values import decode, encode
from .. import records
from ..period import Period
from .causes import TALLY
from .mixture import Mixture
from .reference import VIEWS, Past, Reference, armed_charts
from .scaling import COLUMN, Scaling
from .stream import Marks, PlantStream, Watch
from .table import Columns, Sample

if TYPE_CHECKING:
    from ....saving.container import Contents

MIXTURES, ARRAYS = ("pattern", "dynamics"), ("factors", "usual_errors", "known_inputs")


def pack(stream: PlantStream) -> tuple[dict[str, Any], records.Parts]:
    columns, sample = stream.columns, stream.sample
    header = {
        "inputs": encode(stream.inputs),
        "columns": encode([*columns.places]),
        "categories": encode({name: [*codes] for name, codes in columns.codes.items()}),
        "sample": [sample.offered, sample.stride],
    }
    parts = {"normal": records.record_of(stream.period)}
    parts["sample"] = sample.table(len(columns.places))
    if watch := stream.watch:
        reference = watch.reference
        header |= {"usual_distance": reference.usual_distance, "excess": watch.past.excess}
        parts |= {"past": watch.past.rows, "tally": watch.tally.copy()}
        parts["marks"] = records.record_of(watch.marks)
        parts |= records.parts_of("charts", watch.charts)
        parts |= {name: getattr(reference, name) for name in ARRAYS}
        for name in ("scaling", *MIXTURES):
            parts |= records.parts_of(name, getattr(reference, name))
    return header, parts


def unpack(contents: "Contents", _prior: object) -> PlantStream:
    """The inverse of `pack`."""
    header = contents.header
    parts: Any = {n: np.array(part) for n, part in contents.arrays if isinstance(part, np.ndarray)}
    columns = Columns(
        {name: place for place, name in enumerate(decode(header["columns"]))},
        {n: dict(zip(own, itertools.count())) for n, own in decode(header["categories"]).items()},
    )
    stream = PlantStream(
        records.until_in(header),
        decode(header["inputs"]),
        header["rows_per_false_event"],
        columns,
        records.clock_in(parts),
        records.numbers_in(Period, parts["normal"]),
        Sample([array("d", row.tobytes()) for row in parts["sample"]], *header["sample"]),
    )
    if "journal" in header:
        reference = _reference(parts, header["usual_distance"], len(columns.places))
        count, past = len(reference.scaling.sensors), Past(parts["past"], header["excess"])
        require(past.rows.shape == reference.start().rows.shape, "past")
        require(parts["tally"].dtype == TALLY and parts["tally"].shape == (count,), "tally")
        charts = records.charts_in(parts, len(armed_charts(count)))
        marks = records.numbers_in(Marks, parts["marks"])
        stream.watch = Watch(reference, charts, past, parts["tally"], marks)
        stream.journal = records.journal_in(header)
    return stream


def _reference(parts: records.Parts, usual_distance: float, places: int) -> Reference:
    scaling = Scaling(*(parts[f"scaling/{name}"] for name in Scaling._fields))
    for columns in scaling:
        require(columns.dtype == COLUMN and (columns["place"] < places).all(), "scaling")
    pattern, dynamics = (Mixture(*(parts[f"{n}/{f}"] for f in Mixture._fields)) for n in MIXTURES)
    factors, usual_errors, known_inputs = (parts[name] for name in ARRAYS)
    require(factors.shape == (VIEWS * len(scaling.sensors),), "factors")
    return Reference(
        scaling, pattern, dynamics, factors, usual_errors, known_inputs, usual_distance
    )

"""Targets that have stopped coming. A monitor sees no fault in labels that it never gets."""

from typing import Any

import numpy as np
import pyarrow as pa

from streamlwr.models.monitor import SILENT_PAUSES

from .columns import ByColumn, mask_of, places_by_key
from .fleet import Key


class Silences:
    """Of one target, in one run."""

    def __init__(self) -> None:
        # By key: its labels, its rows up to the last of those, its rows since, and their first
        self._counts: dict[Key, tuple[int, int, int, int]] = {}

    def add(self, results: ByColumn) -> None:
        is_shown = mask_of(results, "shown")
        keys = results["key"] if "key" in results else pa.nulls(len(is_shown), pa.string())
        for key, places in places_by_key(keys).items():
            own = places[is_shown[places]]
            labels, before, since, first = self._counts.get(key, (0, 0, 0, 0))
            if len(labelled := np.flatnonzero(~np.isnan(results["y"][own]))):
                labels, before = labels + len(labelled), before + since + int(labelled[-1]) + 1
                since, own = 0, own[labelled[-1] + 1 :]
            first = int(results["row"][own[0]]) if len(own) and not since else first
            self._counts[key] = labels, before, since + len(own), first

    def listed(self) -> list[dict[str, Any]]:
        return [
            {"key": key, "start_row": first, "rows": since}
            for key, (labels, before, since, first) in self._counts.items()
            if since > SILENT_PAUSES * (before / labels if labels else 1)
        ]


def in_words(silent: list[dict[str, Any]]) -> str:
    """Follows the target's name."""
    longest = max(silent, key=lambda one: one["rows"])
    whose = "" if longest["key"] is None else f" for {longest['key']:.40}"
    whose += f" (one of {len(silent):,} such keys)" * (len(silent) > 1)
    return f"has had no value since row {longest['start_row'] + 1:,}{whose}, so it is not watched"

"""Telling inputs that the reference does not know, and listing the spells of them."""

from dataclasses import dataclass

import numpy as np

from ...inputs.limits import LARGEST
from ...numeric.jit import Records
from .events import Spell, moment_of
from .reference import Answer

# A *doubt* is the scale of the reference's mean, over the usual scale of a label.
STRANGE_DOUBT = 0.8  # Unfamiliar inputs have a doubt above this,
STRANGE_RATIO = 2.0  # and above this many usual ones.
DOUBT_RATIO = 2.0  # A squared doubt is taken to be right to within this factor.
SPELL_ROWS = 8  # So many unfamiliar labels are a spell,
CALM_ROWS = 16  # and so many familiar ones in a row end it.


@dataclass
class Novelty:
    scale: float  # The usual one of a label
    usual: float  # The doubt in the normal period
    known: float  # The highest that has been left in a condition that was learned
    strangers: int = 0  # Unfamiliar labels of the spell that is open, or may be opening
    calm: int = 0  # Familiar labels since the last of those
    first_row: float = 0.0  # Of those
    first_time: float = 0.0

    @classmethod
    def of(cls, normal: Records) -> "Novelty":
        """From the ANSWERs of the normal period, of which the later know the most."""
        scale = max(float(np.median(normal["scale"])), 1 / LARGEST)
        usual = float(np.median(normal["mean_scale"][len(normal) // 2 :])) / scale
        return cls(scale, usual, usual)

    @property
    def in_spell(self) -> bool:
        return self.strangers >= SPELL_ROWS

    @property
    def limit(self) -> float:
        """Inputs are unfamiliar where the mean's scale is above this.

        It is lower in a spell, so that a new condition is learned as well as the old.
        """
        strange = max(STRANGE_DOUBT, STRANGE_RATIO * self.known)
        return self.scale * ((self.known + strange) / 2 if self.in_spell else strange)

    def unusual(self, scale: float, mean_scale: float, usual_error: float) -> float:
        """The variance, in usual errors, of a further bias that the reference may have.

        That is where it is less sure of its mean than it was, or expects larger errors.
        """
        unit = max(self.scale, usual_error)
        of_mean = (mean_scale / unit) ** 2 - DOUBT_RATIO * (self.usual * self.scale / unit) ** 2
        return max(DOUBT_RATIO * of_mean, (scale / unit) ** 2 - DOUBT_RATIO, 0.0)

    def accept(self, doubt: float) -> None:
        """Take a condition with this doubt to be known, since more lessons would not lower it."""
        if doubt * self.scale > self.limit:
            self.known = doubt

    def note_familiar(self, labels: int) -> None:
        self.calm += labels
        self.strangers *= self.calm < CALM_ROWS

    def note_strange(self, answer: Answer, spells: list[Spell]) -> None:
        """Add a spell to the list, or lengthen its last."""
        if not self.strangers:
            self.first_row, self.first_time = answer.row, answer.time
        self.strangers, self.calm = self.strangers + 1, 0
        if self.in_spell:
            start, began = moment_of(self.first_row, self.first_time)
            last, ended = moment_of(answer.row, answer.time)
            at = len(spells) - (self.strangers > SPELL_ROWS)
            spells[at:] = [Spell(start, last, began, ended, self.strangers)]

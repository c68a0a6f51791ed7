"""Telling inputs that the reference does not know."""

from dataclasses import dataclass

import numpy as np

from ...inputs.limits import LARGEST
from ...numeric.jit import Records

# A *doubt* is the scale of the reference's mean, over the usual scale of a label.
STRANGE_DOUBT = 0.8  # Unfamiliar inputs have a doubt above this,
STRANGE_RATIO = 2.0  # and above this many usual ones.
DOUBT_RATIO = 2.0  # A squared doubt is taken to be right to within this factor.


@dataclass
class Novelty:
    scale: float  # The usual one of a label
    usual: float  # The doubt in the normal period
    known: float  # The highest that has been left in a condition that was learned

    @classmethod
    def of(cls, normal: Records) -> "Novelty":
        """From the ANSWERs of the normal period, of which the later know the most."""
        scale = max(float(np.median(normal["scale"])), 1 / LARGEST)
        usual = float(np.median(normal["mean_scale"][len(normal) // 2 :])) / scale
        return cls(scale, usual, usual)

    def limit(self, in_spell: bool) -> float:
        """Inputs are unfamiliar where the mean's scale is above this.

        It is lower in a spell, so that a new condition is learned as well as the old.
        """
        strange = max(STRANGE_DOUBT, STRANGE_RATIO * self.known)
        return self.scale * ((self.known + strange) / 2 if in_spell else strange)

    def unusual(self, scale: float, mean_scale: float, usual_error: float) -> float:
        """The variance, in usual errors, of a further bias that the reference may have.

        That is where it is less sure of its mean than it was, or expects larger errors.
        """
        unit = max(self.scale, usual_error)
        of_mean = (mean_scale / unit) ** 2 - DOUBT_RATIO * (self.usual * self.scale / unit) ** 2
        return max(DOUBT_RATIO * of_mean, (scale / unit) ** 2 - DOUBT_RATIO, 0.0)

    def accept(self, doubt: float, in_spell: bool) -> None:
        """Take a condition with this doubt to be known, since more lessons would not lower it."""
        if doubt * self.scale > self.limit(in_spell):
            self.known = doubt

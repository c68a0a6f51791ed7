"""Telling inputs that the reference does not know."""

import math
from dataclasses import dataclass

import numpy as np

from ...inputs.limits import LARGEST
from ...numeric.jit import Records
from .healthy import autocorrelations, without_spikes

# A *doubt* is the scale of the reference's mean, over the usual scale of a label.
STRANGE_DOUBT = 0.8  # Unfamiliar inputs have a doubt above this,
STRANGE_RATIO = 2.0  # and above this many usual ones.
DOUBT_RATIO = 2.0  # A squared doubt is taken to be right to within this factor.
RESTART_GAP = 8  # After so many missing labels, the inputs' history may be unknown.
HISTORY_SDS = 4.0  # Its effect is then at most this many of its standard deviations.
LONGEST_MEMORY, NEGLIGIBLE = 64.0, 0.5  # In labels, and in usual errors


@dataclass
class Novelty:
    scale: float  # The usual one of a label
    usual: float  # The doubt in the normal period
    known: float  # The highest that has been left in a condition that was learned
    history: float = 0.0  # The standard deviation of what the inputs' history adds to a prediction
    memory: float = 0.0  # The labels in which the predictions' autocorrelation falls to 1 / e

    @classmethod
    def of(cls, normal: Records) -> "Novelty":
        """From the ANSWERs of the normal period, of which the later know the most."""
        scale = max(float(np.median(normal["scale"])), 1 / LARGEST)
        usual = float(np.median(normal["mean_scale"][len(normal) // 2 :])) / scale
        history = float(np.std(without_spikes(normal["history"])[0]))
        memory = float(np.argmax(autocorrelations(normal["prediction"]) < 1 / math.e))
        return cls(scale, usual, usual, history, min(memory, LONGEST_MEMORY))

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

    def allowance(self, before: float, gap: float, usual_error: float) -> float:
        """How many usual errors a label may be off for want of history, given the last one's."""
        room = before * math.exp(-1 / self.memory) if before else 0.0
        if gap >= RESTART_GAP and self.memory:
            room = HISTORY_SDS * self.history / usual_error
        return room if room > NEGLIGIBLE else 0.0

    def accept(self, doubt: float, in_spell: bool) -> None:
        """Take a condition with this doubt to be known, since more lessons would not lower it."""
        if doubt * self.scale > self.limit(in_spell):
            self.known = doubt

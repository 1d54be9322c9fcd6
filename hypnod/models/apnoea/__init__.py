"""The probability of disturbed breathing. Its weights ship beside this file, in no bundle."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Final

import numpy as np

from hypnod.models.perceptron import DetectorWeights, affine
from hypnod.sensors.conditioning import Mask
from hypnod.sensors.features.common import as_columns
from hypnod.sensors.signals import Floats

WEIGHTS: Final = Path(__file__).with_name("weights.safetensors")
# Features far outside those of training must not make a probability certain.
_LARGEST_LOGIT: Final = 6


@dataclass(frozen=True)
class ApnoeaModel(DetectorWeights):
    """Each matrix has its bias as its last row."""

    hidden: Floats
    """From the beats' features to one layer of rectified units."""
    by_epoch: Floats
    """An extra bias for those units, which switches from labels of minutes to labels of epochs."""
    output: Floats
    breathing: Floats
    """From the breathing's features to its logit."""
    beats_alone: Floats
    both: Floats
    """`beats_alone` and `both` are the logistic regressions that calibrate the logits."""
    in_pause: Floats
    """The least probability for an epoch with a pause.

    It is the share of those that scorers marked.
    """

    def beat_logits(self, rows: Floats) -> Floats:
        """Two columns: that the minute is a disturbed one, and that this epoch holds an event."""
        units = affine(rows, self.hidden)
        both = np.maximum([units, units + self.by_epoch], 0.0)
        return _bounded(affine(both, self.output).T)

    def breath_logits(self, rows: Floats) -> Floats:
        return _bounded(affine(rows, self.breathing))

    def combine(self, beats: Floats, breaths: Floats, paused: Mask | bool = False) -> Floats:
        """Probabilities from the logits, which are NaN where a signal is of no use."""
        logits = affine(joint_terms(beats, breaths), self.both)
        logits = np.where(np.isnan(breaths), affine(beats[:, :1], self.beats_alone), logits)
        logits = np.where(np.isnan(beats[:, 0]), breaths, logits)
        probabilities: Floats = np.maximum(1 / (1 + np.exp(-logits)), paused * self.in_pause)
        return probabilities


def joint_terms(beats: Floats, breaths: Floats) -> Floats:
    """The inputs of `both`.

    Positive breathing logits get a weight of their own, since a sensor may miss a fall, and so even
    breathing is weaker evidence.
    """
    return as_columns([beats[:, 1], breaths, np.maximum(breaths, 0.0)])


def _bounded(logits: Floats) -> Floats:
    return np.minimum(np.maximum(logits, -_LARGEST_LOGIT), _LARGEST_LOGIT)


@cache
def shipped() -> ApnoeaModel:
    return ApnoeaModel.load(WEIGHTS)

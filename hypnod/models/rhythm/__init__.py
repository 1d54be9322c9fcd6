"""Whether a heart's rhythm is usual, irregular or fixed, from the last two minutes of beats.

The stage and `p_apnoea` are read from the way the nervous system varies the intervals. Fibrillation
and frequent ectopic beats drown that variation, and a pacemaker removes it. A small network, whose
weights ship beside this file, finds the first two. A rule on the intervals' spread finds the last.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Final

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hypnod.models.perceptron import Perceptron
from hypnod.models.rhythm.intervals import PATTERN_WIDTH, WIDTH, summary
from hypnod.sensors.conditioning import Mask
from hypnod.sensors.signals import Floats
from hypnod.terms import Rhythm

WEIGHTS: Final = Path(__file__).with_name("weights.safetensors")
EPOCHS: Final = 4
"""How many epochs a verdict rests on. The last is the one that is judged."""

# A sleeper's mean of six intervals varies by more than this in all but one epoch of a thousand.
_FIXED_SD_S: Final = 0.002
# If the beats' times jitter more than that, a fixed rhythm is known by its mean interval, which is
# the same in each epoch.
_JITTERY_SD_S: Final = 0.011
_FIXED_RANGE_S: Final = 0.006


def rhythms_of(epochs: Sequence[Floats | None]) -> list[Rhythm | None]:
    """A recording's rhythms, as the daemon would give them, from each epoch's beat times.

    An epoch without usable beats is None, and so is its rhythm.
    """
    return judge(recent_summaries(epochs)) if len(epochs) else []


def recent_summaries(epochs: Sequence[Floats | None]) -> Floats:
    """For each of a recording's epochs, its `summary` after those of the epochs before it."""
    rows = np.array([*map(summary, [None] * (EPOCHS - 1)), *map(summary, epochs)])
    return sliding_window_view(rows, (EPOCHS, WIDTH))[:, 0]


def judge(recent: Floats) -> list[Rhythm | None]:
    """A rhythm for each stack of `EPOCHS` summaries, in which an unknown epoch is NaN."""
    known = ~np.isnan(recent[:, -1, 0])
    logits = Perceptron.load(WEIGHTS).logits(network_inputs(recent))
    verdicts = zip(known, _fixed(recent), logits > 0, strict=True)
    return [
        None if not is_known else "fixed" if fixed else "irregular" if irregular else "usual"
        for is_known, fixed, irregular in verdicts
    ]


def network_inputs(recent: Floats) -> Floats:
    """The newest epoch's features, their means over the known epochs, and how many those are."""
    count = np.isfinite(recent[:, :, :1]).sum(axis=1)
    patterns = np.nan_to_num(recent[:, :, :PATTERN_WIDTH])
    means = patterns.sum(axis=1) / np.maximum(count, 1)
    return np.concatenate([patterns[:, -1], means, count / EPOCHS], axis=1)


def _fixed(recent: Floats) -> Mask:
    sds_s = recent[:, :, PATTERN_WIDTH]
    # An infinite mean would make the range invalid, and an infinite SD already rules it out.
    means_s = np.nan_to_num(recent[:, :, PATTERN_WIDTH + 1])
    level = (np.ptp(means_s, axis=1) < _FIXED_RANGE_S) & (sds_s.mean(axis=1) < _JITTERY_SD_S)
    fixed: Mask = (sds_s[:, -1] < _FIXED_SD_S) | level
    return fixed

"""Hypnograms that the night might really have had, drawn from its probabilities.

An epoch's stage follows from four choices: wake or sleep, REM or not, N3 or not, N1 or N2. Each
is made by a normal error against the probit of its probability (a Gaussian copula). The error has
a part that drifts from epoch to epoch, and a part that holds for the whole night, since a model
that misjudges a person does so all night.
"""

from dataclasses import dataclass
from functools import cache
from typing import Final

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import minimum_filter1d, uniform_filter1d
from scipy.special import ndtri

from hypnod.models.calibration import normalised
from hypnod.sensors.signals import Floats
from hypnod.terms import STAGES

DRAWS: Final = 400
Mask = NDArray[np.bool_]
Codes = NDArray[np.int8]
"""(hypnograms, epochs) of indices into `STAGES`, with −1 for no stage."""

_W, _N1, _N2, _N3, _R = map(np.int8, range(len(STAGES)))
_TAKEN: Final = [_W, _R, _N3, _N1]
"""The stage that each of the four choices selects if its outcome is true."""
_SHARED: Final = 0.7
"""The share of the error's variance that holds all night."""
_CORRELATION: Final = 0.85
"""The correlation of the error's drifting part from one epoch to the next."""
_NEIGHBOUR: Final = 0.2
"""The weight of each adjacent epoch. Even a confident model may place a change an epoch off."""
_MISSED_N1: Final = 0.15
"""The share of wake's probability that counts for N1 once an epoch is drawn as sleep.

Where the model is sure of wake, its shares of the other stages are only the usual ones. A scorer
who differs there mostly says N1: 31 of 45 such epochs in slpdb, and none N3.
"""

_USUAL_SHARES: Final = np.array([0.25, 0.08, 0.39, 0.13, 0.15])
_GAP_MEMORY_EPOCHS: Final = 20
# In a gap the probabilities fade to those of the two hours around it, in which the usual shares
# count as a fifth of the epochs.
_SURROUNDING_EPOCHS, _USUAL_WEIGHT = 241, 0.2

# Scorers mostly differ from a model near changes of stage. So within five minutes in which the EEG
# never gives wake less than 0.75, the probability of sleep is cut to a tenth.
_PLAIN_WAKE_EPOCHS, _PLAIN_WAKE, _DOUBT_IN_PLAIN_WAKE = 11, 0.75, 0.1
_BLOCK_EPOCHS: Final = 1024


@dataclass(frozen=True, slots=True)
class ErrorSizes:
    """Standard deviations. With 1, the draws follow the probabilities as they are."""

    wake: float
    rem: float
    depth: float
    """For the choices among N1, N2 and N3."""
    awakenings: float
    """The model misses brief awakenings, so their count is multiplied by a log-normal factor.

    This is both the mean and the standard deviation of its logarithm.
    """


# `python -m benchmarks.ranges` fits these on the slpdb men. Without an EEG the error of wake is set
# above its fit, since other people's hearts differ much from those men's. With an EEG it is set
# below, since the fit is of excerpts that each begin in mid-night, which a real night does not.
WITH_EEG: Final = ErrorSizes(wake=0.8, rem=0.75, depth=0.75, awakenings=0.3)
WITHOUT_EEG: Final = ErrorSizes(wake=0.7, rem=0.7, depth=0.75, awakenings=0.5)
APNOEA_ERROR: Final = 0.75
"""This is set above its fit to beats alone, because estimates from breathing alone err more."""


def draw_hypnograms(
    probabilities: Floats,
    has_eeg: Mask,
    with_eeg: ErrorSizes = WITH_EEG,
    without_eeg: ErrorSizes = WITHOUT_EEG,
) -> Codes:
    """From (epochs, stages) probabilities, NaN in gaps. The same night gives the same draws."""
    gap = np.isnan(probabilities[:, 0])
    padded = np.pad(_fill_gaps(probabilities, gap), ((1, 1), (0, 0)), "edge") + 1e-9
    filled = (1 - 2 * _NEIGHBOUR) * padded[1:-1] + _NEIGHBOUR * (padded[:-2] + padded[2:])
    wake, n1, n2, n3, rem = (filled / filled.sum(1, keepdims=True)).T
    plain = minimum_filter1d(wake * (has_eeg | gap), _PLAIN_WAKE_EPOCHS) >= _PLAIN_WAKE
    awake = np.where(plain, 1 - _DOUBT_IN_PLAIN_WAKE * (1 - wake), wake)
    n1 = n1 + _MISSED_N1 * wake * ~gap
    light = n1 + n2
    chances = np.stack([awake, rem / (light + n3 + rem), n3 / (light + n3), n1 / light], 1)
    by_signal = np.array([[s.wake, s.rem, s.depth, s.depth] for s in (without_eeg, with_eeg)])
    # In a gap, the error of the epochs around it fades as their probabilities do.
    known = np.where(gap[:, None], np.nan, by_signal[has_eeg.astype(int)])
    sizes = np.minimum(*_from_both_sides(known, gap, np.ones_like(known)))
    outcomes = _below(ndtri(chances) / sizes, gap, seed=0)
    return np.select(list(outcomes), _TAKEN, _N2)


def draw_disturbed(p_apnoea: Floats, size: float = APNOEA_ERROR) -> Mask:
    """(draws, epochs) of whether the breathing was disturbed. An epoch with NaN never is."""
    drawn: Mask = _below(ndtri(p_apnoea[:, None]) / size, np.isnan(p_apnoea), seed=1)[0]
    return drawn


def _below(thresholds: Floats, gap: Mask, seed: int) -> Mask:
    """From (epochs, choices) thresholds to (choices, draws, epochs) outcomes."""
    epochs, choices = thresholds.shape
    of_night, of_gaps, drift = _errors(choices, seed)
    outcomes = np.empty((choices, DRAWS, epochs), bool)
    for block, first in enumerate(range(0, epochs, _BLOCK_EPOCHS)):
        part = slice(first, first + _BLOCK_EPOCHS)
        shared = np.where(gap[part], of_gaps, of_night)
        # Later blocks reuse the same drifts, each time for different draws.
        errors = shared + np.roll(drift[..., : shared.shape[-1]], block, axis=1)
        outcomes[..., part] = errors < thresholds[part].T[:, None].astype(np.float32)
    return outcomes


@cache
def _errors(choices: int, seed: int) -> tuple[NDArray[np.float32], ...]:
    """By choice and draw: the errors that hold all night, those in gaps, and a block of drift."""
    random = np.random.default_rng(seed)
    # Shuffled quantiles replace random samples, so that the ends of a range do not depend on a few
    # outliers.
    quantiles = ndtri((np.arange(DRAWS) + 0.5) / DRAWS).astype(np.float32)
    of_night, of_gaps, start = random.permuted(np.tile(quantiles, (3, choices, 1)), axis=-1)
    drift = random.standard_normal((_BLOCK_EPOCHS, choices, DRAWS), np.float32)
    drift *= (1 - _CORRELATION**2) ** 0.5
    drift[0] = start
    for epoch in range(1, _BLOCK_EPOCHS):
        drift[epoch] += _CORRELATION * drift[epoch - 1]
    drift = np.ascontiguousarray(drift.transpose(1, 2, 0))
    shared, drifting = _SHARED**0.5, (1 - _SHARED) ** 0.5
    return shared * of_night[..., None], shared * of_gaps[..., None], drifting * drift


def _fill_gaps(probabilities: Floats, gap: Mask) -> Floats:
    """Fill each gap with the probabilities at its edges, fading to the stages' local shares."""
    around = uniform_filter1d(np.nan_to_num(probabilities), _SURROUNDING_EPOCHS, axis=0)
    usual = normalised(around + _USUAL_WEIGHT * _USUAL_SHARES)
    before, after = _from_both_sides(probabilities, gap, usual)
    return np.where(gap[:, None], normalised(before * after / usual), probabilities)


def _from_both_sides(values: Floats, gap: Mask, usual: Floats) -> tuple[Floats, Floats]:
    return _carried(values, gap, usual), _carried(values[::-1], gap[::-1], usual[::-1])[::-1]


def _carried(values: Floats, gap: Mask, usual: Floats) -> Floats:
    numbers = np.arange(len(gap))
    last = np.maximum.accumulate(np.where(gap, -1, numbers))
    kept = np.where(last < 0, 0, np.exp((last - numbers) / _GAP_MEMORY_EPOCHS))[:, None]
    carried: Floats = kept * np.nan_to_num(values[last]) + (1 - kept) * usual
    return carried

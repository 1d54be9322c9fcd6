"""How far a scalp lead's window is from noise, in standard deviations of what noise gives.

The cosine terms of stationary noise are independent, whatever its colour. So once each is divided
by the size of its neighbours, these scores have one distribution for all such noise, and their
constants come from simulating it. They use 0.5 to 24.5 Hz, which the slowest allowed rate holds.
"""

from typing import Final

import numpy as np
from scipy import fft

from hypnod.sensors.conditioning import TERMS_PER_HZ, Mask
from hypnod.sensors.features.common import mean, rms
from hypnod.sensors.signals import Floats

_TERMS: Final = slice(TERMS_PER_HZ // 2, 49 * TERMS_PER_HZ // 2)
_NEIGHBOURS: Final = 20
_BANDS: Final = 6
_HALF_SECONDS: Final = 60
_LOG_HZ: Final = np.log(np.arange(2, 25))
_LINE: Final = np.linalg.qr(np.column_stack([np.ones_like(_LOG_HZ), _LOG_HZ])).Q


def scores(terms: Floats, present: Mask) -> tuple[Floats, Floats]:
    """How much each row's power comes and goes, and how far its spectrum is from a power law."""
    if terms.shape[1] < _TERMS.stop:
        return np.zeros(len(terms)), np.zeros(len(terms))
    groups = terms[:, _TERMS].reshape(len(terms), -1, _NEIGHBOURS)
    power = np.vecdot(groups, groups) + 1e-30
    return _bursts(groups / np.sqrt(power)[:, :, None], present), _peaks(power)


def _bursts(whitened: Floats, present: Mask) -> Floats:
    """Spindles, K-complexes, alpha runs, blinks and muscle all gather power in time."""
    rows = len(whitened)
    power = fft.dct(whitened.reshape(rows, _BANDS, -1), type=3) ** 2
    quarters = power[:, :, ::2] + power[:, :, 1::2]
    # The window's ends and the edges of a gap are no events.
    whole = np.logical_and.reduceat(
        present, np.arange(_HALF_SECONDS) * present.shape[1] // _HALF_SECONDS, axis=1
    )
    kept = (whole[:, :-2] & whole[:, 1:-1] & whole[:, 2:]).repeat(2, axis=1)
    share = mean(kept.astype(power.dtype)) + 1e-9
    quarters = quarters[:, :, 2:-2] * kept[:, None]
    quarters /= (mean(quarters) / share[:, None] + 1e-30)[..., None]
    halves = (quarters[:, :, ::2] + quarters[:, :, 1::2]) / 2
    together, slowly = mean(quarters, axis=1), mean(halves, axis=1)
    uneven = _unevenness(halves.reshape(rows, -1)) + 1.5 * _unevenness(together)
    score: Floats = ((uneven + _unevenness(slowly)) / share - 0.385) / 0.031 * np.sqrt(share)
    return score


def _unevenness(power: Floats) -> Floats:
    """Theil's index, of values whose mean is 1."""
    index: Floats = np.vecdot(power, np.log(power + 1e-9)) / power.shape[1]
    return index


def _peaks(power: Floats) -> Floats:
    by_hz = np.log(power.reshape(len(power), -1, 3).sum(axis=2)[:, 1:])
    rest = by_hz - by_hz @ _LINE @ _LINE.T
    score: Floats = (rms(rest) - 0.174) / 0.0265
    return score

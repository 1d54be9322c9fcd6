"""Whether a breathing sensor's window shows breaths, and whether they repeat as a machine's do.

Breathing has no unit, and noise of the right colour has its spectrum. What noise lacks is its
shape: breaths of like depth and length, or runs of them between pauses. A small network, whose
weights ship beside this file, has learnt that from real sensors and from made-up noise.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Final

import numpy as np
from scipy import fft

from hypnod.models.perceptron import Perceptron
from hypnod.sensors.features import resp
from hypnod.sensors.features.common import centred
from hypnod.sensors.signals import Floats

WEIGHTS: Final = Path(__file__).with_name("weights.safetensors")
_SHAPE: Final = [at for at, name in enumerate(resp.NAMES) if name not in resp.UNITLESS]
# The filters distort the first and the last second of a window.
_EDGE: Final = resp.RATE_HZ
_FINER: Final = 8
# From 8 to 19 s, which hold a whole number of breaths at any rate from 4 a minute.
_LAGS: Final = np.arange(8 * resp.RATE_HZ * _FINER, 19 * resp.RATE_HZ * _FINER)


def network_inputs(series: Sequence[Floats]) -> Floats:
    """The shape of each window, and of its slope, which drift and gasps disturb less."""
    rows = np.array(series)
    slopes = np.asarray(np.gradient(rows, axis=1))
    usual = np.sort(np.abs(slopes))[:, 3 * slopes.shape[1] // 4, None]
    both = [*rows, *np.tanh(slopes / (2 * usual + 1e-300))]
    shapes = np.column_stack([resp.measure(both)[:, _SHAPE], np.log(mismatch(both) + 0.01)])
    return np.hstack([shapes[: len(rows)], shapes[len(rows) :]])


def breathing_logits(series: Sequence[Floats]) -> Floats:
    """For each window, the log odds of breathing against noise."""
    return Perceptron.load(WEIGHTS).logits(network_inputs(series))


def mismatch(series: Sequence[Floats]) -> Floats:
    """For each window, 1 less its best correlation with itself some breaths later."""
    rows = centred(np.array(series)[:, _EDGE:-_EDGE])
    length = rows.shape[1]
    power = np.abs(fft.rfft(rows, 2 * length)) ** 2
    products = _FINER * fft.irfft(power, 2 * length * _FINER)[:, _LAGS]
    energy = (rows * rows).repeat(_FINER, axis=1).cumsum(axis=1) / _FINER
    early, late = energy[:, -1 - _LAGS], energy[:, -1:] - energy[:, _LAGS - 1]
    # Unlike a correlation's usual scaling, the mean of the two also counts a change of depth.
    best: Floats = (2 * products / (early + late + 1e-300)).max(axis=1)
    return np.maximum(1 - best, 0.0)

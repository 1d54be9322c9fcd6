"""EEG as another amplifier, montage or room would have recorded it."""

import zlib
from collections.abc import Sequence

import numpy as np
from scipy import fft

from hypnod.models.features.eeg import RATE_HZ
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S

VARIANTS = 6
_HZ = fft.rfftfreq(RATE_HZ * EPOCH_S, 1 / RATE_HZ)
_OCTAVES = np.log2(np.maximum(_HZ, 0.3) / 6)
_PASSBAND = np.clip((37.5 - _HZ) / 7.5, 0, 1) * np.clip(_HZ / 0.4, 0, 1)


def altered(series: Sequence[Floats], subject: str, variant: int) -> list[Floats]:
    """With another gain, tilt, high-pass filter, noise floor and line, the same for a subject.

    Mains itself is gone by now, but a slow converter can fold it to a line inside the band.
    """
    rng = np.random.default_rng([zlib.crc32(subject.encode()), variant])
    ripple = np.interp(_OCTAVES, np.linspace(-4.3, 2.5, 6), rng.normal(0, 0.12, 6))
    response = np.exp(rng.normal(0.1, 0.35) + rng.normal(0, 0.07) * _OCTAVES + ripple)
    if rng.random() < 0.3:
        response *= _HZ / np.hypot(_HZ, rng.uniform(0.2, 0.8))
    floor = np.full(len(_HZ), np.exp(rng.uniform(np.log(0.2), np.log(2.5))))
    if rng.random() < 0.3:
        floor[rng.integers(17 * EPOCH_S, 33 * EPOCH_S)] *= rng.uniform(10, 60)
    noise = fft.rfft(rng.normal(size=(len(series), RATE_HZ * EPOCH_S))) * floor * _PASSBAND
    return list(fft.irfft((fft.rfft(np.stack(series)) + noise) * response))

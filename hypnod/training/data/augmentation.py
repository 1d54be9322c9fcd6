"""Data augmentation: signals as they might come from other equipment or another sleeper."""

import zlib
from collections.abc import Callable

import numpy as np
from scipy import fft

from hypnod.sensors.features import eeg, resp
from hypnod.sensors.features.eeg import RATE_HZ
from hypnod.sensors.kinds import FEATURES
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S, View

HZ = fft.rfftfreq(RATE_HZ * EPOCH_S, 1 / RATE_HZ)
OCTAVES = np.log2(np.maximum(HZ, 0.3) / 6)
PASSBAND = np.clip((37.5 - HZ) / 7.5, 0, 1) * np.clip(HZ / 0.4, 0, 1)


def variants(view: View, series: list[Floats], subject: str) -> list[list[Floats]]:
    """The quality check's series, then copies changed in ways that are the same for a subject."""
    change, count = _CHANGES.get(FEATURES[view].measure, (_eeg, 0))
    seed = zlib.crc32(subject.encode(errors="replace"))
    generators = (np.random.default_rng([seed, n + 1]) for n in range(count * bool(series)))
    return [series, *(change(np.stack(series), rng) for rng in generators)]


def random_ripple(rng: np.random.Generator) -> Floats:
    """The logarithm of a gain that rises and falls a little from octave to octave."""
    ripple: Floats = np.interp(OCTAVES, np.linspace(-4.3, 2.5, 6), rng.normal(0, 0.12, 6))
    return ripple


def _breathing(series: Floats, rng: np.random.Generator) -> list[Floats]:
    """At another pace, and through a smoother or a sharper sensor."""
    pace, width_hz = np.exp(rng.uniform(np.log([0.8, 0.3]), np.log([1.8, 3])))
    samples = series.shape[1]
    mirrored = np.hstack([series, series[:, ::-1]])
    hz = fft.rfftfreq(2 * samples, EPOCH_S / samples)
    smooth = fft.irfft(fft.rfft(mirrored) / (1 + (hz / width_hz) ** 4))
    return [np.interp(np.arange(samples) * pace, np.arange(2 * samples), row) for row in smooth]


def _eeg(series: Floats, rng: np.random.Generator) -> list[Floats]:
    """With another gain, tilt, high-pass and low-pass filter, noise floor and line.

    Mains itself is gone by now, but a slow converter can fold it to a line inside the band.
    """
    ripple = random_ripple(rng)
    response = np.exp(rng.normal(0, 0.4) + rng.normal(0, 0.07) * OCTAVES + ripple)
    # The filters are Butterworth's, from a single pole to those that are run both ways.
    if rng.random() < 0.5:
        steepness = (HZ / rng.uniform(0.2, 0.7)) ** rng.choice([1, 2, 4])
        response *= steepness / np.hypot(steepness, 1)
    if rng.random() < 0.4:
        response /= np.hypot((HZ / rng.uniform(27, 35)) ** rng.choice([2, 4, 8]), 1)
    floor = np.full(len(HZ), np.exp(rng.uniform(np.log(0.2), np.log(2.5))))
    if rng.random() < 0.3:
        floor[rng.integers(17 * EPOCH_S, 33 * EPOCH_S)] *= rng.uniform(10, 60)
    noise = fft.rfft(rng.normal(size=(len(series), RATE_HZ * EPOCH_S))) * floor * PASSBAND
    return list(fft.irfft((fft.rfft(series) + noise) * response))


_CHANGES: dict[object, tuple[Callable[[Floats, np.random.Generator], list[Floats]], int]] = {
    eeg.measure: (_eeg, 6),
    resp.measure: (_breathing, 3),
}

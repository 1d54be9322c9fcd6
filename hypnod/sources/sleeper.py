"""The body of a made-up healthy sleeper: a night's stages, and the signals of each epoch.

An epoch depends only on the seed and its number, so that a night can resume anywhere.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Final

import numpy as np

from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S, Stage

EEG_HZ: Final = 200
ECG_HZ: Final = 250
RESP_HZ: Final = 25

# Eight hours in minutes, a cycle a line: deep sleep fades and REM grows towards morning.
_NIGHT: Final[tuple[tuple[tuple[Stage, int], ...], ...]] = (
    (("W", 7), ("N1", 3), ("N2", 12), ("N3", 30), ("N2", 13), ("R", 10)),
    (("W", 2), ("N1", 3), ("N2", 30), ("N3", 28), ("N2", 17), ("R", 18)),
    (("N1", 4), ("N2", 38), ("N3", 16), ("N2", 18), ("R", 24)),
    (("W", 5), ("N1", 5), ("N2", 42), ("N3", 6), ("N2", 16), ("R", 28)),
    (("W", 2), ("N1", 5), ("N2", 55), ("R", 32), ("N1", 3), ("W", 8)),
)
HYPNOGRAM: Final = tuple(
    stage for cycle in _NIGHT for stage, minutes in cycle for _ in range(minutes * 60 // EPOCH_S)
)


@dataclass(frozen=True, slots=True)
class _Brain:
    """Amplitudes are root mean squares, and counts are for an epoch."""

    background_uv: tuple[float, ...]
    """The amplitude spectral density (per √Hz) at `_BACKGROUND_HZ`."""
    alpha_uv: float
    muscle_uv: float
    spindles: int = 0
    k_complexes: int = 0
    sawtooth_runs: int = 0
    eye_movements: int = 0
    """Blinks and glances, of which a central lead picks up a little."""
    unsteadiness: float = 0.39
    """How much the waves from 3 to 16 Hz wax and wane."""


@dataclass(frozen=True, slots=True)
class _Chest:
    """Each variation is a fraction of the mean."""

    beats_per_min: float
    heart_drift: float
    """The heart rate's variation from minute to minute."""
    heart_waves: float
    """Its variation with the Mayer waves of blood pressure, whose period is 10 to 25 s."""
    sinus_arrhythmia: float
    breaths_per_min: float
    unevenness: float
    """The variation from breath to breath."""


_BACKGROUND_HZ: Final = (0.1, 0.6, 1.3, 3, 5, 7, 10, 13, 18, 25, 35, 100)
# Towards deep sleep the slow waves grow and the fast ones fade. REM has the lowest voltage.
_BRAIN: Final[dict[Stage, _Brain]] = {
    "W": _Brain((9, 9, 4.8, 2.6, 2.0, 1.9, 2.0, 1.7, 1.6, 1.1, 0.5, 0.1), 9, 4.5, eye_movements=2),
    "N1": _Brain((9, 10, 6.2, 3.9, 3.0, 2.6, 1.9, 1.4, 1.1, 0.75, 0.35, 0.05), 2, 1.0),
    "N2": _Brain((9, 14, 8.2, 4.8, 3.1, 2.5, 2.2, 1.6, 0.9, 0.55, 0.26, 0.03), 0, 0.4, 3, 1),
    "N3": _Brain((18, 50, 30, 9, 4.6, 3.3, 2.4, 1.6, 0.75, 0.55, 0.25, 0.03), 0, 0.2, 1),
    "R": _Brain(
        (4, 4.6, 4.0, 3.1, 2.5, 1.9, 1.2, 0.68, 0.66, 0.48, 0.16, 0.02),
        alpha_uv=0,
        muscle_uv=0,
        sawtooth_runs=2,
        eye_movements=3,
        unsteadiness=0.29,
    ),
}
# Deep sleep is the most regular, and the heart then follows little but the breath.
_CHEST: Final[dict[Stage, _Chest]] = {
    "W": _Chest(73, 0.045, 0.050, 0.020, 16, 0.24),
    "N1": _Chest(65, 0.030, 0.035, 0.030, 15, 0.12),
    "N2": _Chest(60, 0.018, 0.028, 0.036, 14, 0.085),
    "N3": _Chest(58, 0.011, 0.023, 0.036, 14, 0.07),
    "R": _Chest(65, 0.055, 0.040, 0.020, 16.5, 0.17),
}
# The P, Q, R, S and T waves: seconds from the beat, width in seconds, height in mV.
_WAVES: Final = (
    (-0.17, 0.025, 0.12),
    (-0.03, 0.008, -0.1),
    (0.0, 0.011, 1.1),
    (0.03, 0.009, -0.25),
    (0.26, 0.05, 0.28),
)
# How long and how deep each breath is. One that spans two epochs must be the same in both.
_BREATHS: Final = np.random.default_rng(0).normal(size=(2, 997)).clip(-2, 2)


def signals_of(seed: int, number: int) -> dict[str, Floats]:
    """One epoch, by kind of sensor."""
    random, place = np.random.default_rng([seed, number]), number % len(HYPNOGRAM)
    stage, (beats, breaths) = HYPNOGRAM[place], _counts(seed)[:, place : place + 2]
    breathing = _breathing(_CHEST[stage], breaths, random)
    ecg = _ecg(_CHEST[stage], beats, breathing, random)
    return {"eeg": _eeg(_BRAIN[stage], random), "ecg": ecg, "resp": breathing}


@lru_cache(maxsize=1024)
def _counts(seed: int) -> Floats:
    """How many beats, and how many breaths, there have been at the start of each epoch."""
    random, chests = np.random.default_rng(seed), [_CHEST[stage] for stage in HYPNOGRAM]
    usual = np.array([(chest.beats_per_min, chest.breaths_per_min) for chest in chests]).T
    spread = np.array([(chest.heart_drift, chest.unevenness / 3) for chest in chests]).T
    # The rates settle over a minute or so after each change of stage.
    # Importing it takes 55 MB, which a daemon without a simulated bed is spared.
    from scipy.signal import lfilter

    settled, _ = lfilter([0.6], [1, -0.4], usual, zi=0.4 * usual[:, :1])
    drift = lfilter([0.87], [1, -0.5], random.normal(size=usual.shape))
    per_epoch = settled * np.exp(spread * drift) * EPOCH_S / 60
    at_first = np.array([0.5, seed % _BREATHS.shape[1]])
    return np.cumsum(np.column_stack([at_first, per_epoch]), axis=1)


def _bell(x: Floats, centre: float | Floats, width: float) -> Floats:
    return np.exp(-0.5 * ((x - centre) / width) ** 2)


def _times_s(rate_hz: int) -> Floats:
    return np.arange(EPOCH_S * rate_hz, dtype=np.float64) / rate_hz


def _noise(density: Floats, random: np.random.Generator) -> Floats:
    """An epoch of noise with this amplitude spectral density, given in steps of 1/30 Hz."""
    spectrum = density * (random.normal(size=(len(density), 2)) @ [1, 1j])
    noise: Floats = np.fft.irfft(spectrum) * (len(density) - 1) / np.sqrt(EPOCH_S)
    return noise


def _eeg(brain: _Brain, random: np.random.Generator) -> Floats:
    times_s = _times_s(EEG_HZ)
    hertz = np.fft.rfftfreq(len(times_s), 1 / EEG_HZ).astype(np.float64)

    def swell(spread: float, every_s: float) -> Floats:
        knots_s = np.arange(0, EPOCH_S + every_s, every_s)
        return np.interp(times_s, knots_s, random.lognormal(-(spread**2), spread, len(knots_s)))

    def rhythm(size_uv: float, centre_hz: float, width_hz: float) -> Floats:
        shape = _bell(hertz, centre_hz, width_hz)
        return _noise(size_uv * shape / np.sqrt(shape @ shape / EPOCH_S), random)

    log_uv = np.interp(np.log(hertz + 1e-3), np.log(_BACKGROUND_HZ), np.log(brain.background_uv))
    background = np.exp(log_uv) * random.lognormal(0, 0.03)
    # The brain's rhythms wax and wane, which is how the quality check tells them from noise.
    # Each does so by itself, and the fastest hardly at all.
    bands = ((0, 3, 0.2, 2), (3, 8, brain.unsteadiness, 1), (8, 16, brain.unsteadiness, 1))
    eeg = _noise(background * (hertz >= 16), random) * swell(0.08, 1)
    for low_hz, high_hz, spread, every_s in bands:
        in_band = (low_hz <= hertz) & (hertz < high_hz)
        eeg += _noise(background * in_band, random) * swell(spread, every_s)
    if brain.alpha_uv:
        eeg += rhythm(brain.alpha_uv, 9.8, 0.8) * swell(0.5, 2)
    eeg += rhythm(brain.muscle_uv, 38, 18) * swell(0.5, 3)
    for at_s in random.uniform(1, EPOCH_S - 1, brain.spindles):
        wave = np.sin(2 * np.pi * random.normal(13, 0.4) * times_s)
        eeg += random.uniform(16, 28) * _bell(times_s, at_s, 0.33) * wave
    for at_s in random.uniform(1, EPOCH_S - 2, brain.k_complexes):
        eeg += 50 * _bell(times_s, at_s + 0.45, 0.22) - 85 * _bell(times_s, at_s, 0.13)
    for at_s in random.uniform(2, EPOCH_S - 2, brain.sawtooth_runs):
        phase = 2 * np.pi * random.uniform(2.5, 3.5) * times_s
        eeg += 16 * _bell(times_s, at_s, 0.7) * (np.sin(phase) + 0.4 * np.sin(2 * phase))
    for at_s in random.uniform(1, EPOCH_S - 3, brain.eye_movements):
        after_s = np.maximum(times_s - at_s, 0)
        eeg += random.normal(0, 35) * (np.exp(-after_s / 0.4) - np.exp(-after_s / 0.05))
    return eeg


def _breathing(chest: _Chest, counts: Floats, random: np.random.Generator) -> Floats:
    numbers = np.arange(int(counts[0]), int(counts[1]) + 2)
    lengths, depths = _BREATHS.take(numbers, axis=1, mode="wrap")
    starts = np.cumsum([0, *np.exp(chest.unevenness * lengths[:-1])])
    first, last = np.interp(counts, numbers, starts)
    breaths = np.interp(first + (last - first) * _times_s(RESP_HZ) / EPOCH_S, starts, numbers)
    depth = np.exp((0.08 + 1.5 * chest.unevenness) * depths)[breaths.astype(int) - numbers[0]]
    # A short breath in, then a longer one out that fades into a pause.
    phase = np.interp(breaths % 1, [0, 0.17, 0.38, 0.56, 1], [0, 0.25, 0.5, 0.75, 1])
    flow = depth * np.sin(2 * np.pi * phase) * np.where(phase < 0.5, 1, 0.7)
    sway = np.sin(np.pi * np.outer(_times_s(RESP_HZ) / EPOCH_S, np.arange(1, 25)))
    flow += sway @ random.normal(0, 0.01 + 0.15 * chest.unevenness, 24)
    breathing: Floats = flow + random.normal(0, 0.02, len(flow))
    return breathing


def _ecg(chest: _Chest, counts: Floats, breathing: Floats, random: np.random.Generator) -> Floats:
    """An ECG with respiratory sinus arrhythmia."""
    slow_s = np.append(_times_s(RESP_HZ), EPOCH_S)
    hertz = np.fft.rfftfreq(len(breathing), 1 / RESP_HZ).astype(np.float64)
    waves = _noise(_bell(hertz, 0.06, 0.04), random)
    rate = 1 + chest.heart_waves * waves / waves.std() + 1.5 * chest.sinus_arrhythmia * breathing
    # No two beats are timed quite alike.
    rate += random.normal(0, 0.015, EPOCH_S).repeat(RESP_HZ)
    shares = np.cumsum([0, *rate]) / rate.sum()
    first, last = counts
    beats_s = np.interp(np.arange(np.ceil(first), last), first + (last - first) * shares, slow_s)
    # The waves of the beats on either side reach into the epoch.
    interval_s = EPOCH_S / (last - first)
    before_s, after_s = -(first % 1) * interval_s, EPOCH_S + (-last % 1) * interval_s
    beats_s = np.concatenate([[before_s], beats_s, [after_s]])
    times_s = _times_s(ECG_HZ)
    # A T wave comes later after its beat than a P wave comes before it.
    nearest_s = beats_s[np.searchsorted(0.35 * beats_s[:-1] + 0.65 * beats_s[1:], times_s)]
    ecg = random.normal(0, 0.01, len(times_s))
    for offset_s, width_s, height_mv in _WAVES:
        ecg += height_mv * _bell(times_s, nearest_s + offset_s, width_s)
    return ecg

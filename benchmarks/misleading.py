"""What can go wrong with an EEG lead and still pass the quality check.

Each function takes a recording's EEG and ECG, as (epochs, samples), and a strength up to 1.
"""

import numpy as np

from hypnod.terms import EPOCH_S


def _noise(shape, rng, low_hz, high_hz, slope=0.0):
    """Of unit size, with a power that falls as frequency to the power of `slope`."""
    hz = np.fft.rfftfreq(shape[1], EPOCH_S / shape[1])
    gain = ((low_hz <= hz) & (hz <= high_hz)) / hz.clip(low_hz) ** (slope / 2)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(shape)) * gain, shape[1])
    return noise / noise.std()


def white(eeg, ecg, strength, rng):
    return eeg + 20 * strength * _noise(eeg.shape, rng, 0.3, 100)


def pink(eeg, ecg, strength, rng):
    return eeg + 40 * strength * _noise(eeg.shape, rng, 0.3, 100, slope=1)


def muscle(eeg, ecg, strength, rng):
    return eeg + 20 * strength * _noise(eeg.shape, rng, 15, 100)


def attenuated(eeg, ecg, strength, rng):
    return 0.1 / strength * eeg + _noise(eeg.shape, rng, 0.3, 100)


def with_ecg(eeg, ecg, strength, rng):
    ecg = np.nan_to_num(ecg - np.nanmedian(ecg, axis=1, keepdims=True))
    return eeg + 150 * strength * ecg / np.median(np.abs(ecg).max(axis=1))


def _filtered(eeg, gain_at):
    hz = np.fft.rfftfreq(eeg.shape[1], EPOCH_S / eeg.shape[1])
    filtered = np.fft.irfft(np.fft.rfft(np.nan_to_num(eeg)) * gain_at(hz), eeg.shape[1])
    return np.where(np.isnan(eeg), np.nan, filtered)


def muffled(eeg, ecg, strength, rng):
    order, floor = rng.integers(1, 3), rng.choice([0, 0.3, 1])
    corner_hz = (1 + 3 * order) / strength
    low = _filtered(eeg, lambda hz: (1 + (hz / corner_hz) ** (2 * order)) ** -0.5)
    return low + floor * _noise(eeg.shape, rng, 0.3, 100)


def without_slow_waves(eeg, ecg, strength, rng):
    return _filtered(eeg, lambda hz: hz**2 / np.hypot(hz**2, (4 * strength) ** 2))


def bursts(eeg, ecg, strength, rng):
    """Of muscle, or of the slower swings of a moving cable."""
    band_hz = (15, 100) if rng.random() < 0.5 else (0.5, 12)
    now_and_then = (_noise(eeg.shape, rng, 0.05, 0.4) - 0.5).clip(0)
    return eeg + 70 * strength * now_and_then * _noise(eeg.shape, rng, *band_hz, slope=1)


def drifting(eeg, ecg, strength, rng):
    return eeg + 100 * strength * _noise(eeg.shape, rng, 0.1, 1.2)


def amplified(eeg, ecg, strength, rng):
    return (1 + 4 * strength) * eeg


def rhythmic(eeg, ecg, strength, rng):
    hz = rng.uniform(4, 12)
    return eeg + 25 * strength * _noise(eeg.shape, rng, hz - 0.3, hz + 0.3)


def stepping(eeg, ecg, strength, rng):
    """Switching in other equipment, a few times a second. Training has no fault like it."""
    return eeg + 25 * strength * np.sign(_noise(eeg.shape, rng, 0.5, 3))


def held(eeg, ecg, strength, rng):
    """Each sample is repeated, as by a device that fills lost packets."""
    step = round(eeg.shape[1] / EPOCH_S * strength / 20)
    return eeg[:, ::step].repeat(step, axis=1)[:, : eeg.shape[1]]


def sound(eeg, ecg, strength, rng):
    """No fault: the gain and the spectrum of another place on the head."""
    knots = np.linspace(-4.3, 2.5, 6)
    gains = rng.normal(0, 0.25) + rng.normal(0, 0.09) * knots + rng.normal(0, 0.12, len(knots))
    return _filtered(eeg, lambda hz: np.exp(np.interp(np.log2(hz.clip(0.3) / 6), knots, gains)))


FORMS = {
    "white noise": white,
    "pink noise": pink,
    "muscle noise": muscle,
    "attenuated": attenuated,
    "mixed with ECG": with_ecg,
}
OTHER_FORMS = {
    "muffled": muffled,
    "without slow waves": without_slow_waves,
    "bursts": bursts,
    "drifting": drifting,
    "amplified": amplified,
    "rhythmic": rhythmic,
    "held": held,
    "stepping": stepping,
}

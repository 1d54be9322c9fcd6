"""What can go wrong with a lead on the head and still pass the quality check.

Each form takes one window's series, in µV, and a strength of about 1 at most.
"""

import zlib
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import fft

from hypnod.sensors.features.eeg import RATE_HZ
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S
from hypnod.training.data.augmentation import HZ, OCTAVES, PASSBAND, random_ripple

_SPOILT_COPIES = 4
_SECONDS = np.arange(RATE_HZ * EPOCH_S) / RATE_HZ


def copies(series: Sequence[Floats]) -> list[list[Floats]]:
    """Altered copies of a lead's windows: a clean one, and then contaminated ones.

    They are seeded by the windows, and so repeatable.
    """
    rng = np.random.default_rng(zlib.crc32(series[0].tobytes()))

    def spoilt(window: Floats) -> Floats:
        return _FORMS[rng.integers(len(_FORMS))](window, rng.uniform(0.25, 1.1), rng)

    sound = [_elsewhere(window, rng) for window in series]
    return [sound, *([spoilt(window) for window in series] for _ in range(_SPOILT_COPIES))]


def _elsewhere(series: Floats, rng: Generator) -> Floats:
    """With the gain and the spectrum of another place on the head."""
    ripple = random_ripple(rng)
    return _filtered(series, np.exp(rng.normal(0, 0.25) + rng.normal(0, 0.09) * OCTAVES + ripple))


def _filtered(series: Floats, gain: Floats) -> Floats:
    filtered: Floats = fft.irfft(fft.rfft(series) * gain)
    return filtered


def _noise(rng: Generator, low_hz: float = 0, high_hz: float = 50, slope: float = 0) -> Floats:
    """Of unit size, with a power that falls as frequency to the power of `slope`."""
    gain = PASSBAND * (low_hz <= HZ) * (high_hz >= HZ) / HZ.clip(0.3) ** (slope / 2)
    noise = _filtered(rng.normal(size=len(_SECONDS)), gain)
    unit: Floats = noise / noise.std()
    return unit


def _noisy(series: Floats, strength: float, rng: Generator) -> Floats:
    slope = rng.uniform(-0.3, 1.5)
    return series + (12 + 15 * slope) * strength * _noise(rng, slope=slope)


def _tense(series: Floats, strength: float, rng: Generator) -> Floats:
    return series + 10 * strength * _noise(rng, rng.uniform(10, 20))


def _bursting(series: Floats, strength: float, rng: Generator) -> Floats:
    """With muscle, or with the slower swings of a moving cable."""
    low_hz, high_hz = (15, 50) if rng.random() < 0.5 else (0.5, 12)
    now_and_then = (_noise(rng, 0.05, 0.4) - 0.5).clip(0)
    bursts: Floats = now_and_then * _noise(rng, low_hz, high_hz, slope=1)
    return series + 60 * strength * bursts


def _drifting(series: Floats, strength: float, rng: Generator) -> Floats:
    return series + 100 * strength * _noise(rng, 0.1, rng.uniform(0.7, 1.5))


def _rhythmic(series: Floats, strength: float, rng: Generator) -> Floats:
    """With a pump or a tremor, which is steadier than a rhythm of the brain."""
    hz, width_hz = np.exp(rng.uniform(np.log([2, 0.1]), np.log([25, 2]))).tolist()
    size_uv: float = 25 * strength * (8 / hz) ** 0.5
    return series + size_uv * _noise(rng, hz - width_hz, hz + width_hz)


def _jumps(rng: Generator, per_s: float, rise_s: float, decay_s: float) -> Floats:
    """Steps of about unit size and either sign, at random times."""
    count = len(_SECONDS)
    onsets = (rng.random(count) < per_s / RATE_HZ) * rng.normal(size=count)
    shape = np.exp(-_SECONDS / decay_s) * -np.expm1(-_SECONDS / rise_s)
    return _filtered(onsets, fft.rfft(shape) * PASSBAND)


def _popping(series: Floats, strength: float, rng: Generator) -> Floats:
    return series + 90 * strength * _jumps(rng, rng.uniform(0.1, 2), 0.003, rng.uniform(0.05, 0.6))


def _with_eyes(series: Floats, strength: float, rng: Generator) -> Floats:
    """Near the eyes a lead is sound, but the model would take their movements for slow waves."""
    movements = _jumps(rng, rng.uniform(0.15, 1), rng.uniform(0.04, 0.4), rng.uniform(0.3, 1))
    return series + 90 * strength * movements


def _coarse(series: Floats, strength: float, rng: Generator) -> Floats:
    """With repeated samples, too few levels, or peaks that are cut off."""
    step, size = round(1 + 4 * strength), float(series.std())
    forms = (
        series[::step].repeat(step)[: len(series)],
        2 * strength * size * np.round(series / (2 * strength * size)),
        0.5 / strength * size * np.tanh(2 * strength * series / size),
    )
    return _filtered(forms[rng.integers(len(forms))], np.where(HZ < 1, 1, PASSBAND))


def _with_heart(series: Floats, strength: float, rng: Generator) -> Floats:
    """Each beat is an R wave, an S wave and a T wave."""
    beats_s = np.cumsum(rng.normal(rng.uniform(0.6, 1.3), 0.03, 3 * EPOCH_S)) - 2
    since_s = _SECONDS - beats_s[beats_s.searchsorted(_SECONDS) - 1]
    r, s, t = (
        np.exp(-0.5 * ((since_s - at_s) / (width_s * rng.uniform(0.8, 1.5))) ** 2)
        for at_s, width_s in ((0.06, 0.011), (0.09, 0.011), (0.33, 0.045))
    )
    heart = _filtered(r - rng.uniform(0, 1) * s + rng.uniform(-0.1, 0.4) * t, PASSBAND)
    return series + float(rng.choice([-130, 130])) * strength * heart


def _attenuated(series: Floats, strength: float, rng: Generator) -> Floats:
    return 0.1 / strength * series + rng.uniform(0, 1) * _noise(rng)


def _amplified(series: Floats, strength: float, rng: Generator) -> Floats:
    return (2 + 3 * strength) * series


def _muffled(series: Floats, strength: float, rng: Generator) -> Floats:
    order = rng.integers(1, 4)
    gain = (1 + (HZ * strength / (1 + 3 * order)) ** (2 * order)) ** -0.5
    return _filtered(series, gain) + rng.uniform(0, 0.8) ** 2 * _noise(rng)


def _without_slow_waves(series: Floats, strength: float, rng: Generator) -> Floats:
    return _filtered(series, HZ**2 / np.hypot(HZ**2, (4 * strength) ** 2))


# Each form is repeated in proportion to how often it is to be drawn.
_FORMS = (
    *(_noisy,) * 4,
    *(_tense, _with_heart, _attenuated, _with_eyes, _coarse) * 2,
    *(_bursting, _drifting, _rhythmic, _popping, _amplified, _muffled, _without_slow_waves),
)

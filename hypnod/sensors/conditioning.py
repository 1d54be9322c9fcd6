"""From raw windows at any rate to series at a fixed rate, free of offset, drift and mains.

Everything works on rows of windows and through one cosine transform. It mirrors a window at its
ends, so filtering is zero-phase and needs no sample from outside, and term k is k/60 Hz whatever
the sampling rate, so resampling is keeping the first terms.

Results have the precision of the rows. Each row has matrix products of its own, because BLAS rounds
a row according to the rows around it, and a result must not depend on its batch.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Final

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray
from scipy import fft, ndimage

from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S

Mask = NDArray[np.bool_]

MAINS_HZ: Final = (50.0, 60.0)
TERMS_PER_HZ: Final = 2 * EPOCH_S
_EDGE_S: Final = 0.4
_LONG_GAP_S: Final = 0.5


@dataclass(frozen=True, slots=True)
class Band:
    """A filter and the rate of its output. Each slope is half a cosine between two frequencies."""

    rate_hz: int
    rise_hz: tuple[float, float]
    fall_hz: tuple[float, float]
    trend_degree: int
    """The degree of the polynomial that is removed first.

    Mirroring would turn a trend into a kink.
    """


EEG: Final = Band(100, rise_hz=(0.1, 0.3), fall_hz=(30.5, 37.0), trend_degree=12)
RESP: Final = Band(8, rise_hz=(0.0, 0.04), fall_hz=(1.5, 2.5), trend_degree=2)
WIDE: Final = Band(100, rise_hz=(0.0, 0.1), fall_hz=(30.5, 37.0), trend_degree=2)


def cosine_terms(rows: Floats) -> Floats:
    """Half the amplitude of each cosine in rows without gaps."""
    rows = rows - rows[:, :1]
    if mains := mains_in(rows.shape[1]):
        # Mirrored hum jumps in phase, which spills into the band. Faded out at the ends, it is
        # still a narrow line.
        fit, fade = _edge_hum(rows.shape[1], mains)
        for edge in rows[:, : len(fade)], rows[:, : -len(fade) - 1 : -1]:
            edge -= (edge[:, None] @ fit.T @ fade.T)[:, 0]
    terms: Floats = fft.dct(rows, norm="forward", overwrite_x=True)
    return terms


def detrended(terms: Floats, band: Band) -> Floats:
    """The terms up to the top of the band, without the band's polynomial."""
    gain, trends = _response(band, terms.shape[-1], terms.dtype)
    kept = terms[..., : len(gain)]
    return kept - (kept[..., None, :] @ trends.T @ trends)[..., 0, :]


def series_of(terms: Floats, *bands: Band) -> Floats:
    """The filtered series as (bands, rows, samples). The bands must have the same rate."""
    kept = np.zeros((len(bands), len(terms), bands[0].rate_hz * EPOCH_S), terms.dtype)
    for at, band in enumerate(bands):
        gain, _ = _response(band, terms.shape[1], terms.dtype)
        np.multiply(detrended(terms, band), gain, out=kept[at, :, : len(gain)])
    series: Floats = fft.idct(kept, norm="forward", overwrite_x=True)
    return series


@lru_cache(maxsize=64)
def mains_in(length: int) -> tuple[float, ...]:
    """The frequencies to which mains hum aliases in a window of this many samples.

    Those that fall within the EEG's band are left out.
    """
    rate_hz = length / EPOCH_S
    aliases = (abs(hz - rate_hz * round(hz / rate_hz)) for hz in MAINS_HZ)
    return tuple(hz for hz in aliases if hz > EEG.fall_hz[1])


def bridged(row: Floats, present: Mask) -> Floats:
    """The row with its gaps interpolated.

    Mains hum is continued through them, so it gets no steps.
    """
    index = np.arange(len(row))
    known = index[present]

    def across(values: Floats) -> Floats:
        return np.interp(index, known, values[known])

    def smooth(values: Floats, seconds: float) -> Floats:
        width = round(seconds * len(row) / EPOCH_S) | 1
        result: Floats = ndimage.uniform_filter1d(values, width, mode="nearest")
        return result

    hum = np.zeros(len(row))
    for hz in mains_in(len(row)):
        rest = across(row - hum)
        fast = (rest - smooth(rest, 0.1)) * present
        phase = 2 * np.pi * hz * EPOCH_S * index / len(row)
        for wave in np.cos(phase), np.sin(phase):
            hum += wave * smooth(fast * wave, 0.5) / (smooth(wave**2 * present, 0.5) + 1e-3)
    return across(row - hum) + hum


def mirrored_into_gaps(series: Floats, present: Mask) -> Floats:
    """The series with each long gap filled by the signal beside it, played backwards.

    Left as a line, a gap would pass for low-voltage EEG or for an apnoea.
    """
    gaps = [(a, b) for a, b in runs(~present) if b - a > _LONG_GAP_S * len(present) / EPOCH_S]
    spans = [(a * len(series) // len(present), b * len(series) // len(present)) for a, b in gaps]
    kept = np.ones(len(series), dtype=bool)
    for start, stop in spans:
        kept[start:stop] = False
    source = series[kept]
    filled = series.copy()
    for start, stop in spans:
        before = np.count_nonzero(kept[:start])
        around = np.concatenate([source, source[::-1]])
        first = -before if before else start - stop
        filled[start:stop] = around.take(np.arange(first, first + stop - start), mode="wrap")
    return filled


def runs(mask: Mask) -> list[tuple[int, int]]:
    """The start and stop of each stretch in which the mask is true."""
    changes = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(pairwise(changes))[::2]


@lru_cache(maxsize=64)
def _edge_hum(length: int, mains_hz: tuple[float, ...]) -> tuple[Floats, Floats]:
    """Matrices that fit hum to a window's first samples, and redraw it fading away."""
    seconds = np.arange(round(_EDGE_S * length / EPOCH_S)) * EPOCH_S / length
    smooth = legvander(2 * seconds / _EDGE_S - 1, 5)
    waves = [wave(2 * np.pi * hz * seconds) for hz in mains_hz for wave in (np.cos, np.sin)]
    # An amplitude that may change along the fit follows a grid that is off its frequency.
    hum = np.column_stack([wave * smooth[:, degree] for wave in waves for degree in (0, 1)])
    fit = np.linalg.pinv(np.hstack([hum, smooth]), rtol=1e-3)[: hum.shape[1]]
    return fit, hum * (1 - _slope(seconds, 0, _EDGE_S))[:, None]


@lru_cache(maxsize=64)
def _response(band: Band, terms: int, dtype: np.dtype[np.float64]) -> tuple[Floats, Floats]:
    """The gain of each term, and the terms of orthonormal polynomials."""
    length = min(terms, band.rate_hz * EPOCH_S)
    hz = np.arange(min(length, round(band.fall_hz[1] * TERMS_PER_HZ))) / TERMS_PER_HZ
    gain = _slope(hz, *band.rise_hz) * (1 - _slope(hz, *band.fall_hz))
    polynomials = legvander((2 * np.arange(length) + 1) / length - 1, band.trend_degree)
    trends = np.linalg.qr(fft.dct(polynomials, axis=0)[: len(hz)]).Q
    return gain.astype(dtype), np.ascontiguousarray(trends.T, dtype)


def _slope(values: Floats, low: float, high: float) -> Floats:
    slope: Floats = 0.5 - 0.5 * np.cos(np.pi * np.clip((values - low) / (high - low), 0, 1))
    return slope

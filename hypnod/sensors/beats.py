"""Heartbeats in a window of ECG.

Beats are the peaks of the smoothed energy in the QRS band. Energy has no polarity and is taken at
one rate, and its peak is a steadier mark than the R wave, which may swap places with the S wave.
The energy in a higher band tells a small QRS complex from a T wave, however tall that is.
Only the window's own samples are used, and at most five candidates a second are examined.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hypnod.sensors.conditioning import Band, Mask
from hypnod.sensors.features.common import running_median
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S, SensorState

QRS: Final = Band(100, rise_hz=(4.0, 10.0), fall_hz=(20.0, 30.0), trend_degree=2)
SHARP: Final = Band(100, rise_hz=(14.0, 24.0), fall_hz=(38.0, 46.0), trend_degree=2)
"""Above the P and T waves. A narrow QRS complex reaches it, and a wide one may not."""
_SMOOTHING_S: Final = 0.025
_GAUSSIAN: Final = np.exp(-0.5 * (np.arange(-10, 11) / (_SMOOTHING_S * QRS.rate_hz)) ** 2)
_SMOOTHER: Final = _GAUSSIAN / _GAUSSIAN.sum()
_REFRACTORY_S: Final = 0.2
# Nearer to the window's end than this, a beat merges with its mirror image and its time is off.
_MARGIN_S: Final = 0.06
# These limits allow for rates from 25 to 220 a minute, and for variation from beat to beat.
_SHORTEST_INTERVAL_S: Final = 0.24
_PAUSE_S: Final = 3.0
# The tallest peak is taken in stretches of this length, which is long enough to hold a beat.
_STRETCH_S: Final = 2
# The samples of the second around a peak.
_AROUND: Final = np.arange(-50, 51, 4)
_TALL: Final = 0.45
# From a beat to the top of its T wave: at most this usually, and at most this in a slow heart.
_T_WAVE_S: Final = 0.36
_LATEST_T_WAVE_S: Final = 0.5
# The most by which the ninth decile of a heart's intervals exceeds the first, as a ratio. For
# random events it is about 6.
_WIDEST_SPREAD: Final = 3.5


@dataclass(frozen=True, slots=True)
class Beats:
    times_s: Floats
    height: float
    """The height of the median beat's envelope, in the signal's unit."""
    contrast: float
    """The ratio of that height to the level between beats. For noise it is up to about 2.5."""
    sharpness: float
    """The sharper beats' envelope in the band `SHARP` over that in `QRS`, or 0 if unknown."""

    @property
    def clear(self) -> bool:
        """Whether the beats stand out from noise.

        Fast, wide beats have little contrast, but are more regular than noise.
        """
        if not 3 < self.contrast <= 4.5:
            return self.contrast > 4.5
        return _middle(np.abs(np.diff(self.times_s, 2)).tolist()) < 0.02


class _Peak(NamedTuple):
    """A candidate for a beat."""

    time_s: float
    height: float
    """The envelope's height, as a share of that of the tall peaks nearby."""
    sharp: float
    """The height of the envelope in the band `SHARP`, on the same scale."""
    prominence: float
    """Its height over the calmer part of the second around it."""
    contrast: float
    """Its height over what lies between the window's beats."""
    wave_after: float
    """The slow wave that follows it, as a share of its own swing. A beat has one: its T wave."""


def envelope_of(series: Floats) -> Floats:
    """The smoothed amplitude of a band such as `QRS`."""
    envelope: Floats = np.sqrt(ndimage.correlate1d(series * series, _SMOOTHER))
    return envelope


def find_beats(envelope: Floats, samples: int, ecg: tuple[Floats, Floats] | None = None) -> Beats:
    """The beats among the peaks of an envelope at 100 Hz, from a window of so many samples.

    `ecg` is the envelope in the band `SHARP`, and the waveform itself. Without it, height and
    rhythm alone decide.
    """
    envelope = envelope + 1e-30
    reach, margin = round(_REFRACTORY_S * QRS.rate_hz), round(_MARGIN_S * QRS.rate_hz)
    is_peak = envelope == ndimage.maximum_filter1d(envelope, 2 * reach + 1)
    is_peak[1:] &= envelope[1:] > envelope[:-1]
    at = is_peak[margin:-margin].nonzero()[0] + margin

    stretch = _STRETCH_S * QRS.rate_hz
    tallest = envelope.reshape(-1, stretch).max(axis=1)
    # Inside a gap there are no beats nearby to compare with, only the filter's ripple.
    levels = np.maximum(running_median(tallest, 2), 0.15 * sorted(tallest.tolist())[-4])
    floor = float(np.sort(envelope[::5])[len(envelope) // 15])
    calm = np.sort(envelope.take(at[:, None] + _AROUND, mode="clip"))[:, len(_AROUND) // 3]

    tops, level = envelope[at], levels[at // stretch]
    sharp, waves_after = np.zeros((2, len(at)))
    if ecg:
        sharp, waves_after = ecg[0][at], _waves_after(ecg[1], at, tops > _TALL * level)
    columns = at / QRS.rate_hz, tops / level, sharp / level, tops / calm, tops / floor, waves_after
    chosen = _choose(list(map(_Peak, *(column.tolist() for column in columns))))
    at, sharpness = at[chosen], sorted((sharp / tops)[chosen].tolist()) or [0.0]
    before, top, after = np.log(envelope[np.add.outer((-1, 0, 1), at)])
    shift = (after - before) / np.maximum(2 * (2 * top - before - after), 1e-12)
    # The cosine transform places each sample in the middle of its period.
    times_s = (at + shift + 0.5) / QRS.rate_hz - 0.5 * EPOCH_S / samples
    height = _middle(envelope[at].tolist())
    return Beats(times_s, height, height / floor, sharpness[3 * len(sharpness) // 4])


def _waves_after(waveform: Floats, at: NDArray[np.intp], tall: Mask) -> Floats:
    """For each peak, how far the waveform leaves a straight line before the next P wave."""
    next_beat = np.append(at[tall], 2 * len(waveform))[at[tall].searchsorted(at, "right")]
    room = np.minimum(next_beat - at - 25, 50)
    along = np.linspace(0, 1, 12)
    offsets = (17 + along * (room[:, None] - 17)).astype(np.intp)
    after = waveform.take(at[:, None] + offsets, mode="clip")
    bend = np.abs(after - after[:, :1] - along * (after[:, -1:] - after[:, :1])).max(axis=1)
    swing = np.ptp(waveform.take(at[:, None] + np.arange(-10, 11), mode="clip"), axis=1)
    return np.where(room > 35, bend / (swing + 1e-30), 0.0)


def rhythm_state(times_s: Floats, needed_s: float) -> SensorState:
    """Whether these could be the times of heartbeats, and cover at least `needed_s`."""
    intervals_s = [b - a for a, b in pairwise(times_s.tolist())]
    possible_s = [each for each in intervals_s if _SHORTEST_INTERVAL_S < each < _PAUSE_S]
    if 2 * len(possible_s) < len(intervals_s):
        return "no_beats"
    if sum(possible_s) < needed_s:
        return "missing"
    # Even with frequent ectopic beats, intervals spread far less than those of chance events.
    ordered_s = sorted(possible_s)
    tenth = len(ordered_s) // 10
    if ordered_s[-1 - tenth] < _WIDEST_SPREAD * ordered_s[tenth]:
        return "ok"
    # A heart that pauses for long keeps its pace in between, or repeats a pattern.
    allowed_s = 0.3 * _middle(possible_s)
    for lag in 1, 2, 3:
        pairs = zip(possible_s, possible_s[lag:], strict=False)
        if _middle([abs(b - a) for a, b in pairs]) < allowed_s:
            return "ok"
    return "no_beats"


def _choose(peaks: list[_Peak]) -> list[int]:
    """The indices of the candidates that are beats."""
    plain = _plain(peaks)
    if len(plain) < 3:
        return plain
    usual_s = _middle([peaks[b].time_s - peaks[a].time_s for a, b in pairwise(plain)])
    beats = _without_artefacts(peaks, plain, usual_s)
    return sorted(beats + _missed(peaks, beats, usual_s))


def _plain(peaks: list[_Peak]) -> list[int]:
    """The candidates that are tall, or are small and yet plainly beats, without the T waves."""
    tall = [peak for peak in peaks if peak.height > _TALL]
    usual_sharp = _middle([peak.sharp for peak in tall])
    # Tall T waves follow every beat, and ectopic beats that look like them seldom do.
    smooth = [False, *(_looks_like_t_wave(peak, beat) for beat, peak in pairwise(peaks))]
    others = [i for i, peak in enumerate(peaks[:-1]) if peak.height > _TALL and not smooth[i]]
    tall_t_waves = sum(smooth[i + 1] for i in others) >= 0.6 * len(others)
    plain: list[int] = []
    for i, peak in enumerate(peaks):
        if peak.height <= _TALL and not _is_small_beat(peak, peaks[i + 1 : i + 2], usual_sharp):
            continue
        if plain:
            beat = peaks[plain[-1]]
            low = peak.time_s - beat.time_s < _T_WAVE_S and peak.height < 0.6 * beat.height
            if low or (tall_t_waves and _looks_like_t_wave(peak, beat)):
                continue
        plain.append(i)
    return plain


def _is_small_beat(peak: _Peak, following: list[_Peak], usual_sharp: float) -> bool:
    """Whether a low peak stands clear, and is as sharp as the tall ones or has a T wave.

    A P wave does neither, and comes just before a tall peak.
    """
    if not usual_sharp or peak.height < 0.08 or peak.prominence < 3.5 or peak.contrast < 4:
        return False
    if any(each.height > _TALL and each.time_s - peak.time_s < 0.33 for each in following):
        return False
    return peak.sharp > 0.35 * usual_sharp or (peak.height > 0.15 and peak.wave_after > 0.13)


def _looks_like_t_wave(peak: _Peak, beat: _Peak) -> bool:
    """Whether a peak comes soon after a beat, and is smoother."""
    after_s = peak.time_s - beat.time_s
    sharpness = peak.sharp * beat.height / (beat.sharp * peak.height) if beat.sharp else 1
    if after_s < _T_WAVE_S:
        return sharpness < 0.8
    # A wide ectopic beat can be as early and as smooth, but has a T wave of its own.
    return after_s < _LATEST_T_WAVE_S and sharpness < 0.6 and peak.wave_after < 0.08


def _without_artefacts(peaks: list[_Peak], plain: list[int], usual_s: float) -> list[int]:
    """Drops peaks that lie inside an interval of the usual length, the oddest first."""
    beats = list(plain)

    def is_extra(place: int) -> bool:
        if not 0 < place < len(beats) - 1:
            return False
        return peaks[beats[place + 1]].time_s - peaks[beats[place - 1]].time_s < 1.2 * usual_s

    extras = [i for place, i in enumerate(plain) if is_extra(place)]
    if not extras:
        return beats
    own = [peaks[i] for i in plain]
    usual = own[0]._replace(
        height=_middle([peak.height for peak in own]), sharp=_middle([peak.sharp for peak in own])
    )
    for i in sorted(extras, key=lambda i: -_difference(peaks[i], usual)):
        # Early beats stand clear of their surroundings, and others look like them.
        alike = sum(_difference(peaks[i], other) < 0.2 for other in own)
        early_beat = peaks[i].sharp and peaks[i].prominence * alike > 25
        if not early_beat and is_extra(beats.index(i)):
            beats.remove(i)
    return beats


def _difference(peak: _Peak, other: _Peak) -> float:
    """The larger relative difference of two peaks' heights in the two bands."""
    pairs = (peak.height, other.height), (peak.sharp, other.sharp)
    return max(abs(a - b) / (max(a, b) + 1e-30) for a, b in pairs)


def _missed(peaks: list[_Peak], beats: list[int], usual_s: float) -> list[int]:
    """The lower candidates that lie where the rhythm lacks a beat."""
    missed: list[int] = []
    for first, last in pairwise([-1, *beats, len(peaks)]):
        start_s = peaks[first].time_s if first >= 0 else -0.5 * usual_s
        stop_s = peaks[last].time_s if last < len(peaks) else EPOCH_S + 0.5 * usual_s
        if stop_s - start_s <= 1.5 * usual_s:
            continue
        taken_s = [start_s, stop_s]
        for i in sorted(range(first + 1, last), key=lambda i: -peaks[i].height):
            peak = peaks[i]
            apart = min(abs(peak.time_s - each) for each in taken_s) > 0.6 * usual_s
            if apart and peak.height > 0.2 and peak.contrast > 4:
                missed.append(i)
                taken_s.append(peak.time_s)
    return missed


def _middle(values: list[float]) -> float:
    return sorted(values)[len(values) // 2] if values else 0.0

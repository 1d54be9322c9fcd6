"""The electroencephalogram. Its series is 3000 samples at 100 Hz, in µV.

A fault lasts, and a movement passes: noise and amplitude are judged by a window's calmer seconds,
and a pop counts only when the signal around it is calm.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Final

import numpy as np

from hypnod.sensors import noise
from hypnod.sensors.beats import QRS, envelope_of, find_beats, rhythm_state
from hypnod.sensors.conditioning import EEG, TERMS_PER_HZ, Band, Mask, series_of
from hypnod.sensors.features import eeg, frames
from hypnod.sensors.kind import ELECTRODE, SCALP, Features, Kind, Labels
from hypnod.sensors.measures import (
    band_power,
    changes_over,
    decades,
    hum_amplitude,
    peaks_of,
    quartiles,
    recurring,
    rms_by_part,
    stand_alone,
    usual_around,
)
from hypnod.sensors.screening import WaveformCheck, filled, passed
from hypnod.sensors.signals import NEUTRAL, Checked, Floats
from hypnod.terms import EPOCH_S

# The sleep literature stages from central leads, then frontal, then occipital.
_REGIONS: Final = ("c4", "c3", "c[z12]", "f[34z]", "fpz", "[fc].*", "p.*", "o.*")
# Above the rhythms of sleep, and below 40 Hz, where 60 Hz hum lands when sampled at 100 Hz.
_HISS: Final = Band(100, rise_hz=(23.0, 25.0), fall_hz=(36.0, 38.0), trend_degree=2)
_HISS_WIDTH_HZ: Final = 12.5
_LEAST_THETA_UV: Final = 1.3
# From the power between 0.6 and 6.7 Hz to the autocorrelation at the intervals of a heart.
_PULSE_TERMS: Final = np.arange(36, 400)
_PULSE_LAGS: Final = np.cos(
    np.outer(2 * np.pi * _PULSE_TERMS / TERMS_PER_HZ, np.arange(0.3, 2, 0.02))
)


@dataclass(frozen=True)
class Limits:
    largest_uv: float
    """A calm second stays under this."""
    pop_uv: float
    """How much larger a pop must be than on the scalp."""
    steepest: float
    """From the slow waves to the beta band, power falls by at most so many decades."""


_ON_SCALP: Final = Limits(largest_uv=250, pop_uv=0, steepest=3.2)


def _rank(words: Sequence[str]) -> int:
    first = next((word for word in words if re.fullmatch(SCALP, word)), "")
    return next((i for i, each in enumerate(_REGIONS) if re.fullmatch(each, first)), len(_REGIONS))


def judge(terms: Floats, present: Mask, limits: Limits = _ON_SCALP) -> Iterator[Checked]:
    scores = np.transpose(noise.scores(terms, present)).tolist()
    return map(partial(_verdict, limits), terms, present, *series_of(terms, EEG, _HISS), scores)


def _verdict(
    limits: Limits, terms: Floats, present: Mask, series: Floats, hiss: Floats, scores: list[float]
) -> Checked:
    bursts, peaks = scores
    rms_uv = math.sqrt(band_power(terms, 0.5, 30))
    if hum_amplitude(terms) > max(200, 4 * rms_uv):
        return Checked("mains")
    series, hiss = filled(series, present), filled(hiss, present)
    calm_uv, _ = quartiles(series)
    hiss_uv, loud_hiss_uv = quartiles(hiss)
    steady = hiss_uv > 0.65 * loud_hiss_uv
    white = steady and hiss_uv**2 / _HISS_WIDTH_HZ > 0.25 * band_power(terms, 1, 8) / 7

    # Change from sample to sample, since the filter rings slowly after a lead comes off.
    change_uv = rms_by_part(changes_over(series, 1), parts=2 * EPOCH_S)
    tiny = calm_uv < 0.5 and change_uv[6] > 0.02 * rms_uv and 1e-7 < rms_uv < 2
    if (tiny or calm_uv > limits.largest_uv) and not white:
        return Checked("wrong_unit")
    if change_uv[2 * EPOCH_S // 3] < 0.35 or calm_uv < 0.5 or (white and rms_uv < 2):
        return Checked("flat")

    jumps_uv = peaks_of(np.abs(changes_over(series, 2)))
    blocked = change_uv[2] < 0.3 * change_uv[EPOCH_S]
    popping, sudden = _pops(jumps_uv, hiss, calm_uv, hiss_uv, blocked, limits.pop_uv)
    fall = decades(band_power(terms, 0.3, 4), band_power(terms, 16, 24))
    if fall > limits.steepest + 0.8 or (sudden >= 8 and _is_a_heart(terms)):
        return Checked("implausible")
    # Under however large a sway, an EEG keeps its theta waves. Breathing or a tone has none.
    theta = band_power(terms, 3, 8)
    if theta < _LEAST_THETA_UV**2 and decades(theta, band_power(terms, 0.1, 1)) < -2.6:
        return Checked("implausible")
    # Muscle is as broad as noise, but waxes and wanes.
    if hiss_uv > (17 if steady else 30) or (bursts < 6 and steady and (white or hiss_uv > 12)):
        return Checked("noise")
    if popping:
        return Checked("pops")
    checked = passed(
        series,
        float(np.interp(bursts, (0.5, 2, 5.3), (-1, 0.1, 1))),
        (peaks - 1.5) / 1.5,
        # Muscle has no slow waves, and breathing or a pulse has nothing else.
        (fall - 0.15) / 0.25,
        (limits.steepest - fall) / 0.3,
        _unlike_breathing(terms, bursts),
        _unlike_a_heart(terms, jumps_uv),
    )
    # Half a minute of REM sleep can be as featureless as 1/f noise.
    return replace(checked, suspected="noise") if bursts + peaks < 4 else checked


def _is_a_heart(terms: Floats) -> bool:
    beats = find_beats(envelope_of(series_of(terms[None], QRS).ravel()), len(terms))
    return beats.contrast > 9 and rhythm_state(beats.times_s, needed_s=20) == "ok"


def _unlike_breathing(terms: Floats, bursts: float) -> float:
    theta = decades(band_power(terms, 3, 8), band_power(terms, 0.1, 0.7))
    # A large, slow movement looks the same on any sensor.
    moving = bursts > 18 and theta < -0.6
    return min((theta + 2.1) / 0.7, NEUTRAL if moving else 1)


def _unlike_a_heart(terms: Floats, jumps_uv: Floats) -> float:
    """An ECG's spikes come back all through the window, and its slower waves repeat."""
    spikiness = recurring(jumps_uv) / (np.sort(jumps_uv)[EPOCH_S] + 1e-30)
    band = terms[_PULSE_TERMS[0] : _PULSE_TERMS[-1] + 1]
    power = (band * _PULSE_TERMS[: len(band)]) ** 2
    repeats = (power @ _PULSE_LAGS[: len(band)]).max() / (power.sum() + 1e-100)
    return float(min((4.2 - spikiness) / 1.2, (0.6 - repeats) / 0.15))


def _pops(
    jumps_uv: Floats, hiss: Floats, calm_uv: float, hiss_uv: float, blocked: bool, pop_uv: float
) -> tuple[bool, int]:
    """Whether a window pops, and how many sudden jumps of any size it has."""
    sudden = stand_alone(jumps_uv, times=3.5)
    if not sudden.any():
        return False, 0
    clicks_uv = peaks_of(np.abs(hiss))
    # Blinks are as large as pops but too smooth to reach the hiss, and a movement goes on hissing.
    sudden &= clicks_uv > 0.04 * jumps_uv
    sudden &= usual_around(clicks_uv) < 8 * hiss_uv + 0.1 * clicks_uv

    # Many a usable EEG carries some ECG.
    least_uv = max(7 * min(max(calm_uv, 5), 11), min(2 * recurring(jumps_uv), 200))
    pops_uv = jumps_uv[sudden & (jumps_uv > least_uv + pop_uv)].tolist()

    # A sleeper who turns over tugs at the lead and may block the amplifier, and is allowed more.
    apart = ~(sudden[:-2] | sudden[1:-1] | sudden[2:])
    restless = int(np.count_nonzero((clicks_uv[1:-1] > 12 * hiss_uv) & apart)) >= 8
    allowance = 1 + restless + blocked
    popping = len(pops_uv) >= 3 * allowance or sum(pops_uv) > 500 * allowance
    return popping, int(np.count_nonzero(sudden))


KIND = Kind(
    name="eeg",
    title="EEG",
    order=10,
    view="eeg",
    unit="uV",
    labels=Labels(
        # HB_1 and HB_2 are the forehead leads of the Bitbrain headband.
        (rf"eeg\d*|{SCALP}|cs(?:eeg|cen|frt|occ)|hb[12]",),
        beside=ELECTRODE,
        phrases="hb[12]",
        rank=_rank,
        yields=True,
    ),
    min_rate_hz=50,
    check=WaveformCheck(judge),
    features=Features(
        eeg.NAMES,
        eeg.measure,
        eeg.waveform,
        lags=(4, 8, 16),
        frames=frames.band_powers,
    ),
    shows_stages=True,
    referenced=True,
    device="EEG lead",
    finest_scale=40,
    edf_type="EEG",
    full_scale=3276.7,
)

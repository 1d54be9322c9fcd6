"""The electroencephalogram. Its series is 3000 samples at 100 Hz, in µV.

A fault lasts, and a movement passes: noise and amplitude are judged by a window's calmer seconds,
and a pop counts only when the signal around it is calm.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final, NamedTuple

import numpy as np

from hypnod.sensors import noise
from hypnod.sensors.beats import QRS, envelope_of, find_beats, rhythm_state
from hypnod.sensors.conditioning import EEG, TERMS_PER_HZ, Band, Mask, series_of
from hypnod.sensors.features import eeg, frames
from hypnod.sensors.features.common import as_columns, band_matrix
from hypnod.sensors.kind import ELECTRODE, SCALP, Features, Kind, Labels
from hypnod.sensors.measures import (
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
from hypnod.sensors.signals import NEUTRAL, Checked, Floats
from hypnod.sensors.waveform_check import WaveformCheck, filled, is_whole, passed
from hypnod.terms import EPOCH_S

# The sleep literature stages from central leads, then frontal, then occipital.
_REGIONS: Final = ("c4", "c3", "c[z12]", "f[34z]", "fpz", "[fc].*", "p.*", "o.*")
# Above the rhythms of sleep, and below 40 Hz, where 60 Hz hum lands when sampled at 100 Hz.
_HISS: Final = Band(100, rise_hz=(23.0, 25.0), fall_hz=(36.0, 38.0), trend_degree=2)
_HISS_WIDTH_HZ: Final = 12.5
_LEAST_THETA_UV: Final = 1.3
# Beyond this, a sum of squares could overflow in single precision.
_LARGEST_TERM: Final = 1e12
# The bands whose power the rules compare, in the order of `_Powers`.
_BANDS_HZ: Final = ((0.5, 30), (1, 8), (0.3, 4), (16, 24), (3, 8), (0.1, 1), (0.1, 0.7))
_TERMS_HZ: Final = np.arange(30 * TERMS_PER_HZ) / TERMS_PER_HZ
_BAND_SUMS: Final = 2 * np.hstack([band_matrix(_TERMS_HZ, band) for band in _BANDS_HZ])
# From the power between 0.6 and 6.7 Hz to the autocorrelation at the intervals of a heart.
_PULSE_TERMS: Final = np.arange(36, 400)
_PULSE_LAGS: Final = np.cos(
    np.outer(2 * np.pi * _PULSE_TERMS / TERMS_PER_HZ, np.arange(0.3, 2, 0.02))
)


@dataclass(frozen=True)
class LeadLimits:
    largest_uv: float
    """The highest RMS amplitude that the window's calmer seconds may have."""
    pop_uv: float
    """How much larger a pop must be than on the scalp."""
    steepest: float
    """The most decades by which power may fall from the slow waves to the beta band."""


_ON_SCALP: Final = LeadLimits(largest_uv=250, pop_uv=0, steepest=3.2)


def _rank(words: Sequence[str]) -> int:
    first = next((word for word in words if re.fullmatch(SCALP, word)), "")
    return next((i for i, each in enumerate(_REGIONS) if re.fullmatch(each, first)), len(_REGIONS))


class _Powers(NamedTuple):
    """One window's power in each of `_BANDS_HZ`."""

    whole: float
    delta_and_theta: float
    delta: float
    beta: float
    theta: float
    sway: float
    breathing: float


class _Measures(NamedTuple):
    """What else the rules need of one window."""

    bursts: float
    peaks: float
    """These two are `noise.scores`."""
    calm_uv: float
    hiss_uv: float
    loud_hiss_uv: float
    spikiness: float
    """The jump that recurs through the window, relative to a small one."""
    repeats: float
    """The highest autocorrelation of the slower waves at the intervals of a heart."""


def judge(terms: Floats, present: Mask, limits: LeadLimits = _ON_SCALP) -> Iterator[Checked]:
    # What only the rules read is cheaper in single precision. The series cannot be: its zero
    # crossings are counted, and one more or less can move a probability by 0.001.
    singles: Any = terms[:, : _HISS.rate_hz * EPOCH_S].clip(-_LARGEST_TERM, _LARGEST_TERM)
    singles = singles.astype(np.float32)
    (series,), (hiss,) = series_of(terms, EEG), series_of(singles, _HISS)
    for row, came in enumerate(present):
        if not is_whole(came):
            series[row], hiss[row] = filled(series[row], came), filled(hiss[row], came)
    squares = np.square(terms[:, : len(_BAND_SUMS)])
    powers = squares @ _BAND_SUMS[: squares.shape[1]]
    (calm_uv, _), (hiss_uv, loud_hiss_uv) = quartiles(series).T, quartiles(hiss).T
    # Flatness is judged by the change from sample to sample, since the filter rings slowly after a
    # lead comes off.
    changes_uv = rms_by_part(changes_over(series, 1), parts=2 * EPOCH_S)
    jumps_uv = peaks_of(np.abs(changes_over(series, 2)))
    recurring_uv = recurring(jumps_uv)
    spikiness = recurring_uv / (np.sort(jumps_uv)[:, EPOCH_S] + 1e-30)
    columns = [*noise.scores(singles, present), calm_uv, hiss_uv, loud_hiss_uv, spikiness]
    measures = as_columns([*columns, _repeats(squares)]).tolist()
    blocked = changes_uv[:, 2] < 0.3 * changes_uv[:, EPOCH_S]
    # Many usable EEGs carry some ECG, so a pop must be larger than the jumps that recur.
    least_uv = np.maximum(7 * calm_uv.clip(5, 11), np.minimum(2 * recurring_uv, 200))
    pops = _pops(jumps_uv, hiss, hiss_uv, least_uv + limits.pop_uv, blocked)
    rows = zip(terms, series, powers.tolist(), measures, changes_uv.tolist(), pops, strict=True)
    for own_terms, own_series, power, measured, change_uv, own_pops in rows:
        found = _Powers(*power), _Measures(*measured), change_uv, own_pops
        yield _verdict(limits, own_terms, own_series, *found)


def _verdict(
    limits: LeadLimits,
    terms: Floats,
    series: Floats,
    power: _Powers,
    measured: _Measures,
    change_uv: list[float],
    pops: tuple[bool, int],
) -> Checked:
    bursts, peaks, calm_uv, hiss_uv, loud_hiss_uv, spikiness, repeats = measured
    rms_uv = math.sqrt(power.whole)
    if hum_amplitude(terms) > max(200, 4 * rms_uv):
        return Checked("mains")
    steady = hiss_uv > 0.65 * loud_hiss_uv
    white = steady and hiss_uv**2 / _HISS_WIDTH_HZ > 0.25 * power.delta_and_theta / 7

    tiny = calm_uv < 0.5 and change_uv[6] > 0.02 * rms_uv and 1e-7 < rms_uv < 2
    if (tiny or calm_uv > limits.largest_uv) and not white:
        return Checked("wrong_unit")
    if change_uv[2 * EPOCH_S // 3] < 0.35 or calm_uv < 0.5 or (white and rms_uv < 2):
        return Checked("flat")

    popping, sudden = pops
    fall = decades(power.delta, power.beta)
    if fall > limits.steepest + 0.8 or (sudden >= 8 and _is_a_heart(terms)):
        return Checked("implausible")
    # An EEG has theta waves, however large its slow drift is. Breathing or a pure tone has none.
    if power.theta < _LEAST_THETA_UV**2 and decades(power.theta, power.sway) < -2.6:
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
        _unlike_breathing(power, bursts),
        # An ECG's spikes come back all through the window, and its slower waves repeat.
        (4.2 - spikiness) / 1.2,
        (0.6 - repeats) / 0.15,
    )
    # Half a minute of REM sleep can be as featureless as 1/f noise.
    return replace(checked, suspected="noise") if bursts + peaks < 4 else checked


def _is_a_heart(terms: Floats) -> bool:
    beats = find_beats(envelope_of(series_of(terms[None], QRS).ravel()), len(terms))
    return beats.contrast > 9 and rhythm_state(beats.times_s, needed_s=20) == "ok"


def _unlike_breathing(power: _Powers, bursts: float) -> float:
    theta = decades(power.theta, power.breathing)
    # A large, slow movement looks the same on any sensor.
    moving = bursts > 18 and theta < -0.6
    return min((theta + 2.1) / 0.7, NEUTRAL if moving else 1)


def _repeats(squared_terms: Floats) -> Floats:
    band = squared_terms[:, _PULSE_TERMS[0] : _PULSE_TERMS[-1] + 1]
    power = band * _PULSE_TERMS[: band.shape[1]] ** 2
    repeats: Floats = (power @ _PULSE_LAGS[: band.shape[1]]).max(1) / (power.sum(1) + 1e-100)
    return repeats


def _pops(
    jumps_uv: Floats, hiss: Floats, hiss_uv: Floats, least_uv: Floats, blocked: Mask
) -> list[tuple[bool, int]]:
    """For each window: whether it pops, and how many sudden jumps of any size it has."""
    sudden = stand_alone(jumps_uv, times=3.5)
    found = [(False, 0)] * len(sudden)
    rows = np.flatnonzero(sudden.any(1))
    if not len(rows):
        return found
    sudden, jumps_uv, hiss_uv = sudden[rows], jumps_uv[rows], hiss_uv[rows, None]
    clicks_uv = peaks_of(np.abs(hiss[rows]))
    # Blinks are as large as pops, but have no power in the hiss band. A movement has such power,
    # but for longer than a pop.
    sudden &= clicks_uv > 0.04 * jumps_uv
    sudden &= usual_around(clicks_uv) < 8 * hiss_uv + 0.1 * clicks_uv
    pops = sudden & (jumps_uv > least_uv[rows, None])

    # A sleeper who turns over tugs at the lead and may block the amplifier, and is allowed more.
    apart = ~(sudden[:, :-2] | sudden[:, 1:-1] | sudden[:, 2:])
    restless = ((clicks_uv[:, 1:-1] > 12 * hiss_uv) & apart).sum(1) >= 8
    allowance = 1 + restless + blocked[rows]
    popping = (pops.sum(1) >= 3 * allowance) | ((pops * jumps_uv).sum(1) > 500 * allowance)
    for row, *own in zip(rows.tolist(), popping.tolist(), sudden.sum(1).tolist(), strict=True):
        found[row] = tuple(own)
    return found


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

"""Airflow, or the movement of the chest or abdomen. Its series is 240 samples at 8 Hz."""

import math
from collections.abc import Iterable
from statistics import fmean
from typing import Final

import numpy as np

from hypnod.sensors.conditioning import RESP, WIDE, Mask, detrended, series_of
from hypnod.sensors.features import frames, resp
from hypnod.sensors.features.common import centred, changes, rms
from hypnod.sensors.kind import Features, Kind, Labels
from hypnod.sensors.measures import (
    band_power,
    changes_over,
    decades,
    hum_amplitude,
    lone_steps,
    quartiles,
    rms_by_part,
)
from hypnod.sensors.signals import Checked, Floats
from hypnod.sensors.waveform_check import WaveformCheck, filled, is_whole, passed

# Letters outside ASCII are dropped, so "Tórax" is "trax" in any encoding.
_WORDS: Final = (
    r"(?:air|[cnptx]|nas|nasal|oral|resp)?(?:flow|flw|fluss)|flux|flujo|flusso|flde|de?bit|air"
    r"|(?:oro)?nasale?|na[fs]|can+ula|ptaf|n(?:as)?pres+|th?erm(?:is\w*|oc\w*|o|al)?"
    r"|(?:psg|cs)(?:ther|trm|can)|pneumo\w*",
    r"thor?|thora\w*|(?:cs)?thx|to?rax|torace|chest\w*|ribcage|brust",
    r"(?:cs)?abd\w*|addome|bauch|[cx]?sum|c?rips?|effort",
    r"(?:resp|respiration|breathing)[xyz]?|rsp|respiratory|breath|atmung|atem|belts?",
)
# Slow noise looks like breathing in one window out of fifty, so one window is never proof.
_MOST_EVIDENCE: Final = 0.6
# In breaths a minute.
_SLOWEST: Final = 6
_FASTEST: Final = 120
_PEAK_WIDTH: Final = 8


def _judge(terms: Floats, present: Mask) -> Iterable[Checked]:
    return map(_verdict, terms, present, *series_of(terms, RESP), *series_of(terms, WIDE))


def _verdict(terms: Floats, present: Mask, series: Floats, wide: Floats) -> Checked:
    """Breathing has no unit to judge by, so a window that shows none is flat, however loud.

    That may be the sleeper or the sensor. It is noise only where breathing shows through.
    """
    if hum_amplitude(terms) ** 2 > 16 * band_power(terms, 0.05, 37):
        return Checked("mains")
    series = filled(series, present)
    per_minute, above_floor, bump = _spectral_peak(terms)
    # Sampled at under 4 Hz, breathing fills much of the spectrum and raises its median.
    least_peak = np.interp(len(terms), (30, 60, 120), (-0.5, 0.3, 0.7))
    if above_floor < least_peak or rms(centred(series)) <= 1e-4 * np.abs(terms).max():
        return Checked("flat")
    breath = band_power(terms, 0.05, 1)
    if _is_drowned(terms, wide, breath):
        depths = rms_by_part(series, parts=6)
        # In a pause the heart still ripples the chest, faster than breathing would.
        throughout = above_floor > 0.9 and per_minute < 45 and depths[1] > 0.4 * depths[-1]
        # The line across a gap is a slow wave too.
        return Checked("noise" if throughout and is_whole(present) else "flat")
    least_pop = 0.25 * (series.max() - series.min())
    # A step is made within two samples, and few windows change that fast.
    fast = 2 * np.abs(changes(wide)).max() > least_pop
    if fast and len(lone_steps(wide, times=15, least=least_pop)) >= 3:
        return Checked("pops")
    return passed(
        series,
        _MOST_EVIDENCE,
        (bump - 0.7) / 0.5,
        (above_floor - 0.4) / 0.4,
        # An EEG or a pulse goes on above the breathing's band.
        (decades(breath, band_power(terms, 1, 8)) - 1) / 0.6,
        (decades(breath, band_power(terms, 4, 16)) - 1.7) / 0.6,
    )


def _is_drowned(terms: Floats, wide: Floats, breath: float) -> bool:
    """Whether noise masks the breathing.

    Snoring and movement are loud only at some times and in some bands, whereas noise is loud in
    all.
    """
    hissing = all(band_power(terms, low, low + 7) > 0.2 * breath for low in range(2, 37, 7))
    if not hissing and band_power(terms, 2, 4) <= 0.3 * breath:
        return False
    calm, loud = quartiles(changes_over(wide, 1))
    return bool(calm > 0.5 * loud)


def _spectral_peak(terms: Floats) -> tuple[float, float, float]:
    """The strongest rate of breathing, and by how many decades it stands above the spectrum.

    First above its median, then above the power law through slower and faster waves. Noise of any
    colour follows that law.
    """
    power = detrended(terms, RESP)[:_FASTEST] ** 2
    each, count = power.tolist(), len(power)
    # A term's number is its frequency in breaths a minute.
    first = _SLOWEST + int(changes(power.cumsum(), _PEAK_WIDTH)[_SLOWEST - 1 : 58].argmax())
    peak = fmean(each[first : first + _PEAK_WIDTH])
    slow, fast = fmean(each[max(first // 3, 3) : first - 1]), fmean(each[count // 2 :])
    centre = first + _PEAK_WIDTH / 2
    steepness = decades(peak, fast) / max(math.log10(0.75 * count / centre), 0.2)
    bump = decades(peak, slow) + min(max(steepness, 0), 1.25) * math.log10(1.5 * centre / first)
    # The median of a squared normal variable is 0.455 of its mean.
    return centre, decades(peak, sorted(each)[count // 2] / 0.455), bump


KIND = Kind(
    name="resp",
    title="breathing",
    order=50,
    view="resp",
    unit="",
    labels=Labels(
        tuple(rf"(?:{words})\d*" for words in _WORDS),
        # MESA's nasal pressure. Its makers do not describe it, so it ranks last.
        alone="pres",
        phrases="(?:resp|respiration|breathing)[xyz]|psg(?:ther|can)",
    ),
    min_rate_hz=1,
    # Monitors clip the top and bottom of each deep breath.
    check=WaveformCheck(_judge, held_share=0.9, may_clip=True, rates=(3, 80)),
    features=Features(
        resp.NAMES,
        resp.measure,
        resp.waveform,
        lags=(4, 12, 28),
        has_course=True,
        unitless=resp.UNITLESS,
        frames=frames.breath_phases,
    ),
    device="breathing sensor",
    trace_s=30,
    edf_type="Resp",
)

"""The electrocardiogram, or a chest strap. Its series is beat times in seconds."""

import re
from collections.abc import Iterable, Sequence
from typing import Final

import numpy as np

from hypnod.sensors.beats import QRS, SHARP, envelope_of, find_beats, rhythm_state
from hypnod.sensors.conditioning import WIDE, Mask, series_of
from hypnod.sensors.features import ecg, frames
from hypnod.sensors.kind import ELECTRODE, Features, Kind, Labels
from hypnod.sensors.measures import band_power, decades, hum_amplitude, lone_steps
from hypnod.sensors.signals import Checked, Floats, Window
from hypnod.sensors.waveform_check import WaveformCheck, passed
from hypnod.terms import EPOCH_S

_LEAD: Final = r"(?:ml|d)?i{1,3}|av[rlf]|v[1-6]?|m[cl]l?[1-6]|mv[1-6]|c[cms]5"
_FAST_BEATS: Final = 60


def _rank(words: Sequence[str]) -> int:
    """Lead II is best, and an ECG that names no lead usually is that."""
    leads = [word for word in words if word not in ("lead", "ecg", "ekg")]
    return 0 if not leads or any(re.fullmatch("(?:ml|d|e[ck]g)?ii", x) for x in leads) else 1


def _check_beats(window: Window) -> Checked:
    times_s = np.asarray(window.samples, dtype=np.float64)
    times_s = np.unique(times_s[(times_s >= 0) & (times_s <= EPOCH_S)])
    state = rhythm_state(times_s, needed_s=EPOCH_S / 2)
    return Checked(state, times_s, evidence=1) if state == "ok" else Checked(state)


def _judge(terms: Floats, present: Mask) -> Iterable[Checked]:
    bands = series_of(terms, QRS, SHARP, WIDE)
    return map(_verdict, terms, present, *envelope_of(bands[:2]), bands[2])


def _verdict(terms: Floats, present: Mask, qrs: Floats, sharp: Floats, wide: Floats) -> Checked:
    beats = find_beats(qrs, len(terms), (sharp, wide))
    if not beats.clear:
        # In a fast heart the T waves can fill the usual band between beats, but not the higher one.
        fast = find_beats(sharp, len(terms))
        if fast.clear and len(fast.times_s) > _FAST_BEATS:
            beats = fast
    height_mv, clear = beats.height, beats.clear
    needed_s = 0.6 * EPOCH_S * np.count_nonzero(present) / len(present)
    beating = clear and rhythm_state(beats.times_s, float(needed_s)) == "ok"
    if beating and not 0.005 <= height_mv <= 10:
        return Checked("wrong_unit")
    if hum_amplitude(terms) > max(0.2, 3 * height_mv):
        return Checked("mains")
    if height_mv < 0.01 and not beating:
        return Checked("flat")
    if clear:
        pops_mv = lone_steps(wide, times=2.5, least=2 * height_mv)
        if len(pops_mv) >= 3 or max(pops_mv, default=0) > 8 * height_mv:
            return Checked("pops")
    elif band_power(terms, 24, 38) > 0.3 * band_power(terms, 4, 18):
        return Checked("noise")
    if not beating:
        return Checked("no_beats")
    # A pulse wave has no sharp beats. In an ECG, large ectopic beats or T waves can outweigh them.
    fast_waves = decades(band_power(terms, 10, 25), band_power(terms, 2, 6))
    sharp_beats = min((beats.sharpness - 0.1) / 0.1, (fast_waves + 2.4) / 0.4)
    sharpness = max((fast_waves + 1.6) / 0.5, sharp_beats)
    if sharpness < 0:
        return Checked("implausible")
    # An EEG or a muscle lead may carry faint beats.
    return passed(beats.times_s, max(0.0, (beats.contrast - 5) / 5), sharpness)


KIND = Kind(
    name="ecg",
    title="ECG",
    order=30,
    view="ecg",
    unit="mV",
    labels=Labels(
        (r"(?:cs)?e[ck]g(?:\d*|i{1,3}|[lr]|[lr]a|ll)",),
        beside=f"{_LEAD}|{ELECTRODE}",
        alone=_LEAD,
        rank=_rank,
    ),
    min_rate_hz=50,
    check=WaveformCheck(_judge),
    check_beats=_check_beats,
    features=Features(
        ecg.NAMES,
        ecg.measure,
        ecg.waveform,
        has_course=True,
        signed=True,
        frames=frames.heart_periods,
    ),
    device="ECG lead",
    finest_scale=0.2,
    edf_type="ECG",
    full_scale=32.767,
)

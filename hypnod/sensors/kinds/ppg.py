"""An oximeter's pulse wave. Its series is beat times in seconds, as an ECG's is.

A beat is the steepest point of a pulse's upstroke, which keeps better time than its rounded top.
"""

from collections.abc import Iterable
from typing import Final

import numpy as np

from hypnod.sensors.beats import find_beats, rhythm_state
from hypnod.sensors.conditioning import Band, Mask, series_of
from hypnod.sensors.kind import Kind, Labels
from hypnod.sensors.measures import band_power, decades, hum_amplitude
from hypnod.sensors.signals import Checked, Floats
from hypnod.sensors.waveform_check import WaveformCheck, passed
from hypnod.terms import EPOCH_S

_PULSE: Final = Band(100, rise_hz=(0.2, 0.6), fall_hz=(5.0, 11.0), trend_degree=2)
_AROUND: Final = np.arange(-20, 50, 2)


def _judge(terms: Floats, present: Mask) -> Iterable[Checked]:
    return map(_verdict, terms, present, *np.gradient(series_of(terms, _PULSE), axis=2))


def _verdict(terms: Floats, present: Mask, slope: Floats) -> Checked:
    pulse = band_power(terms, 0.4, 5)
    if hum_amplitude(terms) ** 2 > 100 * pulse:
        return Checked("mains")
    # Raw light falls as the blood comes in. Either way up, the upstroke is the steeper flank.
    if np.sign(slope).sum() > 0:
        slope = -slope
    times_s = find_beats(np.maximum(slope, 0), len(terms)).times_s
    needed_s = 0.6 * EPOCH_S * np.count_nonzero(present) / len(present)
    likeness = _likeness(slope, times_s)
    if likeness < 0.8 or rhythm_state(times_s, float(needed_s)) != "ok":
        return Checked("no_beats")
    # Breathing is slower than a pulse's harmonics, and an ECG is sharper.
    harmonics = decades(band_power(terms, 0.6, 5), band_power(terms, 0.2, 0.6))
    smoothness = decades(pulse, band_power(terms, 8, 20))
    return passed(
        times_s, (likeness - 0.86) / 0.08, (harmonics + 0.7) / 0.4, (smoothness - 1.3) / 0.4
    )


def _likeness(slope: Floats, times_s: Floats) -> float:
    """The median correlation of a pulse with the next. Peaks of noise are alike only at the top."""
    at = np.rint(times_s * _PULSE.rate_hz).astype(int)
    if len(at) < 4:
        return 0.0
    pulses = slope.take(at[:, None] + _AROUND, mode="clip")
    pulses /= np.sqrt(np.vecdot(pulses, pulses))[:, None] + 1e-100
    return float(np.sort(np.vecdot(pulses[1:], pulses[:-1]))[len(at) // 2])


KIND = Kind(
    name="ppg",
    title="pulse wave",
    order=40,
    view="ecg",
    unit="",
    labels=Labels(
        (r"(?:ppg|bvp|(?:photo)?pleth|plth)\w*|puls\w?(?:wave\w*|welle|kurve)|s[ap]o2wave\w*",),
        beside=r"s[ap]o2|ir|infrared|red|green|finger|ear|wrist|ox|oximeter",
        unless=r"ambient|resp\w*|thor\w*|chest|abd\w*|rip",
        phrases=r"(?:pulse?|s[ap]o2)wave\w*",
    ),
    min_rate_hz=20,
    check=WaveformCheck(_judge, rates=(20, 250)),
    device="oximeter",
    edf_type="Pleth",
)

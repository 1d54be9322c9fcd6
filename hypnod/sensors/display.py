"""How each channel is filtered, scaled and ordered for a person to look at."""

import re
from dataclasses import dataclass
from typing import Final

import numpy as np
from scipy import fft

from hypnod.sensors.conditioning import MAINS_HZ
from hypnod.sensors.labels import meaning_of, names_nasal_pressure
from hypnod.sensors.signals import Floats, Sensor

_NOTCH_WIDTH_HZ: Final = 1.0
_CORNER: Final = (2**0.5 - 1) ** 0.5
"""A first-order filter that is run both ways is 3 dB down at 1, if its own corner is here."""


@dataclass(frozen=True, slots=True)
class Display:
    name: str
    high_pass_hz: float | None = None
    low_pass_hz: float | None = None
    bar_uv: float | None = None
    """The height of the scale bar, for a voltage that is drawn at a fixed scale."""
    span: tuple[float, float] | None = None
    """The values at the bottom and the top of the lane, for a channel whose level is read."""
    negative_up: bool = False
    breathing: bool = False
    """Whether it gets more room on the long pages."""


# The filters are the routine settings of the AASM's manual. Lanes are drawn in this order.
DISPLAYS: Final = {
    display.name: display
    for display in (
        Display("eog", 0.3, 35, bar_uv=75, negative_up=True),
        Display("eeg", 0.3, 35, bar_uv=75, negative_up=True),
        Display("chin", 10, 100, bar_uv=50),
        Display("ecg", 0.3, 70, bar_uv=1000),
        Display("beats", span=(30, 130)),
        Display("muscle", 10, 100, bar_uv=50),
        Display("snore", 10, 100),
        Display("pressure", 0.03, 100, breathing=True),
        Display("resp", 0.1, 15, breathing=True),
        Display("spo2", span=(75, 100), breathing=True),
        Display("ppg", 0.3, 15),
        Display("other"),
    )
}


def display_of(sensor: Sensor) -> Display:
    """A channel that hypnod does not stage from goes by its label."""
    meaning, label = meaning_of(sensor.name), sensor.name.lower()
    name = sensor.kind if sensor.kind in DISPLAYS and sensor.kind != "other" else meaning.kind
    if sensor.rate_hz is None:
        name = "beats"
    elif name == "resp" and (names_nasal_pressure(label) or "pap" in label):
        # A PAP device's flow takes the same filters, which keep the shape of each breath.
        name = "pressure"
    elif name is None and meaning.electrodes:
        name = "eeg"
    elif name is None and "muscle" in meaning.why_not:
        name = "chin" if re.search(r"chin|kinn|ment|^emg\W*\d?$", label) else "muscle"
    elif name is None and re.search("snor", label):
        name = "snore"
    display = DISPLAYS.get(name or "other", DISPLAYS["other"])
    # A slow channel under a muscle's name holds its tone, which the filter would remove.
    too_slow = sensor.rate_hz and 4 * (display.high_pass_hz or 0) > sensor.rate_hz
    return DISPLAYS["other"] if too_slow else display


def place_of(sensor: Sensor) -> tuple[int, int]:
    """A sort key: by display, and the EEG from the front of the head to the back."""
    display, electrodes = display_of(sensor), meaning_of(sensor.name).electrodes
    depth = "afctpom".find(electrodes[0][0]) if electrodes and display.name == "eeg" else 0
    return list(DISPLAYS).index(display.name), depth


def settling_s(display: Display) -> float:
    """How much signal its filter needs on either side of a page: five time constants."""
    return 5 / (2 * np.pi * _CORNER * display.high_pass_hz) + 1 if display.high_pass_hz else 0


def filtered(samples: Floats, rate_hz: float, display: Display, *, notch: bool) -> Floats:
    """The samples through the display's filters. NaN stays NaN.

    The high-pass is as gentle as an amplifier's, and the low-pass is of the fourth order. Each is
    3 dB down at its stated frequency. The phase is left alone, so that no wave moves.
    """
    known = np.isfinite(samples)
    if not display.high_pass_hz or not known.any():
        return samples
    if not known.all():
        samples = np.interp(np.arange(len(samples)), np.flatnonzero(known), samples[known])
    # The cosine transform mirrors the signal at its ends, so an offset or a drift makes no step.
    size = fft.next_fast_len(len(samples), real=True)
    spectrum = fft.dct(np.pad(samples, (0, size - len(samples)), "reflect"))
    hz = np.arange(size) * (rate_hz / 2 / size)
    gain = hz**2 / (hz**2 + (_CORNER * display.high_pass_hz) ** 2)
    if display.low_pass_hz:
        gain /= np.sqrt(1 + np.square(np.square(np.square(hz / display.low_pass_hz))))
    for mains_hz in MAINS_HZ if notch else ():
        gain *= 1 - np.exp(-np.square(np.square((hz - mains_hz) / _NOTCH_WIDTH_HZ)))
    return np.where(known, fft.idct(spectrum * gain)[: len(known)], np.nan)

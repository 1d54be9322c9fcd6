"""A figure of a report, with its range or the reason for its absence."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from hypnod.sensors.signals import Floats


@dataclass(frozen=True, slots=True)
class Figure:
    value: float | None
    """None if it is undefined, as a latency is without sleep, or if the signals cannot tell it."""
    range: tuple[float, float] | None = None
    """A 90% interval for the true value."""
    why_unknown: str | None = None
    remark: str | None = None
    """What a reader must know of the value, such as "from the heart alone"."""

    @property
    def width(self) -> float:
        return self.range[1] - self.range[0] if self.range else 0


Figures = dict[str, Figure]
"""Figures by their key in the JSON. A dot in a key marks nesting, as in `stage_min.N2`."""

NAMES: Final = {
    "time_in_bed_min": "time in bed",
    "total_sleep_min": "total sleep time",
    "sleep_efficiency_percent": "sleep efficiency",
    "sleep_latency_min": "sleep latency",
    "rem_latency_min": "REM latency",
    "waso_min": "wake after sleep onset",
    "final_wake_min": "wake after the last sleep",
    "sleep_end_min": "time to the end of sleep",
    "awakenings": "awakenings",
    "stage_min": "time in stages",
    "stage_percent_of_sleep": "shares of sleep",
    "unstaged_sleep_min": "sleep of unknown stage",
    "unscored_min": "no stage",
    "disturbed_breathing_min_per_h": "disturbed breathing",
    "disturbed_breathing_min_per_h_by_stage": "disturbed breathing by stage",
    "breathing_pauses": "pauses found",
    "breathing_pauses_per_h_of_sleep": "pauses in sleep",
    "hypopnoeas": "hypopnoeas found",
    "breathing_events_per_h_of_sleep": "breathing events in sleep",
    "desaturations": "desaturations found",
    "desaturations_per_h_of_sleep": "desaturations of 3% in sleep",
    "desaturations_4_per_h_of_sleep": "desaturations of 4% in sleep",
    "desaturations_per_h": "desaturations of 3%, awake or asleep",
    "desaturations_4_per_h": "desaturations of 4%, awake or asleep",
    "mean_spo2_percent": "mean SpO2",
    "lowest_spo2_percent": "lowest SpO2",
    "spo2_under_90_min": "SpO2 under 90%",
    "mean_heart_rate_bpm": "mean heart rate",
    "mean_breath_rate_per_min": "mean breathing rate",
}


def name_of(key: str) -> str:
    """The figure's name as it is written within a sentence."""
    return NAMES[key.partition(".")[0]]


def exact(value: float | None) -> Figure:
    return Figure(value, None if value is None else (value, value))


def unknown(why: str) -> Figure:
    return Figure(None, why_unknown=why)


def estimate(value: float, drawn: Floats, step: float = 0, most: float = math.inf) -> Figure:
    """The range is the middle 90% of the draws, stretched if need be to hold the value.

    An estimate is never exact. Where the draws all agree, the range reaches one `step` to either
    side, as far as zero and `most` allow.
    """
    low = min(round(float(np.quantile(drawn, 0.05, method="lower")), 2), value)
    high = max(round(float(np.quantile(drawn, 0.95, method="higher")), 2), value)
    if low == high:
        low, high = round(max(value - step, 0), 2), round(min(value + step, most), 2)
    return Figure(value, (int(low), int(high)) if isinstance(value, int) else (low, high))


def values_of(figures: Figures) -> dict[str, Any]:
    return _nested({key: figure.value for key, figure in figures.items()})


def ranges_of(figures: Figures) -> dict[str, Any]:
    return _nested({key: figure.range and list(figure.range) for key, figure in figures.items()})


def _nested(flat: Mapping[str, object]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        outer, _, inner = key.rpartition(".")
        (nested.setdefault(outer, {}) if outer else nested)[inner] = value
    return nested


def minutes_text(minutes: float) -> str:
    """Such as "45 min" or "6 h 05 min"."""
    if minutes < 10:
        return f"{round(minutes, 1):g} min"
    hours, rest = divmod(round(minutes), 60)
    return f"{hours} h {rest:02} min" if hours else f"{rest} min"

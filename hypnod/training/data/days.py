"""Whole days of heartbeats, with the stretches in which the person was plainly up or in bed.

Nobody scored these days. Their classes follow from a diary and an actigraph, or else from the
heart rate itself, and only where the answer is not in doubt.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np
from scipy.ndimage import uniform_filter1d

from hypnod.errors import HypnodError
from hypnod.models.features import FeatureSet
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S
from hypnod.training.data.beats import arrays_in, track_of_beats
from hypnod.training.data.databases import files_like
from hypnod.training.data.examples import Ints, Track

EVENING_S: Final = 22 * 3600
"""The time of day before which a person who is out of bed counts as awake."""

_DIARY = ("in_bed_s", "activity", "start_clock_s")
# Means over five minutes of an actigraph's counts a second.
_STILL, _MOVING = 8, 20
_HOUR = 3600 // EPOCH_S
_LEAST_HOURS = 16
# Without a diary, a person counts as up when the heart beats this much faster than at night.
_FASTER = 1.07


@dataclass(frozen=True)
class Day:
    source: str
    """The name of its folder."""
    subject: str
    track: Track
    classes: Ints
    """For each epoch: 0 if up, 1 if in the night's sleep period, and −1 if that is not known."""
    has_diary: bool


def subject_of_unscored(file: Path) -> str:
    """Each file is one person, who is not one of the scored people with a file of the same name."""
    return f"{file.absolute().parent.name}/{file.stem}"


def read_days(folder: Path, features: FeatureSet) -> list[Day]:
    """Each `.npz` has `beat_s`, and may have `in_bed_s`, `activity` and `start_clock_s`."""
    days = []
    for file in files_like(folder, "*.npz"):
        arrays = arrays_in(file, "beat_s")
        beats_s = arrays["beat_s"].ravel()
        track = track_of_beats(beats_s, int(beats_s.max(initial=0) // EPOCH_S), features)
        if track.ok.sum() < _LEAST_HOURS * _HOUR / 2 or len(track.ok) < _LEAST_HOURS * _HOUR:
            raise HypnodError(
                f"{file}: a day needs {_LEAST_HOURS} hours, with usable beats in half of them"
            )
        has_diary = all(name in arrays for name in _DIARY)
        classes = _by_diary(arrays, len(track.ok)) if has_diary else _by_heart_rate(track)
        days.append(
            Day(folder.absolute().name, subject_of_unscored(file), track, classes, has_diary)
        )
    return days


def _by_diary(arrays: Mapping[str, Floats], epochs: int) -> Ints:
    middles_s = (np.arange(epochs) + 0.5) * EPOCH_S
    in_bed = np.zeros(epochs, bool)
    for start_s, end_s in arrays["in_bed_s"].reshape(-1, 2):
        in_bed |= (middles_s >= start_s) & (middles_s < end_s)
    counts = uniform_filter1d(np.nan_to_num(arrays["activity"]), 300)
    activity = np.interp(middles_s, np.arange(len(counts)), counts)
    early = middles_s + arrays["start_clock_s"] < EVENING_S
    up = ~in_bed & (early | (activity > _MOVING))
    return np.select([up, in_bed & (activity < _STILL)], [0, 1], -1)


def _by_heart_rate(track: Track) -> Ints:
    """The night is around the slowest six hours. Far from it, a faster heart is a person's day."""
    numbers = np.arange(len(track.ok))
    logs = np.interp(numbers, numbers[track.ok], track.columns(["rr"])[track.ok, 0])
    six_hours = uniform_filter1d(logs, 6 * _HOUR)[3 * _HOUR : -3 * _HOUR]
    hours_away = np.abs(numbers - 3 * _HOUR - np.argmax(six_hours)) / _HOUR
    night = hours_away < 2.5
    faster = uniform_filter1d(logs, 20) < np.median(logs[night]) - np.log(_FASTER)
    return np.select([night, faster & (hours_away > 5)], [1, 0], -1)

"""An oximeter's oxygen saturation. Its series is a percentage for each second, NaN in a gap."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from hypnod.sensors.kind import Kind, Labels
from hypnod.sensors.signals import Checked, Floats, Window
from hypnod.terms import EPOCH_S

# Oximeters mark a drop-out with 0 or a code above 100, and a file's scaling may shift either.
_READINGS: Final = (25, 100.5)
# An oximeter averages over several beats, so a reading moves by less than this in a second.
_FASTEST_CHANGE: Final = 3


def is_enough(series: Floats) -> bool:
    """Whether at least a third of the seconds have a reading."""
    return bool(3 * np.count_nonzero(np.isfinite(series)) >= EPOCH_S)


def _check(windows: Sequence[Window]) -> list[Checked]:
    rows = np.array([window.samples for window in windows], dtype=np.float64)
    rows = np.where((rows > _READINGS[0]) & (rows < _READINGS[1]), rows.clip(max=100), np.nan)
    # A second with a drop-out is left out whole: resampling draws a slope down to it.
    starts = np.arange(EPOCH_S) * rows.shape[1] // EPOCH_S
    counts = np.diff(starts, append=rows.shape[1]).clip(min=1)
    results = []
    for series in np.add.reduceat(rows, starts, axis=1) / counts:
        known = series[np.isfinite(series)]
        if not is_enough(series):
            results.append(Checked("missing"))
        elif 4 * np.count_nonzero(np.abs(np.diff(known)) > _FASTEST_CHANGE) > len(known):
            results.append(Checked("implausible"))
        else:
            results.append(Checked("ok", series, evidence=1))
    return results


KIND = Kind(
    name="spo2",
    title="SpO2",
    order=60,
    view=None,
    unit="%",
    labels=Labels(
        (r"(?:tc)?s[ap]?[o0]2\w?|o2?sat\w*|sat|satur\w*|sttigung|oxygen|oximetry|csoxy",),
        beside=r"ox|oxi|oximeter|percent|finger|masimo|nonin|sentec",
        unless=r"stat|ox?status|bb|dc|desat\w*",
        phrases=r"o2sat\w*|s[ap]o2",
    ),
    min_rate_hz=0.1,
    check=_check,
    device="oximeter",
    trace_s=60,
    finest_scale=10,
    edf_type="SaO2",
    full_scale=327.67,
)

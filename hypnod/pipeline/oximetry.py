"""Leaves out the SpO2 readings that come from the probe and not from the blood.

There are two kinds. A probe that slips makes the reading fall faster than blood can, and one that
has just found the pulse starts too low. Both can run on into the next epoch. A low reading that
lasts is believed in the end, so that a real one is never hidden for long.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from hypnod.pipeline.job import Job
from hypnod.pipeline.reading import Reading
from hypnod.sensors.kinds.spo2 import is_enough

# In points. Even in a long apnoea, the saturation falls by at most about 2 a second.
_SUDDEN_FALL: Final = 8.5
_FASTEST_FALL_PER_S: Final = 2
# A reading this near to the last good one is accepted at once.
_NEAR: Final = 2.5
_DOUBTED_AFTER_FALL_S: Final = 45
_DOUBTED_AFTER_GAP_S: Final = 10


@dataclass(slots=True)
class _Probe:
    last: float = math.nan
    """The last reading that was believed."""
    before_last: float = math.nan
    doubted_s: float = _DOUBTED_AFTER_GAP_S
    """The number of readings for which low values will still be left out."""

    def believes(self, percent: float, sudden_fall: float) -> bool:
        if math.isnan(percent):
            self.doubted_s = self.doubted_s or _DOUBTED_AFTER_GAP_S
            return False
        if self.doubted_s:
            self.doubted_s -= 1
            if self.doubted_s and percent < self.last - _NEAR:
                return False
            self.doubted_s, self.last = 0, percent
        elif percent < (level := max(self.last, self.before_last)) - sudden_fall:
            self.doubted_s, self.last = _DOUBTED_AFTER_FALL_S, level
            return False
        self.before_last, self.last = self.last, percent
        return True


def drop_artefacts(jobs: Sequence[Job]) -> None:
    for job in jobs:
        for reading in job.readings:
            if reading.kind == "spo2":
                memory, key = job.night.memory, f"oximetry/{reading.name}"
                probe = _Probe(*memory[key].tolist()) if key in memory else _Probe()
                _clean(reading, probe)
                memory[key] = np.array([probe.last, probe.before_last, probe.doubted_s])


def _clean(reading: Reading, probe: _Probe) -> None:
    if reading.series is None or reading.window is None:
        probe.believes(math.nan, _SUDDEN_FALL)
        return
    if math.isnan(probe.last):
        probe.last = float(np.nanmedian(reading.series))
    # Most epochs have no gap and no fall, and need no look at each reading.
    levels = np.append(reading.series, [probe.last, probe.before_last])
    if not probe.doubted_s and np.ptp(levels) < _SUDDEN_FALL:
        probe.before_last, probe.last = reading.series[-2:].tolist()
        return
    sudden_fall = max(_SUDDEN_FALL, _FASTEST_FALL_PER_S / (reading.window.sensor.rate_hz or 1))
    believed = [probe.believes(percent, sudden_fall) for percent in reading.series.tolist()]
    reading.series = np.where(believed, reading.series, np.nan)
    if not is_enough(reading.series):
        reading.state, reading.series = "missing", None

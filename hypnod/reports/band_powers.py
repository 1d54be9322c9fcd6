"""The EEG's power in the usual bands, by stage."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any, Final

import numpy as np
from scipy.signal import welch

from hypnod.formats.recordings import Recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.reports.night import Night
from hypnod.sensors.signals import Floats, Samples, Sensor
from hypnod.terms import STAGES

BANDS_HZ: Final = {
    "delta": (0.5, 4),
    "theta": (4, 8),
    "alpha": (8, 12),
    "sigma": (12, 16),
    "beta": (16, 30),
}
_SEGMENT_S: Final = 4
_BATCH_EPOCHS: Final = 128


def band_powers(night: Night, epochs: range) -> dict[str, Any]:
    """Each stage's mean over its usable epochs in one lead: in µV², and as shares of all bands.

    It is empty for a night without a recording, or without a usable EEG.
    """
    if night.recording is None or (lead := _best_lead(night, night.recording)) is None:
        return {}
    by_stage: defaultdict[str, list[Floats]] = defaultdict(list)
    usable = _usable(night, night.recording, lead, epochs)
    while batch := list(islice(usable, _BATCH_EPOCHS)):
        stages, samples = zip(*batch, strict=True)
        for stage, row in zip(stages, _powers(np.array(samples), lead.rate_hz or 0), strict=True):
            by_stage[stage].append(row)
    absent = [np.full(len(BANDS_HZ), np.nan)]
    means = {stage: np.mean(by_stage.get(stage, absent), axis=0) for stage in STAGES}
    return {
        "band_power_sensor": lead.name,
        "band_power_uv2": {stage: _by_band(row) for stage, row in means.items()},
        "band_power_percent": {s: _by_band(100 * row / row.sum()) for s, row in means.items()},
    }


def _best_lead(night: Night, recording: Recording) -> Sensor | None:
    """The preferred EEG lead among those that were usable for nearly as long as the best one."""
    results = night.results.values()
    usable = Counter(name for r in results for name, state in r.sensors.items() if state == "ok")
    leads = [sensor for sensor in recording.sensors if sensor.kind == "eeg" and usable[sensor.name]]
    most = max((usable[lead.name] for lead in leads), default=0)
    return next((lead for lead in leads if usable[lead.name] >= 0.8 * most), None)


def _usable(
    night: Night, recording: Recording, lead: Sensor, epochs: range
) -> Iterator[tuple[str, Samples]]:
    for epoch in islice(epochs_of(recording, ["eeg"]), epochs.start, epochs.stop):
        stage, state = night.stages[epoch.number], night.results[epoch.number].sensors[lead.name]
        (window,) = (window for window in epoch.windows if window.sensor == lead)
        if stage in STAGES and state == "ok" and np.isfinite(window.samples).all():
            yield stage, window.samples


def _powers(samples: Floats, rate_hz: float) -> Floats:
    """(epochs, bands) by Welch's method. A band above the Nyquist frequency is NaN."""
    hz, density = welch(samples, rate_hz, nperseg=round(_SEGMENT_S * rate_hz))
    bands = np.array([(hz >= low) & (hz < high) for low, high in BANDS_HZ.values()])
    reached = [high <= rate_hz / 2 for _, high in BANDS_HZ.values()]
    return np.where(reached, density @ bands.T * hz[1], np.nan)


def _by_band(row: Floats) -> dict[str, float | None]:
    values = (None if np.isnan(value) else round(value, 2) for value in row.tolist())
    return dict(zip(BANDS_HZ, values, strict=True))

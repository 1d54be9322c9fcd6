"""The whole night's spectrogram, from one pass over its best EEG or EOG lead."""

from collections.abc import Iterator, Mapping
from typing import Final

import numpy as np
from numpy.typing import NDArray

from hypnod.formats.recordings import Recording
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import Floats, Sensor
from hypnod.terms import EPOCH_S

TOP_HZ: Final = 25
MAX_COLUMNS: Final = 1500
_SEGMENT_S: Final = 2
BINS: Final = TOP_HZ * _SEGMENT_S


def lead_of(recording: Recording) -> Sensor | None:
    return next((sensor for sensor in recording.sensors if KINDS[sensor.kind].shows_stages), None)


def spectrogram_of(recordings: Mapping[int, Recording], epochs: int) -> NDArray[np.uint8]:
    """(BINS, columns) from `TOP_HZ` down. 0 is a gap, and 1 to 255 stand for the log power.

    `recordings` are by their first epoch. A long night's epochs share columns.
    """
    columns = min(epochs, MAX_COLUMNS)
    sums, counts = np.zeros((columns, BINS)), np.zeros(columns)
    for first_epoch, recording in recordings.items():
        for epoch, logs in _log_spectra(recording):
            if (column := (first_epoch + epoch) * columns // epochs) < columns:
                sums[column, : logs.shape[1]] += logs.sum(0)
                counts[column] += len(logs)
    levels, seen = np.zeros((columns, BINS), np.uint8), counts > 0
    if seen.any():
        # The power falls with frequency. Taking out part of that fall lets the spindle band show.
        means = sums[seen] / counts[seen, None] + np.log(np.arange(1, BINS + 1))
        levels[seen] = np.interp(means, np.percentile(means, [2, 99]), [1, 255])
    return levels.T[::-1]


def _log_spectra(recording: Recording) -> Iterator[tuple[int, Floats]]:
    """Each block's epoch, and the spectra of its segments that are neither flat nor lost."""
    lead = lead_of(recording)
    if lead is None or lead.rate_hz is None:
        return
    taper = np.hanning(size := round(_SEGMENT_S * lead.rate_hz))
    for block in recording.blocks(use=[lead.kind]):
        if block.sensor == lead:
            segments = block.samples[: len(block.samples) // size * size].reshape(-1, size)
            # A headband loses a few samples in most segments, which are taken to be at the mean.
            segments = segments[np.isfinite(segments).mean(1) > 0.75]
            segments = segments[np.nanmax(segments, 1) > np.nanmin(segments, 1)]
            centred = np.nan_to_num(segments - np.nanmean(segments, 1, keepdims=True))
            power = np.abs(np.fft.rfft(centred * taper)[:, 1 : BINS + 1]) ** 2
            yield int(block.start_s // EPOCH_S), np.log(power + 1e-9)

"""The whole night's spectrogram, from one pass over its best EEG or EOG lead."""

from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from hypnod.formats.recordings import Recording
from hypnod.sensors.kinds import KINDS
from hypnod.terms import EPOCH_S

TOP_HZ: Final = 25
MAX_COLUMNS: Final = 1500
_SEGMENT_S: Final = 2


@dataclass(frozen=True, slots=True)
class Spectrogram:
    sensor: str
    levels: NDArray[np.uint8]
    """(frequencies, columns) from `TOP_HZ` down. 0 is a gap, and 1 to 255 are the log power."""


def spectrogram_of(recording: Recording, epochs: int) -> Spectrogram | None:
    """None without such a lead. A long night's epochs share columns, so its size is bounded."""
    lead = next((sensor for sensor in recording.sensors if KINDS[sensor.kind].shows_stages), None)
    if lead is None or lead.rate_hz is None:
        return None
    size, bins = round(_SEGMENT_S * lead.rate_hz), TOP_HZ * _SEGMENT_S
    taper, columns = np.hanning(size), min(epochs, MAX_COLUMNS)
    sums, counts = np.zeros((columns, bins)), np.zeros(columns)
    for block in recording.blocks(use=[lead.kind]):
        if (epoch := int(block.start_s // EPOCH_S)) >= epochs:
            break
        if block.sensor != lead:
            continue
        segments = block.samples[: len(block.samples) // size * size].reshape(-1, size)
        # This leaves out the segments that are flat or have a gap.
        segments = segments[np.ptp(segments, axis=1) > 0]
        centred = segments - segments.mean(1, keepdims=True)
        power = np.abs(np.fft.rfft(centred * taper)[:, 1 : bins + 1]) ** 2
        column = epoch * columns // epochs
        sums[column, : power.shape[1]] += np.log(power + 1e-9).sum(0)
        counts[column] += len(segments)
    levels, seen = np.zeros((columns, bins), np.uint8), counts > 0
    if seen.any():
        # The power falls with frequency. Taking out part of that fall lets the spindle band show.
        logs = sums[seen] / counts[seen, None] + np.log(np.arange(1, bins + 1))
        levels[seen] = np.interp(logs, np.percentile(logs, [2, 99]), [1, 255])
    return Spectrogram(lead.name, levels.T[::-1])

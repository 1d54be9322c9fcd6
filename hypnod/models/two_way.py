"""The spectral network on a finished night, where it may look ahead as it was first trained to.

Each epoch leaves a record of its spectrogram. Those are standardised again, by the epochs on both
sides, which gains as much as the backward pass does.
"""

import zlib
from collections.abc import Mapping
from typing import Final

import numpy as np

from hypnod.models import spectral
from hypnod.models.multiview.layers import Weights
from hypnod.sensors.signals import Floats
from hypnod.terms import STAGES

_RECORD: Final = np.dtype(
    [
        ("lead", "<u4"),
        ("logits", "<f4", len(STAGES)),
        ("highest", "<f4"),
        ("below", "u1", (spectral.FRAMES, spectral.BINS)),
    ]
)
RECORD_BYTES: Final = _RECORD.itemsize
_STEPS_A_DECADE = 24
# The published networks learnt from windows of 21 epochs.
_REACH, _STRIDE = 10, 7
_LEAST_EPOCHS = 5
_CHUNK = 32


def record(lead: str, frames: Floats, logits: Floats) -> bytes:
    """Of one epoch: its sensor, its spectrogram, and what the network said of it at the time."""
    highest = frames.max()
    below = np.minimum((highest - frames) * _STEPS_A_DECADE + 0.5, 255)
    name = zlib.crc32(lead.encode(errors="replace"))
    return np.array((name, logits, highest, below), _RECORD).tobytes()


def read(weights: Weights, records: Mapping[int, bytes]) -> dict[int, Floats]:
    """By epoch, two rows of logits: as they were at the time, and looking both ways.

    An epoch is left out if its lead has too few others near it to be standardised by.
    """
    epochs = np.array(sorted(n for n, each in records.items() if len(each) == RECORD_BYTES))
    rows = np.frombuffer(b"".join(records[n] for n in epochs.tolist()), _RECORD)
    vectors: dict[int, Floats] = {}
    for lead in np.unique(rows["lead"]):
        vectors |= _vectors(weights, epochs[rows["lead"] == lead], rows[rows["lead"] == lead])
    if not vectors:
        return {}
    live, kept = dict(zip(epochs.tolist(), rows["logits"], strict=True)), sorted(vectors)
    logits: dict[int, Floats] = {}
    for run in np.split(kept, np.flatnonzero(np.diff(kept) > _REACH) + 1):
        later = _across(weights, np.stack([vectors[n] for n in run], axis=1))
        logits |= {n: np.array([live[n], row]) for n, row in zip(run.tolist(), later, strict=True)}
    return logits


def _vectors(weights: Weights, epochs: np.ndarray, rows: np.ndarray) -> dict[int, Floats]:
    """One lead's, by epoch."""
    first, end = np.searchsorted(epochs, [epochs - _REACH, epochs + _REACH + 1])
    usable = np.flatnonzero(end - first >= _LEAST_EPOCHS)
    vectors: dict[int, Floats] = {}
    for at in range(0, len(usable), _CHUNK):
        own = usable[at : at + _CHUNK]
        start, around = first[own[0]], rows[first[own[0]] : end[own[-1]]]
        frames = around["highest"][:, None, None] - around["below"] / _STEPS_A_DECADE
        totals = np.pad(spectral.terms(frames).cumsum(0), ((1, 0), (0, 0)))
        sums = totals[end[own] - start] - totals[first[own] - start]
        mean, square = np.split(sums[:, None, :-1] / sums[:, None, -1:], 2, axis=-1)
        scores = (frames[own - start] - mean) / np.sqrt(square - mean**2 + 1e-6)
        embedded = spectral.embed(weights, scores.astype(np.float32))
        vectors |= dict(zip(epochs[own].tolist(), embedded.swapaxes(0, 1), strict=True))
    return vectors


def _across(weights: Weights, vectors: Floats) -> Floats:
    """The mean logits over members, and over the overlapping windows that hold each epoch."""
    count = vectors.shape[1]
    length = min(count, 2 * _REACH + 1)
    starts = np.append(np.arange(0, count - length, _STRIDE), count - length)
    total = np.zeros((count, len(STAGES)))
    windows = np.arange(length)[:, None] + starts
    for part in np.array_split(windows, -(-len(starts) // _CHUNK), axis=1):
        np.add.at(total, part, spectral.across(weights, vectors[:, part]).mean(0))
    return total / np.bincount(windows.ravel())[:, None]

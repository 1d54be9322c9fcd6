"""The spectral network on a finished night, where it may look ahead as it was first trained to.

Each epoch leaves a record of its spectrogram. Those are standardised again, by the epochs on both
sides, which improves accuracy as much as the backward pass does.
"""

import zlib
from collections.abc import Mapping, Sequence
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
_CHUNK = 48


def records(leads: Sequence[str], frames: Floats, logits: Floats) -> list[bytes]:
    """For each epoch: its sensor, its spectrogram, and what the network said of it at the time."""
    rows = np.empty(len(frames), _RECORD)
    rows["lead"] = [zlib.crc32(lead.encode(errors="replace")) for lead in leads]
    rows["logits"] = logits
    rows["highest"] = highest = frames.max((1, 2))
    below = highest[:, None, None] - frames
    below *= _STEPS_A_DECADE
    below += 0.5
    rows["below"] = np.minimum(below, 255, out=below)
    return [row.tobytes() for row in rows]


def read(weights: Weights, stored: Mapping[int, bytes]) -> dict[int, Floats]:
    """By epoch, two rows of logits: as they were at the time, and looking both ways.

    An epoch is left out if its lead has too few others near it to be standardised by.
    """
    epochs = np.array(sorted(n for n, each in stored.items() if len(each) == RECORD_BYTES))
    rows = np.frombuffer(b"".join(stored[n] for n in epochs.tolist()), _RECORD)
    vectors: dict[int, Floats] = {}
    for lead in np.unique(rows["lead"]):
        vectors |= _vectors(weights, epochs, rows, np.flatnonzero(rows["lead"] == lead))
    if not vectors:
        return {}
    kept = sorted(vectors)
    logits: dict[int, Floats] = {}
    for run in np.split(kept, np.flatnonzero(np.diff(kept) > _REACH) + 1):
        later = _across(weights, np.stack([vectors[n] for n in run.tolist()], axis=1))
        live = rows["logits"][np.searchsorted(epochs, run)]
        logits |= dict(zip(run.tolist(), np.stack([live, later], axis=1), strict=True))
    return logits


def _vectors(
    weights: Weights, epochs: np.ndarray, rows: np.ndarray, places: np.ndarray
) -> dict[int, Floats]:
    """By epoch, the embedding of each record of one lead.

    `places` are that lead's indices in `rows`.
    """
    epochs = epochs[places]
    first, end = np.searchsorted(epochs, [epochs - _REACH, epochs + _REACH + 1])
    usable = np.flatnonzero(end - first >= _LEAST_EPOCHS)
    vectors: dict[int, Floats] = {}
    for at in range(0, len(usable), _CHUNK):
        own = usable[at : at + _CHUNK]
        start = first[own[0]]
        around = places[start : end[own[-1]]]
        frames = rows["below"][around] * np.float32(-1 / _STEPS_A_DECADE)
        frames += rows["highest"][around, None, None]
        totals = np.zeros((len(frames) + 1, 2 * spectral.BINS + 1))
        spectral.terms(frames).cumsum(0, np.float64, out=totals[1:])
        sums = totals[end[own] - start] - totals[first[own] - start]
        mean, square = np.split(sums[:, None, :-1] / sums[:, None, -1:], 2, axis=-1)
        scores = frames[own - start] - mean.astype(np.float32)
        scores /= np.sqrt(np.maximum(square - mean**2, 0) + 1e-6).astype(np.float32)
        embedded = spectral.embed(weights, scores)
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

"""What apnoea does to a breathing signal: its excursions wane, and come back all at once."""

from typing import Final

import numpy as np

from hypnod.sensors.features.common import as_columns, centred, changes, mean, rms
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S

_SHALLOW: Final = np.log([0.3, 0.55, 0.8])[:, None]


def features(depths: Floats) -> Floats:
    """From rows of three minutes' excursions, one a second, with NaN for unknown ones."""
    known = np.isfinite(depths)
    count = known.sum(axis=1)
    ordered = np.sort(depths)
    # The baseline is NaN only in a row with nothing known.
    baseline = ordered[np.arange(len(depths)), (0.8 * count).astype(int)] + 1e-30
    x = np.log(np.where(known, depths / baseline[:, None], 0.85).clip(0, 4) + 0.15)
    # The largest excursion of each 10 s, since one excursion already spans 4 s.
    held = np.maximum(np.maximum(x[:, :-6], x[:, 3:-3]), x[:, 6:])
    epochs = x.reshape(len(x), -1, EPOCH_S)
    highest = epochs.max(axis=2)
    lows = [held[:, -20:], held[:, -35:], held[:, -60:-30], held]
    shallow = mean(epochs[:, :, None] < _SHALLOW)
    coverage = np.maximum(count, EPOCH_S) / x.shape[1]
    swings = np.abs(changes(x, 10))
    return as_columns(
        [
            *mean(x[:, -60:].reshape(len(x), -1, 5)).T,
            *(each.min(axis=1) for each in lows),
            *highest[:, -2:].T,
            *rms(centred(epochs[:, -2:])).T,
            *shallow[:, -1].T,
            *(mean(shallow, axis=1).T / coverage),
            np.log(mean(swings) / coverage + 0.02),
            np.log(mean(swings[:, -60:]) + 0.02),
            mean(highest - epochs.min(axis=2)) / coverage,
        ]
    )

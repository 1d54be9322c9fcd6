"""Is a window usable, and if so, what do the features get to see?"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hypnod.sensors import conditioning
from hypnod.sensors.beats import find_beats
from hypnod.sensors.signals import Floats, Window
from hypnod.terms import EPOCH_S, SensorState, View


@dataclass(frozen=True, slots=True)
class Checked:
    state: SensorState
    series: Floats | None = None


def check(windows: Sequence[Window]) -> list[Checked]:
    results = [Checked("missing")] * len(windows)
    groups: dict[tuple[View, int], list[tuple[int, Floats]]] = defaultdict(list)
    for i, window in enumerate(windows):
        row = np.asarray(window.samples, dtype=np.float64)
        present = np.abs(row) < 1e30
        if window.sensor.rate_hz is None:
            if len(row):
                results[i] = Checked("ok", row) if len(row) >= 12 else Checked("no_beats")
        elif 2 * present.sum() >= max(len(row), 8):
            known = row[present]
            if known.min() == known.max():
                results[i] = Checked("flat")
            elif 3 * ((known == known.min()) | (known == known.max())).sum() > len(row):
                results[i] = Checked("railed")
            else:
                row = row if present.all() else conditioning.bridged(row, present)
                groups[window.sensor.view, len(row)].append((i, row))
    for (view, length), members in groups.items():
        for first in range(0, len(members), 16):
            indices, rows = zip(*members[first : first + 16], strict=True)
            terms = conditioning.cosine_terms(np.array(rows))
            if view == "ecg":
                for i, beats in zip(indices, find_beats(terms, length / EPOCH_S), strict=True):
                    ok = len(beats.times_s) >= 12 and beats.height > 3 * beats.floor
                    results[i] = Checked("ok", beats.times_s) if ok else Checked("no_beats")
                continue
            band = conditioning.EEG if view == "eeg" else conditioning.RESP
            for i, series in zip(indices, conditioning.series_of(terms, band), strict=True):
                present = np.abs(windows[i].samples) < 1e30
                results[i] = Checked("ok", conditioning.mirrored_into_gaps(series, present))
    return results

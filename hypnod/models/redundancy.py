"""Which of a recording's sensors covers for which, by MOREL. It needs no scoring and no model.

The rows are frames of 2 s, not epochs, so that a few minutes of signal are enough.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hypnod.models.multiview.arrays import Mask
from hypnod.models.multiview.morel import Morel, MorelSettings
from hypnod.sensors.features.frames import FRAMES
from hypnod.sensors.kinds import FEATURES, KINDS
from hypnod.sensors.signals import Checked, Epoch, Floats, Sensor

LEAST_EPOCHS = 4
MOST_PER_KIND = 12
_FOLDS = 4


@dataclass(frozen=True)
class Redundancy:
    sensors: tuple[Sensor, ...]
    shares: Floats
    """`[i, j]`: the share of sensor i's variation that j explains, in epochs left out of the fit.

    A row adds up to what all the others explain together.
    """
    left_out: tuple[str, ...]
    """The usable sensors beyond the first `MOST_PER_KIND` of their kind."""


class Frames:
    """Takes a recording's checked epochs one by one, and keeps a few numbers a frame."""

    def __init__(self) -> None:
        self._by_sensor: defaultdict[Sensor, dict[int, Floats]] = defaultdict(dict)

    def add(self, epoch: Epoch, checked: Sequence[Checked]) -> None:
        for window, each in zip(epoch.windows, checked, strict=True):
            own, view = self._by_sensor[window.sensor], KINDS[window.sensor.kind].view
            if view and each.series is not None and (describe := FEATURES[view].frames):
                own[epoch.number] = describe(each.series)

    def redundancy(self) -> Redundancy | None:
        """None unless two sensors are usable in `LEAST_EPOCHS` epochs each."""
        usable = [s for s, frames in self._by_sensor.items() if len(frames) >= LEAST_EPOCHS]
        sensors = [s for k in KINDS for s in [s for s in usable if s.kind == k][:MOST_PER_KIND]]
        if len(sensors) < 2:
            return None
        epochs = sorted({number for sensor in sensors for number in self._by_sensor[sensor]})
        views, masks = zip(
            *(_standardised(self._by_sensor[s], epochs) for s in sensors), strict=True
        )
        folds = (np.arange(len(epochs)) % _FOLDS).repeat(FRAMES)
        shares = _held_out_shares(views, np.stack(masks, axis=1), folds)
        return Redundancy(tuple(sensors), shares, tuple(s.name for s in usable if s not in sensors))


def _standardised(frames: dict[int, Floats], epochs: Sequence[int]) -> tuple[Floats, Mask]:
    known = np.concatenate(list(frames.values()))
    present = np.isin(epochs, list(frames)).repeat(FRAMES)
    view = np.zeros((len(present), known.shape[1]))
    view[present] = ((known - known.mean(0)) / (known.std(0) + 1e-9)).clip(-4, 4)
    return view, present


def _held_out_shares(views: Sequence[Floats], available: Mask, folds: NDArray[np.intp]) -> Floats:
    explained, total = np.zeros((len(views), len(views))), np.zeros(len(views))
    for fold in range(_FOLDS):
        fit, test = folds != fold, folds == fold
        if not available[fit].any(0).all():
            continue
        # The penalty is about the size that chance alone gives a block's gradient, so the blocks of
        # unrelated sensors stay zero.
        group = max(0.05, 3 / fit.sum() ** 0.5)
        morel = Morel(MorelSettings(group=group, group_norm="l2"))
        morel.fit([view[fit] for view in views], available[fit])
        for target, rows in enumerate(available.T & test):
            parts = morel.parts(target, [view[rows] for view in views], available[rows])
            own = -parts[target]
            parts[target] = 0
            # ‖y‖² − ‖y − ŷ‖² = ŷ·(2y − ŷ), which is a sum over the parts of ŷ.
            explained[target] += (parts * (2 * own - parts.sum(0))).sum((1, 2))
            total[target] += (own**2).sum()
    shares: Floats = explained / np.maximum(total, 1e-9)[:, None]
    return shares

"""What scorings alone teach: how often each stage occurs, and what follows it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hypnod.errors import HypnodError
from hypnod.formats.scorings import read_scoring
from hypnod.models.calibration import Chain
from hypnod.sensors.signals import Floats
from hypnod.terms import Label
from hypnod.training.data.examples import Ints

Hypnogram = Sequence[Label | None]

# Some scorings run for a whole day, and their wake would swamp the night's.
_WAKE_KEPT_EPOCHS = 60
_LONGEST_WAKE_EPOCHS = 240
_STEADYING_EPOCHS = 20


def read_hypnograms(
    folder: Path | None, codes: str | None, epoch_s: float | None
) -> list[Hypnogram]:
    if folder is None:
        return []
    files = sorted(file for file in folder.iterdir() if file.is_file() and file.name[0] != ".")
    if not files:
        raise HypnodError(f"{folder} holds no scorings")
    return [read_scoring(file, codes=codes, epoch_s=epoch_s).labels for file in files]


def trimmed(classes: Ints) -> Ints:
    """The longest sleep period, with half an hour on either side. Class 0 is wake."""
    asleep = np.flatnonzero(classes > 0)
    if not len(asleep):
        return classes[:_WAKE_KEPT_EPOCHS]
    periods = np.split(asleep, np.flatnonzero(np.diff(asleep) > _LONGEST_WAKE_EPOCHS) + 1)
    main = max(periods, key=len)
    return classes[max(0, main[0] - _WAKE_KEPT_EPOCHS) : main[-1] + 1 + _WAKE_KEPT_EPOCHS]


def usual_odds(classes: Ints, prior: Floats) -> Floats:
    """Weights under which the classes have the prior's shares. An unscored epoch's is 1.

    The training subjects have little REM and deep sleep, and a model must not learn that bias.
    """
    counts = np.bincount(classes[classes >= 0], minlength=len(prior)) + _STEADYING_EPOCHS
    odds: Floats = np.append(prior * counts.sum() / counts, 1)[classes]
    return odds


def fit_chain(hypnograms: Sequence[Ints], classes: int) -> Chain:
    counts = np.ones((classes, classes))
    for each in hypnograms:
        both = (each[:-1] >= 0) & (each[1:] >= 0)
        np.add.at(counts, (each[:-1][both], each[1:][both]), 1)
    return Chain(counts.sum(1) / counts.sum(), counts / counts.sum(1, keepdims=True))

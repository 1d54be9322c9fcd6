"""Agreement with a scorer and calibration, with bootstrap intervals over subjects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hypnod.models.agreement import kappa
from hypnod.pipeline.result import Result
from hypnod.sensors.signals import Floats
from hypnod.terms import GROUPS, Label, stage_of
from hypnod.training.data.examples import Ints, Mask

BINS = 10
RESAMPLES = 1000
Epochs = NDArray[np.void]
_EPOCH = np.dtype(
    [
        *((name, int) for name in ("subject", "truth", "said", "hindsight")),
        *((name, bool) for name in ("signal", "reliable", "unsure", "label_right", "false_waking")),
        ("confidence", float),
    ]
)


def epochs_of(
    classes: Sequence[Label],
    truth: Ints,
    signal: Mask,
    live: Sequence[Result],
    hindsight: Sequence[Result],
) -> Epochs:
    """One recording, a row an epoch. No class, from the scorer or the model, is −1."""
    rows = np.zeros(len(truth), _EPOCH)
    rows["truth"], rows["signal"] = truth, signal
    asleep = False
    for at, (result, later) in enumerate(zip(live, hindsight, strict=True)):
        row, shares = rows[at], result.by_class or (0.0,) * len(classes)
        for name, stage in ("said", result.stage), ("hindsight", later.stage):
            within = [c for c, label in enumerate(classes) if stage_of(label) == stage]
            row[name] = max(within, key=shares.__getitem__, default=-1)
        if result.label:
            row["confidence"], row["reliable"] = shares[row["said"]], result.reliable
            row["unsure"] = result.label == "unsure"
            row["label_right"] = stage_of(classes[truth[at]]) in GROUPS[result.label]
            slept_on = (truth[max(0, at - 1) : at + 2] > 0).all()
            row["false_waking"] = asleep and result.label == "W" and slept_on
            asleep = asleep if row["unsure"] else result.label != "W"
    return rows


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval, which needs more than one subject. None where undefined."""

    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Scores:
    subjects: int
    epochs: int
    """The number of epochs that are scored and have signal, on which the figures are based."""
    unstaged_epochs: int
    """How many of those got no stage. They count as wrong."""
    false_wakings: int
    """How often the label turned from sleep to W, with no scored wake within an epoch."""
    figures: dict[str, Estimate]
    confusion: list[list[int]]
    """The scorer's classes down, the model's across."""
    reliability: list[list[float]]
    """For each bin of confidence: epochs, mean confidence and accuracy."""


def score(epochs: Epochs, classes: Sequence[Label]) -> Scores:
    rows = epochs[(epochs["truth"] >= 0) & (epochs["signal"] | (epochs["said"] >= 0))]
    people, who = np.unique(rows["subject"], return_inverse=True)

    def summed(places: tuple[Any, ...], shape: tuple[int, ...], values: Any = 1) -> Floats:
        total = np.zeros((len(people), *shape))
        np.add.at(total, (who, *places), values)
        return total

    staged, right, confidence = rows["said"] >= 0, rows["said"] == rows["truth"], rows["confidence"]
    labelled, square = staged & ~rows["unsure"], (len(classes) + 1,) * 2
    place = np.minimum((confidence * BINS).astype(int), BINS - 1)
    flags = rows["reliable"], rows["reliable"] & right, labelled, labelled & rows["label_right"]
    sums = (
        summed((rows["truth"], rows["said"]), square),
        summed((rows["truth"], rows["hindsight"]), square),
        summed((place,), (BINS, 3), np.column_stack([staged, confidence, right])),
        summed((), (len(flags),), np.column_stack(flags)),
    )
    # The first row takes each subject once; the others draw them with replacement.
    draws = np.ones((1, len(people)))
    if len(people) > 1:
        chances = np.full(len(people), 1 / len(people))
        draws = np.vstack(
            [draws, np.random.default_rng(0).multinomial(len(people), chances, RESAMPLES)]
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        values = _figures(classes, *(np.tensordot(draws, each, 1) for each in sums))
    trusted = sums[3][sums[3][:, 0] >= 10]
    values["reliable_accuracy_lowest"] = np.sort(np.append(trusted[:, 1] / trusted[:, 0], np.nan))[
        :1
    ]
    return Scores(
        subjects=len(people),
        epochs=len(rows),
        unstaged_epochs=int((~staged).sum()),
        false_wakings=int(rows["false_waking"].sum()),
        figures={name: _with_interval(each) for name, each in values.items()},
        confusion=sums[0].sum(0)[:-1, :-1].astype(int).tolist(),
        reliability=[[n, sure / n, hits / n] for n, sure, hits in sums[2].sum(0).tolist() if n],
    )


def _figures(
    names: Sequence[Label], confusion: Floats, hindsight: Floats, bins: Floats, flags: Floats
) -> dict[str, Floats]:
    """The last row and column of a confusion matrix are for having no stage."""

    def merged(*groups: Sequence[str]) -> Floats:
        places = [next((i for i, g in enumerate(groups) if stage_of(n) in g), 0) for n in names]
        joining = np.eye(len(groups) + 1)[[*places, -1]]
        return kappa(joining.T @ confusion @ joining)

    total, hits = confusion.sum((1, 2)), np.diagonal(confusion, axis1=1, axis2=2)
    f1 = (2 * hits / (confusion.sum(1) + confusion.sum(2)))[:, :-1]
    reliable, reliable_right, labelled, label_right = flags.T
    staged = bins[..., 0].sum(1)
    return {
        "accuracy": hits.sum(1) / total,
        "kappa": kappa(confusion),
        "hindsight_kappa": kappa(hindsight),
        "macro_f1": np.nansum(f1, axis=1) / np.isfinite(f1).sum(1),
        **{f"f1_{name}": f1[:, place] for place, name in enumerate(names)},
        "four_stage_kappa": merged(["W"], GROUPS["light"], ["N3"], ["R"]),
        "wake_sleep_kappa": merged(["W"], GROUPS["sleep"]),
        "calibration_error": np.abs(bins[..., 1] - bins[..., 2]).sum(1) / staged,
        "label_accuracy": label_right / labelled,
        "unsure_share": 1 - labelled / staged,
        "reliable_share": reliable / total,
        "reliable_accuracy": reliable_right / reliable,
    }


def _with_interval(values: Floats) -> Estimate:
    if not np.isfinite(values[0]):
        return Estimate(None, None, None)
    resampled = values[1:][np.isfinite(values[1:])]
    low, high = (
        np.percentile(resampled, [2.5, 97.5]).round(4).tolist() if len(resampled) else (None, None)
    )
    return Estimate(round(float(values[0]), 4), low, high)

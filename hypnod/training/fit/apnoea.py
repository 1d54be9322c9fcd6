"""Fitting `p_apnoea`: a small network on beats, a regression on breathing, and their calibration.

Apnea-ECG labels minutes, and slpdb the epochs that hold an event. The network is told which kind
of label it is learning, since the heart's place in its cycle matters only to the second.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from hypnod.models.apnoea import ApnoeaModel, joint_terms
from hypnod.models.apnoea.beats import LASTING
from hypnod.sensors.signals import Floats
from hypnod.training.data.apnoea import (
    BeatNight,
    Excerpt,
    apnea_ecg,
    beat_rows,
    slpdb_excerpts,
    slpdb_nights,
)
from hypnod.training.fit.perceptron import unscaled

MEMBERS: Final = 4
"""Each leaves a share of the people out, and is calibrated on them."""
COPIES: Final = 3
UNITS: Final = 64
PASSES: Final = 4
NOISE: Final = 0.8
"""The noise added to the slow features, by which a network could otherwise identify the
subjects.
"""


@dataclass(frozen=True)
class Measured:
    night: BeatNight
    rows: list[Floats]
    """Its features, then those of its altered copies."""


def measure(nights: Sequence[BeatNight], seed: int = 0) -> list[Measured]:
    rng = np.random.default_rng(seed)
    return [Measured(n, [beat_rows(n, each) for each in (None, *[rng] * COPIES)]) for n in nights]


def train(folder: Path, seed: int = 0) -> ApnoeaModel:
    """On slpdb and on Apnea-ECG's published training records. Its test records stay unseen."""
    nights = apnea_ecg(folder / "apnea-ecg-beats") + slpdb_nights(folder / "slpdb-beats")
    return fit(measure(nights, seed), list(slpdb_excerpts(folder / "slpdb-excerpts")), seed)


def fit(nights: Sequence[Measured], excerpts: Sequence[Excerpt], seed: int = 0) -> ApnoeaModel:
    subjects = sorted({each.night.subject for each in nights})
    members, alone, both = [], [], []
    for index in range(MEMBERS):
        out = subjects[index::MEMBERS]
        member = _network([each for each in nights if each.night.subject not in out], seed + index)
        member = replace(
            member, breathing=_breathing([e for e in excerpts if e.subject not in out])
        )
        members.append(member)
        alone += [
            (member.beat_logits(each.rows[0])[:, :1], each.night.labels)
            for each in nights
            if each.night.subject in out
        ]
        both += [
            (joint_terms(member.beat_logits(e.beats), member.breath_logits(e.breaths[0])), e.labels)
            for e in excerpts
            if e.subject in out
        ]
    outputs = np.array([member.output for member in members]) / MEMBERS
    return ApnoeaModel(
        hidden=np.hstack([member.hidden for member in members]),
        by_epoch=np.hstack([member.by_epoch for member in members]),
        output=np.append(outputs[:, :-1], outputs[:, -1].sum()),
        breathing=_breathing(excerpts),
        beats_alone=_regression(alone, inverse_penalty=1),
        both=_regression(both, inverse_penalty=1),
        in_pause=np.nanmean(np.concatenate([e.labels[e.paused] for e in excerpts]), keepdims=True),
    )


def _network(nights: Sequence[Measured], seed: int) -> ApnoeaModel:
    x, y = _known(
        [
            (np.column_stack([rows, [each.night.by_epoch] * len(rows)]), each.night.labels)
            for each in nights
            for rows in each.rows
        ]
    )
    mean, scale = x.mean(axis=0), x.std(axis=0) + 1e-9
    x = ((x - mean) / scale).astype(np.float32)
    network = MLPClassifier(
        (UNITS,),
        alpha=0.4,
        batch_size=512,
        learning_rate_init=0.002,
        random_state=np.random.RandomState(seed),
    )
    rng = np.random.default_rng(seed)
    for _ in range(PASSES):
        noisy = x.copy()
        noisy[:, :LASTING] += NOISE * rng.standard_normal((len(x), LASTING), np.float32)
        network.partial_fit(noisy, y, classes=(0, 1))
    hidden = unscaled(network.coefs_[0], network.intercepts_[0], mean, scale)
    output = np.append(network.coefs_[1], network.intercepts_[1])
    unset = [np.zeros(0)] * 4
    return ApnoeaModel(np.delete(hidden, -2, axis=0), hidden[-2], output, *unset)


def _breathing(excerpts: Sequence[Excerpt]) -> Floats:
    return _regression(
        [(rows, e.labels) for e in excerpts for rows in e.breaths], inverse_penalty=0.03
    )


def _regression(pairs: Sequence[tuple[Floats, Floats]], inverse_penalty: float) -> Floats:
    x, y = _known(pairs)
    mean, scale = x.mean(axis=0), x.std(axis=0) + 1e-9
    found = LogisticRegression(C=inverse_penalty).fit((x - mean) / scale, y)
    return unscaled(found.coef_.T, found.intercept_, mean, scale)[:, 0]


def _known(pairs: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    x, y = np.vstack([rows for rows, _ in pairs]), np.concatenate([labels for _, labels in pairs])
    known = np.isfinite(x.sum(axis=1) + y)
    return x[known], y[known].astype(int)

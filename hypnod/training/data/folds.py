"""Cross-validation folds that keep each subject's recordings together."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hypnod.sensors.kinds import KINDS
from hypnod.training.data.examples import Example, Ints

_STRETCH_EPOCHS = 10


def subject_digest(subject: str) -> str:
    return hashlib.sha256(subject.encode(errors="replace")).hexdigest()[:12]


def deal_subjects(examples: Sequence[Example], folds: int) -> dict[str, int]:
    """Each subject's fold. Those with the same views are spread evenly, whatever their order."""
    views: defaultdict[str, set[str]] = defaultdict(set)
    for example in examples:
        usual = (track.view for track in example.tracks if not KINDS[track.view].optional)
        views[example.subject].update(usual)
    ordered = sorted(
        views, key=lambda subject: (-len(views[subject]), sorted(views[subject]), subject)
    )
    return {subject: place % folds for place, subject in enumerate(ordered)}


def inner_folds(examples: Sequence[Example], most: int) -> tuple[int, list[Ints]]:
    """The number of folds, and each epoch's: by subject or, with under three, by five minutes."""
    subjects = len({example.subject for example in examples})
    if subjects < 3:
        stretches = [np.arange(len(each.labels)) // _STRETCH_EPOCHS for each in examples]
        return most, [(place + each) % most for place, each in enumerate(stretches)]
    fold_of = deal_subjects(examples, most)
    return min(most, subjects), [np.full(len(e.labels), fold_of[e.subject]) for e in examples]

"""The stage that a report gives each epoch, which depends on who or what it is based on.

The pipeline gives every epoch that has a signal a best guess among the five stages. A night's
account says less where the guess is not supported:

- Without an EEG or EOG, sleep is "sleep". The heart and the breathing do not tell its stages.
- Sleep has to be shown. An `unsure` epoch counts as sleep only within a bout that holds an epoch
  with a label of sleep, and never before the night's first such epoch.

A stage from a reviewer or from a scoring stands as it was given.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Final, Literal, TypeVar

import numpy as np

from hypnod.formats.answers import Answers
from hypnod.formats.scorings import Scoring
from hypnod.formats.scorings.scoring import on_grid, unstaged_on_grid
from hypnod.messages import StageMessage
from hypnod.pipeline.result import Result
from hypnod.sensors.kinds import DIRECT_VIEWS
from hypnod.terms import GROUPS, Label, Stage, observed_in, stage_of

Measured = Result | StageMessage
Told = Stage | Literal["sleep"]
"""A stage, or sleep whose stage is not known."""
Stages = tuple[Told | None, ...]
Basis = Literal["person", "program", "eeg", "body", "neighbours"]
"""What a stage rests on. `eeg` includes an EOG, and `body` is the heart or the breathing."""

# An epoch that lacks the EEG keeps its stage if most of those within five minutes have it.
_NEARBY_EPOCHS: Final = 10
_Value = TypeVar("_Value")


@dataclass(frozen=True, slots=True)
class NightEpoch:
    stage: Told | None
    """The stage that figures count and exports state. None counts as neither wake nor sleep."""
    label: str | None
    """What a plot draws: the stage, or a group that holds it, such as `light` or `unsure`."""
    basis: Basis | None
    """None where there was no usable signal."""
    checked_by: str | None = None
    """The reviewer who confirmed or corrected it."""


def epochs_of_scoring(said: Stages, automatic: bool) -> list[NightEpoch]:
    basis: Basis = "program" if automatic else "person"
    return [NightEpoch(stage, stage, basis if stage else None) for stage in said]


def epochs_of_results(results: Mapping[int, Measured], count: int) -> list[NightEpoch]:
    each = [results.get(number) for number in range(count)]
    bases = [_basis(result) for result in each]
    guesses = [result.stage if result else None for result in each]
    labels = [_label(result) for result in each]
    decided = _decided(guesses, labels)
    votes = np.array([(basis == "eeg") - (basis == "body") for basis in bases])
    sums = np.pad(votes, (_NEARBY_EPOCHS + 1, _NEARBY_EPOCHS)).cumsum()
    near_eeg = (sums[-count:] > sums[:count]).tolist()

    def told(number: int) -> NightEpoch:
        guess, label, basis = guesses[number], labels[number], bases[number]
        if not decided[number]:
            return NightEpoch(None, label, basis)
        if guess == "W" or basis == "eeg" or near_eeg[number]:
            return NightEpoch(guess, label, basis)
        return NightEpoch("sleep", "unsure" if label == "unsure" else "sleep", basis)

    return [told(number) for number in range(count)]


def with_answers(epochs: Sequence[NightEpoch], answers: Answers) -> list[NightEpoch]:
    """The epochs after a review, and after the scoring that it may have started from."""
    answered = list(epochs)
    if scoring := answers.scoring:
        started = epochs_of_scoring(scoring.stages[: len(epochs)], scoring.automatic)
        for number, epoch in enumerate(started):
            if epoch.stage:
                answered[number] = epoch
    for number, check in answers.checks.items():
        if number < len(answered):
            answered[number] = NightEpoch(check.stage, check.stage, "person", check.reviewer)
    return answered


def _basis(result: Measured | None) -> Basis | None:
    if result is None or result.stage is None:
        return None
    if not (observed := observed_in(result.views)):
        return "neighbours"
    return "body" if DIRECT_VIEWS.isdisjoint(observed) else "eeg"


def _label(result: Measured | None) -> str | None:
    """The result's label. A store that is too old to have labels gives the stage instead."""
    if result is None or result.stage is None:
        return None
    return result.label if result.label in GROUPS else result.stage


def _decided(guesses: Sequence[Stage | None], labels: Sequence[str | None]) -> list[bool]:
    """Whether each epoch's best guess counts. See the rule on `unsure` above."""
    count = len(labels)
    shows_sleep = [label not in (None, "unsure", "W") for label in labels]
    first_sleep = shows_sleep.index(True) if any(shows_sleep) else count
    first_label = min(labels.index("W") if "W" in labels else count, first_sleep)
    decided = [guess is not None and n >= first_label for n, guess in enumerate(guesses)]
    for first, length, asleep in runs([guess not in (None, "W") for guess in guesses]):
        if asleep:
            shown = any(shows_sleep[first : first + length])
            for number in range(first, first + length):
                decided[number] = shown and number >= first_sleep
    return decided


def stages_of(labels: Sequence[Label | None]) -> tuple[Stage | None, ...]:
    return tuple(stage_of(label) if label else None for label in labels)


def stages_in(scoring: Scoring, offset_s: float, count: int) -> Stages:
    """A scoring on the epochs of a night that starts `offset_s` before it."""
    stages = stages_of(on_grid(scoring.spans, offset_s, count))
    unstaged = unstaged_on_grid(scoring.spans, offset_s, count)
    return tuple("sleep" if asleep else s for s, asleep in zip(stages, unstaged, strict=True))


def runs(values: Sequence[_Value]) -> list[tuple[int, int, _Value]]:
    """The first epoch, the number of epochs and the value of each unbroken run."""
    found, first = [], 0
    for value, group in groupby(values):
        count = len(list(group))
        found.append((first, count, value))
        first += count
    return found

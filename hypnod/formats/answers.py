"""What people answered while they reviewed a night.

Answers are kept apart from hypnod's results, and are laid over them when a night is read. That is
why they outlast a revision and a new model. A later answer overrules an earlier one, which is kept.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import zip_longest
from typing import Annotated, Final, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter

from hypnod.messages import Episode
from hypnod.terms import EPOCH_S, STAGES, Stage

_LETTERS: Final[dict[str, Stage | None]] = {stage[-1]: stage for stage in STAGES} | {"?": None}


class _Signed(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    reviewer: str
    time: AwareDatetime


class StageAnswer(_Signed):
    """A person confirmed or corrected one epoch."""

    type: Literal["stage"] = "stage"
    epoch: Annotated[int, Field(ge=0)]
    stage: Stage
    said: Stage | None = None
    """The stage that hypnod gave at the time."""
    model: str | None = None

    def shifted(self, epochs: int) -> Self:
        return self.model_copy(update={"epoch": self.epoch + epochs})


class EventAnswer(_Signed):
    """A person added a breathing event (no `before`), removed one (no `after`) or changed one."""

    type: Literal["event"] = "event"
    before: Episode | None = None
    after: Episode | None = None

    @property
    def epoch(self) -> int:
        event = self.after or self.before
        return max(int(event.start_s // EPOCH_S), 0) if event else 0

    def shifted(self, epochs: int) -> Self:
        moved = {
            name: event.model_copy(update={"start_s": round(event.start_s + epochs * EPOCH_S, 3)})
            for name, event in (("before", self.before), ("after", self.after))
            if event
        }
        return self.model_copy(update=moved)


class StartingScoring(_Signed):
    """A person chose to start from another scoring, in place of hypnod's stages."""

    type: Literal["scoring"] = "scoring"
    name: str
    letters: Annotated[str, Field(pattern=r"^[W123R?]*$")]
    """One for each epoch, with ? where the scoring has no stage."""
    automatic: bool = False

    @staticmethod
    def letters_of(stages: Iterable[Stage | None]) -> str:
        return "".join(stage[-1] if stage else "?" for stage in stages)

    @property
    def stages(self) -> tuple[Stage | None, ...]:
        return tuple(_LETTERS[letter] for letter in self.letters)

    @property
    def epoch(self) -> int:
        return 0

    def shifted(self, epochs: int) -> Self:
        return self.model_copy(update={"letters": "?" * epochs + self.letters})


Answer = Annotated[StageAnswer | EventAnswer | StartingScoring, Field(discriminator="type")]
ANSWER: Final[TypeAdapter[Answer]] = TypeAdapter(Answer)


@dataclass(frozen=True)
class Answers:
    """All of one night's answers. It is false if there are none."""

    given: tuple[Answer, ...] = ()
    """The earliest first."""

    @classmethod
    def of(cls, answers: Iterable[Answer]) -> Self:
        return cls(tuple(sorted(answers, key=lambda answer: answer.time)))

    def __bool__(self) -> bool:
        return bool(self.given)

    def changed(self, add: Collection[Answer], remove: Collection[Answer] = ()) -> Self:
        return self.of([*(answer for answer in self.given if answer not in remove), *add])

    @cached_property
    def checks(self) -> Mapping[int, StageAnswer]:
        """The latest answer for each epoch that a person has checked."""
        return {answer.epoch: answer for answer in self.given if isinstance(answer, StageAnswer)}

    @property
    def event_edits(self) -> list[EventAnswer]:
        return [answer for answer in self.given if isinstance(answer, EventAnswer)]

    @property
    def scoring(self) -> StartingScoring | None:
        return next((a for a in reversed(self.given) if isinstance(a, StartingScoring)), None)

    @property
    def reviewers(self) -> list[str]:
        """Those who checked an epoch or edited an event, in the order in which they began."""
        names = (a.reviewer for a in self.given if not isinstance(a, StartingScoring))
        return list(dict.fromkeys(names))

    @property
    def last_time(self) -> datetime | None:
        return self.given[-1].time if self.given else None

    def stages_over(self, said: Sequence[Stage | None]) -> tuple[Stage | None, ...]:
        """For each epoch the reviewer's stage, or else the starting scoring's, or else `said`."""
        started = self.scoring.stages[: len(said)] if self.scoring else ()
        return tuple(
            self.checks[epoch].stage if epoch in self.checks else theirs or ours
            for epoch, (ours, theirs) in enumerate(zip_longest(said, started))
        )

    def by_people(self, epochs: int) -> tuple[Stage | None, ...]:
        """Only the stages that a person gave: the checks, and a person's starting scoring."""
        automatic = self.scoring is not None and self.scoring.automatic
        own = Answers(tuple(self.checks.values())) if automatic else self
        return own.stages_over([None] * epochs)

    def events_over(self, found: Iterable[Episode]) -> list[Episode]:
        """The events that hypnod `found`, after the edits, in time order."""
        events = list(found)
        for edit in self.event_edits:
            meant = [event for event in (edit.before, edit.after) if event]
            events = [event for event in events if not any(_same(event, m) for m in meant)]
            if edit.after:
                events.append(edit.after)
        return sorted(events, key=lambda event: event.start_s)


def _same(one: Episode, other: Episode) -> bool:
    """Whether two events are the same one, even if a revision or a new model has moved its edges.

    A pause and a hypopnoea are two readings of the same fall in airflow.
    """
    if (one.kind == "desaturation") != (other.kind == "desaturation"):
        return False
    end_s = min(one.start_s + one.duration_s, other.start_s + other.duration_s)
    overlap_s = end_s - max(one.start_s, other.start_s)
    return overlap_s >= min(one.duration_s, other.duration_s) / 2

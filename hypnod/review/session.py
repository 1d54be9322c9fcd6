"""A night under review. The screen and Python callers both work through `Review`."""

import getpass
import operator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Final, SupportsIndex

from hypnod.errors import HypnodError
from hypnod.formats.answers import Answer, Answers, EventAnswer, StageAnswer, StartingScoring
from hypnod.formats.scorings import Scoring
from hypnod.messages import Episode
from hypnod.reports.alignment import aligned
from hypnod.reports.night import Night
from hypnod.reports.report import report_on
from hypnod.review.keeping import Keeper, five_stages
from hypnod.review.search import Search
from hypnod.sensors.signals import Floats
from hypnod.terms import STAGES, Stage

_ADDED_KINDS: Final = ("breathing_pause", "hypopnoea")
_EVENT_S: Final = (1, 600)
_NAME_LENGTH: Final = 64
# Two scorers agree on about four epochs in five, and the fifth is shared among four other stages.
_SCORER_ODDS: Final = 16


def login_name() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "unnamed"


def checked_name(name: str) -> str:
    """A name goes into tables, so it must not be one that a spreadsheet takes for a formula."""
    name = " ".join(str(name).split())
    if not (0 < len(name) <= _NAME_LENGTH and name.isprintable()):
        raise HypnodError(f"a reviewer's name has 1 to {_NAME_LENGTH} printable characters")
    if name[0] in "=+-@" or ";" in name:
        raise HypnodError(
            "a reviewer's name has no semicolon, and does not begin with =, +, - or @"
        )
    return name


class Review:
    """Each answer is signed by `reviewer`, and is saved by the keeper before its method returns.

    The keeper alone holds the answers, so several reviews of one night can be open at once.
    Epochs count from 0.
    """

    def __init__(self, night: Night, keeper: Keeper, reviewer: str | None = None) -> None:
        self.reviewer = login_name() if reviewer is None else checked_name(reviewer)
        self.keeper = keeper
        self.unreviewed = night.reviewed(Answers())
        self.said = five_stages(night)
        """hypnod's own stages."""
        self._search: Search | None = None
        self._searched_from: StartingScoring | None = None
        self._learnt: list[StageAnswer] = []
        self.answers = keeper.load()
        """The answers as they were at the last change or `refresh`."""

    def refresh(self) -> None:
        """Take in what was answered elsewhere."""
        self.answers = self.keeper.load()

    @property
    def night(self) -> Night:
        return self.unreviewed.reviewed(self.answers)

    @property
    def stages(self) -> list[Stage | None]:
        """Each epoch's stage, with the corrections applied."""
        return list(self.answers.stages_over(self.said))

    @property
    def checked(self) -> list[int]:
        return sorted(self.answers.checks)

    @property
    def corrected(self) -> list[int]:
        """The checked epochs whose stage is not the one that the review started from."""
        started, checks = self._starting_stages(), self._checks()
        return sorted(check.epoch for check in checks if check.stage != started[check.epoch])

    @property
    def events(self) -> list[Episode]:
        return self.answers.events_over(self.unreviewed.found_events)

    @property
    def doubts(self) -> Floats:
        """For each epoch, the chance that its stage is wrong. It is 0 once the epoch is checked."""
        return self._current_search().chances()

    @property
    def errors_left(self) -> float:
        """The expected number of wrong stages among the unchecked epochs that have a signal."""
        return float(self.doubts.sum())

    @property
    def order(self) -> list[int]:
        """The unchecked epochs, the one most worth a look first. Each answer changes the order."""
        return self._current_search().order()

    @property
    def disagreements(self) -> list[int]:
        """The unchecked epochs to which hypnod and the starting scoring give different stages."""
        theirs = self.answers.scoring.stages if self.answers.scoring else ()
        return [
            epoch
            for epoch, pair in enumerate(zip(self.said, theirs, strict=False))
            if all(pair) and pair[0] != pair[1] and epoch not in self.answers.checks
        ]

    def next(self) -> int | None:
        """The unchecked epoch most worth a look, or None if all are checked."""
        self.refresh()
        return next(iter(self.order), None)

    def figures(self, start: str | None = None, end: str | None = None) -> dict[str, Any]:
        """What `hypnod report --json` prints for the reviewed night."""
        self.refresh()
        start, end = (None if time is None else str(time) for time in (start, end))
        return report_on(self.night, start, end).as_json()

    def set(self, epoch: SupportsIndex, stage: str) -> None:
        """Confirm or correct an epoch's stage."""
        number = operator.index(epoch) if isinstance(epoch, SupportsIndex) else -1
        if not 0 <= number < len(self.said):
            raise HypnodError(f"no epoch {epoch!r}: they run from 0 to {len(self.said) - 1}")
        given = next((each for each in STAGES if each == str(stage).strip().upper()), None)
        if given is None:
            raise HypnodError(f"{stage!r} is no stage: give one of {', '.join(STAGES)}")
        said, model = self.said[number], self.unreviewed.model
        self._keep(
            StageAnswer(epoch=number, stage=given, said=said, model=model, **self._signature())
        )

    def add_event(self, kind: str, start_s: float, duration_s: float, sensor: str = "") -> Episode:
        """Add a `breathing_pause` or a `hypopnoea`. It replaces any that it mostly covers."""
        event = Episode(kind=kind, sensor=sensor, start_s=start_s, duration_s=duration_s)
        return self._edit_event(None, self._checked_event(event, None))

    def move_event(
        self,
        event: Episode,
        start_s: float | None = None,
        duration_s: float | None = None,
        kind: str | None = None,
    ) -> Episode:
        """Give one of `events` another start, duration or kind."""
        changes = {"start_s": start_s, "duration_s": duration_s, "kind": kind}
        after = event.model_copy(update={k: v for k, v in changes.items() if v is not None})
        return self._edit_event(event, self._checked_event(after, event))

    def remove_event(self, event: Episode) -> None:
        signature = self._signature()
        self._keep(EventAnswer(before=self._standing(event), **signature))

    def undo(self) -> Answer | None:
        """Withdraw this reviewer's last answer or starting scoring, if there is one."""
        self.refresh()
        last = self._last_own()
        if last is not None:
            self.keeper.change((), [last])
            self.refresh()
        return last

    def start_from(self, scoring: Scoring, name: str, start: str | None = None) -> None:
        """Take a scoring's stages in place of hypnod's. Epochs that were checked stay as they are.

        `start` is when in the night the scoring begins, if their clocks disagree.
        """
        theirs = aligned(self.unreviewed, scoring, start)[1]
        letters = StartingScoring.letters_of(None if told == "sleep" else told for told in theirs)
        automatic = scoring.automatic or scoring.answers is not None
        new = StartingScoring(name=name, letters=letters, automatic=automatic, **self._signature())
        old = self.answers.scoring
        if old is None or old.letters != letters:
            self._keep(new)

    def __repr__(self) -> str:
        counts = f"{len(self.checked)} of {len(self.said)} epochs checked"
        return f"<Review of {self.unreviewed.name!r}, {counts}, kept in {self.keeper.place}>"

    def _signature(self) -> dict[str, Any]:
        """The reviewer and the time of a new answer.

        Times order the answers, so they always increase, even if the clock has been set back.
        """
        self.refresh()
        time, last = datetime.now(UTC), self.answers.last_time
        time = max(time, last + timedelta(microseconds=1)) if last else time
        return {"reviewer": checked_name(self.reviewer), "time": time}

    def _keep(self, answer: Answer, *, replacing: Answer | None = None) -> None:
        self.keeper.change([answer], [replacing] if replacing else [])
        self.refresh()

    def _last_own(self) -> Answer | None:
        own = (
            answer for answer in reversed(self.answers.given) if answer.reviewer == self.reviewer
        )
        return next(own, None)

    def _checked_event(self, event: Episode, before: Episode | None) -> Episode:
        kinds = _ADDED_KINDS if before is None or before.kind in _ADDED_KINDS else (before.kind,)
        if event.kind not in kinds:
            raise HypnodError(f"this event can be a {' or a '.join(kinds)}, not {event.kind!r}")
        if not _EVENT_S[0] <= event.duration_s <= _EVENT_S[1]:
            raise HypnodError("an event lasts from {} to {} s".format(*_EVENT_S))
        if not 0 <= event.start_s <= self.unreviewed.duration_s - event.duration_s:
            raise HypnodError("an event must lie within the night")
        times = {"start_s": event.start_s, "duration_s": event.duration_s}
        return event.model_copy(update={name: round(float(s), 3) for name, s in times.items()})

    def _standing(self, event: Episode) -> Episode:
        if event not in self.events:
            raise HypnodError("that event has been moved or removed meanwhile")
        return event

    def _edit_event(self, before: Episode | None, after: Episode) -> Episode:
        signature = self._signature()
        before = before and self._standing(before)
        # Successive moves of one event are merged into one answer. An event that was covered on the
        # way therefore comes back once the moved event has passed it.
        last = self._last_own()
        if before and isinstance(last, EventAnswer) and last.after == before:
            self._keep(EventAnswer(before=last.before, after=after, **signature), replacing=last)
        else:
            self._keep(EventAnswer(before=before, after=after, **signature))
        return after

    def _starting_stages(self) -> tuple[Stage | None, ...]:
        scoring = self.answers.scoring
        return Answers((scoring,) if scoring else ()).stages_over(self.said)

    def _checks(self) -> list[StageAnswer]:
        """The latest answer for each checked epoch, ordered by the epochs' first answers."""
        return [c for c in self.answers.checks.values() if c.epoch < len(self.said)]

    def _current_search(self) -> Search:
        """The search, updated with the new answers.

        It is rebuilt if an earlier answer has changed.
        """
        checks, scoring = self._checks(), self.answers.scoring
        goes_on = checks[: len(self._learnt)] == self._learnt and scoring == self._searched_from
        if self._search is None or not goes_on:
            self._search = Search(self._probabilities(), self._starting_stages())
            self._searched_from, self._learnt = scoring, []
        for check in checks[len(self._learnt) :]:
            self._search.learn(check.epoch, check.stage)
        self._learnt = checks
        return self._search

    def _probabilities(self) -> Floats:
        """hypnod's probabilities, updated by the scoring that the review started from, if any.

        That scoring is treated as an independent second scorer.
        """
        odds = self.unreviewed.probabilities.copy()
        theirs = self.answers.scoring.stages if self.answers.scoring else ()
        for row, stage in zip(odds, theirs, strict=False):
            if stage:
                row[STAGES.index(stage)] *= _SCORER_ODDS
        probabilities: Floats = odds / odds.sum(1, keepdims=True)
        return probabilities

"""The requests that the review screen makes about one night, and the replies to them."""

import threading
from dataclasses import asdict
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from hypnod.messages import Episode
from hypnod.review import spectrogram
from hypnod.review.session import Review, checked_name
from hypnod.review.traces import Traces, recordings_of
from hypnod.terms import EPOCH_S, STAGES, Stage


class PageRequest(BaseModel):
    start_s: Annotated[int, Field(ge=0, lt=10**8)]
    length_s: Annotated[int, Field(ge=EPOCH_S, le=600)]
    columns: Annotated[int, Field(ge=1, le=4000)]
    notch: bool = False


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reviewer: str


class SetStage(_Request):
    action: Literal["stage"]
    epoch: int
    stage: Stage


class EditEvent(_Request):
    action: Literal["event"]
    before: Episode | None
    after: Episode | None


class Undo(_Request):
    action: Literal["undo"]


AnswerRequest = Annotated[SetStage | EditEvent | Undo, Field(discriminator="action")]


class Screen:
    """Its methods block, and may be called from several threads.

    `report` is the address of the night's report, and `reviewer` the name that the screen offers.
    """

    def __init__(self, review: Review, report: str, reviewer: str | None = None) -> None:
        self._review = review
        self._night = review.unreviewed
        self._report = report
        self._reviewer = reviewer
        self._recordings = recordings_of(self._night)
        self._traces = Traces(self._recordings, len(self._night.said))
        self._answering = threading.Lock()

    def night(self) -> dict[str, Any]:
        """The facts about the night that do not depend on the answers."""
        night, lanes = self._night, self._traces.lanes
        leads = filter(None, map(spectrogram.lead_of, self._recordings.values()))
        shape = {"bins": spectrogram.BINS, "top_hz": spectrogram.TOP_HZ}
        # An added event goes on the sensor that hypnod watched most, or else on the first lane.
        breathing = [lane.name for lane in lanes if lane.display.name in ("pressure", "resp")]
        watched = [r.pause_sensor for r in night.results.values() if r.pause_sensor in breathing]
        return {
            "title": f"Simulated: {night.title}" if night.simulated else night.title,
            "place": self._review.keeper.place,
            "report": self._report,
            "reviewer": self._reviewer,
            "has_clock": night.start is not None,
            "clock_s": [self._clock_s(epoch * EPOCH_S) for epoch in range(len(night.said))],
            "said": night.said,
            "confidence": [
                round(float(row[STAGES.index(stage)]), 2) if stage else None
                for row, stage in zip(night.probabilities, self._review.said, strict=True)
            ],
            "without_eeg": [epoch.basis == "body" for epoch in night.epochs],
            "lanes": [asdict(lane) for lane in lanes],
            "event_lane": max(breathing, key=watched.count, default=None),
            "spectrogram": next(({"sensor": lead.name} | shape for lead in leads), None),
        }

    def page(self, asked: PageRequest) -> bytes:
        """Each lane's number of points, and then the points, all as 32-bit floats."""
        lanes = self._traces.page(asked.start_s, asked.length_s, asked.columns, notch=asked.notch)
        return np.concatenate([[*map(len, lanes)], *lanes]).astype("<f4").tobytes()

    def spectrogram(self) -> bytes:
        return spectrogram.spectrogram_of(self._recordings, len(self._night.said)).tobytes()

    def answers(self) -> dict[str, Any]:
        with self._answering:
            self._review.refresh()
            return self._described()

    def answer(self, asked: AnswerRequest) -> dict[str, Any]:
        with self._answering:
            review, withdrawn = self._review, None
            review.reviewer = checked_name(asked.reviewer)
            if isinstance(asked, SetStage):
                review.set(asked.epoch, asked.stage)
            elif isinstance(asked, EditEvent):
                self._edit(asked.before, asked.after)
            elif answer := review.undo():
                withdrawn = answer.model_dump(include={"type", "stage", "name"})
                withdrawn["epoch"] = answer.epoch
            return self._described() | {"withdrawn": withdrawn}

    def _edit(self, before: Episode | None, after: Episode | None) -> None:
        if before and after:
            self._review.move_event(before, after.start_s, after.duration_s, after.kind)
        elif before:
            self._review.remove_event(before)
        elif after:
            self._review.add_event(after.kind, after.start_s, after.duration_s, after.sensor)

    def _described(self) -> dict[str, Any]:
        review, scoring = self._review, self._review.answers.scoring
        doubts = review.doubts
        return {
            "stages": review.stages,
            "checks": {
                epoch: {"reviewer": check.reviewer, "said": check.said}
                for epoch, check in review.answers.checks.items()
            },
            "corrected": len(review.corrected),
            "doubts": doubts.round(2).tolist(),
            "errors_left": float(doubts.sum()),
            "order": review.order,
            "events": review.events,
            "scoring": scoring and {"name": scoring.name, "stages": scoring.stages},
            "disagreements": review.disagreements,
        }

    def _clock_s(self, time_s: int) -> int:
        """The time of day in seconds, which jumps when the clocks change; or else `time_s`."""
        clock = self._night.clock(time_s)
        return time_s if clock is None else clock.hour * 3600 + clock.minute * 60 + clock.second

"""A recording's review as a CSV scoring, with a row for each epoch.

The last column holds the epoch's answers as JSON, and the columns before it say what follows from
them. A stage that does not follow from them was typed into the file, and counts as an answer too.
"""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Final

from pydantic import TypeAdapter, ValidationError

from hypnod.errors import HypnodError
from hypnod.formats.answers import Answer, Answers, StageAnswer
from hypnod.formats.failures import blamed_on
from hypnod.formats.scorings.source import ScoringFile
from hypnod.terms import EPOCH_S, STAGES, Stage

SUFFIX: Final = ".review.csv"
UNNAMED: Final = "someone who edited the file"
_COLUMNS: Final = (
    *("epoch", "onset_s", "duration_s", "stage", "reviewer", "checked_at"),
    *("hypnod_stage", "recording_start", "answers"),
)
_LISTED: Final = TypeAdapter(list[Answer])
_STAGES: Final[dict[str, Stage | None]] = {stage: stage for stage in STAGES} | {"?": None, "": None}


@dataclass(frozen=True)
class ReviewTable:
    answers: Answers
    said: tuple[Stage | None, ...]
    """hypnod's stages when the file was last written."""
    recording_start: str
    """Together with the number of epochs, this tells which recording the review belongs to."""

    def is_of(self, start: datetime | None, epochs: int) -> bool:
        """A recording with a clock may have grown, or have been joined to its later parts."""
        return self.recording_start == stamp_of(start) and bool(start or epochs == len(self.said))

    def __bytes__(self) -> bytes:
        by_epoch = defaultdict(list)
        for answer in self.answers.given:
            by_epoch[min(answer.epoch, len(self.said) - 1)].append(answer)
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(_COLUMNS)
        for epoch, stage in enumerate(self.answers.stages_over(self.said)):
            check = self.answers.checks.get(epoch)
            signed = (check.reviewer, check.time.isoformat("T", "seconds")) if check else ("", "")
            start = "" if epoch else self.recording_start
            timed = epoch, epoch * EPOCH_S, EPOCH_S
            said = self.said[epoch] or "?"
            writer.writerow([*timed, stage or "?", *signed, said, start, _cell(by_epoch[epoch])])
        return text.getvalue().encode()


def beside(recording: Path) -> Path:
    return recording.with_name(recording.stem + SUFFIX)


def stamp_of(start: datetime | None) -> str:
    """In ISO 8601's basic form, which a spreadsheet does not rewrite."""
    return f"{start:%Y%m%dT%H%M%S}" if start else ""


def read(path: Path, start: datetime | None, epochs: int) -> ReviewTable:
    """The review of the recording that has this start and this number of epochs."""
    with blamed_on(path):
        table = parse(ScoringFile(path, {}))
        if table is None:
            raise HypnodError("is not a review, and is left as it is")
        if not table.is_of(start, epochs):
            raise HypnodError("is the review of another recording")
    return table


def parse(source: ScoringFile) -> ReviewTable | None:
    """None if the file is not a review."""
    heading = source.text.partition("\n")[0]
    if "hypnod_stage" not in heading or "answers" not in heading:
        return None
    separator = max(",;\t", key=heading.count)
    rows = csv.DictReader(io.StringIO(source.text), restval="", delimiter=separator)
    answers: list[Answer] = []
    stated: dict[int, Stage | None] = {}
    said: dict[int, Stage | None] = {}
    start = ""
    try:
        for row in (row for row in rows if any(row.values())):
            epoch = int(row["epoch"])
            stated[epoch], said[epoch] = _stage(row["stage"]), _stage(row["hypnod_stage"])
            start = start or row["recording_start"]
            if row["answers"]:
                answers += _LISTED.validate_json(row["answers"])
    except KeyError as error:
        raise HypnodError(f"this review lacks its column {error}") from None
    except ValidationError:
        raise HypnodError(f"line {rows.line_num}: its answers are damaged") from None
    except (ValueError, csv.Error) as error:
        raise HypnodError(f"line {rows.line_num}: {error}") from None
    if missing := [epoch for epoch in range(max(len(said), 1)) if epoch not in said]:
        raise HypnodError(f"this review lacks its row for epoch {missing[0]}")
    ours = tuple(said[epoch] for epoch in range(len(said)))
    return ReviewTable(_with_typed(Answers.of(answers), ours, stated, source.path), ours, start)


def _with_typed(
    answers: Answers, said: Sequence[Stage | None], stated: dict[int, Stage | None], path: Path
) -> Answers:
    time = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    if answers.last_time:
        time = max(time, answers.last_time + timedelta(microseconds=1))
    typed = [
        StageAnswer(reviewer=UNNAMED, time=time, epoch=epoch, stage=stage, said=said[epoch])
        for epoch, expected in enumerate(answers.stages_over(said))
        if (stage := stated[epoch]) and stage != expected
    ]
    return answers.changed(typed)


def _stage(cell: str) -> Stage | None:
    if (word := cell.strip().upper()) not in _STAGES:
        raise ValueError(f"{cell[:20]!r} is no stage: write {', '.join(STAGES)} or ?")
    return _STAGES[word]


def _cell(answers: list[Answer]) -> str:
    # Semicolons are escaped, since a spreadsheet that splits cells at them could find a formula.
    text = _LISTED.dump_json(answers, exclude_none=True).decode() if answers else ""
    return text.replace(";", r"\u003b")

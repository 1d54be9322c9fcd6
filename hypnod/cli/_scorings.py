"""The options for what a scoring or a file's name leaves ambiguous."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hypnod.cli import complain

if TYPE_CHECKING:
    from hypnod.errors import HypnodError
    from hypnod.formats.scorings import Scoring
    from hypnod.training.data.datasets import ScoredRecording


def _checked_times(times: str | None) -> str | None:
    if times not in (None, "onsets", "ends", "durations", "epochs"):
        raise typer.BadParameter("write onsets, ends, durations or epochs")
    return times


CodesOption = Annotated[
    str | None,
    typer.Option(
        "--codes",
        metavar="CODING",
        help="What a scoring's integers mean: aasm (4 is REM), rk (4 is stage 4, 5 is REM),"
        " or pairs such as 0=W,1=R,2=N1,6=?",
    ),
]
EpochOption = Annotated[
    float | None,
    typer.Option(
        "--epoch-seconds",
        min=1,
        max=300,
        metavar="SECONDS",
        help="The epoch length of scorings that give no times.  [default: 30]",
    ),
]
ColumnOption = Annotated[
    str | None,
    typer.Option(
        "--stage-column",
        metavar="HEADING",
        help="The column of stages to read, by its heading or its number, in a table with several.",
    ),
]
TimesOption = Annotated[
    str | None,
    typer.Option(
        "--times",
        metavar="WHAT",
        callback=_checked_times,
        help="What a table's times are, if it does not say: onsets, ends, durations or epochs.",
    ),
]
ScoringStartOption = Annotated[
    str | None,
    typer.Option(
        "--scoring-start",
        metavar="TIME",
        help="When in NIGHT the scoring begins, if their clocks disagree.",
    ),
]
SubjectOption = Annotated[
    str | None,
    typer.Option(
        "--subject",
        metavar="REGEX",
        help="The part of a recording's name or path that names its subject, such as '^[^_]+'.",
    ),
]


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoringOptions:
    """The options that say how to read a scoring. They are keywords of `read_scoring`."""

    codes: CodesOption = None
    epoch_s: EpochOption = None
    column: ColumnOption = None
    times: TimesOption = None

    def read(self, path: Path, recording_s: float = 0) -> "Scoring":
        from hypnod.formats.scorings import read_scoring

        return read_scoring(path, **asdict(self), recording_s=recording_s)


def scored_recordings(
    data: Sequence[str],
    subject: str | None,
    codes: str | None,
    epoch_s: float | None,
    column: str | None = None,
    times: str | None = None,
    *,
    part_reviewed: bool = False,
) -> tuple[list["ScoredRecording"], bool]:
    """The scored recordings, and whether a bad file was reported and left out."""
    from hypnod.training.data.datasets import find_scored

    errors: list[HypnodError] = []
    try:
        found = find_scored(
            data,
            subject_pattern=subject,
            codes=codes,
            epoch_s=epoch_s,
            column=column,
            times=times,
            part_reviewed=part_reviewed,
            on_note=complain,
            on_error=errors.append,
        )
    finally:
        for error in errors:
            complain(error)
    return found, bool(errors)

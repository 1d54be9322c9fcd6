"""Read a scorer's stages, in whichever format their software wrote them."""

from collections.abc import Iterable
from pathlib import Path

from hypnod.formats.failures import blamed_on
from hypnod.formats.scorings import interpret, named, plain, wording
from hypnod.formats.scorings.scoring import Scoring, signature
from hypnod.formats.scorings.source import Mark, NoStagesError, ScoringFile

__all__ = ["NoStagesError", "Scoring", "lights_among", "read_scoring", "signature"]


def read_scoring(
    path: str | Path,
    *,
    codes: str | None = None,
    epoch_s: float | None = None,
    column: str | None = None,
    times: str | None = None,
    recording_s: float = 0,
) -> Scoring:
    """`ScoringFile` explains the options.

    A scoring of over 26 hours is refused, unless `recording_s` gives a recording about as long.
    """
    source = ScoringFile(
        Path(path).expanduser(), wording.parse_codes(codes), epoch_s, column, times
    )
    with blamed_on(path):
        sheet = next(filter(None, (read(source) for read in named.READERS)), None)
        return interpret.scoring_of(sheet or plain.read(source), source, recording_s)


def lights_among(notes: Iterable[tuple[float, str]]) -> tuple[float | None, float | None]:
    """The times of lights off and lights on, from each annotation's time and text."""
    marks = [Mark(time_s, None, text) for time_s, text in notes if wording.LIGHTS.match(text)]
    return interpret.lights(marks, 0)

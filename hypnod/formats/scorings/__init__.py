"""Read a scorer's stages, in whichever format their software wrote them."""

from collections.abc import Iterable
from pathlib import Path

from hypnod.formats import edf
from hypnod.formats.failures import blamed_on
from hypnod.formats.scorings import interpret, named, plain, wording
from hypnod.formats.scorings.named.edf_annotations import annotations
from hypnod.formats.scorings.scoring import Scoring, signature
from hypnod.formats.scorings.source import Mark, NoStagesError, Source

__all__ = ["NoStagesError", "Scoring", "lights_among", "read_lights", "read_scoring", "signature"]


def read_scoring(
    path: str | Path,
    *,
    codes: str | None = None,
    epoch_s: float | None = None,
    column: str | None = None,
    times: str | None = None,
    recording_s: float = 0,
) -> Scoring:
    """`Source` explains the options. Only a `recording_s` as long admits more than a day."""
    source = Source(Path(path).expanduser(), wording.parse_codes(codes), epoch_s, column, times)
    with blamed_on(path):
        sheet = next(filter(None, (read(source) for read in named.READERS)), None)
        return interpret.scoring_of(sheet or plain.read(source), source, recording_s)


def read_lights(recording: Path) -> tuple[float | None, float | None]:
    """Lights off and on, in seconds from the first sample, as far as a recording marks them."""
    return interpret.lights(annotations(recording).marks if edf.is_named(recording) else [], 0)


def lights_among(notes: Iterable[tuple[float, str]]) -> tuple[float | None, float | None]:
    """As `read_lights`, from each annotation's time and text."""
    return interpret.lights([Mark(time_s, None, text) for time_s, text in notes], 0)

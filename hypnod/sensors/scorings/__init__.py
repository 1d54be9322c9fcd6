"""Read a scorer's stages, in whichever format their software wrote them."""

from pathlib import Path

from hypnod.errors import HypnodError
from hypnod.sensors.scorings import annotations, wording
from hypnod.sensors.scorings.interpret import NoStagesError, interpret
from hypnod.sensors.scorings.marks import MAX_BYTES, Sheet
from hypnod.sensors.scorings.scoring import Scoring

__all__ = ["NoStagesError", "Scoring", "read_scoring"]


def read_scoring(path: Path, *, codes: str | None = None, epoch_s: float | None = None) -> Scoring:
    """`codes` and `epoch_s` are the user's word, as given to --codes and --epoch-seconds."""
    given = wording.parse_codes(codes)
    try:
        return interpret(_sheet(path, epoch_s), given)
    except HypnodError as error:
        raise type(error)(f"{path}: {error}") from error


def _sheet(path: Path, epoch_s: float | None) -> Sheet:
    if path.suffix.lower() in (".edf", ".bdf"):
        return annotations.read_edf(path, bdf=path.suffix.lower() == ".bdf")
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise NoStagesError(f"larger than {MAX_BYTES // 2**20} MB, the limit for a scoring")
    return annotations.read_wfdb(path, content)

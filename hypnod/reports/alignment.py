"""A scorer's file placed on a night's epochs."""

from dataclasses import replace

from hypnod.errors import HypnodError, option
from hypnod.formats.scorings import Scoring
from hypnod.reports.epochs import Stages, stages_in
from hypnod.reports.night import Night
from hypnod.reports.period import moment_s


def aligned(night: Night, scoring: Scoring, scoring_start: str | None) -> tuple[Night, Stages]:
    """The night, and the scoring's stages on the night's epochs.

    The night gains the scoring's notes, and any lights marks that it did not have.
    """
    offset_s = _offset_s(night, scoring, scoring_start)
    notes = [f"scoring: {note}" for note in scoring.notes]
    if abs(offset_s) >= 1:
        side = "after" if offset_s > 0 else "before"
        notes.append(f"the scoring starts {abs(offset_s) / 60:.1f} min {side} the first epoch")
    night = replace(night, notes=(*night.notes, *notes))
    if night.lights_off_s is None and scoring.lights_off_s is not None:
        night = replace(night, lights_off_s=scoring.lights_off_s + offset_s)
    if night.lights_on_s is None and scoring.lights_on_s is not None:
        night = replace(night, lights_on_s=scoring.lights_on_s + offset_s)
    return night, stages_in(scoring, offset_s, len(night.said))


def _offset_s(night: Night, scoring: Scoring, scoring_start: str | None) -> float:
    def placed_at(offset_s: float) -> float:
        # A stored night may be any part of what was scored; a recording must fit its length.
        placed = replace(scoring, start=None, offset_s=offset_s)
        return offset_s if night.bed else placed.offset_in(None, night.duration_s)

    if scoring_start is not None:
        return placed_at(moment_s(night, scoring_start, option("scoring_start")))
    try:
        return scoring.offset_in(night.start, night.duration_s)
    except HypnodError as error:
        placed_at(0)  # If this fails too, the start is not the cause.
        advice = f"if both start together, add {option('scoring_start')} 0s"
        raise HypnodError(f"{error}; {advice}") from error

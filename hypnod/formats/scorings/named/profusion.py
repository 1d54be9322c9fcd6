"""Compumedics Profusion's XML: a SleepStage for each epoch, and events as NSRR has them."""

from hypnod.formats.scorings import times, wording
from hypnod.formats.scorings.named import nsrr
from hypnod.formats.scorings.source import ScoringFile, Sheet, epochs


def read(source: ScoringFile) -> Sheet | None:
    codes = [(stage.text or "").strip() or "?" for stage in source.xml.iter("SleepStage")]
    if not codes or not (events := nsrr.read(source)):
        return None
    epoch_s = times.required(source.xml.findtext("EpochLength") or "0") or source.epoch_s or 30
    # The list has all the stages, so an event named Wake or REM is only a technician's remark.
    marks = epochs(codes, epoch_s) + [m for m in events.marks if wording.LIGHTS.match(m.text)]
    return Sheet("Profusion XML", marks, events.zero, codes=wording.RK, epoch_s=epoch_s)

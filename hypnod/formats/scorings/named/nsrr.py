"""The XML of the National Sleep Research Resource: a ScoredEvent for each run of a stage."""

from hypnod.formats.scorings import times, wording
from hypnod.formats.scorings.source import Mark, ScoringFile, Sheet


def read(source: ScoringFile) -> Sheet | None:
    sheet = Sheet("NSRR XML", [], codes=wording.RK)
    for event in source.xml.iter("ScoredEvent"):
        concept = event.findtext("EventConcept") or event.findtext("Name", "")
        name, _, code = concept.partition("|")
        if not sheet.zero:
            times.set_zero(sheet, event.findtext("ClockTime", "").strip().rpartition(" ")[2])
        coded = event.findtext("EventType", "").startswith("Stages") or code.strip().isdecimal()
        if coded or wording.is_stage(name) or wording.LIGHTS.match(name):
            span_s = (times.required(event.findtext(tag, "0")) for tag in ("Start", "Duration"))
            sheet.marks.append(Mark(next(span_s), next(span_s), code if coded and code else name))
    return sheet if source.xml.tag else None

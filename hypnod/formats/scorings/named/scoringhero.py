"""JSON objects that each hold a stage: ScoringHero's epochs, or onsets and durations."""

from hypnod.formats.scorings import times
from hypnod.formats.scorings.source import Mark, ScoringFile, Sheet


def read(source: ScoringFile) -> Sheet | None:
    match source.json:
        case [[{"epoch": _}, *_] as epochs, *_] if all(isinstance(e, dict) for e in epochs):
            marks = []
            for epoch in epochs:
                start_s, end_s = (times.required(str(epoch.get(key))) for key in ("start", "end"))
                marks.append(Mark(start_s, end_s - start_s, str(epoch.get("stage"))))
            sheet = Sheet("ScoringHero JSON", marks, epoch_s=marks[0].duration_s, only_stages=True)
            programs = [e.get("source") not in (None, "human") for e in epochs if e.get("stage")]
            sheet.automatic = all(programs)
            if any(programs) and not sheet.automatic:
                sheet.notes.append(f"{sum(programs)} of its {len(programs)} stages are a program's")
            return sheet
        case [{"onset": _, "stage": _}, *_] as runs if all(isinstance(run, dict) for run in runs):
            spans = ([times.required(str(r.get(k))) for k in ("onset", "duration")] for r in runs)
            marks = [Mark(a, b, str(r.get("stage"))) for (a, b), r in zip(spans, runs, strict=True)]
            return Sheet("a JSON list", marks, only_stages=True)
    return None

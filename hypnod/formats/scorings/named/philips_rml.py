"""Philips Sleepware's RML: each Stage holds until the next, and the last until the Duration."""

from hypnod.formats.scorings import times, wording
from hypnod.formats.scorings.source import ScoringFile, Sheet, runs


def read(source: ScoringFile) -> Sheet | None:
    root = source.xml
    for scorer in ("UserStaging", "MachineStaging"):
        # Each has a staging for AASM's manual, or for Rechtschaffen and Kales's, or both.
        for each in sorted(root.iterfind(f".//{scorer}/*"), key=lambda s: "AASM" not in s.tag):
            texts = [stage.get("Type", "?") for stage in each.iter("Stage")]
            if any(map(wording.is_stage, texts)):
                edges_s = [times.required(stage.get("Start")) for stage in each.iter("Stage")]
                end_s = sum(times.required(x.text) for x in root.iterfind(".//Session/Duration"))
                marks = runs(texts, [*edges_s, max(end_s or edges_s[-1] + 30, edges_s[-1])])
                sheet = Sheet("Philips RML", marks, only_stages=True, automatic="Machine" in scorer)
                times.set_zero(sheet, root.findtext(".//RecordingStart", ""), dated=False)
                if not end_s:
                    sheet.notes.append("it gives no Duration, so its last stage is one epoch long")
                return sheet
    return None

"""The table of `score` and `export`. A stage without its row's confidence is a correction."""

from hypnod.formats.scorings import plain, scoring, table, times, wording
from hypnod.formats.scorings.source import Sheet, Source


def read(source: Source) -> Sheet | None:
    columns = {column.heading.lower(): column for column in table.table_of(source)[1]}
    if not {"stage", "confidence", "p_w"} <= columns.keys() or source.column:
        return None
    sheet, corrected = plain.read(source, "hypnod's CSV", columns["stage"]), 0
    for at, text in enumerate(columns["stage"].cells):
        own = columns.get(f"p_{wording.WORDS.get(wording.normalise(text))}".lower())
        share = (times.number(own.cells[at]) or 0) if own else None
        corrected += share != times.number(columns["confidence"].cells[at])
    # The signature with "-corrected" matches no stages, so they read as edited after export.
    sheet.signed = f"{scoring.EXPORTED}-corrected" if corrected else scoring.EXPORTED
    return sheet

"""The table of `score` and `export`. A stage without its row's confidence is a correction."""

from dataclasses import replace

from hypnod.formats.scorings import plain, scoring, table, wording
from hypnod.formats.scorings.source import Sheet, Source
from hypnod.formats.tables.cells import number


def read(source: Source) -> Sheet | None:
    columns = {column.heading.lower(): column for column in table.table_of(source)[1]}
    if not {"stage", "confidence", "p_w"} <= columns.keys() or source.column:
        return None
    # A night without an EEG may hold no word but "sleep", which no other table may use.
    with_sleep = replace(source, codes={**source.codes, "sleep": "N2"})
    sheet, corrected = plain.read(with_sleep, "hypnod's CSV", columns["stage"]), 0
    for at, text in enumerate(columns["stage"].cells):
        stage = wording.WORDS.get(wording.normalise(text))
        own = columns.get("asleep" if text in scoring.UNSTAGED else f"p_{stage}".lower())
        share = (number(own.cells[at]) or 0) if own else None
        corrected += share != number(columns["confidence"].cells[at])
    # The signature with "-corrected" matches no stages, so they read as edited after export.
    sheet.signed = f"{scoring.EXPORTED}-corrected" if corrected else scoring.EXPORTED
    return sheet

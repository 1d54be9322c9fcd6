"""The table that `score` and `export` write.

A row's confidence is the probability of its stage. Where the two differ, a person has changed the
stage.
"""

from dataclasses import replace

from hypnod.formats.scorings import plain, scoring, table, wording
from hypnod.formats.scorings.source import ScoringFile, Sheet
from hypnod.formats.tables.cells import number


def read(source: ScoringFile) -> Sheet | None:
    columns = {column.heading.lower(): column for column in table.table_of(source)[1]}
    if not {"stage", "confidence", "p_w"} <= columns.keys() or source.column:
        return None
    # Without an EEG, every stage may be "sleep". That word counts as a stage only in our exports.
    with_sleep = replace(source, codes={**source.codes, "sleep": "N2"})
    sheet, corrected = plain.read(with_sleep, "hypnod's CSV", columns["stage"]), 0
    for at, text in enumerate(columns["stage"].cells):
        stage = wording.WORDS.get(wording.normalise(text))
        own = columns.get("asleep" if text in scoring.UNSTAGED else f"p_{stage}".lower())
        share = (number(own.cells[at]) or 0) if own else None
        corrected += share != number(columns["confidence"].cells[at])
    # A signature that does not match the stages marks them as corrected after the export.
    sheet.signed = f"{scoring.EXPORTED}-corrected" if corrected else scoring.EXPORTED
    return sheet

"""Zurich's .vis: an offset, then an epoch's number and stage for each change or artefact."""

import re
from itertools import takewhile

from hypnod.formats.scorings import times, wording
from hypnod.formats.scorings.source import ScoringFile, Sheet, runs
from hypnod.formats.tables.cells import number


def read(source: ScoringFile) -> Sheet | None:
    # Without the suffix, the format is known by its first two lines and by a lower-case r for REM.
    if source.path.suffix.lower() != ".vis" and not re.match(r"(?s)\d+\s+1 0.*\d r\b", source.text):
        return None
    rows = [row for line in source.lines if (row := re.findall(r'[^\s,;|"]+', line[:200]))]
    first = next((at for at, row in enumerate(rows) if row[0].isdigit() and row[1:]), 0)
    offset, rows = rows[first - 1][0] if first else "0", rows[first:]
    # The last epoch is marked e, and keeps the stage before it. A table of counts may follow.
    ends = [at for at, row in enumerate(rows) if row[1:2] in (["e"], ["E"])]
    last = ends[0] if ends else len(rows := [*takewhile(lambda row: row[1:], rows)])
    numbers, epoch_s = [times.required(row[0]) for row in rows[: last + 1]], source.epoch_s or 20
    edges = [number - 1 for number in numbers[:last]] + numbers[-1:]
    marks = runs([[*row, "?"][1] for row in rows[:last]], [edge * epoch_s for edge in edges])
    sheet = Sheet("Zurich .vis", marks, codes=wording.RK, epoch_s=epoch_s, only_stages=True)
    if number(offset):
        sheet.notes.append(f"the offset in its first line, {offset}, is not applied")
    return sheet

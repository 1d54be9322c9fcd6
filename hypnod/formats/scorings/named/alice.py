"""Philips Alice's list or table, whose stages are coded from 11 to 15."""

from hypnod.formats.scorings import plain, roles, table, wording
from hypnod.formats.scorings.source import ScoringFile, Sheet
from hypnod.formats.tables.cells import mostly


def read(source: ScoringFile) -> Sheet | None:
    codes = roles.stage_column(table.table_of(source)[1], source).numbers
    # A file that also has 10 or 16 follows some other coding.
    if not mostly(11 <= code <= 15 for code in codes) or {10, 16} & {*codes}:
        return None
    sheet = plain.read(source, "Philips Alice")
    sheet.codes = {**wording.parse_codes("11=W,12=N1,13=N2,14=N3,15=R"), **source.codes}
    return sheet

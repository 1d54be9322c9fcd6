"""SOMNOmedics DOMINO's text export: lines such as "Signal ID:", and then a row per epoch."""

import re

from hypnod.formats.scorings import plain, table
from hypnod.formats.scorings.source import NoStagesError, ScoringFile, Sheet


def read(source: ScoringFile) -> Sheet | None:
    if not re.search(r"(?im)^\W*signal id:", head := source.text[:2000]):
        return None
    if re.search(r"(?i)signal type:\W*(impuls|analog)", head):
        raise NoStagesError("DOMINO's list of events holds no hypnogram; its Sleep profile does")
    rows = {n: row for n, row in table.rows_of(source).items() if row[0][:1].isdigit()}
    lines, (onsets, stages) = table.columns_under(["", ""], rows)
    return plain.read_roles(source, "DOMINO", lines, {"onset": onsets, "stage": stages})

"""RemLogic's event export, in any language: its units and its SLEEP- events are not translated."""

import re

from hypnod.formats.scorings import plain, table
from hypnod.formats.scorings.source import ScoringFile, Sheet


def read(source: ScoringFile) -> Sheet | None:
    rows = table.rows_of(source) if re.search(r"(?i)remlogic|sleep-s\d", source.text) else {}
    line = next((n for n, row in rows.items() if re.search(r"(?i)\[\w\w.mm.ss", "".join(row))), 0)
    lines, columns = table.columns_under(
        rows.get(line, []), {n: rows[n] for n in rows if 0 < line < n}
    )
    if (at := next((at for at, c in enumerate(columns[:-1]) if c.is_clock), None)) is None:
        return None
    # The column before the time gives the stage in which each event fell, and is not the scoring.
    roles = {"onset": columns[at], "event": max(columns[at + 1 :], key=lambda c: c.words)}
    roles.update(("duration", column) for column in columns if "[s]" in column.heading.lower())
    return plain.read_roles(source, "RemLogic", lines, roles)

"""Noxturnal's export of events, in any language: a row of units in brackets follows the header."""

from hypnod.formats.scorings import plain, table
from hypnod.formats.scorings.source import ScoringFile, Sheet
from hypnod.formats.tables.cells import mostly, seconds


def read(source: ScoringFile) -> Sheet | None:
    rows = table.rows_of(source)
    if not (line := next((n for n in [*rows][1:50] if rows[n].count("[]") > 1), 0)):
        return None
    lines, columns = table.columns_under(
        rows[line], {n: row for n, row in rows.items() if n > line}
    )
    clocks = [column for column in columns if column.is_clock][:2]
    pairs = zip(*([seconds(x) or 0 for x in column.cells] for column in clocks), strict=True)
    order = -1 if mostly(pair[0] > pair[-1] for pair in pairs) else 1
    roles = dict(zip(("onset", "end"), clocks[::order], strict=False))
    roles.update(("duration", column) for column in columns if column.heading.lower() == "[s]")
    # Another column may give the stage in which each event fell. It has fewer different texts.
    texts = [column for column in columns if not column.is_clock and not column.numbers] or columns
    roles["event"] = max(texts, key=lambda column: len(set(column.cells)))
    return plain.read_roles(source, "Noxturnal", lines, roles) if "onset" in roles else None

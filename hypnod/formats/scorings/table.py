"""A file's lines as columns under headings, without the title, comments and footer."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from statistics import median_low

from hypnod.formats.scorings import wording
from hypnod.formats.scorings.source import ScoringFile
from hypnod.formats.tables.cells import (
    SEPARATORS,
    clock,
    groups_thousands,
    is_time,
    mostly,
    number,
    seconds,
    split,
    width_of,
    with_seconds,
)
from hypnod.formats.tables.headings import Heading

# A spreadsheet's errors, such as #REF! and ####, begin as a comment does.
_COMMENT = re.compile(r"\*|#(?![A-Z/0]+[!?]|N/A|#+$)")


class ScoringColumn(Heading):
    def __init__(self, cells: list[str], heading: str = "") -> None:
        super().__init__(heading)
        self.cells = cells
        self.words = sum(map(wording.is_stage, cells))  # How many cells name a stage in words.
        self.is_clock = mostly(clock(with_seconds(cell)) for cell in cells[:200])

    @cached_property
    def numbers(self) -> list[float]:
        grouped = groups_thousands(self.cells)
        return [x for cell in self.cells if (x := number(cell, grouped)) is not None]

    @cached_property
    def seconds(self) -> list[float]:
        return [seconds(x) or 0.0 for x in self.cells] if self.is_clock else self.numbers

    @cached_property
    def steps(self) -> list[float]:
        return [b - a for a, b in pairwise(self.seconds)] or [0]


Table = tuple[list[int], list[ScoringColumn]]
"""The line number of each row, and the columns."""


@lru_cache(maxsize=1)
def rows_of(source: ScoringFile) -> dict[int, list[str]]:
    """The cells of each line that is not empty, by line number.

    The separator is the first one that gives cells which name stages, or else the first that most
    lines have.
    """
    lines = {n: line for n, line in enumerate(source.lines, 1) if line.strip(" \t\xa0,;|")}
    sample = [line[:1000] for line in lines.values() if line[0] != "#"][:: len(lines) // 200 + 1]
    tried = {
        separator: [split(line, separator)[:100] for line in sample] for separator in SEPARATORS
    }
    named = {s: sum(any(map(wording.is_stage, row)) for row in tried[s]) for s in tried}
    fitting = [s for s in tried if named[s] > max(*named.values(), len(sample) / 5) / 2]
    fitting += [s for s in tried if mostly(len(row) > 1 for row in tried[s])] or ["\t"]
    most = 100 if len(lines) > 3 else None  # A night may be written as one row.
    rows = {n: split(line, fitting[0])[:most] for n, line in lines.items()}
    return {n: row for n, row in rows.items() if any(row) or len(row) == 1}


@lru_cache(maxsize=1)
def table_of(source: ScoringFile) -> Table:
    """Find the header, and the first and the last row of data.

    The header is the line with the most known headings. Without one, it is the line above the data
    if that has the data's width.
    """

    def is_label(cell: str) -> bool:
        return wording.normalise(cell) in wording.WORDS or wording.is_label(cell, source.codes, 19)

    def is_data(row: list[str]) -> bool:
        first, *rest = [*filter(None, row)] or [""]
        timed = first.isdigit() or (rest and sum(map(is_time, [first, *row])) > 1)
        named = is_label(first) or any(map(wording.is_stage, rest))
        return bool(timed or named) or (len("".join(row)) < 4 and not rest)

    rows = rows_of(source)
    body = {n: row for n, row in rows.items() if not _COMMENT.match(row[0])}
    if len(body) == 1 and all(map(is_label, row := body[min(body)])):
        return [min(body)] * len(row), [ScoringColumn(row)]
    width = median_low(map(width_of, [*body.values()] or [[]]))
    heads = {n: row[:100] for n, row in [*rows.items()][:200]}
    heads = {n: row for n, row in heads.items() if not any(map(is_time, row))}
    known = {n: len({Heading(cell).role for cell in row} - {""}) for n, row in heads.items()}
    # A line with one known word may be a title, so it must also be as wide as the rows.
    fitting = (n for n, row in heads.items() if known[n] > (width_of(row) < width or is_data(row)))
    line = max(fitting if width > 1 else (), key=lambda n: (known[n], width_of(rows[n])), default=0)
    header = heads.get(line, [])
    body = {n: row for n, row in body.items() if n > line and row != header}
    data = [n for n, row in body.items() if is_data(row)] or [*body][1:] or [0]
    # An empty cell under a heading is an unscored epoch. Under a title it is only spacing.
    if body.get(data[0]) == [""] and not known.get(data[0] - 1, 1) and data[1:]:
        del data[0]
    first, last = line + 1 if header else data[0], data[-1]
    worded = not any(body[n][0].isdigit() for n in data[1:])
    # Equal lines above the data are stages in unknown words, since a title would not repeat.
    if (above := body.get(first - 1, [])) == body.get(first - 2):
        first = next(n for n, row in body.items() if row == above)
    elif any(timed := [*map(is_time, above)]) and timed == [*map(is_time, body[first])]:
        first -= 1
    elif width_of(above) == width:
        header = above
    # pandas heads a column that has no name with 0.
    elif body.get(first) in (["", "0"], ["0"] if worded else []):
        first += 1
    # Lines that follow the data directly belong to it, unless they hold a figure, as a footer does.
    while last + 1 in body and not re.search(r"[:=]|\d\d", " ".join(body[last + 1])):
        last += 1
    header = header[1:] if header[:1] == ["#"] and width_of(header) > width else header
    return columns_under(header, {n: row for n, row in body.items() if first <= n <= last})


def columns_under(header: Sequence[str], rows: Mapping[int, list[str]]) -> Table:
    headings = (header or [""] * max([1, *map(width_of, rows.values())]))[:100]
    cells = (["".join(row[at : at + 1]) for row in rows.values()] for at in range(len(headings)))
    return list(rows), list(map(ScoringColumn, cells, headings))

"""The first lines of a table of numbers: its title, its separator and its columns."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from unicodedata import normalize

import numpy as np

from hypnod.formats.limits import MAX_CHANNELS
from hypnod.formats.tables.cells import (
    SEPARATORS,
    clock,
    groups_thousands,
    is_time,
    mostly,
    number,
    split,
    width_of,
    with_seconds,
)
from hypnod.formats.tables.headings import Heading
from hypnod.sensors.signals import Floats
from hypnod.sensors.units import is_unit

HEAD_CHARACTERS = 2**16
MINUTES_AND_SECONDS = re.compile(r"[0-5]\d:[0-5]\d[.,]\d+")
"""What a spreadsheet makes of a time stamp that has a fraction of a second."""

_MAX_TITLE_LINES = 100
_MAX_ROWS = 300
_DATE = re.compile(r"\d{1,4}([-./])\w{1,3}\1\d{1,4}|[a-z]{3,9} \d\d?,? \d{4}", re.IGNORECASE)
_NO_VALUE = re.compile(r"\W*|nan|n/?a|#n/a|#[a-z/0]+[!?]|null|none", re.IGNORECASE)
_UNIT = re.compile(r"(.*?\w.*?) ?(?:\[(.*)\]|\((.*)\)|[ _/]([^ _/]+))")
_TRAILING_UNIT = re.compile(r"(?<=\d) ?(?:ms|%|bpm|[uµμm]v)$", re.IGNORECASE)
_NO_SEPARATOR = "\t"


class SignalColumn(Heading):
    """A column's heading, and the cells with which it begins."""

    def __init__(self, heading: str, cells: list[str], fields: range) -> None:
        super().__init__(heading)
        self.cells = [cell for cell in cells if not _NO_VALUE.fullmatch(cell)]
        self.fields = fields
        """Its place in a line. Where spaces separate, a date and a time take a field each."""
        self.label, self.unit = heading, ""
        found = _UNIT.fullmatch(normalize("NFKC", heading[:200]))
        if found and (found[2] is not None or is_unit(found[3] or found[4] or "")):
            self.label, self.unit = found[1], found[found.lastindex or 0]

    @cached_property
    def grouped(self) -> bool:
        return groups_thousands(self.cells)

    def number_in(self, cell: str) -> float | None:
        return number(_TRAILING_UNIT.sub("", cell), self.grouped)

    @cached_property
    def numbers(self) -> Floats:
        """Empty unless most of its cells are numbers."""
        values = [*map(self.number_in, self.cells)]
        known = [value for value in values if value is not None]
        return np.array(known if 2 * len(known) > len(values) else [])

    @cached_property
    def is_clock(self) -> bool:
        return mostly(map(_is_clock, self.cells[:20]))

    @cached_property
    def is_date(self) -> bool:
        return not self.is_clock and mostly(map(_DATE.fullmatch, self.cells[:20]))

    @property
    def is_text(self) -> bool:
        return bool(self.cells) and not (len(self.numbers) or self.is_clock or self.is_date)

    @property
    def rises(self) -> bool:
        steps = np.diff(self.numbers)
        return bool(np.any(steps > 0) and np.mean(steps >= 0) > 0.95)

    @property
    def counts_rows(self) -> bool:
        return len(self.numbers) > 1 and self.numbers[0] <= 1 and {*np.diff(self.numbers)} == {1}


@dataclass(frozen=True)
class Head:
    title: str
    """The lines above the first row of values."""
    first_line: int
    """The number of those lines."""
    separator: str
    columns: list[SignalColumn]
    rows: int
    """How many rows the columns' cells were taken from."""


def head_of(text: str) -> Head | None:
    """None unless the text has rows that are mostly numbers and times."""
    lines = re.split(r"\r\n?|\n", text[:HEAD_CHARACTERS])[: _MAX_TITLE_LINES + _MAX_ROWS]
    # The last line may be cut short.
    lines = lines[:-1] or lines
    filled = {at: line for at, line in enumerate(lines) if line.strip(SEPARATORS + '"\xa0')}
    try:
        separator = _separator([*filled.values()][-30:])
        rows = {at: split(line, separator)[: 2 * MAX_CHANNELS] for at, line in filled.items()}
    except csv.Error:
        return None
    first = _first_values(rows)
    if first is None:
        return None
    body = [row for at, row in rows.items() if at >= first and _holds_values(row)]
    above = [row for at, row in rows.items() if at < first]
    if separator == "," and _has_decimal_commas(body, above):
        return _head(lines, first, _NO_SEPARATOR, [[",".join(row)] for row in body], above)
    return _head(lines, first, separator, body, above)


def _head(
    lines: list[str], first: int, separator: str, body: list[list[str]], above: list[list[str]]
) -> Head:
    headings = _headings(above, int(np.median([*map(width_of, body)])))
    width = max(width_of(headings), *map(width_of, body))
    sizes = [1] * width
    if separator == " " and '"' not in lines[first]:
        sizes[: len(body[0])] = [len(cell.split()) for cell in body[0]]
    edges = pairwise(np.cumsum([0, *sizes]).tolist())
    columns = [
        SignalColumn(_cell(headings, at), [_cell(row, at) for row in body], range(*fields))
        for at, fields in enumerate(edges)
    ]
    return Head("\n".join(lines[:first]), first, separator, columns, len(body))


def _separator(lines: list[str]) -> str:
    """The first separator that most of the lines have."""
    # In "1,053 1,053" the commas are decimal marks.
    spaced = mostly(re.fullmatch(r"[^,]+,\d+( +[^, ]+,\d+)+", line.strip()) for line in lines)
    for separator in SEPARATORS.replace(",", "") if spaced else SEPARATORS:
        if mostly(len([*filter(None, split(line, separator))]) > 1 for line in lines):
            return separator
    # A spreadsheet pads a single column with separators if another row has more cells.
    padded = (s for s in SEPARATORS[:-1] if mostly(line.endswith(s) for line in lines))
    return next(padded, _NO_SEPARATOR)


def _first_values(rows: dict[int, list[str]]) -> int | None:
    """The first of three rows of values in a row, since a title may hold numbers too."""
    lines = [*rows][: _MAX_TITLE_LINES + 3]
    holds = [_holds_values(rows[line]) for line in lines]
    return next((line for at, line in enumerate(lines) if holds[at : at + 3] == [True] * 3), None)


def _holds_values(row: list[str]) -> bool:
    cells = [cell for cell in row if not _NO_VALUE.fullmatch(cell)][:10]
    if not cells or cells[0][0] in "%#":
        return False
    return _is_value(cells[0]) or mostly(map(_is_value, cells))


def _has_decimal_commas(body: list[list[str]], above: list[list[str]]) -> bool:
    """Whether lines such as 1052,7 are one number, and not a row's number or time and a value."""
    if not mostly(
        len(row) <= 2 and all(cell.lstrip("-").isdigit() for cell in row) for row in body
    ):
        return False
    if above and len([*filter(None, above[-1])]) == 2:
        return False
    firsts = [number(row[0]) or 0 for row in body]
    return bool(np.mean(np.diff(firsts) > 0) < 0.75)


def _headings(above: list[list[str]], width: int) -> list[str]:
    """The last line above the values that is as wide as they are, with any units under it."""
    wide = [row for row in above if width_of(row) >= width and (width > 1 or width_of(row) == 1)]
    wide = [row for row in wide if not any(map(_is_clock, row))]
    if not wide:
        return []
    headings = wide[-1]
    are_units = (is_unit(cell) or _NO_VALUE.fullmatch(cell) for cell in headings)
    if len(wide) > 1 and mostly(are_units):
        units = (_cell(headings, at).strip("[]()-") for at in range(len(wide[-2])))
        headings = [f"{x} [{unit}]" if unit else x for x, unit in zip(wide[-2], units, strict=True)]
    return [headings[0].lstrip("%# "), *headings[1:]]


def _cell(row: Sequence[str], at: int) -> str:
    return row[at] if at < len(row) else ""


def _is_clock(cell: str) -> bool:
    return bool(clock(with_seconds(cell)) or MINUTES_AND_SECONDS.fullmatch(cell))


def _is_value(cell: str) -> bool:
    if cell[0].isalpha() and not re.match(r"\w{3,9},? (\w{3,9} )?\d\d?\W", cell):
        return False
    cell = _TRAILING_UNIT.sub("", cell)
    return is_time(cell) or _is_clock(cell) or bool(_DATE.fullmatch(cell))

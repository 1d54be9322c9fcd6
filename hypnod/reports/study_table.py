"""A study's table: a row for each night, under the keys of the report's JSON."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Final

from hypnod.errors import HypnodError
from hypnod.formats.text import printable
from hypnod.reports.destinations import write
from hypnod.reports.outputs import RECEIPTS
from hypnod.reports.spreadsheets import as_csv_bytes, never_a_formula

_FIRST_COLUMNS: Final = ("source", "name", "error")

Row = tuple[str, Mapping[str, Any] | HypnodError]
"""What the user named, and its figures or why it has none."""


def check_table_path(path: Path) -> None:
    """Only an earlier table may be replaced: a scoring or an export has the same suffix."""
    if path.suffix.lower() != ".csv":
        raise HypnodError(f"{path}: the table's name must end in .csv")
    if path.exists():
        beginning = ",".join(_FIRST_COLUMNS).encode()
        with path.open("rb") as file:
            if not beginning.startswith(file.read(len(beginning))):
                raise HypnodError(f"{path} holds something else; move it, or choose another name")


def receipts_of(table: Path) -> Path:
    return table.parent / RECEIPTS / f"{table.name}.rows"


def write_table(path: Path, rows: Sequence[Row]) -> None:
    """A cell is empty where its figure is null, or its night had no sensor for it."""
    lines = [{"source": source, **_cells(figures)} for source, figures in rows]
    columns = list(_FIRST_COLUMNS)
    for keys in dict.fromkeys(tuple(line) for line in lines):
        _merge(columns, keys)
    write(path, as_csv_bytes(columns, ([_text(line.get(c)) for c in columns] for line in lines)))


def _merge(columns: list[str], keys: Sequence[str]) -> None:
    """Put each new key after the one before it, so that related figures stay together."""
    place = len(_FIRST_COLUMNS)
    for key in keys:
        if key not in columns:
            columns.insert(place, key)
        place = max(columns.index(key) + 1, len(_FIRST_COLUMNS))


def _cells(figures: Mapping[str, Any] | HypnodError) -> dict[str, Any]:
    if isinstance(figures, HypnodError):
        return {"error": " ".join(str(figures).split())}
    ranges = dict(_flat(figures["ranges"]))
    remarks = [f"{key}: {remark}" for key, remark in figures["remarks"].items()]
    cells = {}
    for key, value in _flat({**figures, "ranges": {}, "remarks": remarks}):
        cells[key] = value
        if key in ranges:
            cells[f"{key}_low"], cells[f"{key}_high"] = ranges[key] or (None, None)
    # A night without any label has null in place of the whole group.
    cells.pop("label_min", None)
    return cells


def _flat(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield never_a_formula(printable(prefix + key)), value


def _text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        value = " | ".join(value)
    return never_a_formula(printable(value)) if isinstance(value, str) else value

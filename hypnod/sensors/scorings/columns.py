"""Find a text table's separator, its header and the meaning of its columns."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from hypnod.errors import HypnodError
from hypnod.sensors.scorings import times, wording

# In each list the better name comes first. Units and the words of _FILLER are dropped.
_NAMES = {
    "stage": "stage stages staging stadium schlafstadium stade hypnogram hypno label labels"
    " score scoring state code",
    "event": "event events annotation annotations description trialtype eventtype eventconcept"
    " class text type name value note",
    "onset": "onset onsettime elapsed elapsedtime recordingonset start starttime begin beginn from"
    " time clock clocktime timestamp datetime zeit uhrzeit t",
    "duration": "duration dur length epochlength epochduration dauer duree",
    "end": "end endtime stop stoptime to",
    "epoch": "epoch epochs epoche",
    "date": "date startdate datum",
}
_ROLES = {
    name: (role, rank) for role, names in _NAMES.items() for rank, name in enumerate(names.split())
}
_UNITS_S = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "milliseconds"), 0.001),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600.0),
}
_FILLER = {"sleep", "in", "of", "no", "nr", "num", "number", "index", "hh", "mm", "ss", "utc"}
_SEPARATORS = ("\t", ";", ",", "|", " ")
_TITLE_LINES = 200
_SEVERAL = 'several columns hold stages; head only the one to read "stage"'
# A spreadsheet's errors, such as #REF! and ####, begin as a comment does.
_COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A|#+[,;\t])")


@dataclass(frozen=True, slots=True)
class Column:
    cells: list[str]
    name: str = ""
    unit_s: float = 1.0


@dataclass(frozen=True, slots=True)
class Table:
    lines: list[int]
    """The line number of each row."""
    columns: Mapping[str, Column]
    """By role: stage or event, and any of onset, clock, duration, end, epoch and date."""
    title: str
    header: Sequence[str] = ()


def _split(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise HypnodError(f"not a table: {error}") from error
    return [cell.strip().strip("'") for cell in cells]


def _heading(cell: str) -> tuple[str, float]:
    """A heading's bare name, and the seconds in its unit."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell[:80]).lower())
    units = [_UNITS_S[word] for word in words if word in _UNITS_S]
    name = "".join(word for word in words if word not in _UNITS_S and word not in _FILLER)
    if name not in _ROLES and re.search(r"\w *[(\[]", cell[:80]):
        name = _heading(re.split(r"[(\[]", cell)[0])[0]
    return name or ("time" if units else ""), units[0] if units else 1.0


def _header_roles(cells: Sequence[str]) -> set[str]:
    if any(map(wording.is_stage, cells)) or any(times.number(cell) is not None for cell in cells):
        return set()
    return {_ROLES[name][0] for name, _ in map(_heading, cells) if name in _ROLES}


def _is_entry(cell: str, codes: wording.Codes) -> bool:
    word = wording.normalise(cell)
    return wording.is_known(word) or wording.is_integer(word) or word in codes


def read_table(lines: Sequence[str], codes: wording.Codes) -> Table:
    numbered = [(n, line) for n, line in enumerate(lines, 1) if line.strip(" \t\xa0,;|\x1a")]
    best, header_at, separator = 0, 0, ""
    for at, (_, line) in enumerate(numbered[:_TITLE_LINES]):
        for candidate in _SEPARATORS:
            roles = _header_roles(_split(line[:4000].lstrip("# "), candidate)[:100])
            if len(roles) > max(best, 1 if candidate == " " else 0):
                best, header_at, separator = len(roles), at, candidate
    body = [(n, line) for n, line in numbered if not _COMMENT.match(line)]
    if best == 1:
        # One known word may as well be a title; it is a header if the rows have its shape.
        separator = _separator([line for _, line in body], codes)
        headers = [_split(line, separator) for _, line in numbered[:_TITLE_LINES]]
        width = len(_split(body[len(body) // 2][1], separator)) if body else 0
        fitting = [at for at, row in enumerate(headers) if len(row) == width and _header_roles(row)]
        best, header_at = (1, fitting[0]) if fitting and width > 1 else (0, 0)
    if not best:
        return _without_header(body, codes)
    header_line, line = numbered[header_at]
    header = _split(line.removeprefix("#").lstrip(" "), separator)
    rows = {n: _split(line, separator) for n, line in body if n > header_line}
    if separator == " ":
        last = len(header) - 1
        rows = {n: [*row[:last], " ".join(row[last:])] for n, row in rows.items()}
    rows = {n: row for n, row in rows.items() if any(row) and row != header}
    columns = _by_heading(header, list(rows.values()), codes)
    return Table(list(rows), columns, "\n".join(lines[: header_line - 1]), header)


def _cells(rows: Sequence[Sequence[str]], at: int) -> list[str]:
    return [row[at] if at < len(row) else "" for row in rows]


def _by_heading(
    header: Sequence[str], rows: Sequence[Sequence[str]], codes: wording.Codes
) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    texts: dict[str, list[Column]] = {"stage": [], "event": [], "other": []}
    headings = enumerate(map(_heading, header[:100]))
    ranked = sorted((_ROLES.get(name, ("other", 0)), at, name, s) for at, (name, s) in headings)
    for (role, _), at, name, unit_s in ranked:
        column = Column(_cells(rows, at), name, unit_s)
        if role in texts:
            texts[role].append(column)
        else:
            columns.setdefault("clock" if role == "onset" and role in columns else role, column)
    if "onset" not in columns and "date" in columns:
        columns["onset"] = columns.pop("date")
    for column in texts["other"]:
        if not columns.keys() & {"onset", "epoch"} and _holds_times(column.cells[:200]):
            columns["onset"] = column
    return columns | _stage_column(texts, codes)


def _holds_times(cells: Sequence[str]) -> bool:
    """Whether a column under an unknown heading can only be the onsets."""
    numbers = [value for cell in cells if (value := times.number(cell)) is not None]
    rising = len(numbers) == len(cells) and all(b - a >= 20 for a, b in pairwise(numbers))
    return len(set(cells)) > 1 and (rising or all(map(times.clock, cells)))


def _stage_column(texts: Mapping[str, list[Column]], codes: wording.Codes) -> dict[str, Column]:
    def words(column: Column) -> int:
        return sum(map(wording.is_stage, column.cells))

    def has_labels(column: Column) -> bool:
        return any(wording.could_be_stage(cell, codes) for cell in set(column.cells))

    events = sorted(filter(has_labels, texts["event"]), key=lambda column: not words(column))
    stages = sorted(filter(has_labels, texts["stage"]), key=lambda column: not words(column))
    # Where events name the stages, as in RemLogic, a stage column only gives each event's setting.
    listed = events and all(events[0].cells) and words(events[0]) > len(events[0].cells) / 10
    if events and (listed or not stages):
        return {"event": events[0]}
    rivals = [column for column in stages if column.name == stages[0].name]
    rivals = rivals or list(filter(words, texts["other"]))
    if any(column.cells != rivals[0].cells for column in rivals):
        raise HypnodError(_SEVERAL)
    return {"stage": rivals[0] if rivals else Column([])}


def _separator(lines: Sequence[str], codes: wording.Codes) -> str:
    """The first separator that sets a stage's name apart in most rows, or else a code."""
    tables = {s: [_split(line[:4000], s)[:100] for line in lines[-50:]] for s in _SEPARATORS}
    for is_label in (wording.is_stage, partial(wording.could_be_stage, codes=codes)):
        counts = {s: sum(any(map(is_label, row)) for row in rows) for s, rows in tables.items()}
        if most := max(counts.values()):
            return next(separator for separator, count in counts.items() if count > most / 2)
    return _SEPARATORS[0]


def _without_header(body: Sequence[tuple[int, str]], codes: wording.Codes) -> Table:
    separator = _separator([line for _, line in body], codes)
    rows = {n: _split(line, separator) for n, line in body}
    if len(rows) == 1:
        ((line, row),) = rows.items()
        if all(_is_entry(cell, codes) and (times.number(cell) or 0) < 10 for cell in row):
            return Table([line] * len(row), {"stage": Column(row)}, "")
    if separator == " ":
        rows = {
            n: re.split(r"(?<=[\d.,:]) (?!$)|(?<=\D) (?=\d[\d.,:]+( |$))", " ".join(row))[::2]
            for n, row in rows.items()
        }

    def is_title(row: Sequence[str]) -> bool:
        filled = list(filter(None, row))
        timed = any(times.number(cell) is not None or times.clock(cell) for cell in filled)
        entry = any(_is_entry(cell, codes) for cell in filled)
        return not (timed and len(filled) > 1) and not entry and len("".join(row)) > 3

    first = next((n for n, row in rows.items() if not is_title(row)), None)
    if first is None:
        return Table([], {"stage": Column([])}, "")
    title = "\n".join(line for n, line in body if n < first)
    rows = {n: row for n, row in rows.items() if n >= first}
    width = min(max(map(len, rows.values())), 20)
    filled = [cells for at in range(width) if any(cells := _cells(list(rows.values()), at))]
    return Table(list(rows), _by_content(filled or [[""] * len(rows)]), title)


def _by_content(filled: list[list[str]]) -> dict[str, Column]:
    """Numbers and times are, in order: the epoch if they count up, the onset, the duration."""
    stages = max(reversed(filled), key=lambda cells: sum(map(wording.is_stage, cells[:200])))
    if any(cells != stages and _mostly(list(map(wording.is_stage, cells))) for cells in filled):
        raise HypnodError(_SEVERAL)
    columns = {"stage": Column(stages)}
    for cells in filled:
        sample = cells[:200]
        numbers = [value for cell in sample if (value := times.number(cell)) is not None]
        timed = len(numbers) + sum(times.clock(cell) is not None for cell in sample)
        if cells is stages or timed <= len(sample) / 2:
            continue
        if (
            "epoch" not in columns
            and len(numbers) > 1
            and _mostly([b - a == 1 for a, b in pairwise(numbers)])
        ):
            columns["epoch"] = Column(cells)
        elif "onset" not in columns:
            columns["onset"] = Column(cells)
        elif not columns.keys() & {"duration", "end"}:
            following = columns["onset"].cells[1:]
            ends = _mostly([a == b for a, b in zip(sample, following, strict=False)])
            columns["end" if ends and len(following) > 1 else "duration"] = Column(cells)
    return columns


def _mostly(facts: Sequence[bool]) -> bool:
    return sum(facts) > len(facts) / 2

"""Scorings as text: onset tables, RemLogic exports, rdann listings and one label per line."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

from hypnod.errors import HypnodError
from hypnod.sensors.scorings import times, wording
from hypnod.sensors.scorings.columns import Column, Table, read_table
from hypnod.sensors.scorings.marks import MAX_MARKS, Mark, NoStagesError, Sheet
from hypnod.sensors.scorings.scoring import DAY_S
from hypnod.sensors.scorings.wfdb_notes import wfdb_mark
from hypnod.terms import EPOCH_S

_MAX_LINE = 50_000
_RDANN = re.compile(r"\s*(\[[\d:./ ]+\]|\d+:[\d:.]+) +\d+ +(?:\S +)?\d+ +\d+ +\d+(?:\t(.*))?")
_TITLE_EPOCH = re.compile(
    r"epoch[ _]?(?:length|duration|size)[^\d\n]{1,12}([1-9]\d)\b", re.IGNORECASE
)
_TITLE_DATE = re.compile(r"^\W*recording date\W+(\w[\w ./-]{5,30})", re.IGNORECASE | re.MULTILINE)


def read_text(content: bytes, codes: wording.Codes, epoch_s: float | None) -> Sheet:
    if b"\0" in content:
        raise NoStagesError("not UTF-8 text, EDF+ (.edf) or WFDB (.st); save a table as CSV UTF-8")
    if max(content.count(b"\n"), content.count(b"\r")) > MAX_MARKS:
        raise NoStagesError(f"more than {MAX_MARKS:,} lines, the limit for a scoring")
    lines = re.split(r"\r{0,2}\n|\r", content.decode("utf-8-sig", "replace"))
    if max(map(len, lines)) > _MAX_LINE:
        raise NoStagesError(f"a line has over {_MAX_LINE:,} characters, the limit for a scoring")
    if any(_RDANN.fullmatch(line[:400]) for line in lines[:10]):
        return _of_rdann(lines)
    table = read_table(lines, codes)
    texts = table.columns.get("stage") or table.columns["event"]
    if not any(wording.could_be_stage(text, codes) for text in set(texts.cells)):
        raise NoStagesError("holds no sleep stages, such as W, N1, N2, N3 or R, in any column")
    if "onset" in table.columns:
        sheet = _of_onsets(table, texts, codes, epoch_s or EPOCH_S)
    else:
        stated = _TITLE_EPOCH.search("\n".join(lines[: table.lines[0] - 1]))
        sheet = _of_epochs(table, texts, float(stated[1]) if stated else epoch_s)
    return replace(sheet, automatic={"reliable", "p_W"} <= set(table.header))


def _of_rdann(lines: Sequence[str]) -> Sheet:
    rows = [(n, row) for n, line in enumerate(lines, 1) if (row := _RDANN.fullmatch(line[:400]))]
    marks = [wfdb_mark(0, (row[2] or "").strip(), n) for n, row in rows]
    onsets = [row[1] if row[1].count(":") > 1 else "0:" + row[1].zfill(9) for _, row in rows]
    columns = {
        "onset": Column(onsets, "time" if "[" in onsets[0] else "elapsed"),
        "duration": Column([str(mark.duration_s or "") for mark in marks]),
    }
    table = Table([n for n, _ in rows], columns, "")
    sheet = _of_onsets(table, Column([mark.text for mark in marks]), {}, EPOCH_S)
    return replace(sheet, every_epoch=True)


def _of_epochs(table: Table, texts: Column, given_s: float | None) -> Sheet:
    """Rows without times: each is an epoch, or lasts as long as it says."""
    epoch_s = given_s or EPOCH_S
    rows = list(zip(table.lines, texts.cells, strict=True))
    durations = table.columns.get("duration")
    lengths_s = _seconds(table, durations) if durations else [None] * len(rows)
    numbers = table.columns.get("epoch")
    if numbers is None and durations is None:
        _refuse_empty_lines(table.lines)
    counts = _seconds(table, numbers) if numbers else []
    first = 0 if 0 in counts else 1
    marks, onset_s = [], 0.0
    for at, ((line, text), length_s) in enumerate(zip(rows, lengths_s, strict=True)):
        if numbers:
            if (count := counts[at]) is None:
                if wording.could_be_stage(text, {}):
                    raise HypnodError(f"line {line}: {numbers.cells[at][:40]!r} is no epoch number")
                continue
            onset_s = (count - first) * (given_s or length_s or EPOCH_S)
        marks.append(Mark(onset_s, length_s or epoch_s, text or "?", line))
        onset_s += length_s or epoch_s
    return Sheet(marks, only_stages=True, assumed_epoch=not (given_s or durations))


def _refuse_empty_lines(lines: Sequence[int]) -> None:
    step = min((b - a for a, b in pairwise(lines)), default=1)
    for line, following in pairwise(lines):
        if following - line > step:
            raise HypnodError(
                f"line {line + 1} holds no label, which may or may not be an epoch;"
                " delete it, or write ? for an unscored epoch"
            )


def _seconds(table: Table, column: Column) -> list[float | None]:
    timed = (
        c for role, c in table.columns.items() if role in ("onset", "duration", "end", "epoch")
    )
    grouped = times.groups_thousands([cell for c in timed for cell in c.cells])
    values: list[float | None] = []
    for cell in column.cells:
        if (number := times.number(cell, grouped=grouped)) is not None:
            values.append(number * column.unit_s)
        else:
            clock = times.clock(cell)
            values.append(clock.time_s if clock else None)
    return values


def _of_onsets(table: Table, texts: Column, codes: wording.Codes, epoch_s: float) -> Sheet:
    onsets = table.columns["onset"]
    starts_s = _seconds(table, onsets)
    clocks = list(map(times.clock, onsets.cells))
    by_clock = sum(map(bool, clocks)) > sum(s is not None for s in starts_s) / 2
    if by_clock and (dates := table.columns.get("date")):
        cells = zip(dates.cells, onsets.cells, clocks, strict=True)
        clocks = [
            times.clock(f"{day} {cell}") if clock and not clock.date_text else clock
            for day, cell, clock in cells
        ]
    lengths = table.columns.get("duration") or table.columns.get("end")
    lengths_s = _seconds(table, lengths) if lengths else [None] * len(starts_s)

    marks, kept_clocks = [], []
    for at, (line, text) in enumerate(zip(table.lines, texts.cells, strict=True)):
        start_s, length_s, clock = starts_s[at], lengths_s[at], clocks[at]
        is_stage = wording.could_be_stage(text, codes)
        if start_s is None or by_clock != bool(clock):
            if is_stage:
                raise HypnodError(
                    f"line {line}: cannot read the onset {onsets.cells[at][:40]!r}; write seconds,"
                    " 23:00:30 or 2024-01-31 23:00:30"
                )
            continue
        if lengths and length_s is None and is_stage and re.search(r"\d", lengths.cells[at]):
            raise HypnodError(f"line {line}: cannot read {lengths.cells[at][:40]!r} as a time")
        if length_s is not None and "duration" not in table.columns:
            length_s = (length_s - start_s) % DAY_S if by_clock else length_s - start_s
        marks.append(Mark(start_s, length_s, text or "?", line))
        kept_clocks += [clock] if clock else []
    if not marks:
        raise NoStagesError("holds no sleep stages")

    if by_clock:
        title_date = _TITLE_DATE.search(table.title)
        timeline = times.of_clocks(
            kept_clocks,
            [(m.duration_s or epoch_s) * wording.could_be_stage(m.text, codes) for m in marks],
            title_date=title_date[1].strip() if title_date else "",
            maybe_elapsed=re.search("onset|elapsed", onsets.name) is not None,
        )
    else:
        timeline = times.of_seconds([mark.onset_s for mark in marks])
    from_recording = timeline.zero is None
    if from_recording and not by_clock:
        timeline = _with_clock(timeline, table, marks[0])
    return Sheet(
        [replace(m, onset_s=s) for m, s in zip(marks, timeline.onsets_s, strict=True)],
        timeline.zero,
        dated=timeline.dated,
        from_recording=from_recording,
        only_stages="stage" in table.columns and lengths is None,
        notes=timeline.notes,
    )


def _with_clock(timeline: times.Timeline, table: Table, first: Mark) -> times.Timeline:
    """Onsets in seconds get their zero from a column of clock times beside them."""
    column = table.columns.get("clock")
    clock = times.clock(column.cells[table.lines.index(first.line or 0)]) if column else None
    if clock is None or not 0 <= first.onset_s < DAY_S or clock.time_s == first.onset_s:
        return timeline
    clocked = times.of_clocks([clock], [0], title_date="", maybe_elapsed=False)
    lead = timedelta(seconds=(clocked.onsets_s[0] - first.onset_s))
    zero = clocked.zero and clocked.zero + (lead if clocked.dated else lead % timedelta(days=1))
    return replace(timeline, zero=zero, dated=clocked.dated)

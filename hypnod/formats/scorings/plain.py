"""The one reader of plain tables and lists. The named formats that are tables use it too."""

import re
from itertools import accumulate, pairwise

from hypnod.errors import HypnodError
from hypnod.formats.scorings import roles, table, times, wording
from hypnod.formats.scorings.roles import Roles
from hypnod.formats.scorings.source import Mark, NoStagesError, ScoringFile, Sheet
from hypnod.formats.scorings.wording import LIGHTS
from hypnod.formats.tables.cells import DAY_S, clock, groups_thousands, mostly, seconds
from hypnod.formats.tables.headings import Heading
from hypnod.terms import EPOCH_S

_TITLE_EPOCH = re.compile(
    r"(?i)(?:(?:epoch(?:en)?|page)[ _-]?(?:l[eäa]n|dur|dauer|size|sec|[(\[]s)|time.?base"
    r"|(?:dur|lon|lun)[^\d\n]{1,12}[eé]po[cq])[^\d\n]{1,20}(?:00?:)*([1-9]\d?)\b(?: ?min)?"
    r"|(?:epoch|rate|interval|resolution|window)\W{1,3}([1-9]\d?) ?s(?:ec|\b)"
    r"|\b([1-9]\d?)[ -]?s(?:ec\w*)?[ -]epoch|\bepoch(?:_s)? ?[:=] ?([23]0)\b"
    r"|(?:rate|sampl|\bfs)[^\d\n]{1,20}(?P<hz>0[.,]0[1-9]\d*)"
)
_TITLE_START = r'(?im)^\W{0,4}(?:recording |scoring )?start(?:[ _]?time)?[:=,;\t "]+(.{5,40})'
_TITLE_DATE = r"(?i)(?:record|start|regist|auf[zn]|opnam)[^\d\n]{1,20}(\d+[-./]\w+[-./]\d+)"


def read(source: ScoringFile, name: str = "", stages: table.ScoringColumn | None = None) -> Sheet:
    lines, columns = table.table_of(source)
    stages = stages or roles.stage_column(columns, source)
    if not any(wording.is_label(text, source.codes, 99) for text in set(stages.cells)):
        raise NoStagesError(wording.no_stages(stages.cells))
    sheet = read_roles(source, name, lines, roles.assign(columns, stages, source))
    events = any(c.role == "event" and c is not stages and all(c.cells) for c in columns)
    if events and sheet.held and mostly(a == b for a, b in pairwise(stages.cells)):
        raise NoStagesError(wording.EVENTS)
    sheet.automatic = bool(roles.PROGRAM.search(stages.heading))
    onsets_s = {mark.line: mark.onset_s for mark in sheet.marks}
    for remarks in (column.cells for column in columns if column is not stages):
        lit = [(n, x) for n, x in zip(lines, remarks, strict=True) if LIGHTS.match(x)]
        sheet.marks += [Mark(onsets_s[n], None, text, n) for n, text in lit if n in onsets_s]
    return sheet


def read_roles(source: ScoringFile, name: str, lines: list[int], columns: Roles) -> Sheet:
    """The marks of a table whose columns have their roles.

    The anchor is the column that places a row in time. Without one, rows follow one another.
    """
    title = "\n".join(source.lines[: min(lines, default=1) - 1])
    anchor = next((role for role in ("onset", "epoch", "end") if role in columns), "")
    cells = times.in_full({role: column.cells for role, column in columns.items()})
    rows, marks = _marks(source, lines, columns, cells, anchor)
    sheet = Sheet(name or "a table", marks)
    sheet.only_stages = anchor != "onset" or not columns.keys() & {"event", "duration", "end"}
    if stated := _TITLE_EPOCH.search(title):
        n = times.required(stated[stated.lastindex or 0]) * (60 if stated[0][-3:] == "min" else 1)
        sheet.epoch_s = round(1 / n, -1) if stated["hz"] else n
    epoch_s = sheet.epoch_s or source.epoch_s or EPOCH_S
    if anchor in ("onset", "end"):
        dates = cells.get("date") or [""] * len(lines)
        clocks = [clock(cells[anchor][at], dates[at]) for at in rows]
        spans_s = [(m.duration_s or epoch_s) * wording.is_label(m.text, {}, 99) for m in marks]
        day = found[1] if (found := re.search(_TITLE_DATE, title)) else ""
        elapsed_s = 3600 if re.search("onset|elapsed", columns[anchor].name) else 1
        elapsed_s = times.EARLY_S if source.times == "ends" else elapsed_s
        onsets_s = times.onsets(sheet, clocks, spans_s, day, elapsed_s)
    else:
        onsets_s = _count_epochs(sheet, source, columns, epoch_s)
    sheet.marks = [Mark(s, *mark[1:]) for mark, s in zip(marks, onsets_s, strict=True)]
    if anchor == "end":
        _from_ends(sheet, epoch_s)
    if sheet.zero is None and "clock" in cells:
        times.set_zero(sheet, cells["clock"][rows[0]], onsets_s[0])
    elif sheet.zero is None and (stated := re.search(_TITLE_START, title)):
        times.set_zero(sheet, stated[1].strip(',;\t "'), dated=False)
    if not anchor and "duration" not in columns:
        _note_list(sheet, source, name, lines)
    return sheet


def _marks(
    source: ScoringFile, lines: list[int], columns: Roles, cells: dict[str, list[str]], anchor: str
) -> tuple[list[int], list[Mark]]:
    """The rows that have a time, and their marks. Each onset is still the anchor's own value."""
    timed = cells.keys() & {*roles.TIMES.values(), "last"}
    grouped = groups_thousands([cell for role in timed for cell in cells[role]])
    rows, marks = [], []
    for at, text in enumerate(cells.get("stage") or cells.get("event", [])):
        row = {r: seconds(cells[r][at], columns[r].unit_s, grouped) for r in timed}
        for role in timed if wording.is_label(text, source.codes, 99) else ():
            if row[role] is None and (role == anchor or re.search(r"\d", cells[role][at])):
                shown = cells[role][at][:40]
                raise HypnodError(f"line {lines[at]}: cannot read the {role} {shown!r}")
        if (start := row.get(anchor, 0)) is None:
            continue
        length = row.get("duration") if (last := row.get("last")) is None else last - start + 1
        if anchor == "onset" and length is None and (end := row.get("end")) is not None:
            length = (end - start) % DAY_S if columns["end"].is_clock else end - start
        rows.append(at)
        marks.append(Mark(start, length, text or "?", lines[at]))
    if not marks:
        raise NoStagesError(wording.no_stages([]))
    return rows, marks


def _count_epochs(sheet: Sheet, source: ScoringFile, columns: Roles, epoch_s: float) -> list[float]:
    """The onsets of rows without times: each is an epoch, or lasts as long as it says."""
    marks, lengths = sheet.marks, columns.get("duration") or columns.get("last")
    sheet.assumed_epoch = not (sheet.epoch_s or source.epoch_s or "duration" in columns)
    if lengths is None:
        sheet.epoch_s = epoch_s
    elif lengths.role == "last" or "epochs" in lengths.heading.lower():
        marks[:] = [m._replace(duration_s=(m.duration_s or 1) * epoch_s) for m in marks]
    elif len({mark.duration_s for mark in marks[:-1]}) == 1:
        epoch_s = marks[0].duration_s or epoch_s
    numbers = [mark.onset_s for mark in marks]
    sheet.held = mostly(b - a > 1 for a, b in pairwise(numbers))
    if "epoch" in columns:
        first = 0 if 0 in numbers else 1
        return [(number - first) * epoch_s for number in numbers]
    # A single lights mark stands between two epochs, and takes no time itself.
    texts = [mark.text for mark in marks]
    lone = (texts[max(at - 1, 0) : at + 2].count(text) < 2 for at, text in enumerate(texts))
    taken = (not (alone and LIGHTS.match(text)) for alone, text in zip(lone, texts, strict=True))
    return [0, *accumulate(next(taken) * (mark.duration_s or epoch_s) for mark in marks[:-1])]


def _from_ends(sheet: Sheet, epoch_s: float) -> None:
    """Turn marks that lie at the ends of their stages into marks at their onsets."""
    before_s = 0 if sheet.from_recording else sheet.marks[0].onset_s - epoch_s
    each_epoch = mostly(b[0] - a[0] == epoch_s for a, b in pairwise(sheet.marks))
    if not (sheet.from_recording or sheet.marks[0].duration_s or each_epoch):
        raise HypnodError("gives the times of day at which stages end, and none for the start")
    for at, (end_s, length_s, text, line) in enumerate(sheet.marks):
        length_s, before_s = length_s or end_s - before_s, end_s
        sheet.marks[at] = Mark(end_s - length_s, length_s, text, line)


def _note_list(sheet: Sheet, source: ScoringFile, name: str, lines: list[int]) -> None:
    """Note the lines of a list that were skipped, since a skipped epoch would shift all others."""
    rows = table.rows_of(source)
    sheet.format = name or ("a list of 30 s epochs" if sheet.assumed_epoch else "a list")
    gaps = [[n for n in range(a + 1, b) if n not in rows] for a, b in pairwise(lines)]
    spacing = all(gaps)  # An empty line after every label is double spacing.
    if line := next((n for gap in gaps for n in gap[spacing:]), None):
        sheet.empty_line = line
        sheet.notes.append(f"empty lines, from line {line} on, are no epochs; write ? for one")
    above = source.lines[lines[0] - 2].strip() if lines[0] > 1 else ""
    if above.isalpha() and not Heading(above).role:
        sheet.notes.append(f"line {lines[0] - 1} is read as a title, not as an epoch")

"""What each column of a table holds. Where the file allows two readings, the user is asked."""

import re
from itertools import pairwise

from hypnod.errors import HypnodError, option
from hypnod.formats.scorings import wording
from hypnod.formats.scorings.source import ScoringFile
from hypnod.formats.scorings.table import ScoringColumn
from hypnod.formats.scorings.times import EARLY_S
from hypnod.formats.tables.cells import DAY_S, mostly

Roles = dict[str, ScoringColumn]
"""A table's columns by what they hold.

There is always a "stage" or an "event". The others are "onset", "clock" (a time of day beside the
onset), "duration", "end", "epoch", "last" (the last epoch of a run) and "date".
"""
TIMES = {"onsets": "onset", "ends": "end", "durations": "duration", "epochs": "epoch"}
_PERSON = re.compile("scorer|human|manual|expert")
PROGRAM = re.compile(r"(?i)(?<![a-z])ai(?![a-z])|auto|machine|predict|model|algo|yasa|usleep")


def stage_column(columns: list[ScoringColumn], source: ScoringFile) -> ScoringColumn:
    """The column that holds the stages. This raises if several could and they differ."""
    names = {column: column.heading or str(n) for n, column in enumerate(columns, 1)}
    if (wanted := source.column) and len(columns) > 1:
        for number, column in enumerate(columns, 1):
            if wanted.casefold() in (column.heading.casefold(), str(number)):
                return column
        raise HypnodError(f"has no column {wanted!r}, only {wording.listed(names.values())}")
    labelled = [c for c in columns if any(wording.is_label(x, source.codes) for x in set(c.cells))]
    labelled.sort(key=lambda column: (not column.words, column.rank))
    events, stages, rest = ([c for c in labelled if c.role == r] for r in ("event", "stage", ""))
    worded = [column for column in labelled if column.words > len(column.cells) / 10]
    by_hand = [c for c in rest if _PERSON.search(c.name) and len({*c.cells}) > 1]
    rivals = (
        # If the events are themselves stages, a stage column only tells where each event fell.
        [column for column in events[:1] if column in worded and all(column.cells)]
        or [c for c in stages if c.name == stages[0].name] + (by_hand if stages else [])
        or [c for c in rest if c in worded or c in by_hand or "stag" in c.name]
        or events[:1]
        or [column for column in columns if column.role == "stage" or "stag" in column.name]
        # Some scorers' programs put a flag for movement, 0 or 1, beside each code.
        or [c for c in columns if not c.role and _holds_codes(c) and set(c.numbers) - {0, 1}]
        or columns[-1:]
    )
    rivals = [column for column in rivals if not PROGRAM.search(column.heading)] or rivals
    if any(column.cells != rivals[0].cells for column in rivals):
        found = f"several columns hold stages: {wording.listed(map(names.__getitem__, rivals))}"
        raise _ask(f"{found}; give {option('column')} a heading or number", rivals[0], source)
    return rivals[0]


def assign(columns: list[ScoringColumn], stages: ScoringColumn, source: ScoringFile) -> Roles:
    """Give the other columns their roles, by their headings or else by their values."""
    roles, spare = {"event" if stages.role == "event" else "stage": stages}, []
    untimed = all(column.role != "onset" for column in columns)
    for column in sorted((c for c in columns if c is not stages), key=lambda c: c.rank):
        role = "onset" if column.role == "date" and column.is_clock and untimed else column.role
        if role not in ("", "stage", "event"):
            roles.setdefault("clock" if role == "onset" and role in roles else role, column)
        elif column.is_clock or "epochs" in column.name or not (role or _holds_codes(column)):
            is_numeric = mostly(cell[:1].isdigit() for cell in column.cells)
            if is_numeric:
                spare.append(column)
    runs = mostly(a != b for a, b in pairwise(stages.cells))
    if len(timed := roles.keys() & TIMES.values()) == 1:
        column = roles[role := timed.pop()]
        # Programs also give these headings to the times at which stages end.
        rising = len(column.steps) > 1 and min(column.steps) > 0
        # Under "time" or a bare unit, numbers that fall and are never 0 may be durations.
        falling = role == "onset" and runs and min(column.steps) < 0 < min([*column.numbers] or [0])
        if column.name in ("duration", "time", "t") and (rising or falling or source.times):
            spare.insert(0, roles.pop(role))
    for at, column in enumerate(spare):
        evident = _evident_role(column, spare[at + 1 :], roles, runs)
        if source.times and (evident is None or (evident == "onset" and len(spare) == 1)):
            evident = TIMES.get(source.times)
        if evident is None:
            found = f"cannot tell what the times {wording.listed(column.cells[:4])} stand for"
            raise _ask(f"{found}; give {option('times')} {'|'.join(TIMES)}", stages, source)
        if evident:
            roles.setdefault(evident, column)
    if "last" in roles and "epoch" not in roles:
        raise HypnodError("gives the epoch at which each stage ends; add a column 'start epoch'")
    return roles


def _evident_role(
    column: ScoringColumn, later: list[ScoringColumn], known: Roles, runs: bool
) -> str | None:
    """The only role that a column's times can have: "" if it is not needed, and None if in doubt.

    `runs` tells that each row is a run of one stage, as opposed to a single epoch.
    """
    if "onset" in known:
        needless = column.heading or known.keys() & {"duration", "end"}
        otherwise = "clock" if column.is_clock else "" if needless else None
        return _length_role(column, known["onset"]) or otherwise
    first, step = [*column.numbers, 0][0], min(column.steps)
    if step == 1 and mostly(s == 1 for s in column.steps) and not (column.role or column.is_clock):
        return "epoch" if first <= 1 or not column.heading else ""
    paired = later and (_length_role(later[0], column) or (step > 0 and not column.heading))
    if (column.is_clock and column.role != "duration") or paired:
        # A first time soon after 00:00:00 may as well be where the first run of a stage ends.
        early = 0 < column.seconds[0] < EARLY_S and len(column.cells[0]) < 13
        return None if runs and early and not (paired or "duration" in known) else "onset"
    if set(column.numbers) in ({20}, {30}) and len(column.cells) > 1:
        return "" if column.heading else "duration"
    # Rising times are onsets and not ends if the first is 0 or a Unix time, or if each row is an
    # epoch and the first time is not that epoch's length.
    begins = step > 0 and (first <= 0 or first > 1e8 or (first != step and not runs))
    if begins and column.role != "duration":
        # Beside epoch numbers, a column that rises faster may count samples.
        return "" if "epoch" in known and step > 30 else "onset"
    return None if (step > 0 or runs) and not known.keys() & TIMES.values() else ""


def _length_role(column: ScoringColumn, onsets: ScoringColumn) -> str | None:
    """Whether a column holds ends or durations. Either mostly leads to the next row's onset."""
    if mostly(map(str.__eq__, column.cells, onsets.cells[1:])):
        return "end"
    # A spreadsheet may have dropped the seconds of clock times.
    steps = [step % DAY_S or 30.0 for step in onsets.steps] if onsets.is_clock else onsets.steps
    return "duration" if mostly(map(float.__eq__, column.seconds, steps)) else None


def _holds_codes(column: ScoringColumn) -> bool:
    return set() < set(column.numbers) <= set(range(-2, 20)) and min(column.steps) <= 0


def _ask(question: str, stages: ScoringColumn, source: ScoringFile) -> HypnodError:
    """The question as an error. It also asks for any codes that are needed, to save a retry."""
    words = set(map(wording.normalise, stages.cells))
    coded = not stages.words and words - wording.vocabulary(words, source.codes).keys() - {""}
    return HypnodError(f"{question}; also, {wording.ask_codes(words)}" if coded else question)

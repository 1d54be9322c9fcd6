"""Visbrain Sleep: the second at which each run of a stage ends, or codes with a description."""

import re
from dataclasses import replace

from hypnod.formats.scorings import plain, table, times, wording
from hypnod.formats.scorings.source import ScoringFile, Sheet, runs


def read(source: ScoringFile) -> Sheet | None:
    path = source.path.with_name(f"{source.path.stem}_description.txt")
    text = ScoringFile(path, {}).text if path.is_file() else ""
    states = {code: state for state, code in re.findall(r"(?m)^(?!time )(\w+) (\S+)", text)}
    if stated := re.search(r"(?m)^time (\S+)", text):
        sheet = plain.read(replace(source, epoch_s=times.required(stated[1])), "Visbrain")
        sheet.codes = wording.codes_of(states)
        return sheet
    stages, *rest = [c for c in table.table_of(source)[1] if any(c.cells)] or [
        table.ScoringColumn([])
    ]
    if len(rest) != 1 or len(ends_s := rest[0].numbers) != len(stages.cells) or source.times:
        return None
    # Visbrain writes the time of each run's last sample, such as 599.99, under "Duration". True
    # durations would rise through 8 rows in only one file of 40,000, so rising ones are end times.
    headed = rest[0].role == "duration" and len(ends_s) >= 8
    rising = stages.words and min(ends_s[0], *rest[0].steps) > 0
    own = rising and (headed or all(0 < -end_s % 1 < 0.021 for end_s in ends_s))
    if not own and not re.search(r"(?i)\*(duration_sec|datafile)", source.text[:2000]):
        return None
    marks = runs(stages.cells, [0, *(round(end_s, 1) for end_s in ends_s)])
    return Sheet("Visbrain's end times", marks, epoch_s=30, only_stages=True)

"""The notes of a WFDB annotation file, or of rdann's listing of one."""

import re

from hypnod.errors import HypnodError
from hypnod.formats import wfdb
from hypnod.formats.scorings import plain, table, wording
from hypnod.formats.scorings.source import Mark, ScoringFile, Sheet

_MAX_MB = 2
_RDANN = re.compile(r"\s*(\[[\d:./ ]+\]|\d+:[\d:.]+) +\d+ +(?:\S +)?\d+ +\d+ +\d+(?:\t(.*))?")


def read(source: ScoringFile) -> Sheet | None:
    if source.path.suffix.lower() not in (".st", ".hypn") or b"\0" not in source.content:
        listed = any(map(_RDANN.fullmatch, source.text[:1000].splitlines()))
        return _listing(source) if listed else None
    if len(source.content) > _MAX_MB * 2**20:
        raise HypnodError(f"larger than {_MAX_MB} MB, the limit for stages in a WFDB file")
    found, path = wfdb.read_annotations(source.content), source.path.with_suffix(".hea")
    if not found.whole:
        raise HypnodError("not a WFDB annotation file, or cut short")
    header = wfdb.read_header(path) if path.is_file() else None
    if not (rate_hz := found.rate_hz or (header.frame_hz if header else 0)):
        raise HypnodError(f"gives no sampling rate, so it needs {path.name} beside it")
    # PhysioNet puts the first epoch's label on sample 1, since sample 0 is for definitions.
    marks = [_mark(0 if at == 1 < rate_hz else at / rate_hz, note) for at, note in found.notes]
    # Our exports hold their signature as the description of an annotation type. Those of version
    # 0.2.0 hold it as a note at sample 0.
    signed = " ".join([*found.definitions, *(note for at, note in found.notes if at == 0)])
    zero = header.start if header else None
    return Sheet("WFDB annotations", marks, zero, held=False, signed=signed)


def _listing(source: ScoringFile) -> Sheet:
    found = {n: x for n, line in enumerate(source.lines, 1) if (x := _RDANN.fullmatch(line[:400]))}
    rows = {}
    for line, (time, note) in ((n, x.groups("")) for n, x in found.items()):
        mark, time = _mark(0, note.strip()), time if time.count(":") > 1 else "0:" + time.zfill(9)
        rows[line] = [time, str(mark.duration_s or ""), mark.text]
    lines, columns = table.columns_under(
        ["time" if "[" in source.text else "elapsed", "", ""], rows
    )
    roles = dict(zip(("onset", "duration", "event"), columns, strict=True))
    sheet = plain.read_roles(source, "rdann's listing", lines, roles)
    sheet.held = False
    return sheet


def _mark(onset_s: float, note: str) -> Mark:
    """A note is a stage and event codes ("2 OA"), or has a duration, as "SLEEP-S2 30 S2" does."""
    if timed := re.match(r"(SLEEP-\S+|.*?(?= duration:)) (?:duration: )?(\d+\.?\d*)", note):
        return Mark(onset_s, float(timed[2]), timed[1])
    first = re.sub(r"^(?=[1-4]$)", "S", note.partition(" ")[0])
    known = wording.is_stage(first) or first in ("M", "MT", "?")
    return Mark(onset_s, None, first if known else note)

"""Polar's beat intervals in ms: Sensor Logger's, each with a time stamp, or a bare list."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from hypnod.errors import HypnodError
from hypnod.formats.limits import check_duration
from hypnod.formats.recordings.reader import Channel, Reader, Stretch, gap_notes, lost_s
from hypnod.formats.starts import NO_DATE
from hypnod.formats.text import decode

MAX_MB = 32
_ROW = re.compile(
    r'"?(?:(\d{4}-\d\d-\d\d)[T ])?(?:(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)"?[;,\t] ?)?'
    r'"?(\d{1,6}(?:\.\d+)?)\W*'
)
_DAY_S = 86_400


def is_format(head: str) -> bool:
    """A bare list is known by its first 20 lines, which are all as long as a heartbeat."""
    bare = re.match(r"(?:(?:[3-9]\d\d|[12]\d{3})\s*\n){20}", head)
    return bool(bare or re.search(r"(?im)^.{0,20}timestamp\W+rr-interval", head))


class PolarReader(Reader):
    format = "Polar RR text"

    def __init__(self, path: Path) -> None:
        if path.stat().st_size > MAX_MB * 1e6:
            raise HypnodError(f"over the limit of {MAX_MB} MB for beat intervals")
        rows = []
        for number, line in enumerate(decode(path.read_bytes()).splitlines(), 1):
            if found := _ROW.fullmatch(line.strip()[:99]):
                rows.append(found.groups(""))
            elif rows and re.search(r"\d", line):
                raise HypnodError(f"line {number}: {line[:40]!r} is no beat interval")
        if not rows:
            raise HypnodError("holds no signals: it lists no beat intervals")
        ends_s = np.cumsum([float(row[-1]) for row in rows]) / 1000
        self.start: datetime | None = None
        shifts_s = np.zeros(len(rows))
        if all(row[1] for row in rows):
            clock_s = [
                int(h) * 3600 + int(m) * 60 + float(s.replace(",", ".")) for _, h, m, s, _ in rows
            ]
            shifts_s = lost_s(ends_s, np.unwrap(clock_s, period=_DAY_S))
            midnight = datetime.fromisoformat(rows[0][0] or str(NO_DATE))
            self.start = midnight + timedelta(seconds=max(clock_s[0] - ends_s[0], 0))
        self._beats_s = np.r_[0, ends_s + shifts_s]
        self.duration_s = float(self._beats_s[-1])
        check_duration(self.duration_s)
        self.files = [path]
        self.notes = gap_notes(float(shifts_s[-1]))
        self.channels: Sequence[Channel] = [Channel("beats", "s", None)]

    def stretches(self, numbers: Sequence[int], start_s: float) -> Iterator[Stretch]:
        yield Stretch(0.0, self.duration_s, {0: self._beats_s})

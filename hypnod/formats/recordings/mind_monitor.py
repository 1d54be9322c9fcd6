"""Mind Monitor's CSV of a Muse headband: a row a sample, stamped as the packets arrive."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import numpy as np

from hypnod.errors import HypnodError
from hypnod.formats.limits import MAX_RATE_HZ, check_claim, check_duration
from hypnod.formats.recordings.reader import Channel, Reader, Stretch, gap_notes, lost_s
from hypnod.formats.text import decode

_RATES_HZ = (220, 256, 500)
_READ_BYTES = 2**22
_MAX_LINE = 10_000


def is_format(head: str) -> bool:
    return re.match(r"TimeStamp([,;\t])(?:.*\1)?RAW_", head) is not None


class MindMonitorReader(Reader):
    format = "Mind Monitor CSV"

    def __init__(self, path: Path) -> None:
        self.files = [path]
        with path.open("rb") as file:
            header = decode(file.readline(_MAX_LINE)).strip()
            self._parts = [(file.tell(), 0)]  # The byte and the row at which each read begins.
        self._separator = header.partition("TimeStamp")[2][:1]
        headings = header.split(self._separator)
        self._columns = [at for at, heading in enumerate(headings) if heading.startswith("RAW_")]
        parts = []
        for rows, end in self._read(self._parts[0][0]):
            parts.append(np.array([row[0] for row in rows], "datetime64[ms]"))
            self._parts.append((end, self._parts[-1][1] + len(rows)))
        if self._parts[-1][1] < 2 or np.isnat(stamps := np.concatenate(parts)).any():
            raise HypnodError("holds no signals, or rows without a time stamp")
        self.start: datetime | None = stamps[0].item()
        stamps_s = (stamps - stamps[0]).astype(float) / 1000
        measured_hz = float(len(stamps_s) / max(np.diff(stamps_s).clip(0, 2).sum(), 1e-3))
        self._rate_hz = next(
            (hz for hz in _RATES_HZ if abs(measured_hz / hz - 1) < 0.07), measured_hz
        )
        check_claim("Hz", self._rate_hz, MAX_RATE_HZ)
        self._lost_s = lost_s(np.arange(len(stamps_s)) / self._rate_hz, stamps_s).astype(np.float32)
        self.duration_s = len(stamps_s) / self._rate_hz + float(self._lost_s[-1])
        check_duration(self.duration_s)
        self.notes = gap_notes(float(self._lost_s[-1]))
        if measured_hz < _RATES_HZ[0] / 4:
            raise HypnodError(
                f"has {measured_hz:.2g} rows a second, too few for an EEG; set Mind Monitor's"
                " Recording Interval to Constant"
            )
        self.channels: Sequence[Channel] = [
            Channel(headings[at].removeprefix("RAW_"), "uV", self._rate_hz) for at in self._columns
        ]

    def stretches(self, numbers: Sequence[int], start_s: float) -> Iterator[Stretch]:
        early = [part for part in self._parts[:-1] if self._time_s(part[1]) <= start_s]
        offset, first = early[-1] if early else self._parts[0]
        for rows, _ in self._read(offset):
            # A file that is still being written has grown since it was opened.
            shifts_s = self._lost_s[first : first + len(rows)]
            samples = np.array([[row[self._columns[n]] for row in rows] for n in numbers], float)
            edges = np.flatnonzero(np.diff(shifts_s, prepend=-1, append=-1)).tolist()
            for a, b in pairwise(edges if numbers else ()):
                begin_s = self._time_s(first + a)
                end_s = begin_s + (b - a) / self._rate_hz
                yield Stretch(begin_s, end_s, dict(zip(numbers, samples[:, a:b], strict=True)))
            first += len(rows)

    def _time_s(self, row: int) -> float:
        return row / self._rate_hz + float(self._lost_s[min(row, len(self._lost_s) - 1)])

    def _read(self, offset: int) -> Iterator[tuple[list[list[str]], int]]:
        """The rows with samples, a few megabytes at a time, and the byte after them."""
        last = self._columns[-1]
        with self.files[0].open("rb") as file:
            file.seek(offset)
            while content := file.read(_READ_BYTES) + file.readline(_MAX_LINE):
                text = decode(content)
                if self._separator != ",":  # A spreadsheet that saves so may write decimal commas.
                    text = text.replace(",", ".")
                rows = (line.split(self._separator, last + 1) for line in text.splitlines())
                # Blinks and other events have rows of their own.
                yield [row for row in rows if len(row) > last and row[last]], file.tell()

"""The header and the annotations of EDF, EDF+ and BDF, for recordings, scorings and the recorder.

edfio is not used to read: it refuses headers that other programs open, closes the gaps of EDF+D,
loads a BDF whole, and gives up at one annotation that is not UTF-8.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import BinaryIO, Final

from hypnod.errors import HypnodError
from hypnod.formats.limits import MAX_CHANNELS, check_claim
from hypnod.formats.starts import NO_DATE
from hypnod.formats.text import decode

MAX_RECORD_MB: Final = 256
GAPS_AT_ZERO: Final = "gap=0"
GAP_IN_ALL: Final = "BAD_ACQ_SKIP"
GAP_IN_ONE: Final = "BAD_gap"
"""The annotations of a gap in every signal and in one. MNE rejects whatever begins with BAD."""
COUNT_AT: Final = 236
"""The byte at which the header gives the number of data records."""
_FIELDS: Final = (8, 80, 80, 8, 8, 8, 44, 8, 8, 4)
_SIGNAL_FIELDS: Final = (16, 80, 8, 8, 8, 8, 8, 80, 8, 32)
_MONTHS: Final = "JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC"
_LIST: Final = re.compile(rb"([+-]\d{1,15}(?:\.\d*)?)(?:\x15(\d{1,15}(?:\.\d*)?))?\x14([^\0]*)")


class NoSignalsError(HypnodError):
    """The file is no recording at all, as opposed to a faulty one."""


@dataclass(frozen=True, slots=True)
class Signal:
    label: str
    transducer: str
    unit: str
    physical: tuple[float, float]
    """The values at the two ends of the digital range. NaN where the header has no number."""
    digital: tuple[float, float]
    samples: int
    """The number of samples in a data record."""

    @property
    def is_annotations(self) -> bool:
        return self.label in ("EDF Annotations", "BDF Annotations")


@dataclass(frozen=True)
class Header:
    recording: str
    """The field that names the recording's date, technician and equipment."""
    start: datetime | None
    records: int
    """The number of data records that the header claims, or -1 while the file is being written."""
    record_s: float
    signals: tuple[Signal, ...]
    variant: str = "EDF+C"
    sample_bytes: int = 2
    version: str = "0"
    start_notes: tuple[str, ...] = ()
    """What was wrong with the start's date or time."""

    @property
    def size(self) -> int:
        return 256 * (len(self.signals) + 1)

    @cached_property
    def places(self) -> list[slice]:
        """Each signal's bytes in a data record."""
        sizes = (signal.samples * self.sample_bytes for signal in self.signals)
        return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]

    @property
    def record_bytes(self) -> int:
        return int(self.places[-1].stop)

    @property
    def has_signals(self) -> bool:
        return not all(signal.is_annotations for signal in self.signals)

    @cached_property
    def gap_value(self) -> int | None:
        """EDF has no value for a missing sample, so our recorder sets one aside."""
        words = self.recording.split()
        if "hypnod" not in words:
            return None
        # Version 0.1.0 used the lowest value, and did not state it in the header.
        return 0 if GAPS_AT_ZERO in words else -32768

    def records_in(self, path: Path) -> int:
        """The whole records that are really there."""
        return (path.stat().st_size - self.size) // self.record_bytes

    def __bytes__(self) -> bytes:
        start = self.start or datetime.combine(NO_DATE, time())
        fields = ["0", "X X X X", self.recording, f"{start:%d.%m.%y}", f"{start:%H.%M.%S}"]
        fields += [str(self.size), self.variant, str(self.records), f"{self.record_s:g}"]
        text = "".join(map(str.ljust, [*fields, str(len(self.signals))], _FIELDS))
        rows = []
        for s in self.signals:
            ranges = [f"{end:g}" for end in (*s.physical, *s.digital)]
            rows.append([s.label, s.transducer, s.unit, *ranges, "", str(s.samples), ""])
        for column, width in zip(zip(*rows, strict=True), _SIGNAL_FIELDS, strict=True):
            text += "".join(cell.ljust(width) for cell in column)
        return text.encode("ascii")


@dataclass(frozen=True, slots=True)
class Annotation:
    onset_s: float
    duration_s: float | None
    text: str
    """Empty in the time stamp of a data record."""

    def __bytes__(self) -> bytes:
        duration = "" if self.duration_s is None else f"\x15{_decimal(self.duration_s)}"
        return f"+{_decimal(self.onset_s)}{duration}\x14{self.text}\x14\0".encode()


def is_named(path: Path) -> bool:
    """Whether the file's name is that of an EDF or BDF."""
    return path.suffix.lower() in (".edf", ".bdf", ".rec")


def read_header(path: Path) -> Header:
    """A file counts as EDF if its version field is right, or if its header states its own size."""
    with path.open("rb") as file:
        version, _, recording, day, clock, size, variant, *numbers = _fields(file, _FIELDS, 1)[0]
        records, record_s, count = map(_number, numbers)
        is_marked = version == "0" or version.endswith("BIOSEMI")
        if not count.is_integer() or not (is_marked or _number(size) == 256 * (count + 1)):
            if not file.tell():
                raise HypnodError("is empty")
            raise NoSignalsError("not an EDF or BDF file")
        check_claim("channels", count, MAX_CHANNELS)
        rows = _fields(file, _SIGNAL_FIELDS, int(count))
        if file.tell() < 256 * (count + 1):
            raise HypnodError("cut short inside its header")
    sizes = [_number(row[8]) for row in rows]
    if not any(sizes) or not all(size >= 0 and size.is_integer() for size in sizes):
        raise HypnodError("the header gives no valid number of samples in a data record")
    wide = version.endswith("BIOSEMI") or (
        version != "0" and path.stat().st_size == 256 * (count + 1) + 3 * records * sum(sizes)
    )
    sample_bytes = 3 if wide else 2
    check_claim("MB in a data record", sum(sizes) * sample_bytes / 1e6, MAX_RECORD_MB)
    signals = tuple(
        Signal(row[0], row[1], row[2], _range(row[3:5]), _range(row[5:7]), int(size))
        for row, size in zip(rows, sizes, strict=True)
    )
    claimed = int(records) if records.is_integer() else -1
    start, notes = _start(recording, day, clock)
    return Header(
        recording, start, claimed, record_s, signals, variant, sample_bytes, version, notes
    )


def read_annotations(path: Path, header: Header, records: range) -> Iterator[Annotation]:
    placed = zip(header.signals, header.places, strict=True)
    places = [place for signal, place in placed if signal.is_annotations and signal.samples]
    with path.open("rb") as file:
        for record in records if places else ():
            for place in places:
                file.seek(header.size + record * header.record_bytes + place.start)
                yield from annotations_in(file.read(place.stop - place.start))


def annotations_in(content: bytes) -> Iterator[Annotation]:
    for found in _LIST.finditer(content):
        for text in found[3].removesuffix(b"\x14").split(b"\x14"):
            yield Annotation(float(found[1]), float(found[2]) if found[2] else None, _text(text))


def start_date(day: date) -> str:
    """The words with which EDF+ begins the header's recording field."""
    return f"Startdate {day:%d}-{_MONTHS[3 * day.month - 3 :][:3]}-{day:%Y}"


def _fields(file: BinaryIO, widths: tuple[int, ...], count: int) -> list[list[str]]:
    """A row for each of `count` signals, from a header that lists each field for all of them."""
    columns = [[file.read(width).replace(b"\0", b" ") for _ in range(count)] for width in widths]
    rows = zip(*columns, strict=True)
    return [[_text(cell) for cell in row] for row in rows]


@lru_cache(maxsize=4096)
def _text(field: bytes) -> str:
    """Most fields and annotations repeat, so each is decoded once."""
    return decode(field.strip())


def _number(field: str) -> float:
    """Programs in some locales write a decimal comma."""
    with suppress(ValueError):
        if math.isfinite(number := float(field.replace(",", "."))):
            return number
    return math.nan


def _range(fields: list[str]) -> tuple[float, float]:
    return _number(fields[0]), _number(fields[1])


def _decimal(number: float) -> str:
    return f"{number:.6f}".rstrip("0").rstrip(".")


def _start(recording: str, day: str, clock: str) -> tuple[datetime | None, tuple[str, ...]]:
    """The start as far as it is valid, and a note on each part that is not."""
    fields = [*map(int, re.findall(r"\d\d?", clock))]
    if len(fields) != 3 or fields[0] > 24:
        return None, (f"read without a start time, since {clock!r} is not hh.mm.ss",)
    known = _date(recording, day)
    since_midnight = timedelta(hours=fields[0], minutes=fields[1], seconds=fields[2])
    start = datetime.combine(known or NO_DATE, time()) + since_midnight
    if known in (None, NO_DATE):
        start = datetime.combine(NO_DATE, start.time())
    notes = [] if known else [f"read without a date, since {day!r} is not dd.mm.yy"]
    # A program that adds an offset to the start may not carry the seconds into the minutes.
    if fields != [start.hour, start.minute, start.second]:
        notes.append(f"its start time {clock!r} is out of range, and is taken as {start:%T}")
    return start, tuple(notes)


def _date(recording: str, field: str) -> date | None:
    """The date of EDF+, which has all four digits of the year, or else that of plain EDF."""
    with suppress(ValueError):
        if found := re.match(r"STARTDATE (\d\d?)-(\w{3})-([12]\d{3})", recording.upper()):
            return date(int(found[3]), _MONTHS.index(found[2]) // 3 + 1, int(found[1]))
    with suppress(ValueError):
        day, month, year = map(int, re.findall(r"\d\d?", field))
        return date(year + (1900 if year >= 85 else 2000), month, day)
    return None

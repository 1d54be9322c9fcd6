"""WFDB headers, signal files and annotation files, read by the wfdb package within our limits.

wfdb is imported only when a file is read, since it brings in pandas. It takes paths and not
content, and it refuses some files that users have: a header saved with a byte order mark or with a
length of zero, and an annotation file that is cut short. It is therefore given tidied copies in a
temporary folder. Signal files are linked there, not copied.
"""

import warnings
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hypnod.errors import HypnodError
from hypnod.formats.limits import MAX_CHANNELS, MAX_RATE_HZ, check_claim, check_duration
from hypnod.formats.starts import NO_DATE
from hypnod.formats.text import decode
from hypnod.sensors.signals import Floats

MAX_HEADER_MB: Final = 1
MAX_SEGMENTS: Final = 10_000
MAX_SKEW_S: Final = 60
NULL: Final = "~"
"""The name of a segment or a signal file that holds nothing."""

_MAX_LINE: Final = 300
_DEFAULT_GAIN: Final = 200
# For each storage format, the bits of a sample's value and the bytes that it takes in the file.
# The FLAC formats have no fixed size.
_FORMATS: Final = {
    "8": (32, 1),
    "16": (16, 2),
    "24": (24, 3),
    "32": (32, 4),
    "61": (16, 2),
    "80": (8, 1),
    "160": (16, 2),
    "212": (12, 3 / 2),
    "310": (10, 4 / 3),
    "311": (10, 4 / 3),
    "508": (8, None),
    "516": (16, None),
    "524": (24, None),
}
_BEAT_CODES: Final = (*range(1, 14), 25, 30, 31, 34, 35, 38, 41)
# An annotation file ends in a zero word. A long step in time may begin with one too.
_END: Final = b"\0\0"
_UNFINISHED_STEP: Final = b"\0\xec\0\0"
_LONGEST_ANNOTATION_BYTES: Final = 260


@dataclass(frozen=True, slots=True)
class SignalSpec:
    """A signal's line in a header, with WFDB's defaults filled in."""

    file: str
    format: str
    samples: int
    """The number of samples in a frame."""
    skew: int
    offset: int
    gain: float
    baseline: int
    unit: str
    bits: int
    """The converter's resolution, or 0 if it is not given."""
    zero: int
    initial: int
    label: str

    @property
    def rails(self) -> tuple[float, float] | None:
        """The lowest and highest physical values that the converter and the format allow."""
        if self.format not in _FORMATS:
            return None
        # The format's lowest value is not among them, since it marks a missing sample.
        highest = 2 ** (_FORMATS[self.format][0] - 1) - 1
        ends = [-highest, highest]
        if self.bits:
            half = 2 ** (self.bits - 1)
            ends = [max(-highest, self.zero - half), min(highest, self.zero + half - 1)]
        low, high = sorted((end - self.baseline) / self.gain for end in ends)
        return low, high


@dataclass(frozen=True, slots=True)
class RecordHeader:
    frame_hz: float
    frames: int | None
    start: datetime | None
    notes: list[str]
    signals: list[SignalSpec]
    segments: list[tuple[str, int]]
    """The name and the frames of each, in a record that has segments in place of signals."""


@dataclass(frozen=True, slots=True)
class Annotations:
    beats: NDArray[np.int64]
    """The sample of each heartbeat."""
    notes: list[tuple[int, str]]
    """The sample and the text of each annotation that has a text."""
    definitions: list[str]
    """The descriptions of the annotation types that the file defines."""
    rate_hz: float | None
    """The rate at which samples are counted, if the file states it."""
    whole: bool


def read_header(path: Path) -> RecordHeader:
    import wfdb

    if path.stat().st_size > MAX_HEADER_MB * 1e6:
        raise HypnodError(f"{path.name} is over the limit of {MAX_HEADER_MB} MB for a header")
    lines = decode(path.read_bytes()).strip("\x1a\r\n").splitlines()
    text = "\n".join(" ".join(line.split())[:_MAX_LINE] for line in lines)
    with (
        _temporary("record.hea", text.encode()) as copy,
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        try:
            header = wfdb.read_header(copy)
        except (ValueError, LookupError) as error:
            cause = f" ({error})" if isinstance(error, ValueError) else ""
            raise HypnodError(f"not a recording: {path.name} is no WFDB header{cause}") from error
    frame_hz, frames = float(header.fs), header.n_frames or None
    check_claim("channels", header.n_signals, MAX_CHANNELS)
    check_duration((frames or 0) / frame_hz)
    start, notes = _start(header, " ".join(str(warning.message) for warning in caught))
    if isinstance(header, wfdb.MultiSegmentHeader):
        segments = [(segment.name, segment.n_frames) for segment in header.segments]
        check_claim("segments", len(segments), MAX_SEGMENTS)
        check_duration(sum(length for _, length in segments) / frame_hz)
        return RecordHeader(frame_hz, frames, start, notes, [], segments)
    signals = [_signal(line, frame_hz) for line in header.signals]
    if signals and len(signals) != header.n_signals:
        raise HypnodError(f"the header claims {header.n_signals} signals and lists {len(signals)}")
    return RecordHeader(frame_hz, frames, start, notes, signals, [])


def frame_rate_hz(recording: Path) -> float | None:
    return read_header(recording).frame_hz if recording.suffix == ".hea" else None


def _signal(line: Any, frame_hz: float) -> SignalSpec:
    zero = line.adc_zero or 0
    signal = SignalSpec(
        file=line.file_name,
        format=line.format,
        samples=line.samples_per_frame or 1,
        skew=line.skew or 0,
        offset=line.byte_offset or 0,
        gain=line.adc_gain or _DEFAULT_GAIN,
        baseline=line.baseline,
        unit=line.units,
        bits=line.adc_res or 0,
        zero=zero,
        initial=zero if line.init_value is None else line.init_value,
        label=line.name or "",
    )
    check_claim("Hz", frame_hz * signal.samples, MAX_RATE_HZ)
    check_claim("s of skew", signal.skew / frame_hz, MAX_SKEW_S)
    check_claim("bits in a sample", signal.bits, 64)
    return signal


def _start(header: Any, warned: str) -> tuple[datetime | None, list[str]]:
    """The start as far as it is valid, and a note on any part that wfdb warned of and ignored."""
    clock, day = header.base_time, header.base_date
    # wfdb reads a year of two digits in place of the time as that many seconds after midnight.
    is_year = clock and not day and time() < clock < time(minute=1)
    if is_year or "base time" in warned:
        return None, ["read without a start time, since the header's is not HH:MM:SS"]
    start = clock and datetime.combine(day or NO_DATE, clock)
    # "0/0/0" is how WFDB's own programs write an unknown date.
    if "base date" in warned and " 0/0/0" not in warned:
        return start, ["read without a date, since the header's is not DD/MM/YYYY"]
    return start, []


@dataclass(frozen=True, slots=True)
class SignalFile:
    """One file of samples, and the signals that are interleaved in it."""

    path: Path
    signals: Sequence[SignalSpec]

    def count_frames(self, most: int) -> int:
        """How many frames are really there, up to `most`."""
        first = self.signals[0]
        if first.format not in _FORMATS:
            raise HypnodError(f"signal format {first.format} is not one that WFDB defines")
        if sample_bytes := _FORMATS[first.format][1]:
            samples = int(max(0, self.path.stat().st_size - first.offset) / sample_bytes)
            return min(most, samples // sum(signal.samples for signal in self.signals))

        def unreadable(frame: int) -> bool:
            try:
                self.read([0], frame, frame + 1)
            except (RuntimeError, ValueError):
                return True
            return False

        return bisect_left(range(most), True, key=unreadable) if unreadable(most - 1) else most

    def read(self, positions: Sequence[int], first: int, end: int) -> Sequence[Floats]:
        """Physical values of the signals at those positions, with NaN for a missing sample."""
        import wfdb

        lines = [f"record {len(self.signals)} 1 {end}"] + [
            f"record.dat {s.format}x{s.samples}:{s.skew}+{s.offset}"
            f" {s.gain}({s.baseline}) 0 0 {s.initial}"
            for s in self.signals
        ]
        with _temporary("record.hea", "\n".join(lines).encode()) as header:
            header.with_suffix(".dat").symlink_to(self.path.absolute())
            record = wfdb.read_record(header, layout="expanded", start=first, channels=positions)
        values: Sequence[Floats] = record.signals.values
        return values


def read_annotations(content: bytes) -> Annotations:
    """The annotations of a file, as far as it goes."""
    import wfdb

    # wfdb skips zero words, so these complete an annotation that was cut, and add none.
    padding = bytes(_LONGEST_ANNOTATION_BYTES + len(content) % 2)
    with _temporary("record.ann", content + padding) as copy:
        try:
            found = wfdb.read_annotations(copy, label_fields="label_store")
            notes = list(zip(found.sample_indices.tolist(), found.notes, strict=True))
        except (ValueError, LookupError) as error:
            raise HypnodError(f"not a WFDB annotation file ({error})") from error
    return Annotations(
        beats=found.sample_indices[np.isin(found.label_codes, _BEAT_CODES)],
        notes=[(sample, note.strip("\0 ")) for sample, note in notes if note],
        definitions=[] if found.custom_labels is None else [*found.custom_labels["description"]],
        rate_hz=found.fs,
        whole=content.endswith(_END) and not content.endswith(_UNFINISHED_STEP),
    )


@contextmanager
def _temporary(name: str, content: bytes) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(content)
        yield path

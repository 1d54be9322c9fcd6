"""WFDB records: single and multi-segment, and headers that come with beats in place of signals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hypnod.errors import HypnodError
from hypnod.formats.limits import MAX_DAYS, check_duration
from hypnod.formats.recordings.reader import READ_SAMPLES, Channel, Reader, Stretch, cut_short
from hypnod.formats.wfdb import (
    NULL,
    RecordHeader,
    SignalFile,
    SignalSpec,
    read_annotations,
    read_header,
)
from hypnod.sensors.signals import Floats
from hypnod.sensors.units import microvolts_in

MAX_BEATS_MB = 16
BEAT_SUFFIXES = (".ecg", ".qrs", ".atr")


@dataclass(frozen=True, slots=True)
class _PlacedFile:
    """A signal file's place in the record."""

    file: SignalFile
    numbers: list[int | None]
    """Each signal's channel in the record."""
    first_frame: int
    frames: int

    def read(self, numbers: Sequence[int], first: int, end: int) -> dict[int, Floats]:
        wanted = [number for number in numbers if number in self.numbers]
        positions = [self.numbers.index(number) for number in wanted]
        values = self.file.read(positions, first, min(end, self.frames))
        return dict(zip(wanted, values, strict=True))


class WfdbReader(Reader):
    format = "WFDB"

    def __init__(self, path: Path) -> None:
        header = read_header(path)
        self.files = [path]
        self.notes = header.notes
        self.start = header.start
        self._frame_hz = header.frame_hz
        self._layout: list[SignalSpec] = []
        self._segments: list[list[_PlacedFile]] = []
        self._absent: list[str] = []
        self._beats_s: Floats | None = None
        self._gaps_end = 0
        if header.segments:
            self._add_segments(path, header)
        else:
            self._add_segment(path, header.signals, 0, header.frames)
        self.channels: Sequence[Channel] = [
            # Segments differ in gain, so they have no rails in common.
            Channel(
                s.label, s.unit, self._frame_hz * s.samples, s.rails if header.signals else None
            )
            for s in self._layout
        ]
        ends = [file.first_frame + file.frames for files in self._segments for file in files]
        self.duration_s = max([self._gaps_end, *ends]) / self._frame_hz
        if not ends and not self._absent:
            raise HypnodError("holds no signals")
        if not ends:
            self._take_beats(path, (header.frames or 0) / self._frame_hz)
        elif self._absent:
            self.notes.append(f"read without {self._missing()}")
        check_duration(self.duration_s)

    def stretches(self, numbers: Sequence[int], start_s: float) -> Iterator[Stretch]:
        if self._beats_s is not None:
            yield Stretch(0.0, self.duration_s, {0: self._beats_s})
            return
        for segment in self._segments:
            if files := [file for file in segment if set(file.numbers) & set(numbers)]:
                yield from self._read_segment(files, numbers, start_s)

    def _read_segment(
        self, files: list[_PlacedFile], numbers: Sequence[int], start_s: float
    ) -> Iterator[Stretch]:
        frame_samples = sum(signal.samples for placed in files for signal in placed.file.signals)
        step = max(1, READ_SAMPLES // frame_samples)
        origin, frames = files[0].first_frame, max(file.frames for file in files)
        for at in range(max(0, int(start_s * self._frame_hz) - origin), frames, step):
            end = min(at + step, frames)
            samples: dict[int, Floats] = {}
            for file in (file for file in files if at < file.frames):
                samples |= file.read(numbers, at, end)
            yield Stretch((origin + at) / self._frame_hz, (origin + end) / self._frame_hz, samples)

    def _add_segments(self, path: Path, header: RecordHeader) -> None:
        at = 0
        for name, frames in header.segments:
            part_path = path.with_name(f"{name}.hea")
            if name == NULL:
                self._gaps_end = at + frames
            elif part_path.is_file():
                self.files.append(part_path)
                part = read_header(part_path)
                if part.segments or part.frame_hz != header.frame_hz:
                    raise HypnodError(f"segment {name} has segments itself, or another rate")
                self._add_segment(part_path, part.signals, at, frames)
            else:
                self._absent.append(part_path.name)
            at += frames

    def _add_segment(
        self, header: Path, signals: list[SignalSpec], at: int, claim: int | None
    ) -> None:
        self._layout = self._layout or signals
        placed = list(self._placed(signals))
        files = []
        for name in dict.fromkeys(signal.file for signal in signals):
            path = header.with_name(name)
            if name == NULL or claim == 0:
                continue
            if not path.is_file():
                self._absent.append(name)
                continue
            file = SignalFile(path, [signal for signal, _ in placed if signal.file == name])
            numbers = [number for signal, number in placed if signal.file == name]
            frames = file.count_frames(most=claim or int(MAX_DAYS * 86400 * self._frame_hz) + 1)
            if claim and frames < claim:
                found_s, claimed_s = frames / self._frame_hz, claim / self._frame_hz
                self.notes.append(f"{name} is {cut_short(found_s, claimed_s)}")
            self.files.append(path)
            files.append(_PlacedFile(file, numbers, at, frames))
        self._segments.append(files)

    def _placed(self, signals: list[SignalSpec]) -> Iterator[tuple[SignalSpec, int | None]]:
        """Each of a segment's signals in the unit of its channel, with that channel's number."""
        free = dict(enumerate(self._layout))
        for signal in signals:
            number = next((n for n, known in free.items() if known.label == signal.label), None)
            known = signal if number is None else free.pop(number)
            if known.samples != signal.samples:
                raise HypnodError(f"{signal.label} changes its rate between segments")
            own, common = microvolts_in(signal.unit), microvolts_in(known.unit)
            scale = own / common if own and common else 1
            yield replace(signal, gain=signal.gain / scale), number

    def _take_beats(self, header: Path, claimed_s: float) -> None:
        path = next((p for p in map(header.with_suffix, BEAT_SUFFIXES) if p.is_file()), None)
        if path is None:
            raise HypnodError(f"cannot be read without {self._missing()}")
        if path.stat().st_size > MAX_BEATS_MB * 1e6:
            raise HypnodError(f"{path.name} is over the limit of {MAX_BEATS_MB} MB")
        annotations = read_annotations(path.read_bytes())
        self._beats_s = np.unique(annotations.beats) / (annotations.rate_hz or self._frame_hz)
        self.duration_s = claimed_s or float(self._beats_s.max(initial=0))
        self.channels = [Channel("beats", "s", None)]
        self.files.append(path)
        self.notes.append(f"only the beats in {path.name} are read, for want of {self._missing()}")
        if not annotations.whole:
            self.notes.append(f"{path.name} is cut short, and read as far as it goes")

    def _missing(self) -> str:
        more = f" and {len(self._absent) - 1} more" if len(self._absent) > 1 else ""
        return f"the missing file {self._absent[0]}{more}"

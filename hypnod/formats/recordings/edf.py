"""EDF, EDF+ and BDF signals, a few data records at a time."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hypnod.errors import HypnodError
from hypnod.formats import edf
from hypnod.formats.limits import MAX_RATE_HZ, check_claim, check_duration
from hypnod.formats.recordings.reader import (
    READ_SAMPLES,
    Channel,
    Reader,
    Stretch,
    cut_short,
    gap_notes,
    unpack_24,
)
from hypnod.formats.recordings.sampling import lost_before_s
from hypnod.sensors.signals import Floats

_ONSET = re.compile(rb"([+-]\d+\.?\d*)[\x14\x15]")
_ONSET_BYTES = 40
_ROUNDING_S = 1e-3
_MOST_EARLY_S = 2


class EdfReader(Reader):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._header = header = edf.read_header(path)
        if not header.has_signals:
            raise edf.NoSignalsError("holds no signals, only annotations")
        if not header.record_s > 0:
            raise HypnodError(
                f"the header gives its data records a length of {header.record_s:g} s"
            )
        self.format = "BDF" if header.sample_bytes == 3 else "EDF"
        if "+" in header.variant:
            self.format += "+"
        self.files = [path]
        self.notes: list[str] = []
        if header.version != "0" and not header.version.endswith("BIOSEMI"):
            self.notes.append(f"its version field holds {header.version!a}, and is ignored")
        self._record_s, self._record_bytes = header.record_s, header.record_bytes
        placed = list(zip(header.signals, header.places, strict=True))
        self._signals = [pair for pair in placed if not pair[0].is_annotations]
        self._stamps = next((at for signal, at in placed if signal.is_annotations), None)
        self.channels: Sequence[Channel] = [_channel(s, self._record_s) for s, _ in self._signals]

        self._records = header.records_in(path)
        self._first_s = next(iter(self._read_stamps(range(min(self._records, 1)))), None) or 0.0
        self._starts_s = self._place_records()
        """Each record's time, or None if they follow one another without a gap."""
        self.duration_s = self._start_of(self._records - 1) + self._record_s
        check_duration(self.duration_s)
        self.notes += gap_notes(self.duration_s - self._records * self._record_s)
        self._compare_with(claimed=header.records)
        self.start = header.start and header.start + timedelta(seconds=self._first_s)
        self.notes += header.start_notes

    def annotations(self) -> Iterator[tuple[float, str]]:
        for note in edf.read_annotations(self._path, self._header, range(self._records)):
            if note.text:
                yield note.onset_s - self._first_s, note.text

    def stretches(self, numbers: Sequence[int], start_s: float) -> Iterator[Stretch]:
        first = max(0, bisect_right(range(self._records), start_s, key=self._start_of) - 1)
        step = READ_SAMPLES * self._header.sample_bytes // self._record_bytes
        for at in range(first, self._records, step or 1):
            if step:
                yield from self._read_records(numbers, at, min(at + step, self._records))
            else:
                yield from self._read_long_record(numbers, at, start_s)

    def _read_records(self, numbers: Sequence[int], first: int, end: int) -> Iterator[Stretch]:
        """Those records, split where time jumps."""
        records = self._read(first, 0, (end - first) * self._record_bytes).reshape(end - first, -1)
        steps_s = np.diff([] if self._starts_s is None else self._starts_s[first:end])
        jumps = np.flatnonzero(np.abs(steps_s - self._record_s) > _ROUNDING_S) + 1
        for at, run in zip([0, *jumps], np.split(records, jumps), strict=True):
            begin_s = self._start_of(first + at)
            samples = {n: self._decode(run[:, self._signals[n][1]].ravel(), n) for n in numbers}
            yield Stretch(begin_s, begin_s + len(run) * self._record_s, samples)

    def _read_long_record(
        self, numbers: Sequence[int], record: int, start_s: float
    ) -> Iterator[Stretch]:
        """A record that is too large to read at once, some seconds at a time."""
        size, origin_s = self._header.sample_bytes, self._start_of(record)
        step_s = math.ceil(READ_SAMPLES * size / self._record_bytes * self._record_s)
        for from_s in range(max(int(start_s - origin_s), 0), math.ceil(self._record_s), step_s):
            to_s = min(from_s + step_s, self._record_s)
            samples = {}
            for number in numbers:
                signal, place = self._signals[number]
                first, end = (round(s / self._record_s * signal.samples) for s in (from_s, to_s))
                raw = self._read(record, place.start + first * size, (end - first) * size)
                samples[number] = self._decode(raw, number)
            yield Stretch(origin_s + from_s, origin_s + to_s, samples)

    def _read(self, record: int, offset: int, count: int) -> NDArray[np.uint8]:
        offset += self._header.size + record * self._record_bytes
        return np.fromfile(self._path, np.uint8, count, offset=offset)

    def _decode(self, raw: NDArray[np.uint8], number: int) -> Floats:
        signal, _ = self._signals[number]
        digital = raw.view("<i2") if self._header.sample_bytes == 2 else unpack_24(raw)
        if self.channels[number].rails is None:
            return digital.astype(np.float64)
        (low, high), (digital_low, digital_high) = signal.physical, signal.digital
        gain = (high - low) / (digital_high - digital_low)
        physical: Floats = np.add(digital, high / gain - digital_high)
        physical *= gain
        if self._header.gap_value is not None:
            physical[digital == self._header.gap_value] = np.nan
        return physical

    def _start_of(self, record: int) -> float:
        return float(record * self._record_s if self._starts_s is None else self._starts_s[record])

    def _read_stamps(self, records: range) -> list[float | None]:
        """The time stamp with which each record's annotations begin."""
        if self._stamps is None:
            return [None] * len(records)
        stamps = []
        with self._path.open("rb", buffering=0) as file:
            for record in records:
                file.seek(self._header.size + record * self._record_bytes + self._stamps.start)
                found = _ONSET.match(file.read(_ONSET_BYTES))
                stamps.append(float(found[1]) if found else None)
        return stamps

    def _place_records(self) -> Floats | None:
        if not self._records:
            return None
        (last_s,) = self._read_stamps(range(self._records - 1, self._records))
        # Some systems leave gaps in a file that is marked as continuous.
        ends_late = last_s is not None and last_s - self._first_s >= self._records * self._record_s
        if not (ends_late or self._header.variant[3:5] == "+D"):
            return None
        check_duration(self._records * self._record_s)
        stamps = self._read_stamps(range(self._records))
        # A crash can leave records that were allocated and never filled.
        while len(stamps) > 1 and stamps[-1] is None:
            stamps.pop()
        if None in stamps:
            raise HypnodError(f"data record {stamps.index(None) + 1} has no time stamp")
        self._records = len(stamps)
        stamps_s: Floats = np.array(stamps) - self._first_s
        steps_s = np.diff(stamps_s)
        if np.all(steps_s > self._record_s - _ROUNDING_S):
            return stamps_s
        counted_s = np.arange(self._records, dtype=np.float64) * self._record_s
        if steps_s.min() < -_MOST_EARLY_S or stamps_s[-1] < 0.9 * counted_s[-1] - _MOST_EARLY_S:
            at_s = counted_s[steps_s.argmin() + 1]
            raise HypnodError(f"its data records are out of order, or overlap, after {at_s:g} s")
        # Records cannot overlap, so these stamps are the times at which a computer received them.
        self.notes.append("its records are stamped as they arrived, so they are placed by counting")
        return counted_s + lost_before_s(counted_s, stamps_s)

    def _compare_with(self, claimed: int) -> None:
        found_s, claimed_s = self._records * self._record_s, max(claimed, 0) * self._record_s
        check_duration(claimed_s)
        if claimed > self._records:
            self.notes.append(cut_short(found_s, claimed_s))
        elif claimed < self._records:
            self.notes.append(
                f"still being written, or never closed: read as far as it goes, {found_s:g} s"
            )


def _channel(signal: edf.Signal, record_s: float) -> Channel:
    rate_hz = signal.samples / record_s
    check_claim("Hz", rate_hz, MAX_RATE_HZ)
    low, high = sorted(signal.physical)
    if not 0 < (high - low) * abs(signal.digital[1] - signal.digital[0]) < math.inf:
        return Channel(signal.label, "uncalibrated", rate_hz)
    return Channel(signal.label, signal.unit, rate_hz, (low, high))

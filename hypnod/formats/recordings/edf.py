"""EDF, EDF+ and BDF signals, a few data records at a time."""

import math
import re
from bisect import bisect_left, bisect_right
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
from hypnod.sensors.signals import Floats

_ONSET = re.compile(rb"([+-]\d+\.?\d*)[\x14\x15]")
_ONSET_BYTES = 40
_ROUNDING_S = 1e-3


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
        self._first_s = self._onset(0) or 0.0
        self._gapped = header.variant[3:5] == "+D" or self._ends_late()
        self.duration_s = self._measure()
        self._compare_with(claimed=header.records)
        self.start = header.start and header.start + timedelta(seconds=self._first_s)

    def annotations(self) -> Iterator[tuple[float, str]]:
        for note in edf.read_annotations(self._path, self._header, range(self._records)):
            if note.text:
                yield note.onset_s - self._first_s, note.text

    def stretches(self, numbers: Sequence[int], start_s: float) -> Iterator[Stretch]:
        first = max(0, bisect_right(range(self._records), start_s, key=self._start_of) - 1)
        step = max(1, READ_SAMPLES * self._header.sample_bytes // self._record_bytes)
        reached_s = 0.0
        for at in range(first, self._records, step):
            count = min(step, self._records - at)
            offset = self._header.size + at * self._record_bytes
            raw = np.fromfile(self._path, np.uint8, count * self._record_bytes, offset=offset)
            records = raw.reshape(count, self._record_bytes)
            for begin_s, run in self._runs(at, records):
                end_s = begin_s + len(run) * self._record_s
                if begin_s < reached_s - self._record_s / 2 or begin_s > self.duration_s:
                    raise HypnodError(f"its data records are out of order after {reached_s:g} s")
                reached_s = end_s
                yield Stretch(begin_s, end_s, {n: self._decode(run, n) for n in numbers})

    def _runs(self, at: int, records: NDArray[np.uint8]) -> list[tuple[float, NDArray[np.uint8]]]:
        """The records, split where time jumps, each part with its start."""
        if not self._gapped:
            return [(at * self._record_s, records)]
        onsets = [_parse_onset(row.tobytes()) for row in records[:, self._stamps]]
        if None in onsets:
            raise HypnodError(f"data record {at + onsets.index(None) + 1} has no time stamp")
        starts_s = np.array(onsets) - self._first_s
        jumps = np.flatnonzero(np.abs(np.diff(starts_s) - self._record_s) > _ROUNDING_S) + 1
        return list(zip(starts_s[[0, *jumps]].tolist(), np.split(records, jumps), strict=True))

    def _decode(self, records: NDArray[np.uint8], number: int) -> Floats:
        signal, place = self._signals[number]
        raw = records[:, place].ravel()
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

    def _onset(self, record: int) -> float | None:
        if self._stamps is None or not 0 <= record < self._records:
            return None
        with self._path.open("rb") as file:
            file.seek(self._header.size + record * self._record_bytes + self._stamps.start)
            return _parse_onset(file.read(_ONSET_BYTES))

    def _start_of(self, record: int) -> float:
        if not self._gapped:
            return record * self._record_s
        onset = self._onset(record)
        if onset is None:
            raise HypnodError(f"data record {record + 1} has no time stamp")
        return onset - self._first_s

    def _ends_late(self) -> bool:
        """Whether the stamps show gaps, which some systems leave in a file marked continuous."""
        last_s = self._onset(self._records - 1)
        return last_s is not None and last_s - self._first_s >= self._records * self._record_s

    def _measure(self) -> float:
        if self._gapped and self._records:
            self._start_of(0)  # Raises if even the first record has no time stamp.
            # A crash can leave records that were allocated and never filled.
            self._records = bisect_left(
                range(self._records), True, key=lambda record: self._onset(record) is None
            )
        duration_s = self._start_of(self._records - 1) + self._record_s if self._records else 0.0
        gaps_s = duration_s - self._records * self._record_s
        if gaps_s < -self._record_s / 2:
            raise HypnodError("its data records are out of order, or overlap")
        check_duration(duration_s)
        self.notes += gap_notes(gaps_s)
        return duration_s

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


def _parse_onset(annotations: bytes) -> float | None:
    match = _ONSET.match(annotations)
    return float(match[1]) if match else None

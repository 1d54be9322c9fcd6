"""How the recorder's epochs lie in an EDF+ file: each in the same number of data records."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Final, Self

import numpy as np
from numpy.typing import NDArray

from hypnod.formats import edf
from hypnod.formats.edf import GAP_IN_ALL, GAP_IN_ONE
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S

TOP: Final = 32767
MAX_RECORD_BYTES: Final = 61_440
"""As the EDF specification advises. Some viewers open nothing larger."""
# These numbers of records per epoch give record lengths that the header can state exactly.
_RECORDS: Final = (1, 2, 3, 5, 6, 10, 15, 30, 60, 75, 120, 150, 300, 600, 1200, 3000)
_GAPS: Final = 3
"""The most annotations for one signal's gaps in an epoch. Further gaps are merged into them."""
_STAMP_BYTES: Final = 16
_NOTE_BYTES: Final = 72
_WAVEFORM_HZ: Final = 10


class RecordLayout:
    def __init__(self, header: edf.Header, first_s: float) -> None:
        self.header = header
        self.first_s = first_s
        """The header's start is in whole seconds. EDF+ adds the rest to every annotation's time."""
        self.records = round(EPOCH_S / header.record_s)
        """The number of data records in an epoch."""
        self.signals = [replace(s, samples=s.samples * self.records) for s in header.signals[:-1]]
        """The signals other than the annotations. Their `samples` are those of a whole epoch."""

    @classmethod
    def of_file(cls, path: Path, first_s: float) -> Self:
        """`first_s` is for a file that has no record yet. Any other keeps its own."""
        header = edf.read_header(path)
        stamps = edf.read_annotations(path, header, range(min(header.records_in(path), 1)))
        return cls(header, next((stamp.onset_s for stamp in stamps), first_s))

    @classmethod
    def fitting(
        cls, signals: Sequence[edf.Signal], recording: str, start: datetime, first_s: float
    ) -> Self:
        """The longest records within the limit, at which as few signals as possible change rate."""

        def header(records: int) -> edf.Header:
            notes = math.ceil((_GAPS + 1) * len(signals) / records)
            room = (_STAMP_BYTES + notes * _NOTE_BYTES) // 2
            split = [replace(s, samples=math.ceil(s.samples / records)) for s in signals]
            split.append(edf.Signal("EDF Annotations", "", "", (-1, 1), (-TOP - 1, TOP), room))
            return edf.Header(recording, start, 0, EPOCH_S / records, tuple(split))

        fits = [n for n in _RECORDS if header(n).record_bytes <= MAX_RECORD_BYTES] or _RECORDS[-1:]
        return cls(
            header(min(fits, key=lambda n: sum(s.samples % n > 0 for s in signals))), first_s
        )

    def place(self, number: int) -> int:
        """The byte at which an epoch begins."""
        return self.header.size + number * self.records * self.header.record_bytes

    def epochs_in(self, path: Path) -> int:
        """The number of whole epochs in the file.

        A crash or a full disk may have left part of another.
        """
        return self.header.records_in(path) // self.records

    def pack(self, number: int, steps: Mapping[str, Floats], texts: Sequence[str]) -> bytes:
        """`steps` are by label, in digital units and with NaN in gaps. `texts` span the epoch."""
        columns, gaps = [], {}
        for signal in self.signals:
            samples = _stretched(steps.get(signal.label, np.full(1, np.nan)), signal.samples)
            missing = np.isnan(samples)
            digital = np.copysign(np.rint(np.abs(samples)).clip(1, TOP), samples)
            columns.append(np.where(missing, 0, digital).astype("<i2").reshape(self.records, -1))
            gaps[f"{GAP_IN_ONE}@@{signal.label}"] = tuple(_spans_s(missing))
        if len(set(gaps.values())) == 1:
            gaps = {GAP_IN_ALL: next(iter(gaps.values()))}
        start_s = self.first_s + number * EPOCH_S
        notes = [edf.Annotation(start_s, EPOCH_S, text) for text in texts]
        for text, spans_s in gaps.items():
            notes += [edf.Annotation(start_s + a, b - a, text) for a, b in spans_s]
        records = []
        for at, row in enumerate(np.hstack(columns)):
            stamp = edf.Annotation(start_s + at * self.header.record_s, None, "")
            record = b"".join([row.tobytes(), *map(bytes, [stamp, *notes[at :: self.records]])])
            records.append(record.ljust(self.header.record_bytes, b"\0"))
        return b"".join(records)

    def unpack(self, path: Path, number: int) -> tuple[dict[str, Floats], list[str]]:
        """What `pack` was given for an epoch."""
        size = self.records * self.header.record_bytes
        raw = np.fromfile(path, np.uint8, size, offset=self.place(number))
        records = raw.reshape(self.records, -1)
        steps = {}
        for signal, place in zip(self.signals, self.header.places, strict=False):
            digital = records[:, place].ravel().view("<i2")
            steps[signal.label] = np.where(digital == self.header.gap_value, np.nan, digital)
        notes = edf.annotations_in(records[:, self.header.places[-1]].tobytes())
        gaps = (GAP_IN_ALL, f"{GAP_IN_ONE}@@")
        return steps, [note.text for note in notes if note.text and not note.text.startswith(gaps)]


def _stretched(samples: Floats, count: int) -> Floats:
    """A waveform is interpolated. Anything slower may hold codes, so keeps its values."""
    if len(samples) == count:
        return samples
    at = np.arange(count) * len(samples) / count
    if len(samples) < _WAVEFORM_HZ * EPOCH_S:
        return np.asarray(samples[at.astype(int)])
    return np.asarray(np.interp(at, np.arange(len(samples)), samples))


def _spans_s(missing: NDArray[np.bool_]) -> Iterator[tuple[float, float]]:
    """At most `_GAPS` spans that cover the missing samples. The closest gaps are merged first."""
    edges = np.flatnonzero(np.diff(missing, prepend=False, append=False)) * EPOCH_S / len(missing)
    between = edges[1:-1].reshape(-1, 2)
    longest = np.argsort(between[:, 0] - between[:, 1], kind="stable")[: _GAPS - 1]
    kept = [*edges[:1], *between[np.sort(longest)].ravel(), *edges[-1:]]
    return zip(kept[::2], kept[1::2], strict=True)

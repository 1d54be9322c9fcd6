"""An `mne.io.Raw`, and through it BrainVision, FIF and EEGLAB files."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hypnod.errors import HypnodError
from hypnod.extras import import_extra
from hypnod.formats.edf import GAP_IN_ALL, GAP_IN_ONE
from hypnod.formats.limits import MAX_CHANNELS, MAX_RATE_HZ, check_claim, check_duration
from hypnod.formats.recordings.reader import READ_SAMPLES, Channel, Reader, Stretch
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.labels import meaning_of
from hypnod.sensors.units import microvolts_in

FORMATS = {".vhdr": "BrainVision", ".fif": "FIF", ".fif.gz": "FIF", ".set": "EEGLAB"}
# MNE gives the type "eeg" to every channel of these formats, whatever it holds.
_UNTYPED = (".edf", ".bdf", ".gdf", ".eeg", ".dat", ".set", ".fdt")
_VOLT = 107


class MneReader(Reader):
    def __init__(self, raw: Any, format_name: str = "MNE Raw") -> None:
        self._raw = raw
        self._rate_hz = float(raw.info["sfreq"])
        self.format = format_name
        self.files = [Path(name) for name in raw.filenames if name]
        self.notes: list[str] = []
        self.duration_s = float(raw.n_times / self._rate_hz)
        check_claim("channels", len(raw.ch_names), MAX_CHANNELS)
        check_claim("Hz", self._rate_hz, MAX_RATE_HZ)
        check_duration(self.duration_s)
        self.start: datetime | None = None
        if measured := raw.info["meas_date"]:
            # MNE labels a file's local time as UTC.
            self.start = measured.replace(tzinfo=None) + timedelta(seconds=raw.first_time)
        untyped = any(file.suffix.lower() in _UNTYPED for file in self.files)
        self.channels: Sequence[Channel] = [
            Channel(
                channel["ch_name"],
                _unit(channel),
                self._rate_hz,
                stated_type="" if untyped and stated == "eeg" else stated,
                unfit="marked as bad" if channel["ch_name"] in raw.info["bads"] else "",
            )
            for channel, stated in zip(raw.info["chs"], raw.get_channel_types(), strict=True)
        ]
        self._gaps = [
            (
                round((note["onset"] - raw.first_time) * self._rate_hz),
                round(note["duration"] * self._rate_hz),
                note.get("ch_names"),
            )
            for note in raw.annotations
            if note["description"] in (GAP_IN_ALL, GAP_IN_ONE)
        ]

    @classmethod
    def open(cls, path: Path, format_name: str) -> Self:
        io = import_extra("mne.io", "mne", format_name)
        read = {"BrainVision": io.read_raw_brainvision, "FIF": io.read_raw_fif}
        try:
            raw = read.get(format_name, io.read_raw_eeglab)(path, verbose="error")
        except Exception as error:  # MNE's readers raise whatever a damaged file leads them to.
            raise HypnodError(f"cannot be read as {format_name} ({error})") from error
        reader = cls(raw, format_name)
        reader.files = list(dict.fromkeys([path, *reader.files]))
        return reader

    def annotations(self) -> Iterator[tuple[float, str]]:
        for note in self._raw.annotations:
            yield float(note["onset"] - self._raw.first_time), str(note["description"])

    def stretches(self, numbers: Sequence[int], start_s: float) -> Iterator[Stretch]:
        total = int(self._raw.n_times) if numbers else 0
        # MNE resamples an EDF's slower channels within each read, which is right only if the read
        # covers whole data records. Reads therefore begin on whole minutes.
        minute = math.ceil(60 * self._rate_hz)
        step = max(READ_SAMPLES // len(self.channels) // minute, 1) * minute
        begin = int(start_s * self._rate_hz)
        for edge in range(begin - (begin + self._raw.first_samp) % minute, total, step):
            at, end = max(edge, 0), min(edge + step, total)
            rows = self._raw.get_data(list(numbers), at, end, verbose="error").astype(np.float64)
            rows[~np.isfinite(rows)] = np.nan
            for row, number in zip(rows, numbers, strict=True):
                if _is_reading(self.channels[number]):
                    row[:] = row[self._whole_seconds(at, end)]
            for first, count, names in self._gaps:
                if first < end and first + count > at:
                    inside = [not names or self.channels[n].label in names for n in numbers]
                    rows[inside, max(first - at, 0) : first + count - at] = np.nan
            samples = dict(zip(numbers, rows, strict=True))
            yield Stretch(at / self._rate_hz, end / self._rate_hz, samples)

    def _whole_seconds(self, at: int, end: int) -> NDArray[np.intp]:
        """For each sample of a read, the one at which its second of the file begins."""
        first = at + self._raw.first_samp
        seconds = np.arange(first, first + end - at) // self._rate_hz
        starts: NDArray[np.intp] = (seconds * self._rate_hz).round().astype(np.intp) - first
        return starts.clip(0)


def _is_reading(channel: Channel) -> bool:
    """Whether it holds an oximeter's readings.

    MNE's upsampling keeps the original samples, but the values between them ring.
    """
    kind = KINDS.get(meaning_of(channel.label).kind or "")
    return kind is not None and kind.view is None


def _unit(channel: Any) -> str:
    """MNE scales voltages to volts. It leaves other units as they are, and may call them volts."""
    kind = KINDS.get(meaning_of(channel["ch_name"]).kind or "")
    if kind and microvolts_in(kind.unit) is None:
        return kind.unit
    return "V" if channel["unit"] == _VOLT else ""

"""Open a file of signals, choose its sensors, and read their samples in blocks."""

import hashlib
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hypnod.errors import HypnodError, option
from hypnod.formats.edf import NoSignalsError, is_named
from hypnod.formats.failures import damage_blamed_on
from hypnod.formats.recordings import mne_raw, table
from hypnod.formats.recordings.edf import EdfReader
from hypnod.formats.recordings.joined import MAX_FILES, JoinedReader
from hypnod.formats.recordings.montage import Montage
from hypnod.formats.recordings.reader import Channel, Reader
from hypnod.formats.recordings.wfdb import WfdbReader
from hypnod.formats.recordings.xdf import XdfReader
from hypnod.formats.scorings import lights_among
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.labels import Role, meaning_of
from hypnod.sensors.signals import Block, Floats, Sensor
from hypnod.sensors.waveform_check import NUMERIC_HZ, WaveformCheck
from hypnod.terms import EPOCH_S

# The rounding error, in samples, that a time which lies exactly on a sample may have.
_SLACK = 1e-4
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".rr", ".ibi")


class Recording:
    """A file's header and choice of sensors. Samples are read as they are asked for."""

    def __init__(self, path: Path, reader: Reader, montage: Montage) -> None:
        self.path = path
        self.name = path.stem
        self.format = reader.format
        self.start = reader.start
        """The time of the first sample on the recording system's own clock, without a time zone."""
        # A count times a record's length can fall a rounding error short of a whole epoch.
        self.duration_s = round(reader.duration_s, 6)
        self.files = tuple(reader.files)
        self.montage = montage
        self.sensors = tuple(derivation.sensor for derivation in montage.derivations)
        """The preferred sensor of each kind comes first."""
        self.notes = (*reader.notes, *montage.notes)
        self._reader = reader

    @cached_property
    def lights(self) -> tuple[float | None, float | None]:
        """Lights off and on, in seconds from the first sample, if the recording marks them."""
        with damage_blamed_on(self.path):
            return lights_among(self._reader.annotations())

    def blocks(
        self, chunk_s: float = EPOCH_S, start_s: float = 0, use: Collection[str] = KINDS
    ) -> Iterator[Block]:
        """The samples from `start_s` on, in time order. No block crosses a multiple of `chunk_s`.

        Times count from the recording's first sample. A gap has no blocks, or NaN samples.
        """
        every = [*self.montage.derivations, *self.montage.others]
        derivations = [d for d in every if d.sensor.kind in use]
        numbers = sorted({term.number for d in derivations for term in d.terms})
        with damage_blamed_on(self.path):
            for stretch in self._reader.stretches(numbers, start_s):
                signals = [(d.sensor, d.apply(stretch.samples)) for d in derivations]
                begin_s = max(start_s, stretch.start_s)
                for chunk in range(int(begin_s / chunk_s), math.ceil(stretch.end_s / chunk_s)):
                    from_s = max(begin_s, chunk * chunk_s)
                    to_s = min(stretch.end_s, (chunk + 1) * chunk_s)
                    for sensor, samples in signals:
                        if block := _cut(sensor, stretch.start_s, samples, from_s, to_s):
                            yield block

    def fingerprint(self) -> str:
        """A key that changes whenever one of the recording's files does."""
        stats = [(file.resolve(), file.stat()) for file in self.files]
        # A copy can keep a file's modification time, but not its change time.
        facts = [(str(file), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in stats]
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def require(self, use: Collection[str] = KINDS) -> None:
        """Raise unless a sensor of one of those kinds can be staged from."""
        found = [KINDS[sensor.kind] for sensor in self.sensors if sensor.kind in use]
        if any(kind.view for kind in found):
            return
        wanted = ", ".join(name for name in use if KINDS[name].view)
        causes = [f"{found[0].title} alone gives no stages"] if found else []
        if not wanted:
            causes.append("choose a kind that gives stages")
        elif self.montage.notes:
            causes += self.montage.notes
        else:
            causes.append(
                f"it is read as {self.format}, and its channels are {self.montage.listed()}."
                f" `hypnod inspect` says why each is left out, and {option('sensors')} NAME=KIND"
                " assigns one"
            )
        if found and wanted:
            causes.append("it can be joined to the other files of its night")
        kinds = f" ({wanted})" if wanted else ""
        raise HypnodError(f"{self.path}: no usable signal{kinds}: {'; '.join(causes)}")


def open_recording(
    path: str | Path | Sequence[str | Path],
    *,
    sensors: Mapping[str, Role] | None = None,
    units: Mapping[str, str] | None = None,
    shared: bool = False,
) -> Recording:
    """Open a recording that has at least one usable sensor. `Montage` explains the options.

    A list of paths is one recording in several files, which `JoinedReader` puts together.
    """
    recording = read_header(path, sensors=sensors, units=units, shared=shared)
    recording.require()
    return recording


def read_header(
    path: str | Path | Sequence[str | Path],
    *,
    sensors: Mapping[str, Role] | None = None,
    units: Mapping[str, str] | None = None,
    shared: bool = False,
) -> Recording:
    """Open a recording, whether or not any of its channels is of use."""
    given = [path] if isinstance(path, str | PathLike) else path
    paths = list(dict.fromkeys(locate(Path(each).expanduser()) for each in given))
    if not 0 < len(paths) <= MAX_FILES:
        raise HypnodError(f"a recording is made of 1 to {MAX_FILES:,} files, not {len(paths):,}")
    readers = []
    for each in paths:
        with damage_blamed_on(each):
            readers.append(_reader_of(each))
    reader = JoinedReader(readers) if len(readers) > 1 else readers[0]
    first = next(each for each in paths if each.absolute() == reader.files[0])
    with damage_blamed_on(first):
        montage = Montage(_channels(reader), sensors or {}, units or {}, shared=shared)
    return Recording(first, reader, montage)


def open_raw(
    raw: Any, *, sensors: Mapping[str, Role] | None = None, units: Mapping[str, str] | None = None
) -> Recording:
    """As `open_recording`, for an `mne.io.Raw`. The Raw is neither loaded nor changed."""
    reader = mne_raw.MneReader(raw)
    path = next(iter(reader.files), Path("raw"))
    with damage_blamed_on(path):
        recording = Recording(path, reader, Montage(_channels(reader), sensors or {}, units or {}))
    recording.require()
    return recording


def locate(path: Path) -> Path:
    """The file that stands for a recording. A WFDB record may be named without its `.hea`."""
    header = Path(f"{path}".removesuffix(".dat") + ".hea")
    return header if (path.suffix == ".dat" or not path.is_file()) and header.is_file() else path


def opener_of(path: Path) -> Callable[[Path], Reader] | None:
    """The reader for a file whose name or first lines show a recording in a format besides EDF."""
    if path.suffix.lower() == ".hea":
        return WfdbReader
    for suffix, name in mne_raw.FORMATS.items():
        if path.name.lower().endswith(suffix):
            return partial(mne_raw.MneReader.open, format_name=name)
    if path.suffix.lower() == ".xdf":
        return XdfReader
    is_text = path.suffix.lower() in _TEXT_SUFFIXES and path.is_file()
    found = table.table_in(path) if is_text else None
    if found and not found[1].is_side_table:
        return partial(table.open_table, head=found[0], layout=found[1])
    return None


def _reader_of(path: Path) -> Reader:
    if not path.is_file():
        raise HypnodError("is a folder, not a recording" if path.is_dir() else "no such file")
    try:
        return (opener_of(path) or EdfReader)(path.absolute())
    except NoSignalsError as error:
        # A table that the user names may have any suffix and any headings.
        if found := table.table_in(path):
            return table.open_table(path.absolute(), *found)
        if is_named(path):
            raise
        others = "WFDB (.hea), XDF, BrainVision (.vhdr), FIF, EEGLAB (.set) or a table of signals"
        raise NoSignalsError(f"{error}, nor {others}") from error


def _channels(reader: Reader) -> list[Channel]:
    """The reader's channels. One with a waveform's label and a rate's values is marked as unfit.

    A bedside monitor's breathing rate, for example, is labelled RESP as its waveform is.
    """
    channels = list(reader.channels)
    slow = {
        number: check
        for number, channel in enumerate(channels)
        if 0 < (channel.rate_hz or 0) <= NUMERIC_HZ
        and (kind := meaning_of(channel.label).kind)
        and isinstance(check := KINDS[kind].check, WaveformCheck)
    }
    first = next(reader.stretches([*slow], 0), None) if slow else None
    for number, samples in first.samples.items() if first else ():
        known = samples[np.isfinite(samples)]
        step = math.ceil(EPOCH_S * (channels[number].rate_hz or 0))
        epochs = (known[at : at + step] for at in range(0, len(known), step))
        # Monitors write 0 where they have no reading.
        rates = [slow[number].is_rate(epoch) for epoch in epochs if np.abs(epoch).max() > 0.05]
        if 2 * sum(rates) > len(rates):
            channels[number] = replace(channels[number], unfit="a rate: slow, and far from zero")
    return channels


def _cut(
    sensor: Sensor, origin_s: float, samples: Floats, from_s: float, to_s: float
) -> Block | None:
    span_s = (from_s - origin_s, to_s - origin_s)
    if sensor.rate_hz is None:
        first, end = np.searchsorted(samples, span_s)
        return Block(sensor, from_s, samples[first:end] - span_s[0]) if from_s < to_s else None
    first, end = (math.ceil(time_s * sensor.rate_hz - _SLACK) for time_s in span_s)
    part = samples[first:end]
    return Block(sensor, origin_s + first / sensor.rate_hz, part) if len(part) else None

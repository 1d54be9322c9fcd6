"""A night's signals as EDF+, in whole epochs, so that the file can be read after each.

EDF has no value for a missing sample. A gap is written as 0, a value that real samples never get,
and has an annotation that MNE treats as bad. edfio is not used, since it writes only whole files.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Final
from urllib.parse import quote

import numpy as np

from hypnod.atomic import replacing
from hypnod.formats import edf
from hypnod.formats.recorder_layout import TOP, RecordLayout
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.labels import meaning_of
from hypnod.sensors.signals import Epoch, Floats, Sensor, Window
from hypnod.sensors.units import microvolts_in
from hypnod.terms import EPOCH_S

_BEATS_HZ: Final = 250
_FULL_SCALE_UV: Final = 3276.7


@dataclass(slots=True)
class _Scaling:
    """The offset and gain that keep a signal within 16 bits. They change only between epochs."""

    offset: float = 0.0
    gain: float = 1.0

    def fit(self, samples: Floats, signal: edf.Signal, sensor: Sensor) -> None:
        if not len(present := samples[np.isfinite(samples)]):
            return
        full_scale = signal.physical[1]
        is_sensor, any_unit = sensor.kind in KINDS, sensor.kind in KINDS and not signal.unit
        low, middle, high = np.percentile(present, [2, 50, 98]).tolist()
        share = (high - low) * self.gain / full_scale
        if any_unit and share and not 1 / 300 < share < 1:
            self.gain *= 2.0 ** -round(math.log2(share * 16))
        # A raw amplifier's offset is larger than its signal, and means nothing.
        if any_unit or signal.unit == "uV" or (is_sensor and microvolts_in(signal.unit)):
            if abs(middle - self.offset) * self.gain > full_scale / 2:
                self.offset = middle
        elif not is_sensor:
            self.gain = 2.0 ** -math.ceil(math.log2(max(np.abs(present).max() / full_scale, 1)))


class Recorder:
    """Writes a night's epochs, continuing the file if it exists.

    No file is held open between epochs.
    """

    def __init__(self, path: Path, start: datetime, *, simulated: bool = False) -> None:
        self._path = path
        self._start = start.astimezone()
        # Milliseconds fit in the room that a record has for its time stamp.
        self._first_s = start.microsecond // 1000 / 1000
        equipment = f"hypnod {edf.GAPS_AT_ZERO}{' simulated' if simulated else ''}"
        self._recording = f"{edf.start_date(self._start)} X X {equipment}"
        self._layout: RecordLayout | None = None
        self._scalings: dict[str, _Scaling] = {}

    def write(self, epoch: Epoch) -> None:
        """Write an epoch, replacing any earlier version.

        Epochs that were skipped are written as gaps.
        """
        if self._layout is None and self._path.exists():
            self._layout = RecordLayout.of_file(self._path, self._first_s)
        signals = list(self._layout.signals) if self._layout else []
        steps, notes = {}, []
        for window in epoch.windows:
            samples = _trace(window)
            signal = _signal_for(window.sensor, samples, signals)
            if signal not in signals:
                signals.append(signal)
            scaling = self._scalings.setdefault(signal.label, _Scaling())
            scaling.fit(samples, signal, window.sensor)
            if scaling != _Scaling():
                notes.append(f"{signal.label}: offset {scaling.offset:g}, gain {scaling.gain:g}")
            factor = scaling.gain * TOP / signal.physical[1]
            steps[signal.label] = (samples - scaling.offset) * factor
        if not signals:
            return
        layout = self._layout
        if not layout or signals != layout.signals or layout.header.gap_value != 0:
            layout = self._lay_out(signals)
        epochs = layout.epochs_in(self._path)
        with self._path.open("r+b") as file:
            file.seek(layout.place(min(epochs, epoch.number)))
            for number in range(epochs, epoch.number):
                file.write(layout.pack(number, {}, []))
            file.write(layout.pack(epoch.number, steps, notes))
            file.seek(edf.COUNT_AT)
            file.write(b"%-8d" % (max(epochs, epoch.number + 1) * layout.records))

    def _lay_out(self, signals: Sequence[edf.Signal]) -> RecordLayout:
        """EDF fixes its signals in the header, so a sensor that joins means a new copy."""
        old = self._layout
        first_s = old.first_s if old else self._first_s
        new = RecordLayout.fitting(signals, self._recording, self._start, first_s)
        epochs = old.epochs_in(self._path) if old else 0
        with replacing(self._path, 0o600) as target:
            target.write(bytes(replace(new.header, records=epochs * new.records)))
            if old:
                target.writelines(new.pack(n, *old.unpack(self._path, n)) for n in range(epochs))
        self._layout = new
        return new


def _trace(window: Window) -> Floats:
    """A chest strap's beats are drawn as spikes of 1 mV, which any viewer and detector can use."""
    if window.sensor.rate_hz:
        return window.samples.astype(np.float64) if len(window.samples) else np.full(1, np.nan)
    times_s = np.arange(EPOCH_S * _BEATS_HZ) / _BEATS_HZ
    # On a level baseline they would pass for a lead that has come off.
    trace = np.sin(2 * np.pi * 3 * times_s) * (0.02 if len(window.samples) else np.nan)
    for beat_s in window.samples:
        near = np.abs(times_s - beat_s) < 0.05
        trace[near] += np.exp(-0.5 * ((times_s[near] - beat_s) / 0.012) ** 2)
    return trace


def _signal_for(sensor: Sensor, samples: Floats, signals: Sequence[edf.Signal]) -> edf.Signal:
    """The sensor's signal among `signals`, or a new one.

    Its `samples` are those of a whole epoch.
    """
    origin = quote(sensor.name, safe=" ()")[:60].strip()
    origin += "" if sensor.rate_hz else ", drawn from beats"
    kind = KINDS.get(sensor.kind)
    own_unit = "uV" if microvolts_in(sensor.unit) == 1 else _ascii(sensor.unit, 8)
    unit = kind.unit if kind else own_unit
    for signal in signals:
        if (signal.transducer, signal.unit) == (origin, unit) and signal.samples >= len(samples):
            return signal
    full_scale = (kind and kind.full_scale) or _full_scale(sensor, samples)
    taken = {"", "EDF Annotations", "BDF Annotations", *(signal.label for signal in signals)}
    label = next(label for label in _labels(sensor) if label not in taken)
    return edf.Signal(label, origin, unit, (-full_scale, full_scale), (-TOP, TOP), len(samples))


def _full_scale(sensor: Sensor, samples: Floats) -> float:
    """The range for a signal whose size is not known, from its first epoch."""
    microvolts = microvolts_in(sensor.unit)
    if microvolts == 1:
        return _FULL_SCALE_UV
    size = 4 * float(np.abs(samples[np.isfinite(samples)]).max(initial=0))
    if sensor.kind not in KINDS:
        # A channel that begins at rest must have room for a burst, or for a pulse rate.
        least = _FULL_SCALE_UV / microvolts if microvolts else 0 if size else 300
        size = max(map(abs, sensor.rails)) if sensor.rails else max(size, least)
    size = min(max(size or 4, 1e-4), 1e7)
    power = 10.0 ** math.floor(math.log10(size))
    return float(f"{math.ceil(size / power) * power:g}")


def _labels(sensor: Sensor) -> Iterator[str]:
    """The EDF labels to try for a sensor, best first.

    Its own name comes first, if the first 16 ASCII characters show its kind. Numbered labels that
    show the kind follow.
    """
    kind, name = KINDS.get(sensor.kind), _ascii(sensor.name, 16)
    if kind is None:
        yield name
        stem = name[:11].strip() or "channel"
    else:
        for label in (name, _ascii(f"{kind.edf_type} {name}", 16)):
            if (meaning := meaning_of(label)).kind == sensor.kind and not meaning.doubtful:
                yield label
        stem = kind.edf_type or kind.name
    yield from (f"{stem[:11]} {number}" for number in count(1))


def _ascii(text: str, width: int) -> str:
    # In an annotation, "@@" sets off the label of the channel that it is about.
    return "".join(c for c in text if " " <= c <= "~" and c != "@").strip()[:width].strip()

"""A night's samples, read from the signal log. This is the one reader of live signal.

Each epoch has an index, which lists the blocks that reach into it in the order in which they were
placed. Where two blocks overlap, the first stands. The indexes are records of the log themselves,
as are the snapshots of the night's monitor.
"""

import math
import struct
from collections.abc import Collection, Iterable, Iterator
from typing import Final, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from hypnod.sensors.signals import Block, Epoch, Samples, Sensor, Window
from hypnod.sensors.windowing import SAME_BEAT_S, empty_window, first_index, window_order
from hypnod.store.records import BedLog, Extent, RecordKind
from hypnod.terms import EPOCH_S
from hypnod.timeline.context import BEAT_TICK_S, BlockHeader
from hypnod.timeline.night import NightTiming

_ENTRY: Final = struct.Struct("<QIIHddIIi?")
_NAN: Final = np.float32(np.nan).astype("<f4").tobytes()
_COMPARED_SAMPLES: Final = 8
_COMPARED_WITHIN_S: Final = 2.0
_CACHED_EPOCHS: Final = 2


class _Entry(NamedTuple):
    """The fields of `_ENTRY`. The reader's loops use plain tuples in this order, for speed."""

    address: int
    size: int
    fingerprint: int
    sensor: int
    rate_hz: float
    """Zero for beats."""
    start_s: float
    from_end: int
    """How many samples before the record's end the block begins."""
    samples: int
    slip: int
    joined: bool


_Row = tuple[int, int, int, int, float, float, int, int, int, bool]


_LOCATION: Final = np.dtype(
    [("address", "<i8"), ("size", "<u4"), ("oldest", "<i8"), ("touched_s", "<f8")]
)
"""Where an epoch's index is, the lowest address that it names, and when its last block arrived."""
_EXTENT: Final = struct.Struct("<qI")
"""The first two fields of a location. The size is 0 for an epoch without blocks."""


class SamplesState(Struct, array_like=True):
    """Where in the log a night's indexes and snapshots are, by epoch."""

    sensors: list[tuple[Sensor, int]] = []
    """Each sensor with its first epoch. An index names a sensor by its place in this list."""
    indexes: tuple[int, bytes] = (0, b"")
    """An epoch, and the locations of the indexes from that one on. A day's backlog takes 80 kB."""
    snapshots: dict[int, Extent] = {}
    """The monitor as it was before the epoch."""


class NightSamples:
    """Only `read` may be called from another thread."""

    def __init__(self, state: SamplesState, timing: NightTiming, log: BedLog) -> None:
        self.state = state
        self._timing = timing
        self._log = log
        self._numbers = {sensor.name: number for number, (sensor, _) in enumerate(state.sensors)}
        self._cached: dict[int, bytearray] = {}
        self._touched_s: dict[int, float] = {}
        """The epochs whose index has changed since it was last written to the log."""

    def place(
        self, header: BlockHeader, start_s: float, slip: int = 0, joined: bool = False
    ) -> None:
        sensor, count = header.sensor, header.count
        rate_hz = sensor.rate_hz or 0.0
        if rate_hz:
            start_s = first_index(start_s, rate_hz) / rate_hz
            last = int((start_s + (count + slip) / rate_hz - 1e-6) // EPOCH_S)
        else:
            last = int((start_s + header.length_s + slip * BEAT_TICK_S + 1e-6) // EPOCH_S)
        first = int((start_s + 1e-6) // EPOCH_S)
        sensors, number = self.state.sensors, self._numbers.get(sensor.name)
        if number is None:
            number = len(sensors)
            sensors.append((sensor, first))
            self._numbers[sensor.name] = number
        elif sensors[number][0] is not sensor or first < sensors[number][1]:
            sensors[number] = sensor, min(first, sensors[number][1])
        if not count:
            return
        address, size, from_end = header.address, header.size, count + header.following
        entry = _ENTRY.pack(
            address,
            size,
            header.fingerprint,
            number,
            rate_hz,
            start_s,
            from_end,
            count,
            slip,
            joined,
        )
        for epoch in range(max(first, self._timing.revisable_from), last + 1):
            index = self._cached.get(epoch)
            if index is None:
                index = self._cached[epoch] = bytearray(self._index(epoch))
            index += entry
            self._touched_s[epoch] = header.arrived_s

    def has(self, header: BlockHeader, start_s: float) -> bool:
        number = self._numbers.get(header.sensor.name)
        if number is None:
            return False
        wanted = struct.pack("<IH", header.fingerprint, number)
        middle_s = start_s + header.length_s / 2
        epochs = {int((middle_s + by_s) // EPOCH_S) for by_s in (-2, 2)}
        return any(wanted in self._index(epoch) for epoch in epochs)

    def differs(self, header: BlockHeader, start_s: float) -> bool | None:
        """The same signal may be cut into other blocks and stamped anew, so it is searched for."""
        name, rate_hz = header.sensor.name, header.sensor.rate_hz
        body = self._log.read(header.address, header.size)
        if not (body and rate_hz) or start_s < self._timing.revisable_from * EPOCH_S:
            return None
        there = self.read(name, start_s, start_s + header.length_s)
        known = np.flatnonzero(np.isfinite(there.samples[: header.count] if there else ()))
        if len(known) < min(_COMPARED_SAMPLES, header.count):
            return None
        own = _waveform(body, header.count + header.following, header.count, 0)
        within_s = _COMPARED_WITHIN_S
        near = self.read(name, start_s - within_s, start_s + header.length_s + within_s)
        assert near
        # A slipped sample, or the edge of what lies there, may spoil one probe.
        starts = (4 * int(known[len(known) * quarter // 4]) for quarter in range(3))
        probes = (own[start : start + 4 * _COMPARED_SAMPLES] for start in starts)
        return not any(probe in near.samples.tobytes() for probe in probes)

    def withdraw(self, sensor: str, from_s: float, addresses: Collection[int] = ()) -> int:
        number, withdrawn = self._numbers.get(sensor), {}
        for epoch in {*self._locations()[0].tolist(), *self._cached}:
            if epoch < from_s // EPOCH_S:
                continue
            kept = bytearray()
            for entry in map(_Entry._make, _ENTRY.iter_unpack(self._index(epoch))):
                count = entry.samples
                if entry.sensor == number and addresses:
                    count = 0 if entry.address in addresses else count
                elif entry.sensor == number:
                    count = _samples_before(entry, from_s)
                if count < entry.samples:
                    withdrawn[entry.address] = entry.samples - count
                    self._touched_s[epoch] = self._timing.heard_s
                    entry = entry._replace(samples=count, slip=0)
                kept += _ENTRY.pack(*entry) if count else b""
            if epoch in self._touched_s:
                self._cached[epoch] = kept
        return sum(withdrawn.values())

    def read(self, name: str, start_s: float, end_s: float) -> Block | None:
        """A sensor's samples between two positions, with NaN in gaps. None if it has never sent."""
        number = self._numbers.get(name)
        if number is None:
            return None
        sensor = self.state.sensors[number][0]
        epochs = range(max(int(start_s // EPOCH_S), 0), math.ceil(end_s / EPOCH_S))
        rows = _ENTRY.iter_unpack(b"".join(map(self._index, epochs)))
        # A block that reaches into several epochs is listed in each.
        own = dict.fromkeys([row for row in rows if row[3] == number and row[5] < end_s])
        return Block(sensor, start_s, self._assemble(own, sensor.rate_hz, start_s, end_s))

    def epoch(self, number: int) -> Epoch:
        """A window for each sensor that the night had seen by then."""
        rows: list[list[_Row]] = [[] for _ in self.state.sensors]
        for row in _ENTRY.iter_unpack(self._index(number)):
            rows[row[3]].append(row)
        windows = []
        for (sensor, first_epoch), own in zip(self.state.sensors, rows, strict=True):
            if own:
                # A window has one rate, which is that of its last block.
                rate_hz = own[-1][4] or None
                if rate_hz != sensor.rate_hz:
                    sensor = Sensor(sensor.name, sensor.kind, rate_hz, sensor.rails, sensor.unit)
                samples = self._assemble(own, rate_hz, number * EPOCH_S, (number + 1) * EPOCH_S)
                windows.append(Window(sensor, samples))
            elif first_epoch <= number:
                windows.append(empty_window(sensor))
        return Epoch(number, tuple(sorted(windows, key=window_order)))

    def keep_snapshot(self, epoch: int, monitor: bytes) -> None:
        self.state.snapshots[epoch] = self._log.append(RecordKind.SNAPSHOT, monitor)

    def snapshot(self, not_after: int) -> tuple[int, bytes]:
        """The last readable snapshot, with its epoch. Without any, the monitor starts afresh."""
        for epoch in sorted(self.state.snapshots, reverse=True):
            if epoch <= not_after and (monitor := self._log.read(*self.state.snapshots[epoch])):
                return epoch, monitor
        return min(self._timing.revisable_from, not_after), b""

    def drop_snapshots_after(self, epoch: int) -> None:
        self.state.snapshots = {n: s for n, s in self.state.snapshots.items() if n <= epoch}

    def flush(self) -> None:
        """Append the changed indexes to the log, after which the state is complete."""
        if self._touched_s:
            first, packed = self.state.indexes
            old = np.frombuffer(packed, _LOCATION)
            touched_s = {n: at_s for n, at_s in self._touched_s.items() if n >= first}
            locations = np.zeros(max(len(old), max(touched_s, default=0) + 1 - first), _LOCATION)
            locations[: len(old)] = old
            for epoch, at_s in touched_s.items():
                locations[epoch - first] = 0
                if index := bytes(self._cached[epoch]):
                    oldest = min(_ENTRY.iter_unpack(index))[0]
                    extent = self._log.append(RecordKind.INDEX, index)
                    locations[epoch - first] = (*extent, oldest, at_s)
            self.state.indexes = first, locations.tobytes()
        self._touched_s = {}
        newest = sorted(self._cached)[-_CACHED_EPOCHS:]
        self._cached = {epoch: self._cached[epoch] for epoch in newest}

    def first_touched_since(self, time_s: float) -> int | None:
        """The first epoch for which a block has arrived since then. Flush first."""
        epochs, locations = self._locations()
        recent = epochs[locations["touched_s"] >= time_s]
        return int(recent[0]) if len(recent) else None

    def release(self, needed: int, *, keep_indexes: bool = False) -> None:
        """Give up the samples that no staging from epoch `needed` on can read.

        With `keep_indexes`, repeats of them are still recognised.
        """
        state, timing = self.state, self._timing
        first = max((epoch for epoch in state.snapshots if epoch <= needed), default=0)
        if first <= timing.revisable_from:
            return
        timing.revisable_from = first
        state.snapshots = {n: extent for n, extent in state.snapshots.items() if n >= first}
        if not keep_indexes:
            self._drop_indexes_before(first)

    def forget_before(self, epoch: int) -> None:
        """The log has lost records, so the epochs before this one cannot be staged again."""
        state = self.state
        self._timing.revisable_from = max(self._timing.revisable_from, epoch)
        state.snapshots = {n: extent for n, extent in state.snapshots.items() if n >= epoch}
        self._drop_indexes_before(epoch)

    def oldest_address(self) -> float:
        """The lowest address that the night needs in the log. Flush first."""
        epochs, locations = self._locations()
        has_samples = epochs >= self._timing.revisable_from
        needed = np.where(has_samples, locations["oldest"], locations["address"])
        snapshots = (address for address, _ in self.state.snapshots.values())
        return min((int(needed.min()) if len(needed) else math.inf, *snapshots))

    def addresses(self, *, with_samples: bool) -> Iterator[int]:
        """All that the night needs in the log. Flush first."""
        yield from (address for address, _ in self.state.snapshots.values())
        epochs, locations = self._locations()
        yield from locations["address"].tolist()
        for epoch in epochs.tolist():
            if with_samples and epoch >= self._timing.revisable_from:
                yield from (row[0] for row in _ENTRY.iter_unpack(self._index(epoch)))

    def _index(self, epoch: int) -> bytes:
        if (index := self._cached.get(epoch)) is not None:
            return bytes(index)
        first, packed = self.state.indexes
        offset = (epoch - first) * _LOCATION.itemsize
        if not 0 <= offset < len(packed):
            return b""
        address, size = _EXTENT.unpack_from(packed, offset)
        return (size and self._log.read(address, size)) or b""

    def _locations(self) -> tuple[NDArray[np.intp], NDArray[np.void]]:
        """The epochs whose index is in the log, and where each is."""
        first, packed = self.state.indexes
        locations = np.frombuffer(packed, _LOCATION)
        (present,) = locations["size"].nonzero()
        return first + present, locations[present]

    def _drop_indexes_before(self, epoch: int) -> None:
        first, packed = self.state.indexes
        if epoch > first:
            self.state.indexes = epoch, packed[(epoch - first) * _LOCATION.itemsize :]

    def _assemble(
        self, rows: Iterable[_Row], rate_hz: float | None, start_s: float, end_s: float
    ) -> Samples:
        if rate_hz is None:
            return self._beats([row for row in rows if not row[4]], start_s, end_s)
        length, origin = round((end_s - start_s) * rate_hz), round(start_s * rate_hz)
        # Where an epoch is no whole number of samples, its last may belong to the next.
        limit = min(length, round(end_s * rate_hz) - origin)
        data, filled, read = bytearray(_NAN * length), 0, self._log.read
        for address, size, _, _, own_hz, own_start_s, from_end, count, slip, _ in rows:
            start = round(own_start_s * rate_hz) - origin
            stop = start + count + slip
            if own_hz != rate_hz or stop <= 0 or start >= limit:
                continue
            if (body := read(address, size)) is None:
                continue
            part = _waveform(body, from_end, count, slip)
            if start < 0 or stop > limit:
                part = part[4 * max(-start, 0) : 4 * (limit - start)]
                start, stop = max(start, 0), min(stop, limit)
            if start < filled:
                there = np.frombuffer(data[4 * start : 4 * stop], "<f4")
                part = np.where(np.isnan(there), np.frombuffer(part, "<f4"), there).tobytes()
            data[4 * start : 4 * stop] = part
            if stop > filled:
                filled = stop
        return np.frombuffer(data, "<f4")

    def _beats(self, rows: Iterable[_Row], start_s: float, end_s: float) -> Samples:
        # Whole microseconds, so that the way a stream is cut leaves no trace.
        start_us, end_us = round(start_s * 1e6), round(end_s * 1e6)
        found = np.empty(0)
        for entry in map(_Entry._make, rows):
            if (body := self._log.read(entry.address, entry.size)) is None:
                continue
            after_s = np.frombuffer(body[-8 * entry.samples :], "<f8")
            if entry.slip:
                after_s = after_s * (1 + entry.slip * BEAT_TICK_S / after_s[-1])
            beats_us = np.rint((entry.start_s + after_s[entry.joined :]) * 1e6)
            beats_us = beats_us[(start_us <= beats_us) & (beats_us < end_us)]
            nearest_us = np.abs(beats_us[:, None] - found).min(axis=1, initial=np.inf)
            found = np.concatenate([found, beats_us[nearest_us >= SAME_BEAT_S * 1e6]])
        return np.sort(found - start_us) / 1e6


def _samples_before(entry: _Entry, position_s: float) -> int:
    """A block of beats is kept or withdrawn whole."""
    if not entry.rate_hz:
        return entry.samples if entry.start_s < position_s - 1e-6 else 0
    count = max(round((position_s - entry.start_s) * entry.rate_hz), 0)
    return count if count < entry.samples + min(entry.slip, 0) else entry.samples


def _waveform(body: bytes, from_end: int, count: int, slip: int) -> bytes:
    start = len(body) - 4 * from_end
    part = body[start : start + 4 * count]
    if slip:
        chosen = np.linspace(0, count - 1, count + slip).astype(int)
        return np.frombuffer(part, "<f4").take(chosen).tobytes()
    return part

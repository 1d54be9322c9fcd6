"""The signal log: all that a shard's beds receive, appended to checksummed segments.

docs/signal-log.md describes the format. The log keeps these true:

- A record's address never changes, and is never used again. A bed's addresses only rise.
- A record can be read from the moment it is appended. Until it is synced it is read from memory,
  so a disk that refuses writes only makes that part longer.
- A record that is cut off, damaged or erased reads as absent, never as other bytes.
- Each record names its bed's previous one, so that a bed's records are found without a scan.

One thread writes. Any thread may call `read`.
"""

import os
import re
import struct
import threading
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, NamedTuple
from zlib import crc32

from hypnod.store.shards import Shard

FOLDER_NAME: Final = "log"
SEGMENT_BYTES: Final = 32 * 2**20
SEGMENT_S: Final = 60.0
"""A segment is closed at this size or age, since only whole segments are removed."""

_MAGIC: Final = b"HYPLOG1\n"
_CHECKSUM: Final = struct.Struct("<I")
_FIELDS: Final = struct.Struct("<IIQQB")
"""The body's checksum and length, the previous address, the bed's hash, and the kind."""
HEADER_BYTES: Final = _CHECKSUM.size + _FIELDS.size
_OFFSET_BITS: Final = 32
_OFFSET_MASK: Final = 2**_OFFSET_BITS - 1
_NAME: Final = re.compile(r"([0-9]{10})-([0-9]+)-of-([0-9]+)\.log")
_OPEN_FILES: Final = 16


class Record(NamedTuple):
    address: int
    bed_hash: int
    kind: int
    body: bytes | None
    """None if it has been erased or is damaged."""


@dataclass(slots=True, eq=False)
class _Segment:
    path: Path
    shard: Shard
    unsynced: tuple[int, bytearray] = field(default_factory=lambda: (2**_OFFSET_BITS, bytearray()))
    """The offset from which its bytes are in memory, and those bytes."""
    written: int = 0
    """The bytes before this offset have been passed to the operating system."""


class SignalLog:
    def __init__(self, state_dir: Path, shard: Shard | None, after: int = 0) -> None:
        """New records get addresses beyond `after`. Without a shard, none can be appended.

        A shard also sees the segments that were written when the beds were divided otherwise.
        """
        self._folder = state_dir / FOLDER_NAME
        self._shard = shard
        self._segments: dict[int, _Segment] = {}
        self._pending: dict[int, _Segment] = {}
        """The segments that have bytes in memory, the oldest first."""
        self._files: dict[int, int] = {}
        self._files_lock = threading.Lock()
        self._number = after >> _OFFSET_BITS
        self._began_s: float | None = None
        self.unsynced_bytes = 0
        for path in sorted(self._folder.glob("*.log")):
            if match := _NAME.fullmatch(path.name):
                number, index, count = map(int, match.groups())
                owner = Shard(index - 1, count)
                if shard is None or owner == shard or owner.count != shard.count:
                    self._segments[number] = _Segment(path, owner)
                self._number = max(self._number, number)
        self._buffer = bytearray()
        self.end = (self._number + 1) << _OFFSET_BITS
        """No record that is yet to be appended has a lower address."""
        self.intact_from = min(self._segments, default=self._number + 1) << _OFFSET_BITS
        """Records before this address may have been lost, with their files or for want of room."""

    def append(self, bed_hash: int, previous: int, kind: int, body: bytes) -> int:
        """Returns the record's address. Its size is `HEADER_BYTES` more than its body's."""
        if not self._buffer or self.end & _OFFSET_MASK >= SEGMENT_BYTES:
            self._make_room()
        fields = _FIELDS.pack(crc32(body), len(body), previous, bed_hash, kind)
        self._buffer += _CHECKSUM.pack(crc32(fields)) + fields
        self._buffer += body
        address = self.end
        self.end += HEADER_BYTES + len(body)
        self.unsynced_bytes += HEADER_BYTES + len(body)
        return address

    def read(self, address: int, size: int) -> bytes | None:
        """A record's body."""
        data = self._read(address, size)
        body = data[HEADER_BYTES:]
        if len(data) == size and _CHECKSUM.unpack_from(data, _CHECKSUM.size)[0] == crc32(body):
            return body
        return None

    def write(self) -> None:
        """Hand new records to the operating system, where they outlive this process."""
        for number, segment in self._pending.items():
            start, buffer = segment.unsynced
            while segment.written < start + len(buffer):
                part = buffer[segment.written - start :]
                with self._files_lock:
                    file = self._file(number, create=not start)
                segment.written += os.pwrite(file, part, segment.written)

    def sync(self) -> None:
        """Put every record on the disk, where it outlives a power cut. Raises `OSError`."""
        self.write()
        for number, segment in list(self._pending.items()):
            start, buffer = segment.unsynced
            try:
                self._sync_file(number)
                if not start:
                    _sync_folder(self._folder)
            except OSError:
                # After a failed sync, the operating system may have discarded what it was given.
                segment.written = start
                raise
            segment.unsynced = start + len(buffer), bytearray()
            self.unsynced_bytes -= len(buffer)
            del self._pending[number]
        self._buffer = bytearray()

    def tidy(self, now_s: float, memory_bytes: float) -> int:
        """Close a segment that is old enough, and drop unwritten bytes beyond the memory limit.

        Returns the number of bytes that were dropped.
        """
        if self._began_s is None or not self.end & _OFFSET_MASK:
            self._began_s = now_s
        elif now_s - self._began_s >= SEGMENT_S:
            self._close_segment()
        lost = 0
        while self.unsynced_bytes > memory_bytes and len(self._pending) > 1:
            number = next(iter(self._pending))
            segment, self.intact_from = self._pending.pop(number), (number + 1) << _OFFSET_BITS
            start, buffer = segment.unsynced
            segment.unsynced = start, bytearray()
            self.unsynced_bytes -= len(buffer)
            lost += len(buffer)
        return lost

    def records(self, from_addresses: dict[Shard, int]) -> Iterator[Record]:
        """In order, from an address in each shard's segments. A segment ends at a bad header."""
        for number, segment in list(self._segments.items()):
            first = from_addresses.get(segment.shard, 0)
            if number < first >> _OFFSET_BITS:
                continue
            base = max(first, (number << _OFFSET_BITS) + len(_MAGIC))
            data = memoryview(b"")
            with suppress(OSError), segment.path.open("rb") as file:
                file.seek(base & _OFFSET_MASK)
                data = memoryview(file.read())
                # A daemon that was killed had not synced its last records, which are used now.
                os.fsync(file.fileno())
            offset = 0
            while fields := _fields_of(data[offset : offset + HEADER_BYTES]):
                checksum, length, _, bed_hash, kind = fields
                body = bytes(data[offset + HEADER_BYTES : offset + HEADER_BYTES + length])
                is_whole = len(body) == length and crc32(body) == checksum
                yield Record(base + offset, bed_hash, kind, body if is_whole else None)
                offset += HEADER_BYTES + length

    def erase(self, bed_hash: int, last: int, keep: Container[int]) -> None:
        """Overwrite the bodies of a bed's records up to `last`, except those at `keep`.

        Call it only while everything is synced. Raises `OSError`.
        """
        address, changed = last, set()
        while (fields := _fields_of(self._read(address, HEADER_BYTES))) and fields[3] == bed_hash:
            _, length, previous, *_ = fields
            start = address + HEADER_BYTES
            if address not in keep and (body := self._read(start, length)).count(0) < len(body):
                with self._files_lock:
                    file = self._file(address >> _OFFSET_BITS)
                    os.pwrite(file, bytes(len(body)), start & _OFFSET_MASK)
                changed.add(address >> _OFFSET_BITS)
            address = previous
        for number in changed:
            self._sync_file(number)

    def remove_before(self, address: int, *, of_others: bool) -> None:
        """Remove the segments that end before an address.

        With `of_others`, this includes those written with another number of shards.
        """
        for number, segment in list(self._segments.items()):
            if number >= address >> _OFFSET_BITS or number in self._pending:
                break
            if of_others or segment.shard == self._shard:
                with suppress(OSError), self._files_lock:
                    segment.path.unlink(missing_ok=True)
                    del self._segments[number]
                    if number in self._files:
                        os.close(self._files.pop(number))

    def close(self) -> None:
        with self._files_lock:
            while self._files:
                os.close(self._files.popitem()[1])

    def _make_room(self) -> None:
        """Make sure that there is a segment to append to, and a buffer for it."""
        shard = self._shard
        assert shard
        if self.end & _OFFSET_MASK >= SEGMENT_BYTES:
            self._close_segment()
        if not self.end & _OFFSET_MASK:
            # Shards that run together share no number, so an address names its file.
            self._number += 1 + (shard.index - self._number - 1) % shard.count
            path = self._folder / f"{self._number:010}-{shard.index + 1}-of-{shard.count}.log"
            self._segments[self._number] = _Segment(path, shard, (0, bytearray(_MAGIC)))
            self.end = (self._number << _OFFSET_BITS) + len(_MAGIC)
            self.unsynced_bytes += len(_MAGIC)
        segment = self._pending[self._number] = self._segments[self._number]
        self._buffer = segment.unsynced[1]

    def _close_segment(self) -> None:
        self.end = (self._number + 1) << _OFFSET_BITS
        self._buffer = bytearray()
        self._began_s = None

    def _read(self, address: int, size: int) -> bytes:
        """Returns fewer bytes than asked for, or none, if they cannot be read."""
        number, offset = address >> _OFFSET_BITS, address & _OFFSET_MASK
        if (segment := self._segments.get(number)) is None:
            return b""
        start, buffer = segment.unsynced
        if offset >= start:
            return bytes(buffer[offset - start : offset - start + size])
        try:
            with self._files_lock:
                return os.pread(self._files.get(number) or self._file(number), size, offset)
        except (OSError, KeyError):
            return b""

    def _file(self, number: int, *, create: bool = False) -> int:
        """Call it with the lock held. The newest files stay open, and so the one being written."""
        if number not in self._files:
            path = self._segments[number].path
            if create:
                self._folder.mkdir(0o700, exist_ok=True)
            try:
                file = os.open(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o600)
            except OSError:
                if create or number in self._pending:
                    raise
                file = os.open(path, os.O_RDONLY)
            idle = [other for other in self._files if other not in self._pending]
            if len(idle) >= _OPEN_FILES:
                os.close(self._files.pop(idle[0]))
            self._files[number] = file
        return self._files[number]

    def _sync_file(self, number: int) -> None:
        # The duplicate stays open if a reader closes the original, so a slow disk holds no lock.
        with self._files_lock:
            file = os.dup(self._file(number))
        try:
            os.fsync(file)
        finally:
            os.close(file)


def segment_of(address: int) -> int:
    return address >> _OFFSET_BITS


def _fields_of(header: bytes | memoryview) -> tuple[int, int, int, int, int] | None:
    if len(header) < HEADER_BYTES:
        return None
    fields = header[_CHECKSUM.size :]
    return _FIELDS.unpack(fields) if _CHECKSUM.unpack_from(header)[0] == crc32(fields) else None


def _sync_folder(folder: Path) -> None:
    file = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(file)
    finally:
        os.close(file)

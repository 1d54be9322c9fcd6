"""Which daemon has which bed."""

import fcntl
import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hypnod.errors import HypnodError
from hypnod.store.database import LOCK_NAME


def bed_hash(bed: str) -> int:
    """A hash of the name that is the same on every machine, whatever other beds there are."""
    return int.from_bytes(hashlib.sha256(bed.encode()).digest()[:7])


@dataclass(frozen=True, slots=True)
class Shard:
    index: int = 0
    """The index counts from 0, although users count from 1."""
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        """`i/n`. 0/n is the same as n/n, so counting from 0 or from 1 covers every bed once."""
        match = re.fullmatch(r"([0-9]{1,3})/([0-9]{1,3})", text)
        if not match or not max(int(match[1]), 1) <= int(match[2]):
            raise HypnodError(f"a shard should be i/n with i from 1 to n, like 1/2, not {text!r}")
        number, count = map(int, match.groups())
        return cls((number - 1) % count, count)

    @property
    def name(self) -> str | None:
        return f"{self.index + 1}-of-{self.count}" if self.count > 1 else None

    def has(self, bed: str) -> bool:
        return bed_hash(bed) % self.count == self.index


class BedLocks:
    """One byte of a file for each bed, held by one process at most and freed when it dies."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._guards = True
        try:
            self._file = os.open(state_dir / LOCK_NAME, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError:
            # A read-only folder needs no locks, and must not stop staging.
            self._file = os.open(os.devnull, os.O_RDWR)
            self._guards = False

    def take(self, bed: str) -> bool:
        try:
            if self._guards:
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, bed_hash(bed))
        except (BlockingIOError, PermissionError):
            return False
        return True

    def take_all(self, beds: Iterable[str]) -> None:
        for bed in beds:
            if not self.take(bed):
                raise HypnodError(f"another hypnod already runs {bed} from {self._state_dir}")

    def claim(self, shard: Shard) -> None:
        """Lock a shard. Two daemons with the same shard would publish each other's results."""
        # No bed has a slash in its name.
        if not self.take(f"{shard.index}/{shard.count}"):
            raise HypnodError(
                f"another hypnod already runs from {self._state_dir}: "
                "give each its own state_dir, or its own shard"
            )

    def release(self, bed: str) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1, bed_hash(bed))

    def close(self) -> None:
        os.close(self._file)

"""The folder that a batch writes to: a name for each recording, and what is already done."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from hypnod.atomic import write_atomically
from hypnod.errors import HypnodError

RECEIPTS = ".hypnod"


@dataclass(frozen=True, slots=True)
class _Receipt:
    """What an output was made from."""

    recording: str
    key: str
    sha256: str
    notes: Sequence[str]


class Output:
    """One recording's output file.

    `key` changes whenever anything that the content depends on does.
    """

    def __init__(self, path: Path, recording: Path, key: str) -> None:
        self.path = path
        self._recording = recording.resolve()
        self._key = key
        self._receipt_path = path.parent / RECEIPTS / f"{path.name}.json"

    def finished_notes(self) -> Sequence[str] | None:
        """The notes of an earlier run if its output is still up to date, or else None."""
        receipt = self._receipt()
        if receipt and receipt.key == self._key and receipt.sha256 == _hash(self.path.read_bytes()):
            return receipt.notes
        return None

    def check_free(self, header: str) -> None:
        """Raise if the name is taken by anything but earlier stages of this recording."""
        if receipt := self._receipt():
            owner = Path(receipt.recording)
            taken = owner.exists() and not owner.samefile(self._recording)
            holds = f"the stages of {owner}"
        elif self.path.exists():
            with self.path.open("rb") as file:
                taken = not header.encode().startswith(file.read(len(header)))
            holds = "something else"
        else:
            return
        if taken:
            raise HypnodError(f"{self.path} holds {holds}; move it, or choose another folder")

    def write(self, text: str, notes: tuple[str, ...]) -> None:
        content = text.encode()
        receipt = _Receipt(
            recording=str(self._recording), key=self._key, sha256=_hash(content), notes=notes
        )
        self._receipt_path.parent.mkdir(parents=True, exist_ok=True)
        # The receipt is written first, so that every output can be traced to its recording.
        write_atomically(self._receipt_path, json.dumps(asdict(receipt)).encode())
        write_atomically(self.path, content)

    def _receipt(self) -> _Receipt | None:
        if not self.path.exists():
            return None
        try:
            return _Receipt(**json.loads(self._receipt_path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None


def names_apart(recordings: Sequence[Path]) -> list[str]:
    """A name for each recording, unique even where case is ignored.

    It is the stem if that is unique.
    """
    paths = [path.parent.resolve() / path.name for path in recordings]
    names = [path.stem for path in paths]
    for index, group in _clashes(names).items():
        twins = [paths[other] for other in group]
        path = paths[index]
        parts = path.parent.relative_to(os.path.commonpath([twin.parent for twin in twins])).parts
        beside_twin = sum(twin.parent == path.parent for twin in twins) > 1
        names[index] = "_".join([*parts, path.name if beside_twin else path.stem])
    taken = {name.casefold() for name in names}
    for index in _clashes(names):
        copy = 1
        while (name := f"{names[index]}_{copy}").casefold() in taken:
            copy += 1
        names[index] = name
        taken.add(name.casefold())
    return names


def _clashes(names: Sequence[str]) -> dict[int, list[int]]:
    """For the index of each name that occurs more than once, the indices of all its occurrences."""
    groups: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        groups.setdefault(name.casefold(), []).append(index)
    return {index: group for group in groups.values() if len(group) > 1 for index in group}


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

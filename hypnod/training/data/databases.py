"""Finding the files of a public database, and the people who are kept out of training."""

from collections.abc import Iterator
from pathlib import Path
from typing import Final

from hypnod.errors import HypnodError

_HELD_OUT_EVERY: Final = 3


def files_like(folder: Path, pattern: str) -> list[Path]:
    if paths := sorted(folder.glob(pattern)):
        return paths
    raise HypnodError(f"{folder} has no files named like {pattern}")


def person_of(record: Path) -> str:
    """A record is one person, except in slpdb, which splits some nights, and in one mitdb pair."""
    if record.stem.startswith("slp"):
        return record.stem[:5]
    return "201" if record.stem == "202" else record.stem


def with_held_out(folder: Path, pattern: str) -> Iterator[tuple[Path, bool]]:
    """Each record, and whether it is kept out of training. Every third person is."""
    paths = files_like(folder, pattern)
    people = sorted(set(map(person_of, paths)))
    for path in paths:
        yield path, people.index(person_of(path)) % _HELD_OUT_EVERY == 1

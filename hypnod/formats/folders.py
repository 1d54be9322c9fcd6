"""The recordings in a folder, and the files that may be their scorings."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hypnod.errors import HypnodError
from hypnod.formats import edf, wfdb
from hypnod.formats.recordings import opener_of
from hypnod.formats.scorings import beside

_SCORING_NAME = re.compile(r"[-_ .](?:hypnogram|(?:sleep)?scoring|annotations)$", re.IGNORECASE)


def files_under(folder: Path) -> list[Path]:
    """By name, through its subfolders, without hidden files."""
    return list(_walk(folder, set()))


def recordings_under(folder: Path) -> list[Path]:
    """By name. The segments of a WFDB record are part of that record."""
    found = [path for path in files_under(folder) if is_recording(path)]
    if not found:
        raise HypnodError(f"found no recording in {folder}")
    segments = {segment for path in found for segment in segments_of(path)}
    return [path for path in found if path not in segments]


def scorings_among(files: Iterable[Path]) -> dict[Path, list[Path]]:
    """For each recording, the files that are named after it: among `files`, or beside it."""
    files = list(files)
    folders = dict.fromkeys(path.parent for path in files if is_recording(path))
    around = dict.fromkeys([*files, *(path for folder in folders for path in _listed(folder))])
    return beside.pair([path for path in around if is_recording(path)], around)


def is_recording(path: Path) -> bool:
    """An EDF+ file is a scoring if it holds annotations alone, or its name says so."""
    if not edf.is_named(path) or not path.is_file():
        return opener_of(path) is not None
    if _SCORING_NAME.search(path.stem):
        return False
    with suppress(HypnodError):
        return edf.read_header(path).has_signals
    return True


def segments_of(path: Path) -> list[Path]:
    """The headers that a multi-segment WFDB record is made of."""
    with suppress(HypnodError):
        segments = wfdb.read_header(path).segments if path.suffix == ".hea" else []
        return [path.with_name(f"{name}.hea") for name, _ in segments]
    return []


def _listed(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())
    for path in _listed(folder):
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in seen:
            yield from _walk(path, seen)

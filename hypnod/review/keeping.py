"""Where a review's answers are kept. A change is on the disk before its call returns."""

import fcntl
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Protocol

from hypnod.atomic import write_atomically
from hypnod.errors import HypnodError, option
from hypnod.formats.answers import Answer, Answers
from hypnod.formats.scorings import review_table
from hypnod.formats.scorings.review_table import ReviewTable
from hypnod.reports.night import Night
from hypnod.store.answers import change_answers, read_answers
from hypnod.store.nights import open_store
from hypnod.terms import Stage


class Keeper(Protocol):
    place: str
    """Where the answers go, as the screen says it."""

    def load(self) -> Answers:
        """All the answers, including those that another tab or process has given meanwhile."""

    def change(self, add: Collection[Answer], remove: Collection[Answer]) -> None:
        """Add and remove answers atomically, leaving every other answer as it is."""


def five_stages(night: Night) -> tuple[Stage | None, ...]:
    """hypnod's best guesses. Only a scoring says `sleep`, and a scoring alone is not reviewed."""
    return tuple(None if stage == "sleep" else stage for stage in night.said)


class InMemory:
    place = "memory only"

    def __init__(self) -> None:
        self._answers = Answers()

    def load(self) -> Answers:
        return self._answers

    def change(self, add: Collection[Answer], remove: Collection[Answer]) -> None:
        self._answers = self._answers.changed(add, remove)


class InStore:
    """Keeps answers with the stored night, so that they are backed up and erased with it."""

    def __init__(self, state_dir: Path, parts: Mapping[str, int]) -> None:
        self.place = "the store, with the night"
        self._state_dir = state_dir
        self._parts = parts

    def load(self) -> Answers:
        with open_store(self._state_dir) as store:
            return read_answers(store, self._parts)

    def change(self, add: Collection[Answer], remove: Collection[Answer]) -> None:
        with open_store(self._state_dir, write=True) as store:
            change_answers(store, self._parts, add, remove)


class InFile:
    """Keeps answers in a CSV scoring, which is replaced atomically at each change."""

    def __init__(self, path: Path, night: Night) -> None:
        if path.suffix.lower() != ".csv":
            raise HypnodError(f"{path}: a review is kept as a table, so name a .csv file")
        self.place = str(path)
        self._path = path.expanduser().resolve()
        self._said = five_stages(night)
        self._start = night.start
        self._version: tuple[int, ...] | None = None
        self._answers = Answers()
        if not os.access(self._path.parent, os.W_OK):
            raise HypnodError(
                f"cannot write {path}: its folder is missing or read-only;"
                f" name another place for the answers with {option('output')}"
            )

    def load(self) -> Answers:
        if (version := self._current_version()) != self._version:
            self._answers = self._read() if version else Answers()
            self._version = version
        return self._answers

    def change(self, add: Collection[Answer], remove: Collection[Answer]) -> None:
        try:
            # The file is replaced, so the lock that keeps two processes apart is on its folder.
            folder = os.open(self._path.parent, os.O_RDONLY)
            try:
                fcntl.flock(folder, fcntl.LOCK_EX)
                answers = self.load().changed(add, remove)
                table = ReviewTable(answers, self._said, review_table.stamp_of(self._start))
                write_atomically(self._path, bytes(table))
                os.fsync(folder)
                self._answers, self._version = answers, self._current_version()
            finally:
                os.close(folder)
        except OSError as error:
            raise HypnodError(f"cannot write {self._path}: {error.strerror}") from None

    def _read(self) -> Answers:
        table = review_table.read(self._path, self._start, len(self._said))
        if len(table.said) > len(self._said):
            raise HypnodError(
                f"{self._path} has {len(table.said)} epochs and this night {len(self._said)}:"
                " open all of its recordings, as when the review began"
            )
        return table.answers

    def _current_version(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size


def keeper_of(night: Night, output: Path | None = None) -> Keeper:
    if night.recording is not None:
        return InFile(output or review_table.beside(night.recording.path), night)
    if night.state_dir is None:
        raise HypnodError(f"{night.name} has no signals to review")
    if output is not None:
        raise HypnodError(
            f"a stored night's answers stay in the store, so {option('output')} is for files;"
            " `hypnod export` writes the reviewed night"
        )
    return InStore(night.state_dir, {part.id: part.first_epoch for part in night.parts})

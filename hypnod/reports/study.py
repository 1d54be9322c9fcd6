"""The reports of many recordings, each beside the scoring that lies next to it.

A finished recording leaves a receipt with its figures, so that a run that was stopped resumes.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hypnod.atomic import write_atomically
from hypnod.errors import HypnodError
from hypnod.formats import edf
from hypnod.formats.folders import scorings_among
from hypnod.formats.recordings import Recording
from hypnod.formats.scorings import NoStagesError, Scoring, read_scoring, review_table
from hypnod.reports.band_powers import band_powers
from hypnod.reports.destinations import page_and_plot, write_pair
from hypnod.reports.night import safe_stem
from hypnod.reports.outputs import names_apart
from hypnod.reports.report import Report, report_on
from hypnod.reports.sources import of_recording
from hypnod.reports.staging import Staging
from hypnod.workers import WorkerLostError, Workers

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class StudyResult:
    index: int
    """The recording's place among those given."""
    figures: Json | HypnodError
    reused: bool = False


@dataclass(frozen=True, slots=True)
class _Task:
    path: Path
    scorings: tuple[Path, ...]
    """The files that are named after the recording."""


@dataclass(frozen=True, slots=True)
class _Made:
    figures: Json
    files: dict[str, bytes]
    """The page and the plot by suffix, if they are wanted. Only the command writes them."""


@dataclass(frozen=True, slots=True)
class Study:
    """All that a recording's figures depend on, besides its files."""

    staging: Staging
    start: str | None = None
    end: str | None = None
    reading: Mapping[str, Any] = field(default_factory=dict)
    """The options of `read_scoring`."""
    pages: tuple[Path, ...] = ()
    """Folders that get each recording's page and plot."""

    def run(
        self, paths: Sequence[Path], workers: Workers, receipts: Path | None
    ) -> Iterator[StudyResult]:
        """An outcome for each recording, as they finish. A failure stops no other."""
        paths = [path.absolute() for path in paths]
        beside = scorings_among(path for path in paths if path.is_file())
        distinct = list(dict.fromkeys(paths))
        names = dict(zip(distinct, map(safe_stem, names_apart(distinct)), strict=True))
        todo: list[tuple[int, _Task, str]] = []
        for index, path in enumerate(paths):
            task = _Task(path, tuple(beside.get(path, ())))
            try:
                key = self._key(task)
            except (HypnodError, OSError) as error:
                yield StudyResult(index, HypnodError(str(error)))
                continue
            if receipts and (figures := _kept(_receipt(receipts, path), key)):
                yield StudyResult(index, figures, reused=True)
            else:
                todo.append((index, task, key))
        for at, made in workers.as_finished(self._make, [task for _, task, _ in todo]):
            index, task, key = todo[at]
            if isinstance(made, HypnodError):
                named = isinstance(made, WorkerLostError) or str(task.path) not in str(made)
                yield StudyResult(index, HypnodError(f"{task.path}: {made}") if named else made)
                continue
            for folder in self.pages:
                write_pair(folder, names[task.path], made.files)
            if receipts:
                receipts.mkdir(parents=True, exist_ok=True)
                content = json.dumps({"key": key, "figures": made.figures})
                write_atomically(_receipt(receipts, task.path), content.encode())
            yield StudyResult(index, made.figures)

    def _key(self, task: _Task) -> str:
        files = [*task.scorings, review_table.beside(task.path)]
        stats = [(str(file), file.stat()) for file in files if file.is_file()]
        changes = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats]
        options = self.start, self.end, sorted(self.reading.items()), self.pages
        return ascii((self.staging.key(self.staging.open([task.path])), changes, options))

    def _make(self, task: _Task) -> _Made:
        staging, recording = self.staging, self.staging.open([task.path])
        night = of_recording(recording, staging.model, staging.use, hindsight=staging.hindsight)
        try:
            file, scoring = self._scoring(recording, task.scorings)
            report = report_on(night, self.start, self.end, scoring)
        except HypnodError as error:
            # If the scoring cannot be used, only the agreement is left out of the figures.
            file, report = None, report_on(night, self.start, self.end)
            report = replace(report, notes=(*report.notes, f"its scoring is not used: {error}"))
        return _Made(figures_of(report, file), page_and_plot(report) if self.pages else {})

    def _scoring(
        self, recording: Recording, named: Sequence[Path]
    ) -> tuple[Path | None, Scoring | None]:
        """The scoring to compare with: a person's if there is one, or else another program's.

        hypnod's own exports and reviews of its stages are never used.
        """
        found: dict[Path, Scoring] = {}
        for file in [*named, *[recording.path] * edf.is_named(recording.path)]:
            with suppress(NoStagesError):
                scoring = read_scoring(file, **self.reading, recording_s=recording.duration_s)
                if not scoring.exported and scoring.answers is None:
                    found[file] = scoring
        found = {file: each for file, each in found.items() if not each.automatic} or found
        found = {file: each for file, each in found.items() if file != recording.path} or found
        if (
            len({each.aligned(recording.start, recording.duration_s) for each in found.values()})
            > 1
        ):
            raise HypnodError(f"{' and '.join(file.name for file in found)} differ")
        return next(iter(found.items()), (None, None))


def figures_of(report: Report, scoring_file: Path | None = None) -> Json:
    """The report's JSON, with what only a study's table has."""
    named = {"scoring_file": str(scoring_file)} if scoring_file else {}
    return report.as_json() | band_powers(report.night, report.period.epochs) | named


def _receipt(folder: Path, recording: Path) -> Path:
    return folder / f"{hashlib.sha256(bytes(recording)).hexdigest()[:32]}.json"


def _kept(receipt: Path, key: str) -> Json | None:
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        kept = json.loads(receipt.read_bytes())
        return dict(kept["figures"]) if kept["key"] == key else None
    return None

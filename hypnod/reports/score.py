"""`hypnod score`: the stages of recordings, as CSV."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hypnod.errors import HypnodError
from hypnod.formats.recordings import Recording, locate
from hypnod.reports.outputs import Output, names_apart
from hypnod.reports.rows import HEADER, as_table
from hypnod.reports.sources import results_of
from hypnod.reports.staging import Staging
from hypnod.workers import WorkerLostError, Workers


@dataclass(frozen=True, slots=True)
class Scored:
    csv: str
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Written:
    recording: Path
    output: Path
    notes: Sequence[str] = ()
    reused: bool = False


def score(staging: Staging, paths: Sequence[Path]) -> Scored:
    """Stage one night, which may be in several files."""
    recording = _open(staging, paths)
    results, notes = results_of(recording, staging.model, staging.use, hindsight=staging.hindsight)
    return Scored(as_table(results), notes)


def score_into(
    folder: Path, staging: Staging, nights: Sequence[Sequence[Path]], workers: Workers
) -> Iterator[Written | HypnodError]:
    """Write `folder/<name>.csv` for each night's files, unless it is there and up to date."""
    if folder.is_file():
        raise HypnodError(f"{folder} is not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    located = ([locate(path) for path in paths] for paths in nights)
    nights = list({paths[0].resolve(): paths for paths in located}.values())
    todo: list[tuple[Sequence[Path], Output]] = []
    for paths, name in zip(nights, names_apart([paths[0] for paths in nights]), strict=True):
        try:
            key = HEADER + staging.key(_open(staging, paths))
            output = Output(folder / f"{name}.csv", paths[0], key)
            if (notes := output.finished_notes()) is None:
                output.check_free(HEADER)
                todo.append((paths, output))
            else:
                yield Written(paths[0], output.path, notes, reused=True)
        except (HypnodError, OSError) as error:
            yield HypnodError(str(error))
    items = [[path.absolute() for path in paths] for paths, _ in todo]
    for index, scored in workers.as_finished(partial(score, staging), items):
        (path, *_), output = todo[index]
        if isinstance(scored, WorkerLostError):
            yield HypnodError(f"{path}: {scored}")
        elif isinstance(scored, HypnodError):
            yield scored
        else:
            try:
                output.write(scored.csv, scored.notes)
            except OSError as error:
                yield HypnodError(f"{output.path}: {error.strerror}")
            else:
                yield Written(path, output.path, scored.notes)


def _open(staging: Staging, paths: Sequence[Path]) -> Recording:
    recording = staging.open(paths)
    recording.require(staging.use)
    return recording

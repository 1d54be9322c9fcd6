"""`hypnod score`: the stages of recordings, as CSV."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from hypnod.errors import HypnodError
from hypnod.formats.recordings import Recording, locate, open_recording
from hypnod.models.bundle import load_model
from hypnod.models.model import Model
from hypnod.reports.outputs import Output, names_apart
from hypnod.reports.rows import HEADER, as_table
from hypnod.reports.sources import results_of
from hypnod.sensors.labels import Role
from hypnod.workers import VERSION, WorkerLostError, Workers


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


@dataclass(frozen=True, slots=True)
class Scorer:
    """All that a recording's stages depend on, besides the recording."""

    model: Path | None
    model_id: str
    use: tuple[str, ...]
    sensors: Mapping[str, Role]
    units: Mapping[str, str]
    hindsight: bool

    def score(self, path: Path) -> Scored:
        model = _model(self.model, self.model_id)
        results, notes = results_of(self._open(path), model, self.use, hindsight=self.hindsight)
        return Scored(as_table(results), notes)

    def score_into(
        self, folder: Path, paths: Sequence[Path], workers: Workers
    ) -> Iterator[Written | HypnodError]:
        """Write `folder/<name>.csv` for each recording, unless that very output is there."""
        if folder.is_file():
            raise HypnodError(f"{folder} is not a folder")
        folder.mkdir(parents=True, exist_ok=True)
        paths = list({path.resolve(): path for path in map(locate, paths)}.values())
        todo: list[tuple[Path, Output]] = []
        for path, name in zip(paths, names_apart(paths), strict=True):
            try:
                output = Output(folder / f"{name}.csv", path, self._key(self._open(path)))
                if (notes := output.finished_notes()) is None:
                    output.check_free(HEADER)
                    todo.append((path, output))
                else:
                    yield Written(path, output.path, notes, reused=True)
            except (HypnodError, OSError) as error:
                yield HypnodError(str(error))
        for index, scored in workers.as_finished(self.score, [p.absolute() for p, _ in todo]):
            path, output = todo[index]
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

    def _open(self, path: Path) -> Recording:
        recording = open_recording(path, sensors=self.sensors, units=self.units)
        recording.require(self.use)
        return recording

    def _key(self, recording: Recording) -> str:
        options = self.use, self.hindsight, sorted(self.sensors.items()), sorted(self.units.items())
        return ascii((VERSION, HEADER, self.model_id, options, recording.fingerprint()))


@lru_cache(maxsize=1)
def _model(folder: Path | None, model_id: str) -> Model:
    model = load_model(folder)
    if model.id != model_id:
        raise HypnodError(f"a worker found the model {model.id} where {model_id} was asked for")
    return model

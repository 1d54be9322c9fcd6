"""How recordings are to be staged, in a form that can be sent to a worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from hypnod.errors import HypnodError
from hypnod.formats.recordings import Recording, read_header
from hypnod.models.bundle import load_model
from hypnod.models.model import Model
from hypnod.sensors.labels import Role
from hypnod.workers import VERSION


@dataclass(frozen=True, slots=True)
class Staging:
    """All that a recording's stages depend on, besides the recording."""

    model_folder: Path | None
    model_id: str
    use: tuple[str, ...]
    sensors: Mapping[str, Role]
    units: Mapping[str, str]
    hindsight: bool

    @property
    def model(self) -> Model:
        return _model(self.model_folder, self.model_id)

    def open(self, paths: Sequence[Path]) -> Recording:
        """Several paths are one night."""
        return read_header(paths, sensors=self.sensors, units=self.units)

    def key(self, recording: Recording) -> str:
        """A text that changes whenever the recording's stages may."""
        options = self.use, self.hindsight, sorted(self.sensors.items()), sorted(self.units.items())
        return ascii((VERSION, self.model_id, options, recording.fingerprint()))


@lru_cache(maxsize=1)
def _model(folder: Path | None, model_id: str) -> Model:
    model = load_model(folder)
    if model.id != model_id:
        raise HypnodError(f"a worker found the model {model.id} where {model_id} was asked for")
    return model

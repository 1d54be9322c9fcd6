"""All that one night carries from epoch to epoch."""

from dataclasses import dataclass, field

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter

from hypnod.pipeline.selection import Selection
from hypnod.sensors.signals import Floats


@dataclass(slots=True)
class SensorPast:
    first: Floats
    """Its first features, to which those without a unit are relative."""
    sums: Floats
    epoch: int


@dataclass(frozen=True)
class _Header:
    model: str
    selection: Selection
    epochs: dict[str, int]
    staged_at: int


_HEADER = TypeAdapter(_Header)


@dataclass(slots=True, eq=False)
class NightState:
    model: str
    posterior: Floats
    staged_at: int = -1
    """The epoch that `posterior` is of."""
    selection: Selection = field(default_factory=Selection)
    pasts: dict[str, SensorPast] = field(default_factory=dict)

    def dump(self) -> bytes:
        epochs = {key: past.epoch for key, past in self.pasts.items()}
        header = _HEADER.dump_json(_Header(self.model, self.selection, epochs, self.staged_at))
        arrays = {"header": np.frombuffer(header, np.uint8), "posterior": self.posterior}
        for index, past in enumerate(self.pasts.values()):
            arrays |= {f"first{index}": past.first, f"sums{index}": past.sums}
        return safetensors.numpy.save(arrays)

    @classmethod
    def load(cls, blob: bytes) -> "NightState":
        arrays = safetensors.numpy.load(blob)
        header = _HEADER.validate_json(arrays["header"].tobytes())
        pasts = {
            key: SensorPast(arrays[f"first{index}"], arrays[f"sums{index}"], epoch)
            for index, (key, epoch) in enumerate(header.epochs.items())
        }
        return cls(header.model, arrays["posterior"], header.staged_at, header.selection, pasts)

"""All that one night carries from epoch to epoch."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import TypeAdapter

from hypnod.models import context, spectral
from hypnod.models.features import trailing
from hypnod.pipeline.result import RankedSensor
from hypnod.sensors.signals import Floats
from hypnod.terms import View


def _nothing() -> Floats:
    return np.zeros(0)


@dataclass(slots=True)
class SensorPast:
    """One sensor's history.

    Its arrays are never modified in place, so a batch may keep each epoch's.
    """

    first: Floats = field(default_factory=_nothing)
    """The sensor's first features. Features without a unit are taken relative to these."""
    courses: Floats = field(default_factory=_nothing)
    sums: Floats = field(default_factory=_nothing)
    epoch: int = -1
    lead: spectral.Lead = field(default_factory=spectral.Lead)

    def first_or(self, features: Floats) -> Floats:
        if not len(self.first):
            self.first = features.copy()
        return self.first

    def add_course(self, course: Floats) -> Floats:
        earlier = self.courses[1:] if len(self.courses) else [course] * (trailing.EPOCHS - 1)
        self.courses = np.concatenate([earlier, course[None]])
        return self.courses

    def add_terms(self, terms: Floats, epoch: int) -> Floats:
        known = len(self.sums)
        self.sums = context.advance(self.sums, terms, epoch - self.epoch) if known else terms.copy()
        self.epoch = epoch
        return self.sums


@dataclass(slots=True)
class Selection:
    """A night's current choice of sensors, and the evidence for it."""

    ranking: tuple[RankedSensor, ...] = ()
    chosen_at: int | None = None
    probes: list[dict[str, list[float]]] = field(default_factory=list)
    """At each recent probe, the class probabilities from each working sensor's window alone."""
    health: dict[str, float] = field(default_factory=dict)
    """The share of recent epochs in which each sensor worked."""
    contamination: dict[str, float] = field(default_factory=dict)
    """Each sensor's CUSUM statistic for contamination."""

    @property
    def selected(self) -> set[str]:
        return {sensor.name for sensor in self.ranking if sensor.selected}

    def level(self, sensor: str) -> float:
        return self.contamination.get(sensor, 0.0)


@dataclass(frozen=True)
class Loss:
    """The night's best view went missing, and has not come back."""

    view: View
    epoch: int
    beliefs: list[list[float]]
    """What `Chain.carry` needs of that epoch."""


@dataclass(frozen=True)
class _Header:
    model: str
    selection: Selection
    epochs: dict[str, int]
    staged_at: int
    lead_epochs: dict[str, int] = field(default_factory=dict)
    best_view: View | None = None
    loss: Loss | None = None


_HEADER = TypeAdapter(_Header)


@dataclass(slots=True, eq=False)
class NightState:
    model: str
    posterior: Floats
    """The posterior from the observed views alone, without what is carried on from a lost view."""
    staged_at: int = -1
    """The number of the last epoch that was staged, to which `posterior` belongs."""
    selection: Selection = field(default_factory=Selection)
    pasts: dict[str, SensorPast] = field(default_factory=dict)
    memory: dict[str, NDArray[Any]] = field(default_factory=dict)
    """The other analysers' state, under their own names. Arrays are never modified in place."""
    best_view: View | None = None
    """The best view that was observed in that epoch."""
    loss: Loss | None = None

    def dump(self) -> bytes:
        arrays = {f"memory/{name}": np.ascontiguousarray(a) for name, a in self.memory.items()}
        epochs, lead_epochs = {}, {}
        for at, (key, past) in enumerate(self.pasts.items()):
            epochs[key] = past.epoch
            arrays |= {
                f"first{at}": past.first,
                f"courses{at}": past.courses,
                f"sums{at}": past.sums,
            }
            if past.lead.epoch >= 0:
                lead_epochs[key] = past.lead.epoch
                arrays |= {f"spectra{at}": past.lead.sums, f"state{at}": past.lead.state}
        header = _Header(
            self.model,
            self.selection,
            epochs,
            self.staged_at,
            lead_epochs,
            self.best_view,
            self.loss,
        )
        arrays["header"] = np.frombuffer(_HEADER.dump_json(header), np.uint8)
        return safetensors.numpy.save(arrays | {"posterior": self.posterior})

    @classmethod
    def load(cls, blob: bytes) -> "NightState":
        arrays = safetensors.numpy.load(blob)
        header = _HEADER.validate_json(arrays["header"].tobytes())
        night = cls(header.model, arrays["posterior"], header.staged_at, header.selection)
        night.best_view, night.loss = header.best_view, header.loss
        night.memory = {k.removeprefix("memory/"): a for k, a in arrays.items() if "/" in k}
        for at, (key, epoch) in enumerate(header.epochs.items()):
            past = SensorPast(
                arrays[f"first{at}"], arrays[f"courses{at}"], arrays[f"sums{at}"], epoch
            )
            if key in header.lead_epochs:
                past.lead = spectral.Lead(
                    arrays[f"spectra{at}"], arrays[f"state{at}"], header.lead_epochs[key]
                )
            night.pasts[key] = past
        return night

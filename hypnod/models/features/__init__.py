"""One vector of features for a window that passed the quality check."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hypnod.models.features import ecg, eeg, generic, resp
from hypnod.models.features.generic import Calculator
from hypnod.sensors.signals import Floats
from hypnod.terms import View

_MODULES = {"eeg": eeg, "ecg": ecg, "resp": resp}

# Larger stacks of windows fall out of the processor's cache and cost more a window.
_CHUNK = 64


@dataclass(frozen=True)
class FeatureSet:
    view: View
    physiological: bool
    calculators: tuple[Calculator, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        own = _MODULES[self.view].NAMES if self.physiological else ()
        return (*own, *(calculator.name for calculator in self.calculators))

    @property
    def shape_names(self) -> tuple[str, ...]:
        """The features that tell this kind of signal from another."""
        return _MODULES[self.view].SHAPE if self.physiological else ()

    def measure(self, series: Sequence[Floats]) -> Floats:
        """One row for each of the quality check's series, in the order of `names`."""
        rows = [self._measure(series[at : at + _CHUNK]) for at in range(0, len(series), _CHUNK)]
        return np.concatenate(rows) if rows else np.empty((0, len(self.names)))

    def _measure(self, series: Sequence[Floats]) -> Floats:
        module = _MODULES[self.view]
        parts = [module.measure(series)] if self.physiological else []
        if self.calculators:
            values = generic.measure([module.waveform(each) for each in series], self.calculators)
            # Many calculators have heavy tails, which this makes logarithmic.
            parts.append(np.arcsinh(values))
        return np.concatenate(parts, axis=1)

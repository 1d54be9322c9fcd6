"""One vector of features for a window that passed the quality check."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hypnod.models.features import generic, trailing
from hypnod.models.features.generic import Calculator
from hypnod.sensors.kinds import FEATURES
from hypnod.sensors.signals import Floats
from hypnod.terms import View

# Larger stacks of windows fall out of the processor's cache and cost more a window.
_CHUNK = 64


@dataclass(frozen=True)
class FeatureSet:
    view: View
    physiological: bool
    calculators: tuple[Calculator, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """What is measured in a window: its features, then the samples of its course, if any."""
        own = FEATURES[self.view].names if self.physiological else ()
        course = (f"course_{sample}" for sample in range(self.course_samples))
        return (*own, *(calculator.name for calculator in self.calculators), *course)

    @cached_property
    def course_samples(self) -> int:
        return trailing.COURSE_SAMPLES * (self.physiological and FEATURES[self.view].has_course)

    @cached_property
    def extended_names(self) -> tuple[str, ...]:
        if not self.course_samples:
            return self.names
        return (*self.names[: -self.course_samples], *trailing.NAMES)

    def courses(self, measured: Floats) -> Floats:
        return measured[..., len(self.names) - self.course_samples :]

    def extend(self, measured: Floats, recent_courses: Floats) -> Floats:
        """Put what each row's last few courses say in the place of its own."""
        if not self.course_samples:
            return measured
        own = measured[:, : -self.course_samples]
        return np.concatenate([own, trailing.measure(recent_courses)], axis=1)

    def measure(self, series: Sequence[Floats]) -> Floats:
        """One row for each of the quality check's series, in the order of `names`."""
        rows = [self._measure(series[at : at + _CHUNK]) for at in range(0, len(series), _CHUNK)]
        return np.concatenate(rows) if rows else np.empty((0, len(self.names)))

    def _measure(self, series: Sequence[Floats]) -> Floats:
        module = FEATURES[self.view]
        own = module.measure(series) if self.physiological else np.empty((len(series), 0))
        if not self.calculators:
            return own
        values = generic.measure([module.waveform(each) for each in series], self.calculators)
        course_at = own.shape[1] - self.course_samples
        # Many calculators have heavy tails, which this makes logarithmic.
        return np.concatenate([own[:, :course_at], np.arcsinh(values), own[:, course_at:]], axis=1)

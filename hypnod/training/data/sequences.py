"""One sensor's features through time, and their context for all epochs at once."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from hypnod.models import context
from hypnod.models.encoder import Encoder
from hypnod.models.features import FeatureSet, trailing
from hypnod.sensors.signals import Floats
from hypnod.training.data.examples import Ints, Mask


@dataclass(frozen=True)
class FeatureRun:
    features: Floats
    ok: Mask
    classes: Ints

    def __getitem__(self, part: slice) -> "FeatureRun":
        return FeatureRun(self.features[part], self.ok[part], self.classes[part])


def extended(kind: FeatureSet, run: FeatureRun) -> Floats:
    """The usable epochs' features, with those of their trailing minutes."""
    usable = run.features[run.ok]
    return kind.extend(usable, trailing.recent_courses(kind.courses(usable)))


def unroll(encoder: Encoder, run: FeatureRun) -> tuple[Floats, Floats]:
    """For each usable epoch, the standardised features and sums that the stager would hold."""
    features = extended(encoder.settings.features, run)
    x = encoder.standardise(features, features[:1])
    return x, running_sums(x, run.ok)


def running_sums(x: Floats, ok: Mask) -> Floats:
    """`context.advance` through a night; `x` has a row for each epoch that is `ok`."""
    terms = np.zeros((len(ok), 2 * x.shape[1] + 1))
    terms[ok] = context.begin(x)[:, 0]
    sums = [lfilter([1], [1, -(0.5 ** (1 / life))], terms, axis=0) for life in context.HALF_LIVES]
    return np.stack(sums, axis=1)[ok]

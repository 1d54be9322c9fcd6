"""One view's features, with their context, reduced to a short code.

The code is the view's own evidence for each class. A richer code would let later steps overfit to
the few people in the training data. With `components`, the code is the features' principal
components.
"""

from dataclasses import dataclass

import numpy as np

from hypnod.models import context, spectral, wake
from hypnod.models.classifier import code_of
from hypnod.models.features import FeatureSet
from hypnod.models.multiview.layers import Initial, Weights, under
from hypnod.models.networks import ensemble, initial_ensemble
from hypnod.sensors.features import eeg
from hypnod.sensors.kinds import FEATURES
from hypnod.sensors.signals import Floats
from hypnod.terms import View

_CLIP = 5.0


@dataclass(frozen=True)
class EncoderSettings:
    features: FeatureSet
    members: int
    hidden: int
    components: int | None = None
    taught_hidden: int | None = None
    """The width of the network distilled from YASA, if there is one."""
    taught_share: tuple[float, float] = (0.0, 0.0)
    """That network's weight in the first epoch, and late in the night."""
    warm_up_epochs: float = 60.0
    """The number of epochs after which that weight is half way between the two."""
    spectral_share: float = 0.0
    """The weight of the model's `spectral` network against the other networks together."""
    borrows: View | None = None
    """The view whose weights this one uses, because it had too few training subjects of its own."""
    contamination_hidden: int | None = None
    """The width of the network that tells a contaminated lead from a clean one, if there is one."""
    wake_hidden: int = 0
    """The width of the network that tells whether a sleep period is under way, if there is one."""
    wake_by_rest: bool = False
    """Whether that network is the heart's, which goes by the person's resting rate."""


class Encoder:
    def __init__(self, settings: EncoderSettings, classes: int, weights: Weights) -> None:
        self.settings, self.weights, self._classes = settings, weights, classes
        names = settings.features.extended_names
        self.size = settings.components or len(names)
        self.unitless = np.isin(names, FEATURES[settings.features.view].unitless)
        self.dim = settings.components or classes - 1
        self._taught_columns = context.columns(self.size, len(eeg.TAUGHT))

    def initial(self) -> Initial:
        settings, features, classes = self.settings, len(self.unitless), self._classes
        initial = {"centre": np.zeros(features), "scale": np.ones(features)}
        initial["axes"] = np.zeros((features, settings.components or 0))
        initial["log_prior"] = np.zeros(classes)
        if settings.spectral_share:
            initial["spectrum"] = np.ones((2, spectral.BINS))
        sizes = context.width(self.size), settings.hidden, classes
        initial |= under("scored", initial_ensemble(settings.members, sizes))
        if hidden := settings.taught_hidden:
            inputs = len(self._taught_columns)
            initial |= under("taught", initial_ensemble(1, (inputs, hidden, hidden, classes)))
        if hidden := settings.contamination_hidden:
            initial |= under("contamination", initial_ensemble(1, (self.size, hidden, 1)))
        if hidden := settings.wake_hidden:
            inputs = wake.heart_width(self.size) if settings.wake_by_rest else self.size
            initial |= under("wake", initial_ensemble(settings.members, (inputs, hidden, 1)))
            if settings.wake_by_rest:
                sizes = wake.HINDSIGHT_INPUTS, hidden // 2, 1
                initial |= under("wake_hindsight", initial_ensemble(1, sizes))
        return initial

    def standardise(self, features: Floats, first: Floats) -> Floats:
        """The features on the population's scale. Those without a unit are relative to `first`."""
        x = features - np.where(self.unitless, first, 0)
        x = ((x - self.weights["centre"]) / self.weights["scale"]).clip(-_CLIP, _CLIP)
        x[np.isnan(x)] = 0
        reduced: Floats = x @ self.weights["axes"] if self.settings.components else x
        return reduced

    def contamination(self, features: Floats) -> Floats:
        """A score for each window.

        For two leads in one epoch, the difference of their scores is the log odds that the higher
        one is the contaminated one.
        """
        if not self.settings.contamination_hidden:
            return np.zeros(len(features))
        x = self.standardise(features, features)
        levels: Floats = ensemble(self.weights / "contamination", x)[:, 0]
        return levels

    def __call__(
        self, x: Floats, sums: Floats, by_network: Floats | None = None, member: int | None = None
    ) -> Floats:
        """The codes of standardised features and the spectral network's logits.

        They are the whole ensemble's, or one member's.
        """
        settings = self.settings
        if settings.components:
            return x
        inputs = context.describe(x, sums)
        logits = ensemble(self.weights / "scored", inputs, member)
        if settings.taught_hidden:
            (young, old), seen = settings.taught_share, context.seen(sums)[:, None]
            taught = ensemble(self.weights / "taught", inputs[:, self._taught_columns])
            logits += (young + (old - young) * seen / (seen + settings.warm_up_epochs)) * (
                taught - logits
            )
        if by_network is not None:
            logits += settings.spectral_share * (by_network - logits)
        return code_of(logits - self.weights["log_prior"])

"""What `hypnod adapt` adds to a model: a correction from each view, applied last."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from hypnod.models.calibration import normalised
from hypnod.sensors.signals import Floats
from hypnod.terms import View


def log_of(probabilities: Floats) -> Floats:
    """Log-probabilities with a floor, so that a site's labels can outweigh any certainty."""
    return np.log(probabilities + 1e-4)


@dataclass(frozen=True)
class Adaptation:
    weights: dict[View, list[list[float]]]
    """The weights that CMV-MED fitted, from each view's code and a constant to the class logits."""
    needs: View
    """The best of the site's usual views."""
    sharpness: float = 1.0
    beside: tuple[View, ...] = ()
    """Its other usual views."""
    unless: tuple[tuple[View, ...], ...] = ()
    """Sets of views with which it does not apply: a better view, or those of another adaptation."""

    @property
    def views(self) -> tuple[View, ...]:
        return self.needs, *self.beside

    def fits(self, observed: Collection[View]) -> bool:
        """Whether it applies to these views.

        With others, the starting model makes different errors.
        """
        present = set(observed).issuperset
        return present(self.views) and not any(map(present, self.unless))

    def apply(self, probabilities: Floats, codes: Mapping[View, Floats]) -> Floats:
        """For one epoch, or for rows of epochs, from the codes of the views that they observed."""
        if not self.fits(codes):
            return probabilities
        known = [(codes[view], np.array(w)) for view, w in self.weights.items() if view in codes]
        corrections = [code @ weights[:-1] + weights[-1] for code, weights in known]
        logits = self.sharpness * (log_of(probabilities) + np.mean(corrections, axis=0))
        return normalised(np.exp(logits - logits.max(-1, keepdims=True)))

    def check(self, dims: Mapping[View, int], classes: int) -> None:
        if self.needs not in self.weights or not all(
            view in dims and np.shape(w) == (dims[view] + 1, classes) and np.isfinite(w).all()
            for view, w in self.weights.items()
        ):
            raise ValueError("an adaptation does not fit the model's views")

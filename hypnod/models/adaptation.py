"""What `hypnod adapt` adds to a model: a correction from each view, applied last."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from hypnod.sensors.signals import Floats
from hypnod.terms import View


def log_of(probabilities: Floats) -> Floats:
    """Log-probabilities with a floor, so that a site's labels can outweigh any starting
    certainty.
    """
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
        """For one epoch, from the codes of its observed views."""
        if not self.fits(codes):
            return probabilities
        each = [np.append(codes[view], 1) @ w for view, w in self.weights.items() if view in codes]
        logits = self.sharpness * (log_of(probabilities) + np.mean(each, axis=0))
        odds: Floats = np.exp(logits - logits.max())
        odds /= odds.sum()
        return odds

    def check(self, dims: Mapping[View, int], classes: int) -> None:
        if self.needs not in self.weights or not all(
            view in dims and np.shape(w) == (dims[view] + 1, classes) and np.isfinite(w).all()
            for view, w in self.weights.items()
        ):
            raise ValueError("an adaptation does not fit the model's views")

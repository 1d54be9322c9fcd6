"""Agreement between two scorers beyond chance."""

import numpy as np

from hypnod.sensors.signals import Floats


def kappa(confusion: Floats) -> Floats:
    """Cohen's κ of (..., classes, classes) counts."""
    total = confusion.sum((-2, -1))
    chance = (confusion.sum(-1) * confusion.sum(-2)).sum(-1) / total**2
    agreement: Floats = (np.trace(confusion, axis1=-2, axis2=-1) / total - chance) / (1 - chance)
    return agreement

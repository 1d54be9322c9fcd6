"""From an epoch's evidence and the epochs before it to calibrated probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hypnod.sensors.signals import Floats
from hypnod.terms import View


def subset_name(views: Sequence[View]) -> str:
    return "+".join(views)


def calibration_name(views: Sequence[View]) -> str:
    """Sets of views are calibrated by their best one, and by whether it is alone."""
    return views[0] + "+" * (len(views) > 1)


@dataclass(frozen=True)
class Calibration:
    sharpness: float = 1.0
    """The exponent of this epoch's probabilities, which is an inverse temperature."""
    memory: float = 0.0
    """The exponent of the prediction from the last epoch and the stage transitions."""
    noise: float = 0.0
    """The rate of label noise."""
    reliable_from: float | None = None
    """The confidence from which a stage is `reliable`, or None if none is."""
    emphasis: tuple[float, ...] | None = None
    """Weights for choosing among the stages of sleep. Without them a rare stage is never chosen."""
    supported: tuple[float, float] = (0.66, 0.75)
    """The probability that a label needs: first for wake or sleep, and then for any finer label."""
    hindsight: tuple[float, ...] | None = None
    """In hindsight, the weights of the epochs in a window around the one being staged."""
    network_share: float = 0.0
    """In hindsight, the weight of the spectral network's bidirectional output."""

    def with_noise(self, probabilities: Floats, prior: Floats) -> Floats:
        return probabilities + self.noise * (prior - probabilities)

    def without_noise(self, probabilities: Floats, prior: Floats) -> Floats:
        return np.maximum(probabilities - self.noise * prior, 0) / (1 - self.noise)


def normalised(odds: Floats) -> Floats:
    shares: Floats = odds / odds.sum(axis=-1, keepdims=True)
    return shares


@dataclass(frozen=True)
class Chain:
    """The Markov chain of the stages."""

    prior: Floats
    transitions: Floats

    def expect(self, previous: Floats, elapsed_epochs: int = 1) -> Floats:
        expected: Floats = previous @ np.linalg.matrix_power(self.transitions, elapsed_epochs)
        return expected

    def update(self, evidence: Floats, expected: Floats, calibration: Calibration) -> Floats:
        """One step of a forward filter, tempered because the evidence has context of its own."""
        recalled = (expected / self.prior) ** calibration.memory
        posterior = normalised((evidence + 1e-9) ** calibration.sharpness * recalled)
        return calibration.with_noise(posterior, self.prior)

    def carry(self, posterior: Floats, at_loss: Floats, elapsed_epochs: int) -> Floats:
        """Add to the remaining views' `posterior` what a lost view had shown beyond them.

        `at_loss` has two rows for the first epoch without it: what the epoch before led one to
        expect, and what the remaining views gave. Their ratio fades as both pass through the chain.
        """
        expected, remaining = self.expect(at_loss, elapsed_epochs) + 1e-9
        return normalised(posterior * expected / remaining)

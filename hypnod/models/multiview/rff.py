"""Random Fourier features (Rahimi and Recht 2007), which let LAS search under an RBF kernel.

Departure from the paper: each frequency gives a cosine and a sine, not one cosine of random phase,
so a point's similarity to itself is exactly 1.
"""

import numpy as np
from numpy.typing import ArrayLike

from hypnod.models.multiview.arrays import Floats


def fourier_features(
    points: ArrayLike, bandwidth: float, frequencies: int = 256, seed: int = 0
) -> Floats:
    """(n, 2 × frequencies) points whose dot products approach exp(−‖x − y‖² / 2 bandwidth²).

    The error is about 1/√(2 × frequencies), so distant points may come out slightly negative.
    """
    x = np.asarray(points, dtype=np.float64)
    phases = x @ np.random.default_rng(seed).normal(size=(x.shape[1], frequencies)) / bandwidth
    features: Floats = np.hstack([np.cos(phases), np.sin(phases)]) / np.sqrt(frequencies)
    return features

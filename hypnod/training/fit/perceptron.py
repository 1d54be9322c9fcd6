"""Fitting a `Perceptron`."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from hypnod.models.perceptron import Perceptron
from hypnod.sensors.conditioning import Mask
from hypnod.sensors.signals import Floats


def fit_perceptron(rows: Floats, labels: Mask, seed: int) -> Perceptron:
    """The features are standardised for the fit, and that scaling is folded into the weights."""
    centre, scale = rows.mean(axis=0), rows.std(axis=0)
    network = MLPClassifier((32,), alpha=0.02, max_iter=40, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        network.fit((rows - centre) / scale, labels)
    (first, second), (first_bias, second_bias) = network.coefs_, network.intercepts_
    return Perceptron(unscaled(first, first_bias, centre, scale), np.append(second, second_bias))


def unscaled(weights: Floats, bias: Floats, mean: Floats, scale: Floats) -> Floats:
    """An `affine` layer for raw features, from one that was fitted to standardised features."""
    return np.vstack([weights / scale[:, None], bias - (mean / scale) @ weights])

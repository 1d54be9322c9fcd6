"""The classes of an epoch from the codes of all its views."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from hypnod.models.multiview.layers import (
    Array,
    Initial,
    Weights,
    initial_linear,
    linear,
    namespace,
    silu,
    under,
)
from hypnod.sensors.signals import Floats

# Logits spread about twice as widely as standardised features, and the flows like unit scale.
_LOGIT_SCALE = 2.0


@cache
def _basis(classes: int) -> Floats:
    """An orthonormal basis of the logits that sum to zero. A flow needs a code of full rank."""
    rows = np.tri(classes - 1, classes) - np.diag(np.arange(1, classes), 1)[:-1]
    basis: Floats = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return basis


def code_of(evidence: Floats) -> Floats:
    """The code that stands for logits less the prior."""
    return evidence @ _basis(evidence.shape[-1]).T / _LOGIT_SCALE


@cache
def wakefulness(classes: int) -> Floats:
    """Reduces a code to what it says of W, N1 and deeper sleep: later classes get N2's evidence."""
    return code_of(_LOGIT_SCALE * _basis(classes)[:, np.arange(classes).clip(max=2)])


class EvidenceClassifier:
    """A weighted sum of the views' evidence.

    Few people were recorded with every view. Any larger model, even one with a free bias, overfits
    to them.
    """

    def __init__(self, dims: Sequence[int], classes: int) -> None:
        self._views, self._classes = len(dims), classes

    def initial(self) -> Initial:
        return {"trust": np.full(self._views, 0.5), "log_prior": np.zeros(self._classes)}

    def __call__(self, weights: Weights, codes: Sequence[Array]) -> Array:
        total: Array = sum(
            trust * code for trust, code in zip(weights["trust"], codes, strict=True)
        )
        basis = namespace(total).asarray(_LOGIT_SCALE * _basis(self._classes), dtype=total.dtype)
        return weights["log_prior"] + total @ basis


class NetworkClassifier:
    """The thesis's fully connected network, for codes that are principal components."""

    def __init__(self, dims: Sequence[int], classes: int) -> None:
        self._inputs, self._classes = sum(dims), classes

    def initial(self) -> Initial:
        rng = np.random.default_rng(0)
        first, last = initial_linear(rng, self._inputs, 64), initial_linear(rng, 64, self._classes)
        return under("layers.1", first) | under("layers.3", last)

    def __call__(self, weights: Weights, codes: Sequence[Array]) -> Array:
        x = namespace(codes[0]).concat(list(codes), axis=-1)
        return linear(weights / "layers.3", silu(linear(weights / "layers.1", x)))

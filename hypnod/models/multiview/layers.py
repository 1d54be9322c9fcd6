"""Operations for a forward pass that runs on NumPy arrays and trains on torch tensors.

A network holds no weights. It provides their initial values by name, and receives the current ones
with each call.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from hypnod.models.multiview.arrays import Floats

Array = Any
"""A numpy array or a torch tensor."""
Initial = dict[str, Floats]


# The class is not frozen, because that would treble the cost of the `/` at every layer.
@dataclass(slots=True)
class Weights:
    """Arrays by dotted name: `(weights / "joint")["bias"]` is "joint.bias"."""

    arrays: dict[str, Array]
    prefix: str = ""

    def __getitem__(self, name: str) -> Array:
        return self.arrays[self.prefix + name]

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.arrays

    def __truediv__(self, part: object) -> "Weights":
        return Weights(self.arrays, f"{self.prefix}{part}.")

    def update(self, arrays: Mapping[str, Array]) -> None:
        self.arrays.update({self.prefix + name: array for name, array in arrays.items()})

    def own(self) -> dict[str, Array]:
        """The arrays whose names begin with the prefix, with the prefix removed."""
        names = (name for name in self.arrays if name.startswith(self.prefix))
        return {name.removeprefix(self.prefix): self.arrays[name] for name in names}


def under(part: object, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {f"{part}.{name}": array for name, array in arrays.items()}


def namespace(x: Array) -> Any:
    return np if isinstance(x, np.ndarray) else array_namespace(x)


def detached(x: Array) -> Array:
    """The same values, with no gradient flowing back through them."""
    return x if isinstance(x, np.ndarray) else x.detach()


def initial_linear(rng: np.random.Generator, inputs: int, outputs: int) -> Initial:
    bound = inputs**-0.5
    weight, bias = (rng.uniform(-bound, bound, shape) for shape in ((outputs, inputs), outputs))
    return {"weight": weight, "bias": bias}


def linear(weights: Weights, x: Array) -> Array:
    return x @ weights["weight"].T + weights["bias"]


def initial_perceptron(rng: np.random.Generator, inputs: int, hidden: int, outputs: int) -> Initial:
    first, last = initial_linear(rng, inputs, hidden), initial_linear(rng, hidden, outputs)
    return under(0, first) | under(2, last)


def perceptron(weights: Weights, x: Array) -> Array:
    return linear(weights / 2, silu(linear(weights / 0, x)))


def sigmoid(x: Array) -> Array:
    if not isinstance(x, np.ndarray):
        return x.sigmoid()
    y = np.tanh(0.5 * x)
    y *= 0.5
    y += 0.5
    return y


def silu(x: Array) -> Array:
    return x * sigmoid(x)


def log_sum_exp(x: Array, axis: int = -1) -> Array:
    """The log of the sum of exponentials along `axis`, which is kept with length 1."""
    xp = namespace(x)
    top = detached(xp.max(x, axis=axis, keepdims=True))
    return top + xp.log(xp.sum(xp.exp(x - top), axis=axis, keepdims=True))


def log_softmax(x: Array, axis: int = -1) -> Array:
    return x - log_sum_exp(x, axis)


def softmax(x: Array, axis: int = -1) -> Array:
    xp = namespace(x)
    odds = xp.exp(x - detached(xp.max(x, axis=axis, keepdims=True)))
    return odds / odds.sum(axis=axis, keepdims=True)


def split(x: Array, sizes: Sequence[int]) -> list[Array]:
    """Split the last axis into consecutive parts of these sizes."""
    return [x[..., start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]


def zero_filled(views: Sequence[Array], available: Array) -> list[Array]:
    where = namespace(available).where
    return [where(available[:, v, None], view, 0.0) for v, view in enumerate(views)]

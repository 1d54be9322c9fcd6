"""Small networks of one shape, stacked so that an ensemble costs one product a layer."""

from collections.abc import Sequence
from itertools import count, pairwise

import numpy as np

from hypnod.models.multiview.layers import Array, Initial, Weights, silu


def initial_ensemble(members: int, sizes: Sequence[int], seed: int = 0) -> Initial:
    rng, initial = np.random.default_rng(seed), {}
    for depth, (a, b) in enumerate(pairwise(sizes)):
        initial[f"weights.{depth}"] = rng.uniform(-1, 1, (members, a, b)) / max(a, 1) ** 0.5
        initial[f"biases.{depth}"] = np.zeros((members, 1, b))
    return initial


def ensemble(weights: Weights, x: Array, member: int | None = None) -> Array:
    """The members' mean logits for (n, inputs), or one member's."""
    chosen = slice(None) if member is None else slice(member, member + 1)
    for depth in count():
        x = x @ weights[f"weights.{depth}"][chosen] + weights[f"biases.{depth}"][chosen]
        if f"weights.{depth + 1}" not in weights:
            break
        x = silu(x)
    return x.sum(0) / len(x)


def stacked(members: Sequence[Initial]) -> Initial:
    """One ensemble from several."""
    return {name: np.concatenate([each[name] for each in members]) for name in members[0]}


def squared_weights(weights: Weights) -> Array:
    """The L2 penalty of a network with one hidden layer."""
    return (weights["weights.0"] ** 2).sum() + (weights["weights.1"] ** 2).sum()

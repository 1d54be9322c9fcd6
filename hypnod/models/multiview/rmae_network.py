"""RMAE, the robust multi-view autoencoder (thesis 2.2.4).

Each view has an encoder, and a second encoder joins their codes into the one from which every view
is decoded. Missing views are zeroed at the input or at the code, and the others scaled by
K / |available|, in training and afterwards.

Departures from the thesis:
- Views are dropped row by row, not batch by batch. Training rows may lack views, which then add
  no loss.
- To stand in for MACF it has a likelihood: a diagonal Gaussian around the reconstruction, whose
  scales depend on which views are given. Fitting them does not change the autoencoder.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hypnod.models.multiview.flows import normal_log_density
from hypnod.models.multiview.layers import (
    Array,
    Initial,
    Weights,
    detached,
    initial_perceptron,
    namespace,
    perceptron,
    split,
    under,
    zero_filled,
)
from hypnod.models.multiview.network import Batch


@dataclass(frozen=True)
class RmaeSettings:
    hidden: int = 64
    view_code: int = 16
    code: int = 32
    drop_at: Literal["input", "code"] = "input"
    seed: int = 0


def rescaled(views: Sequence[Array], available: Array) -> list[Array]:
    """Set the missing views to zero, and multiply the others by K / |available|."""
    count = available.sum(1).clip(1)[:, None]
    return [view * len(views) / count for view in zero_filled(views, available)]


class RmaeNetwork:
    def __init__(self, dims: Sequence[int], settings: RmaeSettings) -> None:
        self.dims, self.settings = tuple(dims), settings

    def initial(self) -> Initial:
        rng, dims = np.random.default_rng(self.settings.seed), self.dims
        hidden, view_code, code = self.settings.hidden, self.settings.view_code, self.settings.code
        initial = under("joint", initial_perceptron(rng, len(dims) * view_code, hidden, code))
        for view, dim in enumerate(dims):
            initial |= under(f"encoders.{view}", initial_perceptron(rng, dim, hidden, view_code))
            initial |= under(f"decoders.{view}", initial_perceptron(rng, code, hidden, dim))
        scales = np.zeros((len(dims), sum(dims)))
        return initial | {"log_scale": np.zeros(sum(dims)), "log_scale_by_view": scales}

    def encode(self, weights: Weights, views: Sequence[Array], available: Array) -> Array:
        at_input = self.settings.drop_at == "input"
        inputs = rescaled(views, available) if at_input else zero_filled(views, available)
        codes = [perceptron(weights / f"encoders.{view}", x) for view, x in enumerate(inputs)]
        codes = codes if at_input else rescaled(codes, available)
        return perceptron(weights / "joint", namespace(available).concat(codes, axis=1))

    def reconstruct(
        self, weights: Weights, views: Sequence[Array], available: Array
    ) -> list[Array]:
        code = self.encode(weights, views, available)
        return [perceptron(weights / f"decoders.{view}", code) for view in range(len(views))]

    def impute(
        self, weights: Weights, views: Sequence[Array], available: Array, noise: Array
    ) -> list[Array]:
        """The autoencoder is deterministic, so every sample is the same."""
        xp, estimates = namespace(noise), self.reconstruct(weights, views, available)
        return [
            xp.broadcast_to(xp.where(seen[:, None], view, estimate), (len(noise), *view.shape))
            for view, estimate, seen in zip(views, estimates, available.T, strict=True)
        ]

    def _log_density(self, weights: Weights, view: int, error: Array, given: Array) -> Array:
        xp = namespace(error)
        by_view = xp.astype(given, error.dtype) @ weights["log_scale_by_view"]
        log_scale = split(weights["log_scale"] + by_view, self.dims)[view]
        return (normal_log_density(error / xp.exp(log_scale)) - log_scale).sum(1)

    def log_likelihood(
        self, weights: Weights, view: int, views: Sequence[Array], given: Array
    ) -> Array:
        given = given & (namespace(given).arange(len(views)) != view)
        error = views[view] - self.reconstruct(weights, views, given)[view]
        return self._log_density(weights, view, error, given)

    def loss(self, weights: Weights, batch: Batch) -> Array:
        total: Array = 0.0
        for view, estimate in enumerate(self.reconstruct(weights, batch.views, batch.shown)):
            error = batch.views[view] - estimate
            recorded = batch.recorded[:, view]
            hidden = recorded & ~batch.shown[:, view]
            log_density = self._log_density(weights, view, detached(error), batch.shown)
            total = total + (error[recorded] ** 2).sum() - log_density[hidden].sum()
        return total / len(batch.rows)

"""MACF, the multi-view arbitrary-conditioning flow (thesis 3.3).

Each view has a flow that is conditioned on the others, zero-filled and with a mask. Missing views
are sampled independently of one another, given the observed ones.

Departures from the thesis:
- The mask has one bit for each view and not for each feature, since a view is missing as a whole.
- The conditioning views pass through one small network that all parts of a flow share. It ends in
  tanh, so that an outlier in one view cannot make another view's samples diverge.
- Views are dropped row by row, not batch by batch, and a flow also learns from the rows in which
  its own view was kept. Training rows may lack views.
- The leaky ReLU has a learnt slope and a rounded corner, and log scales are bounded.
- There are no view encoders here: the caller encodes the views first.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hypnod.models.multiview import flows
from hypnod.models.multiview.layers import (
    Array,
    Initial,
    Weights,
    initial_perceptron,
    namespace,
    perceptron,
    split,
    under,
    zero_filled,
)
from hypnod.models.multiview.network import Batch


@dataclass(frozen=True)
class MacfSettings:
    hidden: int = 32
    blocks: int = 1
    """After the LU transform, each block is coupling, reverse, coupling, leaky ReLU."""
    base: Literal["gaussian", "mixture"] = "gaussian"
    components: int = 3
    seed: int = 0


def _flow(dim: int, settings: MacfSettings) -> flows.Flow:
    hidden = settings.hidden
    coupling = flows.Coupling(dim, hidden)
    block = [coupling, flows.Reverse(), coupling, flows.LeakyRelu(dim)]
    base = (
        flows.AutoregressiveMixture(dim, hidden, settings.components)
        if settings.base == "mixture"
        else flows.Gaussian()
    )
    return flows.Flow(hidden, [flows.LuLinear(dim), *block * settings.blocks], base)


class MacfNetwork:
    def __init__(self, dims: Sequence[int], settings: MacfSettings) -> None:
        self.dims, self.settings = tuple(dims), settings
        self.flows = [_flow(dim, settings) for dim in dims]

    def initial(self) -> Initial:
        rng, hidden = np.random.default_rng(self.settings.seed), self.settings.hidden
        initial: Initial = {}
        for view, flow in enumerate(self.flows):
            # A lone view is conditioned on one constant, as a layer cannot have no inputs.
            others = max(sum(self.dims) - self.dims[view] + len(self.dims) - 1, 1)
            context = under("context", initial_perceptron(rng, others, hidden, hidden))
            initial |= under(f"flows.{view}", flow.initial(rng) | context)
        return initial

    @staticmethod
    def context(own: Weights, view: int, views: Sequence[Array], given: Array) -> Array:
        """The context for one view's flow, from the other views. `own` is that flow's weights."""
        xp, filled = namespace(given), zero_filled(views, given)
        mask = xp.astype(given, filled[0].dtype)
        others = [*filled[:view], *filled[view + 1 :], mask[:, :view], mask[:, view + 1 :]]
        inputs = xp.concat(others, axis=1) if len(views) > 1 else 0 * mask
        return xp.tanh(perceptron(own / "context", inputs))

    def impute(
        self, weights: Weights, views: Sequence[Array], available: Array, noise: Array
    ) -> list[Array]:
        xp, completed = namespace(noise), []
        complete = available.all(0).tolist()
        for view, own_noise in enumerate(split(noise, self.dims)):
            samples = xp.zeros(own_noise.shape, dtype=noise.dtype) + views[view]
            if not complete[view]:
                own, rows = weights / f"flows.{view}", ~available[:, view]
                context = self.context(own, view, [each[rows] for each in views], available[rows])
                samples[:, rows] = self.flows[view].sample(own, own_noise[:, rows], context)
            completed.append(samples)
        return completed

    def log_likelihood(
        self, weights: Weights, view: int, views: Sequence[Array], given: Array
    ) -> Array:
        own = weights / f"flows.{view}"
        context = self.context(own, view, views, given)
        return self.flows[view].log_density(own, views[view][None], context)[0]

    def loss(self, weights: Weights, batch: Batch) -> Array:
        total: Array = 0.0
        for view, rows in enumerate(batch.recorded.T):
            views = [each[rows] for each in batch.views]
            total = total - self.log_likelihood(weights, view, views, batch.shown[rows]).sum()
        return total / len(batch.rows)

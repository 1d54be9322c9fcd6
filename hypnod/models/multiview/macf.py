"""MACF, the multi-view arbitrary-conditioning flow (thesis 3.3).

Each view has a flow that is conditioned on the others, zero-filled and with a mask. Missing views
are sampled independently of one another, given the observed ones.

Departures from the thesis:
- The mask has a bit a view, not a bit a feature, as views go missing whole.
- The conditioning views pass through one small network that all parts of a flow share. It ends in
  tanh, so that an outlier in one view cannot make another's samples run away.
- Views are dropped row by row, not batch by batch, and a flow also learns from the rows in which
  its own view was kept. Training rows may lack views.
- The leaky ReLU has a learnt slope and a rounded corner, and log scales are bounded.
- The view encoders are the caller's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from hypnod.models.multiview import flows
from hypnod.models.multiview.imputer import Batch, Imputer, seeded, zero_filled


@dataclass(frozen=True)
class MacfSettings:
    hidden: int = 32
    blocks: int = 1
    """After the LU transform, each block is coupling, reverse, coupling, leaky ReLU."""
    base: Literal["gaussian", "mixture"] = "gaussian"
    components: int = 3
    seed: int = 0


class _ViewFlow(flows.Flow):
    def __init__(self, dim: int, others: int, settings: MacfSettings) -> None:
        hidden = settings.hidden
        transforms: list[flows.Transform] = [flows.LuLinear(dim)]
        for _ in range(settings.blocks):
            first, second = flows.Coupling(dim, hidden), flows.Coupling(dim, hidden)
            transforms += [first, flows.Reverse(), second, flows.LeakyRelu(dim)]
        base = (
            flows.AutoregressiveMixture(dim, hidden, settings.components)
            if settings.base == "mixture"
            else flows.Gaussian()
        )
        super().__init__(hidden, transforms, base)
        self.context = nn.Sequential(
            nn.Linear(others, hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.Tanh()
        )


class Macf(Imputer):
    def __init__(self, dims: Sequence[int], settings: MacfSettings = MacfSettings()) -> None:
        super().__init__()
        self.dims = tuple(dims)
        self.settings = settings
        # A lone view is conditioned on one constant, as a layer cannot have no inputs.
        others = [max(sum(dims) - dim + len(dims) - 1, 1) for dim in dims]
        with seeded(settings.seed):
            self._flows = [_ViewFlow(*sizes, settings) for sizes in zip(dims, others, strict=True)]
        self.flows = nn.ModuleList(self._flows)

    @staticmethod
    def _others(view: int, filled: Sequence[Tensor], given: Tensor) -> Tensor:
        if len(filled) == 1:
            return filled[0].new_zeros(len(given), 1)
        masks = given[:, :view], given[:, view + 1 :]
        return torch.cat([*filled[:view], *filled[view + 1 :], *masks], 1)

    def impute(self, views: Sequence[Tensor], available: Tensor, noise: Tensor) -> list[Tensor]:
        filled = zero_filled(views, available)
        completed = [view.expand(len(noise), -1, -1) for view in filled]
        missing = ~available
        noises = torch.split(noise, list(self.dims), -1)
        for view, flow in enumerate(self._flows):
            rows = missing[:, view].nonzero()[:, 0]
            if len(rows):
                context = flow.context(self._others(view, filled, available)[rows])
                samples = flow.sample(noises[view][:, rows], context)
                completed[view] = completed[view].index_copy(1, rows, samples)
        return completed

    def log_likelihood(self, view: int, views: Sequence[Tensor], given: Tensor) -> Tensor:
        flow = self._flows[view]
        context = flow.context(self._others(view, zero_filled(views, given), given))
        return flow.log_density(views[view][None], context)[0]

    def loss(self, batch: Batch) -> Tensor:
        filled = zero_filled(batch.views, batch.shown)
        total = filled[0].new_zeros(())
        for view, flow in enumerate(self._flows):
            rows = batch.recorded[:, view]
            context = flow.context(self._others(view, filled, batch.shown)[rows])
            total = total - flow.log_density(batch.views[view][None, rows], context).sum()
        return total / len(batch.rows)

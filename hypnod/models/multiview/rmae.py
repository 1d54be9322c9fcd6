"""RMAE, the robust multi-view auto-encoder (thesis 2.2.4).

Each view has an encoder, and a second encoder joins their codes into the one from which every view
is decoded. Missing views are zeroed at the input or at the code, and the others scaled by
K / |available|, in training and afterwards.

Departures from the thesis:
- Views are dropped row by row, not batch by batch. Training rows may lack views, which then add
  no loss.
- To stand in for MACF it has a likelihood: a diagonal Gaussian around the reconstruction, whose
  scales depend on which views are given. Fitting them does not change the auto-encoder.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from hypnod.models.multiview.flows import normal_log_density
from hypnod.models.multiview.imputer import Batch, Imputer, seeded, zero_filled


@dataclass(frozen=True)
class RmaeSettings:
    hidden: int = 64
    view_code: int = 16
    code: int = 32
    drop_at: Literal["input", "code"] = "input"
    seed: int = 0


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


def rescaled(views: Sequence[Tensor], available: Tensor) -> list[Tensor]:
    """Missing views as zeros and the others times K / |available|."""
    count = available.sum(1, keepdim=True).clamp_min(1)
    return [view * len(views) / count for view in zero_filled(views, available)]


class Rmae(Imputer):
    def __init__(self, dims: Sequence[int], settings: RmaeSettings = RmaeSettings()) -> None:
        super().__init__()
        self.dims = tuple(dims)
        self.settings = settings
        hidden, view_code, code = settings.hidden, settings.view_code, settings.code
        with seeded(settings.seed):
            self.encoders = nn.ModuleList(perceptron(d, hidden, view_code) for d in dims)
            self.joint = perceptron(len(dims) * view_code, hidden, code)
            self.decoders = nn.ModuleList(perceptron(code, hidden, d) for d in dims)
        self.log_scale = nn.Parameter(torch.zeros(sum(dims)))
        self.log_scale_by_view = nn.Parameter(torch.zeros(len(dims), sum(dims)))

    def encode(self, views: Sequence[Tensor], available: Tensor) -> Tensor:
        at_input = self.settings.drop_at == "input"
        inputs = rescaled(views, available) if at_input else zero_filled(views, available)
        codes = [encoder(x) for encoder, x in zip(self.encoders, inputs, strict=True)]
        code: Tensor = self.joint(torch.cat(codes if at_input else rescaled(codes, available), 1))
        return code

    def reconstruct(self, views: Sequence[Tensor], available: Tensor) -> list[Tensor]:
        code = self.encode(views, available)
        return [decoder(code) for decoder in self.decoders]

    def impute(self, views: Sequence[Tensor], available: Tensor, noise: Tensor) -> list[Tensor]:
        """An auto-encoder has one answer, so every sample is the same."""
        completed = list(views)
        rows = (~available.all(1)).nonzero()[:, 0]
        if len(rows):
            code = self.encode([view[rows] for view in views], available[rows])
            for view, decoder in enumerate(self.decoders):
                lacking = ~available[rows, view]
                if lacking.any():
                    completed[view] = views[view].index_copy(
                        0, rows[lacking], decoder(code[lacking])
                    )
        return [view.expand(len(noise), -1, -1) for view in completed]

    def _log_density(self, view: int, error: Tensor, given: Tensor) -> Tensor:
        log_scales = self.log_scale + given.to(error.dtype) @ self.log_scale_by_view
        log_scale = torch.split(log_scales, list(self.dims), 1)[view]
        return (normal_log_density(error / log_scale.exp()) - log_scale).sum(1)

    def log_likelihood(self, view: int, views: Sequence[Tensor], given: Tensor) -> Tensor:
        given = given & (torch.arange(len(views)) != view)
        error = views[view] - self.decoders[view](self.encode(views, given))
        return self._log_density(view, error, given)

    def loss(self, batch: Batch) -> Tensor:
        total = batch.views[0].new_zeros(())
        for view, estimate in enumerate(self.reconstruct(batch.views, batch.shown)):
            error = batch.views[view] - estimate
            recorded = batch.recorded[:, view]
            hidden = recorded & ~batch.shown[:, view]
            log_density = self._log_density(view, error.detach(), batch.shown)
            total = total + error[recorded].square().sum() - log_density[hidden].sum()
        return total / len(batch.rows)

"""An imputer's network with its weights, as a torch module that can be trained."""

from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from hypnod.models.multiview.fitting import Training, minimise, tensors
from hypnod.models.multiview.layers import Initial, Weights, zero_filled
from hypnod.models.multiview.network import Batch, ImputerNetwork

__all__ = ["Batch", "Imputer", "Training"]


class Imputer(nn.Module):
    """A trainable imputer. `ImputerNetwork` documents the methods that it passes on."""

    def __init__(self, network: ImputerNetwork, start: Initial | None = None) -> None:
        super().__init__()
        self.network, self.dims = network, network.dims
        for name, value in tensors(start or network.initial()).items():
            *path, last = name.split(".")
            module: nn.Module = self
            for part in path:
                if not hasattr(module, part):
                    module.add_module(part, nn.Module())
                module = getattr(module, part)
            module.register_parameter(last, nn.Parameter(value))

    @property
    def weights(self) -> Weights:
        return Weights(dict(self.named_parameters()))

    def impute(self, views: Sequence[Tensor], available: Tensor, noise: Tensor) -> list[Tensor]:
        return self.network.impute(self.weights, views, available, noise)

    def log_likelihood(self, view: int, views: Sequence[Tensor], given: Tensor) -> Tensor:
        density: Tensor = self.network.log_likelihood(self.weights, view, views, given)
        return density

    def loss(self, batch: Batch) -> Tensor:
        loss: Tensor = self.network.loss(self.weights, batch)
        return loss

    def fit(
        self,
        views: Sequence[Tensor],
        available: Tensor,
        training: Training = Training(),
        *,
        weights: Tensor | None = None,
        task: Callable[["Imputer", Batch, torch.Generator], Tensor] | None = None,
    ) -> Self:
        """Train from the present parameters, drawing rows in proportion to `weights`.

        `task` is a further loss, such as `dsl.DownstreamLoss`.
        """
        shapes = [tuple(view.shape) for view in views]
        if shapes != [(len(available), dim) for dim in self.dims]:
            raise ValueError(f"expected {len(available)} rows of sizes {self.dims}, not {shapes}")
        views = zero_filled(views, available)
        if not all(view.isfinite().all() for view in views):
            raise ValueError("a view that is marked available holds NaN or infinity")
        generator = torch.Generator().manual_seed(training.seed + 1)

        def loss(rows: Tensor) -> Tensor:
            recorded = available[rows]
            batch = Batch(rows, [v[rows] for v in views], recorded, drop_views(recorded, generator))
            return self.loss(batch) + (task(self, batch, generator) if task else 0)

        odds = available.any(1) * (torch.ones(len(available)) if weights is None else weights)
        minimise(list(self.parameters()), loss, odds, training)
        return self


def drop_views(recorded: Tensor, generator: torch.Generator) -> Tensor:
    """Hide views at random, and return the mask of those that are still shown.

    The rate is drawn anew for each row, so that every number of shown views is equally likely.
    """
    rate = torch.rand(len(recorded), 1, generator=generator)
    return recorded & (torch.rand(recorded.shape, generator=generator) > rate)

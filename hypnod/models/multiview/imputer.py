"""What the imputers share: their interface, view dropout and the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Training:
    steps: int = 1000
    batch: int = 256
    learning_rate: float = 5e-3
    weight_decay: float = 0.1
    seed: int = 0


@dataclass(frozen=True)
class Batch:
    rows: Tensor
    views: list[Tensor]
    recorded: Tensor
    shown: Tensor
    """What view dropout left of `recorded`."""


class Imputer(nn.Module, ABC):
    """Fills in missing views. Features should be of about unit scale."""

    dims: tuple[int, ...]

    @abstractmethod
    def impute(self, views: Sequence[Tensor], available: Tensor, noise: Tensor) -> list[Tensor]:
        """Complete views, each (samples, n, d_v), from standard normal (samples, n, Σd_v) noise."""

    @abstractmethod
    def log_likelihood(self, view: int, views: Sequence[Tensor], given: Tensor) -> Tensor:
        """Each row's log density of one view given the others that the (n, K) mask marks."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The training loss, as a mean over rows."""

    def fit(
        self,
        views: Sequence[Tensor],
        available: Tensor,
        training: Training = Training(),
        *,
        weights: Tensor | None = None,
        task: Callable[["Imputer", Batch, torch.Generator], Tensor] | None = None,
        on_step: Callable[[], object] = lambda: None,
    ) -> Self:
        """Train from the present weights, drawing rows in proportion to `weights`.

        `task` is a further loss, such as `dsl.DownstreamLoss`.
        """
        shapes = [tuple(view.shape) for view in views]
        if shapes != [(len(available), dim) for dim in self.dims]:
            raise ValueError(f"expected {len(available)} rows of sizes {self.dims}, not {shapes}")
        views = zero_filled(views, available)
        if not all(view.isfinite().all() for view in views):
            raise ValueError("a view that is marked available holds NaN or infinity")
        generator = torch.Generator().manual_seed(training.seed)
        odds = available.any(1) * (torch.ones(len(available)) if weights is None else weights)
        draws = torch.multinomial(odds, training.steps * training.batch, True, generator=generator)
        parameters = list(self.parameters())
        optimiser = torch.optim.AdamW(
            parameters, training.learning_rate, weight_decay=training.weight_decay, fused=True
        )
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, training.steps)
        for rows in draws.view(training.steps, training.batch):
            recorded = available[rows]
            batch = Batch(rows, [v[rows] for v in views], recorded, drop_views(recorded, generator))
            loss = self.loss(batch)
            if task is not None:
                loss = loss + task(self, batch, generator)
            optimiser.zero_grad()
            # Naming the inputs keeps gradients out of a task's frozen network.
            torch.autograd.backward(loss, inputs=parameters)
            nn.utils.clip_grad_norm_(parameters, 5.0, foreach=True)
            optimiser.step()
            schedule.step()
            on_step()
        return self


def drop_views(recorded: Tensor, generator: torch.Generator) -> Tensor:
    """Hide views at a rate drawn for each row, so that every number of views is as likely."""
    rate = torch.rand(len(recorded), 1, generator=generator)
    return recorded & (torch.rand(recorded.shape, generator=generator) > rate)


def zero_filled(views: Sequence[Tensor], available: Tensor) -> list[Tensor]:
    masks = available.T[..., None]
    return [torch.where(mask, view, 0) for view, mask in zip(views, masks, strict=True)]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make the layers built inside repeatable, and leave torch's own generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield

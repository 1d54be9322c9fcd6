"""The training loop of every network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from hypnod.models.multiview.layers import Array, Initial, Weights


@dataclass(frozen=True)
class Training:
    steps: int = 1000
    batch: int = 256
    learning_rate: float = 5e-3
    weight_decay: float = 0.1
    seed: int = 0


def minimise(
    parameters: Sequence[Tensor], loss: Callable[[Tensor], Tensor], odds: Tensor, training: Training
) -> None:
    """Minimise `loss` over batches of row numbers, which are drawn in proportion to `odds`."""
    generator = torch.Generator().manual_seed(training.seed)
    draws = torch.multinomial(odds, training.steps * training.batch, True, generator=generator)
    optimiser = torch.optim.AdamW(
        parameters, training.learning_rate, weight_decay=training.weight_decay, fused=True
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, training.steps)
    for rows in draws.view(training.steps, training.batch):
        optimiser.zero_grad()
        # Naming the inputs keeps gradients out of any frozen network in the loss.
        torch.autograd.backward(loss(rows), inputs=parameters)
        nn.utils.clip_grad_norm_(parameters, 5.0, foreach=True)
        optimiser.step()
        schedule.step()


def tensor(array: ArrayLike) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)


def tensors(arrays: Mapping[str, Array]) -> dict[str, Tensor]:
    return {name: tensor(array) for name, array in arrays.items()}


def arrays(weights: Mapping[str, Tensor]) -> Initial:
    return {name: each.detach().double().numpy() for name, each in weights.items()}


def fitted(
    initial: Initial, loss: Callable[[Weights, Tensor], Tensor], odds: ArrayLike, training: Training
) -> Initial:
    """Run `minimise` on weights that are given and returned as NumPy arrays."""
    weights = {name: each.requires_grad_() for name, each in tensors(initial).items()}
    minimise([*weights.values()], lambda rows: loss(Weights(weights), rows), tensor(odds), training)
    return arrays(weights)

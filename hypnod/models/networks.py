"""Small networks of one shape, stacked so that an ensemble costs one product a layer."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class Ensemble(nn.Module):
    def __init__(self, members: int, sizes: Sequence[int]) -> None:
        super().__init__()
        layers = list(pairwise(sizes))
        self.weights = nn.ParameterList([torch.zeros(members, a, b) for a, b in layers])
        self.biases = nn.ParameterList([torch.zeros(members, 1, b) for _, b in layers])

    def forward(self, x: Tensor, member: int | None = None) -> Tensor:
        """The members' mean logits for (n, inputs), or one member's."""
        chosen = slice(None) if member is None else slice(member, member + 1)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = (nn.functional.silu(x) if depth else x) @ weight[chosen] + bias[chosen]
        return x.mean(0)

    @torch.no_grad()
    def adopt(self, member: int, network: nn.Module) -> None:
        """Take one member's weights from a network of linear layers with SiLU between them."""
        layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
        for weight, bias, layer in zip(self.weights, self.biases, layers, strict=True):
            weight[member], bias[member, 0] = layer.weight.T, layer.bias

"""Conditional flow transforms and base distributions (thesis 3.2 and 3.3.2).

Points are (samples, n, d). Each part is conditioned by (n, part.size) numbers, which the flow
computes from the context with one matrix product for all its parts. All transforms start as the
identity or a permutation.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.linalg import solve_triangular

LOG_ROOT_TAU = 0.5 * math.log(math.tau)
MAX_LOG_SCALE = 4.0


def _bounded(log_scale: Tensor) -> Tensor:
    return MAX_LOG_SCALE * torch.tanh(log_scale / MAX_LOG_SCALE)


def normal_log_density(z: Tensor) -> Tensor:
    return -0.5 * z.square() - LOG_ROOT_TAU


class Transform(nn.Module):
    """`forward` goes towards the base and also gives the log-determinant."""

    size = 0

    def inverse(self, z: Tensor, condition: Tensor) -> Tensor:
        raise NotImplementedError


class LuLinear(Transform):
    """z = LU(x − shift), with L, U and the shift given by the condition."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim
        self.size = dim * dim + dim

    def _parts(self, condition: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # One square holds both unit triangles and, between them, U's log diagonal. The triangles
        # are damped because d² free numbers a row overfit long before the shift is learnt.
        square = condition[:, self.dim :].reshape(-1, self.dim, self.dim)
        log_scale = _bounded(square.diagonal(dim1=1, dim2=2))
        return condition[:, : self.dim], square / self.dim, log_scale

    def forward(self, x: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        shift, square, log_scale = self._parts(condition)
        z = ((x - shift) * log_scale.exp()).permute(1, 2, 0)
        z = z + square.triu(1) @ z
        z = z + square.tril(-1) @ z
        return z.permute(2, 0, 1), log_scale.sum(-1)

    def inverse(self, z: Tensor, condition: Tensor) -> Tensor:
        shift, square, log_scale = self._parts(condition)
        x: Tensor = solve_triangular(square, z.permute(1, 2, 0), upper=False, unitriangular=True)
        x = solve_triangular(square, x, upper=True, unitriangular=True)
        return x.permute(2, 0, 1) / log_scale.exp() + shift


class Coupling(Transform):
    """Scale and shift the second half by one network of the first half and the condition."""

    def __init__(self, dim: int, hidden: int) -> None:
        super().__init__()
        self.kept = dim // 2
        self.size = hidden
        self.inner = nn.Parameter(torch.randn(self.kept, hidden) / math.sqrt(dim))
        self.outer = nn.Parameter(torch.zeros(hidden, 2 * (dim - self.kept)))

    def _parts(self, x: Tensor, condition: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        kept, moved = x[..., : self.kept], x[..., self.kept :]
        # The condition starts at zero, and so does `outer`: with a view of one feature, only the
        # sigmoid's offset gives either a gradient.
        log_scale, shift = (torch.sigmoid(kept @ self.inner + condition) @ self.outer).chunk(2, -1)
        return kept, moved, torch.tanh(log_scale), shift

    def forward(self, x: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        kept, moved, log_scale, shift = self._parts(x, condition)
        return torch.cat([kept, moved * log_scale.exp() + shift], -1), log_scale.sum(-1)

    def inverse(self, z: Tensor, condition: Tensor) -> Tensor:
        kept, moved, log_scale, shift = self._parts(z, condition)
        return torch.cat([kept, (moved - shift) / log_scale.exp()], -1)


class Reverse(Transform):
    def forward(self, x: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        return x.flip(-1), x.new_zeros(())

    def inverse(self, z: Tensor, condition: Tensor) -> Tensor:
        return z.flip(-1)


class LeakyRelu(Transform):
    """Learnt slopes e⁻ᵗ and eᵗ, joined by a rounded corner.

    At a sharp corner the log-determinant jumps, which gradient descent cannot see.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.t = nn.Parameter(torch.zeros(dim))

    def forward(self, x: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        rounded = x.asinh()
        moved = rounded + self.t
        return moved.sinh(), (moved.cosh() / rounded.cosh()).log().sum(-1)

    def inverse(self, z: Tensor, condition: Tensor) -> Tensor:
        return (z.asinh() - self.t).sinh()


class Gaussian(nn.Module):
    size = 0

    def log_density(self, z: Tensor, condition: Tensor) -> Tensor:
        return normal_log_density(z).sum(-1)

    def sample(self, noise: Tensor, condition: Tensor) -> Tensor:
        return noise


class AutoregressiveMixture(nn.Module):
    """Each coordinate is a mixture of Gaussians given the earlier ones and the condition."""

    earlier: Tensor

    def __init__(self, dim: int, hidden: int, components: int) -> None:
        super().__init__()
        self.size = hidden
        self.inner = nn.Parameter(torch.randn(dim - 1, hidden) / math.sqrt(dim))
        self.outer = nn.Parameter(0.01 * torch.randn(dim, hidden, 3 * components))
        # Components that start alike stay alike.
        bias = torch.zeros(dim, 3, components)
        bias[:, 1] = torch.linspace(-1, 1, components)
        self.bias = nn.Parameter(bias.flatten(1))
        self.register_buffer("earlier", torch.ones(dim, dim - 1).tril(-1), persistent=False)

    @staticmethod
    def _mixture(raw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, mean, log_scale = raw.chunk(3, -1)
        return logits.log_softmax(-1), mean, _bounded(log_scale)

    def log_density(self, z: Tensor, condition: Tensor) -> Tensor:
        hidden = torch.tanh((z[..., None, :-1] * self.earlier) @ self.inner + condition[:, None])
        raw = torch.einsum("sndh,dhc->sndc", hidden, self.outer) + self.bias
        log_weight, mean, log_scale = self._mixture(raw)
        each = normal_log_density((z[..., None] - mean) / log_scale.exp()) - log_scale
        return (log_weight + each).logsumexp(-1).sum(-1)

    def sample(self, noise: Tensor, condition: Tensor) -> Tensor:
        coordinates: list[Tensor] = []
        for i in range(noise.shape[-1]):
            if i:
                condition = condition + coordinates[-1] * self.inner[i - 1]
            raw = torch.tanh(condition) @ self.outer[i] + self.bias[i]
            log_weight, mean, log_scale = self._mixture(raw)
            z = _quantile(noise[..., i, None], log_weight.exp(), mean, log_scale.exp())
            coordinates.append(z)
        return torch.cat(coordinates, -1)


def _quantile(noise: Tensor, weight: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    """The point of a mixture with the same rank as `noise` has in the standard normal.

    Unlike a draw of one component, it is smooth in the weights, so it has their gradients.
    """
    # Working in the nearer tail keeps the precision of small probabilities.
    side = torch.where(noise > 0, 1.0, -1.0).to(noise.dtype)
    tail = torch.erfc(noise.abs() / math.sqrt(2))
    stretch = side / (scale * math.sqrt(2))

    def excess(z: Tensor) -> Tensor:
        beyond = (weight * torch.erfc((z - mean) * stretch)).sum(-1, keepdim=True)
        return side * (tail - beyond) / 2

    with torch.no_grad():
        low, high = (mean + scale * noise).aminmax(dim=-1, keepdim=True)
        for _ in range(20):
            z = (low + high) / 2
            above = excess(z) > 0
            low, high = torch.where(above, low, z), torch.where(above, z, high)
        slope = (weight * normal_log_density((z - mean) / scale).exp() / scale).sum(-1, True)
    # One Newton step polishes the root and carries its implicit gradient.
    return z - excess(z) / slope.clamp_min(1e-12)


class Flow(nn.Module):
    """A density over (samples, n, d) points, given an (n, context) tensor."""

    def __init__(
        self, context: int, transforms: Sequence[Transform], base: Gaussian | AutoregressiveMixture
    ) -> None:
        super().__init__()
        self.transforms = nn.ModuleList(transforms)
        self.base = base
        self.sizes = [transform.size for transform in transforms] + [base.size]
        self.conditions = nn.Linear(context, sum(self.sizes))
        nn.init.zeros_(self.conditions.weight)
        nn.init.zeros_(self.conditions.bias)
        self._chain = tuple(transforms)

    def condition(self, context: Tensor) -> tuple[Tensor, ...]:
        return torch.split(self.conditions(context), self.sizes, -1)

    def encode(self, x: Tensor, conditions: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        log_det = x.new_zeros(x.shape[:-1])
        for transform, condition in zip(self._chain, conditions[:-1], strict=True):
            x, step = transform(x, condition)
            log_det = log_det + step
        return x, log_det

    def decode(self, z: Tensor, conditions: Sequence[Tensor]) -> Tensor:
        for transform, condition in zip(self._chain[::-1], conditions[-2::-1], strict=True):
            z = transform.inverse(z, condition)
        return z

    def log_density(self, x: Tensor, context: Tensor) -> Tensor:
        conditions = self.condition(context)
        z, log_det = self.encode(x, conditions)
        return self.base.log_density(z, conditions[-1]) + log_det

    def sample(self, noise: Tensor, context: Tensor) -> Tensor:
        conditions = self.condition(context)
        return self.decode(self.base.sample(noise, conditions[-1]), conditions)

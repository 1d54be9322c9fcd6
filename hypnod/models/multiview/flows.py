"""Conditional flow transforms and base distributions (thesis 3.2 and 3.3.2).

Points are (samples, n, d). A part is a transform or a base distribution. Each takes a condition of
shape (n, part.size), which the flow computes from the context with one matrix product for all its
parts. All transforms start as the identity or a permutation.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from hypnod.models.multiview.layers import (
    Array,
    Initial,
    Weights,
    detached,
    linear,
    log_softmax,
    log_sum_exp,
    namespace,
    sigmoid,
    split,
    under,
)

LOG_ROOT_TAU = 0.5 * math.log(math.tau)
MAX_LOG_SCALE = 4.0


def _bounded(log_scale: Array) -> Array:
    return MAX_LOG_SCALE * namespace(log_scale).tanh(log_scale / MAX_LOG_SCALE)


def normal_log_density(z: Array) -> Array:
    return -0.5 * z * z - LOG_ROOT_TAU


class Part:
    size = 0

    def initial(self, rng: np.random.Generator) -> Initial:
        return {}

    def prepare(self, condition: Array) -> Array:
        """Precompute what depends only on the condition. The other methods take the result."""
        return condition


class Transform(Part):
    def forward(self, weights: Weights, x: Array, condition: Array) -> tuple[Array, Array]:
        """Map points towards the base distribution. Returns them and the log-determinant."""
        raise NotImplementedError

    def inverse(self, weights: Weights, z: Array, condition: Array) -> Array:
        raise NotImplementedError


class LuLinear(Transform):
    """z = LU(x − shift), with L, U and the shift given by the condition."""

    def __init__(self, dim: int) -> None:
        self.dim = dim
        self.size = dim * dim + dim
        # The off-diagonal entries are scaled by 1/d. Otherwise their d² free parameters for each
        # row would overfit long before the shift is learnt.
        lower = np.tri(dim, k=-1) / dim
        self._masks = np.array([np.eye(dim), lower, lower.T])

    def prepare(self, condition: Array) -> tuple[Array, Array, Array, Array]:
        # One d × d matrix holds L below its diagonal, U above it, and the log scales on it.
        xp, dim = namespace(condition), self.dim
        square = condition[:, dim:].reshape(-1, dim, dim)
        masks = xp.asarray(self._masks, dtype=square.dtype)
        product = (masks[0] + masks[1] * square) @ (masks[0] + masks[2] * square)
        log_scale = _bounded(condition[:, dim :: dim + 1])
        return condition[:, :dim], product, xp.exp(log_scale), log_scale.sum(-1)

    def forward(self, weights: Weights, x: Array, condition: Array) -> tuple[Array, Array]:
        shift, product, scale, log_det = condition
        return (((x - shift) * scale).swapaxes(0, 1) @ product.mT).swapaxes(0, 1), log_det

    def inverse(self, weights: Weights, z: Array, condition: Array) -> Array:
        shift, product, scale, _ = condition
        x = namespace(z).linalg.solve(product, z.swapaxes(0, 1).mT)
        return x.mT.swapaxes(0, 1) / scale + shift


class Coupling(Transform):
    """Scale and shift the second half by one network of the first half and the condition."""

    def __init__(self, dim: int, hidden: int) -> None:
        self.kept, self.moved = dim // 2, dim - dim // 2
        self.size = hidden

    def initial(self, rng: np.random.Generator) -> Initial:
        inner = rng.normal(size=(self.kept, self.size)) / math.sqrt(self.kept + self.moved)
        return {"inner": inner, "outer": np.zeros((self.size, 2 * self.moved))}

    def _parts(self, weights: Weights, x: Array, condition: Array) -> list[Array]:
        kept, moved = x[..., : self.kept], x[..., self.kept :]
        # The condition and `outer` both start at zero. In a view of one feature `kept` is empty, so
        # an activation that is zero at zero would give neither a gradient. The sigmoid is 0.5.
        raw = sigmoid(kept @ weights["inner"] + condition) @ weights["outer"]
        return [kept, moved, namespace(x).tanh(raw[..., : self.moved]), raw[..., self.moved :]]

    def forward(self, weights: Weights, x: Array, condition: Array) -> tuple[Array, Array]:
        xp, (kept, moved, log_scale, shift) = namespace(x), self._parts(weights, x, condition)
        return xp.concat([kept, moved * xp.exp(log_scale) + shift], axis=-1), log_scale.sum(-1)

    def inverse(self, weights: Weights, z: Array, condition: Array) -> Array:
        xp, (kept, moved, log_scale, shift) = namespace(z), self._parts(weights, z, condition)
        return xp.concat([kept, (moved - shift) / xp.exp(log_scale)], axis=-1)


class Reverse(Transform):
    def forward(self, weights: Weights, x: Array, condition: Array) -> tuple[Array, Array]:
        return self.inverse(weights, x, condition), 0.0

    def inverse(self, weights: Weights, z: Array, condition: Array) -> Array:
        return z[..., ::-1] if isinstance(z, np.ndarray) else z.flip(-1)


class LeakyRelu(Transform):
    """A leaky ReLU with the learnt slopes e⁻ᵗ and eᵗ, joined by a rounded corner.

    At a sharp corner the log-determinant would jump, and the gradient would not show that jump.
    """

    def __init__(self, dim: int) -> None:
        self.dim = dim

    def initial(self, rng: np.random.Generator) -> Initial:
        return {"t": np.zeros(self.dim)}

    def forward(self, weights: Weights, x: Array, condition: Array) -> tuple[Array, Array]:
        xp = namespace(x)
        rounded = xp.asinh(x)
        moved = rounded + weights["t"]
        return xp.sinh(moved), xp.log(xp.cosh(moved) / xp.cosh(rounded)).sum(-1)

    def inverse(self, weights: Weights, z: Array, condition: Array) -> Array:
        xp = namespace(z)
        return xp.sinh(xp.asinh(z) - weights["t"])


class Gaussian(Part):
    def log_density(self, weights: Weights, z: Array, condition: Array) -> Array:
        return normal_log_density(z).sum(-1)

    def sample(self, weights: Weights, noise: Array, condition: Array) -> Array:
        return noise


class AutoregressiveMixture(Part):
    """Each coordinate is a mixture of Gaussians given the earlier ones and the condition."""

    def __init__(self, dim: int, hidden: int, components: int) -> None:
        self.dim, self.size, self.components = dim, hidden, components

    def initial(self, rng: np.random.Generator) -> Initial:
        # The means start apart, since identical components would get identical gradients.
        bias = np.zeros((self.dim, 3, self.components))
        bias[:, 1] = np.linspace(-1, 1, self.components)
        return {
            "inner": rng.normal(size=(self.dim - 1, self.size)) / math.sqrt(self.dim),
            "outer": rng.normal(0, 0.01, (self.dim, self.size, 3 * self.components)),
            "bias": bias.reshape(self.dim, -1),
        }

    def _mixture(self, weights: Weights, earlier: Array, condition: Array) -> list[Array]:
        """The log weights, means and log scales of the coordinate that follows `earlier`."""
        at = earlier.shape[-1]
        hidden = namespace(earlier).tanh(earlier @ weights["inner"][:at] + condition)
        raw = hidden @ weights["outer"][at] + weights["bias"][at]
        logits, mean, log_scale = split(raw, [self.components] * 3)
        return [log_softmax(logits), mean, _bounded(log_scale)]

    def log_density(self, weights: Weights, z: Array, condition: Array) -> Array:
        total: Array = 0.0
        for at in range(self.dim):
            log_weight, mean, log_scale = self._mixture(weights, z[..., :at], condition)
            each = normal_log_density((z[..., at, None] - mean) / namespace(z).exp(log_scale))
            total = total + log_sum_exp(log_weight + each - log_scale)[..., 0]
        return total

    def sample(self, weights: Weights, noise: Array, condition: Array) -> Array:
        xp, z = namespace(noise), noise[..., :0]
        for at in range(self.dim):
            log_weight, mean, log_scale = self._mixture(weights, z, condition)
            newest = _quantile(noise[..., at, None], xp.exp(log_weight), mean, xp.exp(log_scale))
            z = xp.concat([z, newest], axis=-1)
        return z


def _quantile(noise: Array, weight: Array, mean: Array, scale: Array) -> Array:
    """The mixture's quantile at the probability that the standard normal CDF gives `noise`.

    Unlike a sample from a randomly chosen component, it is differentiable in the mixture weights.
    """
    xp = namespace(noise)
    erfc = special.erfc if xp is np else xp.special.erfc
    # Working in the nearer tail keeps the precision of small probabilities.
    side = 2 * xp.astype(noise > 0, noise.dtype) - 1
    tail = erfc(side * noise / math.sqrt(2))
    stretch = side / (scale * math.sqrt(2))

    def excess(z: Array) -> Array:
        return side * (tail - (weight * erfc((z - mean) * stretch)).sum(-1)[..., None]) / 2

    ends = detached(mean + scale * noise)
    low, high = xp.min(ends, axis=-1, keepdims=True), xp.max(ends, axis=-1, keepdims=True)
    for _ in range(20):
        z = (low + high) / 2
        above = excess(z) > 0
        low, high = xp.where(above, low, z), xp.where(above, z, high)
    slope = (weight * xp.exp(normal_log_density((z - mean) / scale)) / scale).sum(-1)[..., None]
    # A last Newton step refines the root, and gives it the gradient of the implicit function.
    return z - excess(z) / (detached(slope) + 1e-12)


class Flow:
    """A density over (samples, n, d) points, given an (n, context) array."""

    def __init__(
        self, context: int, transforms: Sequence[Transform], base: Gaussian | AutoregressiveMixture
    ) -> None:
        self.context, self.transforms, self.base = context, transforms, base
        self.sizes = [transform.size for transform in transforms] + [base.size]

    def initial(self, rng: np.random.Generator) -> Initial:
        size = sum(self.sizes)
        initial = under("conditions", {"weight": np.zeros((size, self.context))})
        initial |= {"conditions.bias": np.zeros(size)} | under("base", self.base.initial(rng))
        for at, transform in enumerate(self.transforms):
            initial |= under(f"transforms.{at}", transform.initial(rng))
        return initial

    def condition(self, weights: Weights, context: Array) -> list[Array]:
        raw = split(linear(weights / "conditions", context), self.sizes)
        parts = (*self.transforms, self.base)
        return [part.prepare(each) for part, each in zip(parts, raw, strict=True)]

    def encode(self, weights: Weights, x: Array, conditions: list[Array]) -> tuple[Array, Array]:
        log_det = 0 * x[..., 0]
        for at, transform in enumerate(self.transforms):
            x, step = transform.forward(weights / f"transforms.{at}", x, conditions[at])
            log_det = log_det + step
        return x, log_det

    def decode(self, weights: Weights, z: Array, conditions: list[Array]) -> Array:
        for at, transform in reversed(list(enumerate(self.transforms))):
            z = transform.inverse(weights / f"transforms.{at}", z, conditions[at])
        return z

    def log_density(self, weights: Weights, x: Array, context: Array) -> Array:
        return self.log_density_given(weights, x, self.condition(weights, context))

    def log_density_given(self, weights: Weights, x: Array, conditions: list[Array]) -> Array:
        z, log_det = self.encode(weights, x, conditions)
        return self.base.log_density(weights / "base", z, conditions[-1]) + log_det

    def sample(self, weights: Weights, noise: Array, context: Array) -> Array:
        conditions = self.condition(weights, context)
        z = self.base.sample(weights / "base", noise, conditions[-1])
        return self.decode(weights, z, conditions)

"""The interface of the imputers' networks, which run on NumPy arrays and on torch tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from hypnod.models.multiview.layers import Array, Initial, Weights


@dataclass(frozen=True)
class Batch:
    rows: Array
    views: list[Array]
    recorded: Array
    shown: Array
    """The mask of the `recorded` views that view dropout did not hide."""


class ImputerNetwork(Protocol):
    """Fills in missing views. Features should be of about unit scale."""

    dims: tuple[int, ...]

    def initial(self) -> Initial: ...

    def impute(
        self, weights: Weights, views: Sequence[Array], available: Array, noise: Array
    ) -> list[Array]:
        """Complete views, each (samples, n, d_v), from standard normal (samples, n, Σd_v) noise."""

    def log_likelihood(
        self, weights: Weights, view: int, views: Sequence[Array], given: Array
    ) -> Array:
        """Each row's log density of one view given the others that the (n, K) mask marks."""

    def loss(self, weights: Weights, batch: Batch) -> Array:
        """The training loss, as a mean over rows."""

"""RMAE as a torch module. The method itself is in `rmae_network`."""

from collections.abc import Sequence

from torch import Tensor

from hypnod.models.multiview.imputer import Imputer
from hypnod.models.multiview.rmae_network import RmaeNetwork, RmaeSettings

__all__ = ["Rmae", "RmaeSettings"]


class Rmae(Imputer):
    network: RmaeNetwork

    def __init__(self, dims: Sequence[int], settings: RmaeSettings = RmaeSettings()) -> None:
        super().__init__(RmaeNetwork(dims, settings))
        self.settings = settings

    def encode(self, views: Sequence[Tensor], available: Tensor) -> Tensor:
        code: Tensor = self.network.encode(self.weights, views, available)
        return code

    def reconstruct(self, views: Sequence[Tensor], available: Tensor) -> list[Tensor]:
        return self.network.reconstruct(self.weights, views, available)

"""MACF as a torch module. The method itself is in `macf_network`."""

from collections.abc import Sequence

from hypnod.models.multiview.imputer import Imputer
from hypnod.models.multiview.macf_network import MacfNetwork, MacfSettings

__all__ = ["Macf", "MacfSettings"]


class Macf(Imputer):
    def __init__(self, dims: Sequence[int], settings: MacfSettings = MacfSettings()) -> None:
        super().__init__(MacfNetwork(dims, settings))
        self.settings = settings

"""Whether a window that looks alive is the kind of signal that its socket should carry.

This is a MACF of its own, over the few features that describe a signal's shape. The imputer's
likelihood would not do: the downstream loss trades it for accuracy.
"""

import torch
from torch import Tensor, nn

from hypnod.models.features import FeatureSet
from hypnod.models.multiview.macf import Macf, MacfSettings
from hypnod.sensors.signals import Floats


class Plausibility(nn.Module):
    centre: Tensor
    scale: Tensor
    least: Tensor
    """The log density below which a window is implausible."""

    def __init__(self, features: FeatureSet) -> None:
        super().__init__()
        self.columns = [features.names.index(name) for name in features.shape_names]
        self.flow = Macf([len(self.columns)], MacfSettings(hidden=16))
        self.register_buffer("centre", torch.zeros(len(self.columns)))
        self.register_buffer("scale", torch.ones(len(self.columns)))
        self.register_buffer("least", torch.tensor(-torch.inf))

    def shape(self, measured: Floats) -> Tensor:
        values = torch.as_tensor(measured[:, self.columns], dtype=self.centre.dtype)
        return (values - self.centre) / self.scale

    def log_density(self, measured: Floats) -> Tensor:
        nothing_given = torch.zeros(len(measured), 1, dtype=torch.bool)
        return self.flow.log_likelihood(0, [self.shape(measured)], nothing_given)

    def forward(self, measured: Floats) -> list[bool]:
        return (self.log_density(measured) >= self.least).tolist()

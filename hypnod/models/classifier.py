"""The classes of an epoch from the codes of all three views."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hypnod.models.encoder import evidence_in


class EvidenceClassifier(nn.Module):
    """Adds up the views' evidence, each as far as it can be trusted.

    Few people were recorded with every view, and anything larger, even a free bias, learns those
    people and does worse on others.
    """

    log_prior: Tensor

    def __init__(self, views: int, classes: int) -> None:
        super().__init__()
        self.trust = nn.Parameter(torch.full((views,), 0.5))
        self.register_buffer("log_prior", torch.zeros(classes))

    def forward(self, codes: Sequence[Tensor]) -> Tensor:
        logits = self.log_prior
        for trust, code in zip(self.trust, codes, strict=True):
            logits = logits + trust * evidence_in(code, len(self.log_prior))
        return logits


class NetworkClassifier(nn.Module):
    """The thesis's fully connected network, for codes that are principal components."""

    def __init__(self, dims: Sequence[int], classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Dropout(0.2), nn.Linear(sum(dims), 64), nn.SiLU(), nn.Linear(64, classes)
        )

    def forward(self, codes: Sequence[Tensor]) -> Tensor:
        logits: Tensor = self.layers(torch.cat(list(codes), -1))
        return logits

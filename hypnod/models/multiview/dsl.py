"""DSL, the downstream loss (thesis 4.2): γ × a frozen classifier's cross-entropy on imputations.

Give it to an imputer's `fit` as the `task`.

Departures from the thesis:
- The cross-entropy is that of the probabilities averaged over several imputations, which is how
  they are used afterwards. With `samples=1` it is the thesis's loss, which rewards each sample for
  committing to one class.
- It also covers views that a row never had, as it needs only the row's label.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from hypnod.models.multiview.imputer import Batch, Imputer


@dataclass(frozen=True)
class DownstreamLoss:
    classify: Callable[[list[Tensor]], Tensor]
    """Maps complete views, each (samples, n, d_v), to logits (samples, n, classes).

    Its weights are never updated.
    """
    labels: Tensor
    """The class of each training row, or −1 where it has none."""
    gamma: float
    samples: int = 4

    def __call__(self, imputer: Imputer, batch: Batch, generator: torch.Generator) -> Tensor:
        labels = self.labels[batch.rows]
        # With no view shown there is nothing to classify, and with all there is nothing to impute.
        rows = (labels >= 0) & batch.shown.any(1) & ~batch.shown.all(1)
        if not self.gamma or not rows.any():
            return torch.zeros(())
        views = [view[rows] for view in batch.views]
        shape = self.samples, len(views[0]), sum(imputer.dims)
        noise = torch.randn(shape, generator=generator, dtype=views[0].dtype)
        logits = self.classify(imputer.impute(views, batch.shown[rows], noise))
        averaged = logits.log_softmax(-1).logsumexp(0) - math.log(self.samples)
        return self.gamma * torch.nn.functional.nll_loss(averaged, labels[rows])

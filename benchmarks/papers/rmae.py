"""Thesis 2.3.3: chains of views, in which each shares a part with its two neighbours only."""

from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import torch

from benchmarks.output import panels, table
from benchmarks.papers.autoencoder_baselines import ConcatMae, IntersectMae
from benchmarks.papers.completion import mask_of
from hypnod.models.multiview.imputer import Training
from hypnod.models.multiview.rmae import Rmae, RmaeSettings

PART = 3
SIZES = RmaeSettings()
MODELS = {
    "RMAE, dropout at the input": partial(Rmae, settings=SIZES),
    "RMAE, dropout at the code": partial(Rmae, settings=replace(SIZES, drop_at="code")),
    "IntersectMAE": partial(IntersectMae, settings=SIZES),
    "ConcatMAE": partial(ConcatMae, settings=SIZES),
    "ConcatMAE with view dropout": partial(ConcatMae, settings=SIZES, dropout=True),
}


def chain(count, n, seed):
    generator = torch.Generator().manual_seed(seed)
    parts = torch.randn(n, (count + 1) * PART, generator=generator)
    noise = 0.05 * torch.randn(count, n, 2 * PART, generator=generator)
    return [parts[:, v * PART : (v + 2) * PART] + noise[v] for v in range(count)]


@torch.no_grad()
def errors(model, views, size):
    """The mean squared error over all views, for each choice of `size` available ones."""
    for subset in combinations(range(len(views)), size):
        estimates = model.reconstruct(views, mask_of(subset, views))
        yield (torch.cat(estimates, 1) - torch.cat(views, 1)).square().mean().item()


def run():
    figure, axes = panels(2, sharey=True)
    for count, ax in zip((5, 6), axes, strict=True):
        train, test = chain(count, 5000, 0), chain(count, 1000, 1)
        sizes, rows = range(1, count + 1), []
        for name, make in MODELS.items():
            model = make([2 * PART] * count)
            model.fit(train, mask_of(range(count), train), Training(800, 128, learning_rate=0.01))
            each = [list(errors(model, test, size)) for size in sizes]
            means = [np.mean(values) for values in each]
            ax.errorbar(sizes, means, [np.std(values) for values in each], label=name, capsize=3)
            rows.append([name, *means])
        ax.set(title=f"{count} views", xlabel="available views", ylabel="test error", xticks=sizes)
        table([f"available of {count}", *sizes], rows)
    axes[0].legend(fontsize="small")
    return figure

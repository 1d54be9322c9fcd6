"""Thesis 3.3.3 and 4.2.1: complete a digit from some of its quadrants, then classify it."""

import numpy as np
import torch
from scipy.stats import binomtest
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from benchmarks.output import panels, table
from benchmarks.papers.completion import (
    GAMMAS,
    completed,
    flows_by_gamma,
    frozen_network,
    plot_by_gamma,
    subsets,
)

SUBSETS = subsets(4)
SIZES = np.array([len(subset) for subset in SUBSETS])


def quadrants(images):
    return [images[:, r : r + 4, c : c + 4].reshape(-1, 16) for r in (0, 4) for c in (0, 4)]


class Encoder:
    """The thesis's truncated SVD, which keeps singular values over 5% of the largest."""

    def __init__(self, pixels):
        self.mean = pixels.mean(0)
        _, values, vectors = torch.linalg.svd(pixels - self.mean, full_matrices=False)
        self.basis = vectors[values > 0.05 * values[0]]
        self.scale = values[: len(self.basis), None] / len(pixels) ** 0.5

    def encode(self, pixels):
        return (pixels - self.mean) @ (self.basis / self.scale).T

    def decode(self, code):
        return code @ (self.basis * self.scale) + self.mean


def mcnemar(right, other_right):
    """The exact one-sided p-value that the first is right more often."""
    wins, losses = int((right & ~other_right).sum()), int((~right & other_right).sum())
    return binomtest(wins, wins + losses, alternative="greater").pvalue


def by_size(right):
    return [right[size == SIZES].mean() for size in (1, 2, 3)]


def run():
    digits = load_digits()
    parts = train_test_split(
        np.float32(digits.images / 16),
        digits.target,
        train_size=1300,
        stratify=digits.target,
        random_state=0,
    )
    train, test, train_labels, labels = map(torch.tensor, parts)
    train, test = quadrants(train), quadrants(test)
    encoders = [Encoder(view) for view in train]
    train_codes, codes = (
        [e.encode(x) for e, x in zip(encoders, xs, strict=True)] for xs in (train, test)
    )
    network = frozen_network(torch.cat(train, 1), train_labels, 10, weight_decay=1e-4)

    def pixels(views):
        return torch.cat([e.decode(x) for e, x in zip(encoders, views, strict=True)], -1)

    def right(draw):
        """(subsets, images): whether the class is right, from (samples, images, 64) pixels."""
        return np.array([network(draw(s)).softmax(-1).mean(0).argmax(1) == labels for s in SUBSETS])

    def filled(fills):
        return right(
            lambda s: torch.cat(
                [test[v] if v in s else fills[v].expand_as(test[v]) for v in range(4)], 1
            )[None]
        )

    def sampled(macf, samples):
        return right(lambda s: pixels(completed(macf, codes, s, samples)))

    flows = list(flows_by_gamma(train_codes, train_labels, lambda x: network(pixels(x)), steps=400))
    fills = {
        "zero fill": filled(torch.zeros(4, 16)),
        "mean fill": filled([e.mean for e in encoders]),
    }
    single = [sampled(macf, 1) for macf in flows]
    results = fills | {f"MACF, γ = {gamma}": r for gamma, r in zip(GAMMAS, single, strict=True)}
    results["MACF, γ = 0, mean of 16 samples"] = sampled(flows[0], 16)
    rows = [[name, *by_size(r)] for name, r in results.items()]
    for name, other in fills.items():
        p = np.array([mcnemar(*pair) for pair in zip(single[0], other, strict=True)])
        wins = (
            f"{(p[size == SIZES] < 0.05).sum()} of {(size == SIZES).sum()}" for size in (1, 2, 3)
        )
        rows.append([f"choices of quadrants where γ = 0 beats {name}, McNemar p < 0.05", *wins])
    table(["quadrants", 1, 2, 3], rows)
    whole = (network(torch.cat(test, 1)).argmax(1) == labels).float().mean()
    print(f"Whole digits: {whole:.3f}, on {len(labels)} test images.\n")

    figure, (left, ax) = panels(2)
    plot_by_gamma(left, "frozen classifier", np.array([by_size(r) for r in single]))
    left.legend()
    shown = torch.stack(
        [torch.cat(test, 1)] + [pixels(completed(m, codes, (0, 1)))[0] for m in flows]
    )
    tiles = shown[:, :8].reshape(6, 8, 2, 2, 4, 4).permute(0, 2, 4, 1, 3, 5).reshape(6, 8, 8, 8)
    tiles = torch.nn.functional.pad(tiles, (1, 1, 0, 0, 1, 1)).reshape(60, 80)
    ax.imshow(tiles, cmap="gray_r", vmin=0, vmax=1)
    ax.set(title="lower half sampled", xticks=[])
    ax.set_yticks(range(5, 60, 10), ["true", *(f"γ = {gamma}" for gamma in GAMMAS)])
    return figure

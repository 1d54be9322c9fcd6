"""Thesis 5.4.3: recall of positives that are 1% of the points, starting from one of them."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize

from benchmarks.output import panels, table
from benchmarks.papers.search_baselines import Agr, RandomSearch, Wnas, anchor_weights
from hypnod.models.multiview.las import Las, SearchSettings
from hypnod.models.multiview.rff import fourier_features

RUNS = 10


def rare_digit(run):
    """Each digit in turn is cut down to 1%. Pixels have unit norm, as the thesis's MNIST has."""
    images, digits = load_digits(return_X_y=True)
    others = images[digits != run]
    wanted = np.random.default_rng(run).permutation(images[digits == run])[: len(others) // 99]
    return normalize(np.vstack([wanted, others])), len(wanted)


def rare_digit_rbf(run):
    points, positives = rare_digit(run)
    return fourier_features(points, bandwidth=0.4, seed=run), positives


def scattered(run):
    """Positives in 3 of 300 overlapping clusters, like the thesis's forest cover types."""
    rng = np.random.default_rng(run)
    points = np.repeat(rng.normal(size=(300, 8)), 20, axis=0) + 0.4 * rng.normal(size=(6000, 8))
    return fourier_features(normalize(points), bandwidth=0.6, seed=run), 60


POOLS = {"digits": rare_digit, "digits, RBF": rare_digit_rbf, "scattered clusters, RBF": scattered}


def recall(search, positives):
    """After each of 4 × `positives` questions. The positives are the first points."""
    search.label(0, 1)
    answers = []
    for _ in range(4 * positives):
        asked = search.query()
        answers.append(asked < positives)
        search.label(asked, answers[-1])
    return np.cumsum(answers) / (positives - 1)


def run():
    figure, axes = panels(len(POOLS), sharey=True)
    rows = []
    for (title, pool), ax in zip(POOLS.items(), axes, strict=True):
        curves = {}
        for run in range(RUNS):
            points, positives = pool(run)
            searches = {
                "LAS": Las(points, SearchSettings(pi=0.01)),
                "WNAS": Wnas(points),
                "AGR": Agr(anchor_weights(points, 200)),
                "random": RandomSearch(len(points), run),
            }
            for name, search in searches.items():
                curves.setdefault(name, []).append(recall(search, positives))
        for name, runs in curves.items():
            ax.plot(np.arange(4 * positives) + 1, np.mean(runs, 0), label=name)
        for questions in positives, 4 * positives:
            found = (np.array(runs)[:, questions - 1] for runs in curves.values())
            rows.append([title, questions, *(f"{r.mean():.2f} ± {r.std():.2f}" for r in found)])
        ax.set(title=title, xlabel="questions", ylabel="recall")
    axes[0].legend()
    table(["pool", "questions", *curves], rows)
    return figure

"""The poster's figure 1: accuracy as the labelled set shrinks, against single-view MED."""

import numpy as np
from sklearn.datasets import load_digits

from benchmarks.output import panels, table
from hypnod.models.multiview.cmv_med import CmvMed, CmvMedSettings

PER_CLASS = (1, 2, 4, 8, 16)
REPEATS = 10
CONSENSUS = {"MED": 0, "CMV-MED, λ = 100": 100, "CMV-MED, λ = 1000": 1000}


def digit_halves():
    images, labels = load_digits(return_X_y=True)
    return np.split((images - images.mean(0)) / images.std(), 2, axis=1), labels


def independent_views():
    """What consensus assumes: the views share the class and nothing else."""
    rng, labels = np.random.default_rng(0), np.arange(2000) % 5
    views = [0.5 * rng.normal(size=(5, 20))[labels] + rng.normal(size=(2000, 20)) for _ in range(2)]
    return views, labels


def accuracies(views, truth, per_class, seed):
    order = np.random.default_rng(seed).permutation(len(truth))
    train, test = order[500:], order[:500]
    classes, labels = truth.max() + 1, np.full(len(train), -1)
    for label in range(classes):
        labels[np.flatnonzero(truth[train] == label)[:per_class]] = label
    for strength in CONSENSUS.values():
        settings = CmvMedSettings(consensus=strength)
        model = CmvMed(classes, settings).fit([view[train] for view in views], None, labels)
        logits = model.view_logits([view[test] for view in views])
        yield from ((x.argmax(-1) == truth[test]).mean() for x in (logits, logits.mean(0)))


def run():
    names = [f"{m}, {v}" for m in CONSENSUS for v in ("one view", "both")]
    figure, axes = panels(2)
    problems = {
        "digits, upper and lower half": digit_halves(),
        "independent views": independent_views(),
    }
    for (title, problem), ax in zip(problems.items(), axes, strict=True):
        runs = [[list(accuracies(*problem, n, seed)) for n in PER_CLASS] for seed in range(REPEATS)]
        means = np.mean(runs, 0).T
        for i, (name, mean) in enumerate(zip(names, means, strict=True)):
            ax.plot(
                list(map(str, PER_CLASS)), mean, ["--", "o-"][i % 2], color=f"C{i // 2}", label=name
            )
        ax.set(title=title, xlabel="labels a class", ylabel="test accuracy")
        rows = ([name, *mean] for name, mean in zip(names, means, strict=True))
        table([f"{title}; labels a class", *PER_CLASS], rows)
    axes[0].legend(fontsize="small")
    return figure

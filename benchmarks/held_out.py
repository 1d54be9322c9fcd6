"""The slpdb excerpts, each with a bundle that was trained without its subject."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.excerpts import DATA
from hypnod.models.agreement import kappa
from hypnod.models.bundle import load_model
from hypnod.models.model import Model
from hypnod.training.data.datasets import ScoredRecording, find_scored
from hypnod.training.fit.train import subject_digest

EXCERPTS = DATA / "slpdb-excerpts"


def parser_of(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("bundles", nargs="+", type=Path, help="such as the folds of `evaluate -o`")
    return parser


def unseen(
    bundles: list[Path], data: Path = EXCERPTS
) -> Iterator[tuple[Model, list[ScoredRecording]]]:
    left = find_scored([str(data)])
    for model in map(load_model, bundles):
        new = [each for each in left if subject_digest(each.subject) not in model.settings.subjects]
        if not new:
            raise SystemExit(f"{model.id} was trained on every subject that is left")
        left = [each for each in left if each not in new]
        yield model, new


def confusion(truth, said):
    """Of the scored epochs. One with no stage, −1, falls in a last class of its own."""
    counts = np.zeros((7, 7))
    np.add.at(counts, (truth[truth >= 0], said[truth >= 0]), 1)
    return counts


def difference(first, second):
    """Of two κs, from (subjects, classes, classes) counts, with its 95% interval over subjects."""
    draws = np.random.default_rng(0).multinomial(len(first), [1 / len(first)] * len(first), 1000)
    each = kappa(np.tensordot(draws, first, 1)) - kappa(np.tensordot(draws, second, 1))
    low, high = np.nanpercentile(each, [2.5, 97.5])
    return f"{kappa(first.sum(0)) - kappa(second.sum(0)):+.3f} ({low:+.3f} to {high:+.3f})"

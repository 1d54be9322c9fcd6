"""Fitting the spectral network: distilling the published ensemble into a few causal members.

No scorer's label is a target, and the steps are few and small. Otherwise the network would overfit
to the few training subjects, and forget the leads and sleepers that it was first trained on.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.signal import lfilter
from torch import Tensor, nn

from hypnod.models import spectral
from hypnod.models.model import Model
from hypnod.models.multiview.fitting import Training, fitted, tensor, tensors
from hypnod.models.multiview.layers import Initial, Weights
from hypnod.sensors.signals import Floats
from hypnod.training.data.composing import Composer
from hypnod.training.data.examples import Example, Ints, class_numbers
from hypnod.training.data.sequences import FeatureRun
from hypnod.training.fit.pretrained import as_published
from hypnod.training.fit.recipe import Recipe

MEMBERS = 3
WINDOWS, WINDOW_EPOCHS, STEPS = 240, 24, 40
_RECORDED_SHARE = 0.5
_MOST_EPOCHS = 20_000
_OCTAVES = np.log2(np.maximum(np.arange(spectral.BINS) * 30 / (spectral.BINS - 1), 0.3) / 6)


def fit_spectral(
    model: Model,
    examples: Sequence[Example],
    hypnograms: Sequence[Ints],
    networks: Initial,
    recipe: Recipe,
) -> None:
    """`networks` are the published ones, or a finished bundle's, which are taken as they are."""
    rng, pieces, recorded = np.random.default_rng(recipe.seed), [], []
    tracks = [(e, t) for e in examples for t in e.tracks if t.series is not None and t.ok.any()]
    most = _MOST_EPOCHS * len(tracks) // sum(track.ok.sum() for _, track in tracks) + 1
    for at in np.sort(rng.permutation(len(tracks))[:most]):
        example, track = tracks[at]
        frames = spectral.spectrogram(np.asarray(track.series))
        classes = class_numbers(example.labels, recipe.classes)[track.ok]
        run = FeatureRun(frames, np.ones(len(frames), bool), classes)
        pieces.append((f"{track.view}/{example.subject}", run))
        recorded += [frames] * (not example.patchy)
    composer = Composer(pieces, hypnograms)
    recorded = recorded or [run.features for _, run in pieces]
    windows = np.array([_window(recorded, composer, rng) for _ in range(recipe.scaled(WINDOWS))])
    variance, populations = windows.var((1, 2)).mean(0), []
    for view, encoder in model.encoders.items():
        if encoder.settings.spectral_share and not encoder.settings.borrows:
            own = [piece for piece in pieces if piece[0].startswith(f"{view}/")] or pieces
            populations.append(np.array([_usual_spectrum(own, model.chain.prior), variance]))
            encoder.weights.update({"spectrum": populations[-1]})
    if recipe.pretrained != "shipped":
        networks = _distilled(networks, windows, populations[0], recipe)
    (model.weights / "spectral").update(networks)


def _usual_spectrum(pieces: Sequence[tuple[str, FeatureRun]], prior: Floats) -> Floats:
    """Over a night with the usual share of each stage, as far as the pieces have them."""
    spectra = np.concatenate([run.features.mean(1)[run.classes >= 0] for _, run in pieces])
    classes = np.concatenate([run.classes[run.classes >= 0] for _, run in pieces])
    return np.average(
        spectra, axis=0, weights=prior[classes] / (np.bincount(classes)[classes] + 50)
    )


def _window(recorded: Sequence[Floats], composer: Composer, rng: np.random.Generator) -> Floats:
    """Consecutive epochs, with the rhythms, tilt and gain of another sleeper and lead."""
    if composer.possible and rng.random() > _RECORDED_SHARE:
        run = composer.stretch(WINDOW_EPOCHS, rng)
        frames = run.features[run.ok]
    else:
        frames = recorded[0][:0]
    if not len(frames):
        lengths = np.array([len(each) for each in recorded])
        frames = recorded[rng.choice(len(recorded), p=lengths / lengths.sum())]
        frames = frames[rng.integers(max(1, len(frames) - WINDOW_EPOCHS // 2)) :]
    rows = np.pad(np.arange(len(frames)), (0, WINDOW_EPOCHS), "symmetric")[:WINDOW_EPOCHS]
    bins = (np.arange(spectral.BINS) * np.exp(rng.normal(0, 0.04))).round().astype(int)
    ripple = np.interp(_OCTAVES, np.linspace(-4.3, 2.5, 6), rng.normal(0, 0.2, 6))
    altered: Floats = frames[rows][..., bins.clip(max=spectral.BINS - 1)] + ripple
    return (altered + rng.normal(0, 0.14) * _OCTAVES).astype(np.float32)


def _distilled(networks: Initial, windows: Floats, population: Floats, recipe: Recipe) -> Initial:
    teachers = Weights(tensors(networks))
    answers = torch.cat([as_published(teachers, part) for part in torch.split(tensor(windows), 2)])
    decay = 0.5 ** (1 / spectral.HALF_LIFE_EPOCHS)
    sums = lfilter([1], [1, -decay], spectral.terms(windows), axis=1)
    inputs = tensor(spectral.standardised(windows, sums, population))

    def loss(weights: Weights, rows: Tensor) -> Tensor:
        vectors = spectral.embed(weights, inputs[rows].transpose(0, 1).flatten(0, 1))
        members = len(vectors)
        states = torch.zeros(spectral.LAYERS, members, len(rows), spectral.HIDDEN)
        kept = torch.ones(WINDOW_EPOCHS, len(rows), 1)
        _, logits = spectral.causally(weights, states, vectors.unflatten(1, kept.shape[:2]), kept)
        targets = answers[rows].transpose(0, 1).expand(members, -1, -1, -1)
        return nn.functional.cross_entropy(logits.flatten(0, 2), targets.flatten(0, 2))

    count = len(networks["classifier.bias"])
    chosen = np.linspace(0, count, min(count, MEMBERS), endpoint=False).round().astype(int)
    start = {name: array.take(chosen, axis=-3) for name, array in networks.items()}
    training = Training(recipe.scaled(STEPS), 6, 3e-4, weight_decay=0, seed=recipe.seed)
    return fitted(start, loss, np.ones(len(windows)), training)

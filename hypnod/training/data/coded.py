"""Epochs as codes, each made by the ensemble member that did not learn from it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from hypnod.models import spectral, two_way
from hypnod.models.model import Model
from hypnod.sensors.signals import Floats
from hypnod.terms import STAGES
from hypnod.training.data.composing import Composer
from hypnod.training.data.examples import Example, Ints, Mask, Track, class_numbers
from hypnod.training.data.sequences import FeatureRun, unroll


@dataclass(frozen=True)
class Coded:
    codes: list[Floats]
    available: Mask
    classes: Ints
    folds: Ints
    recordings: Ints
    """The index of each row's example, or −1. A recording's rows are consecutive epochs."""
    subjects: Ints
    network: Floats
    """For each view, the two rows of `two_way.read`, or zeros."""

    def __getitem__(self, rows: Mask | np.bool) -> "Coded":
        others = (getattr(self, field.name)[rows] for field in fields(self)[1:])
        return Coded([code[rows] for code in self.codes], *others)

    @staticmethod
    def joined(parts: Sequence["Coded"]) -> "Coded":
        codes = [np.concatenate(each) for each in zip(*(p.codes for p in parts), strict=True)]
        others = ([getattr(part, field.name) for part in parts] for field in fields(Coded)[1:])
        return Coded(codes, *map(np.concatenate, others))


def _blank(
    model: Model, classes: Ints, folds: Ints, recording: int = -1, subject: int = -1
) -> Coded:
    rows, views = len(classes), len(model.views)
    return Coded(
        [np.zeros((rows, dim)) for dim in model.dims],
        np.zeros((rows, views), bool),
        classes,
        folds,
        np.full(rows, recording),
        np.full(rows, subject),
        np.zeros((rows, views, 2, len(STAGES))),
    )


def code_nights(model: Model, examples: Sequence[Example], folds: Sequence[Ints]) -> Coded:
    """Each recording's epochs in order, from its preferred sensor of each view.

    A view that borrows another's encoder has few subjects, so that view's lead stands in for it.
    """
    whole = [index for index, example in enumerate(examples) if not example.patchy]
    parts, subjects = [], sorted({example.subject for example in examples})
    for index in whole or range(len(examples)):
        example, fold = examples[index], folds[index]
        classes = class_numbers(example.labels, model.settings.classes)
        part = _blank(model, classes, fold, index, subjects.index(example.subject))
        usable = {track.view: track for track in reversed(example.tracks) if track.ok.any()}
        for place, (view, encoder) in enumerate(model.encoders.items()):
            if (track := usable.get(view) or usable.get(encoder.settings.borrows or view)) is None:
                continue
            ok, logits = track.ok, None
            x, sums = unroll(
                encoder, FeatureRun(track.columns(encoder.settings.features.names), ok, classes)
            )
            if encoder.settings.spectral_share:
                logits, answers = _read(model, track)
                for epoch, rows in answers.items():
                    part.network[epoch, place] = rows
            for member in np.unique(fold[ok]).tolist():
                own = fold[ok] == member
                by_network = None if logits is None else logits[own]
                part.codes[place][ok & (fold == member)] = encoder(
                    x[own], sums[own], by_network, member
                )
            part.available[:, place] = ok
        parts.append(part)
    return Coded.joined(parts)


def _read(model: Model, track: Track) -> tuple[Floats, dict[int, Floats]]:
    """The spectral network's live logits by class, and those that it gives looking both ways."""
    frames = spectral.spectrogram(np.array(track.series, np.float64))
    epochs = np.flatnonzero(track.ok).tolist()
    live = model.read_spectra(track.view, [spectral.Lead()] * len(frames), epochs, frames)
    records = dict(zip(epochs, two_way.records([""] * len(frames), frames, live), strict=True))
    return model.by_class(live), two_way.read(model.weights / "spectral", records)


def code_composed(
    model: Model, place: int, composers: Sequence[Composer], nights: int, seed: int
) -> list[Coded]:
    """One view alone through whole nights with their usual stages, composed within each fold."""
    rng, encoder, parts = np.random.default_rng(seed), model.encoders[model.views[place]], []
    for member, composer in enumerate(composers):
        for _ in range(nights * composer.possible):
            if (night := composer.night(rng)).ok.any():
                x, sums = (each[::4] for each in unroll(encoder, night))
                part = _blank(model, night.classes[night.ok][::4], np.full(len(x), member))
                part.codes[place][:] = encoder(x, sums, member=member)
                part.available[:, place] = True
                parts.append(part)
    return parts

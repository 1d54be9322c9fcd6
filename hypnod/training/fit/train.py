"""From scored recordings to a model."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hypnod.errors import HypnodError
from hypnod.models.model import Model, ModelSettings
from hypnod.models.multiview.macf_network import MacfSettings
from hypnod.models.multiview.rmae_network import RmaeSettings
from hypnod.sensors.kinds import VIEWS
from hypnod.training.data.background import Background
from hypnod.training.data.coded import Coded, code_composed, code_nights
from hypnod.training.data.examples import Example, class_numbers
from hypnod.training.data.folds import inner_folds, subject_digest
from hypnod.training.data.hypnograms import fit_chain, trimmed
from hypnod.training.fit import fusion, spectral, wake
from hypnod.training.fit.calibrating import calibrate
from hypnod.training.fit.contamination import fit_contamination
from hypnod.training.fit.encoders import composer_of, fit_encoder, pieces_of, plan_encoders
from hypnod.training.fit.recipe import USEFUL_GAMMAS, Recipe, tuning_of

MEMBERS = 5
LEAST_EPOCHS = 20
_WHOLE_NIGHT_EPOCHS = 480
_COMPOSED_NIGHTS = 20
# The largest with which heart and breathing lowered no left-out person's κ by more than 0.02.
_AUXILIARY_BOUND = 0.4
_NO_BACKGROUND = Background()


@dataclass(frozen=True)
class Draft:
    """A model whose imputer was trained on its own loss only, with the data that `finish` needs."""

    model: Model
    nights: Coded
    rows: Coded
    """The nights, and composed ones: what the imputer learns from."""
    recipe: Recipe
    """With the γ that was chosen."""


def imputer_settings(imputer: str, recipe: Recipe) -> dict[str, Any]:
    if imputer == "rmae":
        return asdict(RmaeSettings(seed=recipe.seed))
    return asdict(MacfSettings(hidden=32 if recipe.features == "thesis" else 8, seed=recipe.seed))


def steps_of(recipe: Recipe) -> int:
    """The most times that training calls `on_step`."""
    return len(VIEWS) * MEMBERS + recipe.teacher + len(USEFUL_GAMMAS) * (recipe.gamma is None) + 1


def train(
    examples: Sequence[Example],
    recipe: Recipe,
    background: Background = _NO_BACKGROUND,
    on_step: Callable[[], object] = lambda: None,
) -> Model:
    # The order of a threaded sum depends on the cores, and the model must not.
    with threadpool_limits(1):
        return finish(draft(examples, recipe, background, on_step))


def draft(
    examples: Sequence[Example],
    recipe: Recipe,
    background: Background = _NO_BACKGROUND,
    on_step: Callable[[], object] = lambda: None,
) -> Draft:
    examples = sorted(examples, key=lambda example: (example.subject, example.path.name))
    members, folds = inner_folds(examples, MEMBERS)
    model = _plan(examples, members, recipe, background)
    scorings = (*background.hypnograms, *(example.labels for example in examples))
    nights = [trimmed(class_numbers(labels, recipe.classes)) for labels in scorings]
    whole = [night for night in nights if len(night) >= _WHOLE_NIGHT_EPOCHS] or nights
    model.weights.update(asdict(fit_chain(nights, len(recipe.classes))))
    if model.settings.spectral_members:
        spectral.fit_spectral(model, examples, whole, background.networks, recipe)
    composed = []
    for place, (view, encoder) in enumerate(model.encoders.items()):
        if encoder.settings.borrows:
            continue
        encoder.weights.update({"log_prior": np.log(model.chain.prior)})
        pieces = pieces_of(encoder.settings.features, examples, folds, recipe)
        fit_encoder(encoder, pieces, whole, background.taught, recipe, on_step)
        if encoder.settings.wake_hidden:
            wake.fit_wake(encoder, pieces, background, recipe)
        if encoder.settings.contamination_hidden:
            fit_contamination(encoder, examples, recipe)
        if tuning_of(view).composed_share and not encoder.settings.components:
            composers = [
                composer_of([p.within(p.folds == m) for p in pieces], whole) for m in range(members)
            ]
            composed += code_composed(
                model, place, composers, recipe.scaled(_COMPOSED_NIGHTS), recipe.seed
            )
    coded = code_nights(model, examples, folds)
    rows = Coded.joined([coded, *composed])
    (model.weights / "classifier").update(fusion.fit_classifier(model, coded, recipe))
    if recipe.gamma is None:
        recipe = replace(recipe, gamma=fusion.choose_gamma(model, rows, recipe, on_step))
    model.settings.training["gamma"] = recipe.gamma
    on_step()
    return Draft(fusion.fit_imputer(model, rows, recipe), coded, rows, recipe)


def finish(drafted: Draft, gamma: float | None = None) -> Model:
    """Tune the draft's imputer by the downstream loss; then calibrate."""
    gamma = drafted.recipe.gamma if gamma is None else gamma
    model = fusion.fit_imputer(drafted.model, drafted.rows, drafted.recipe, gamma or 0.0)
    calibrate(model, drafted.nights)
    return model


def _plan(
    examples: Sequence[Example], members: int, recipe: Recipe, background: Background
) -> Model:
    """A model of the right sizes, for the views that the examples have enough of."""
    epochs = {view: _scored_epochs(examples, view) for view in VIEWS}
    views = [view for view in VIEWS if epochs[view] >= LEAST_EPOCHS]
    if not views:
        raise HypnodError(
            f"training needs at least {LEAST_EPOCHS} scored epochs with a usable signal,"
            f" and there are {max(epochs.values())}"
        )
    if len({label for example in examples for label in example.labels} - {None}) < 2:
        raise HypnodError("training needs scored epochs of at least two stages, and all are of one")
    encoders = plan_encoders(views, examples, members, recipe, background.taught)
    encoders = {view: wake.planned(view, each, background) for view, each in encoders.items()}
    networks = len(background.networks.get("classifier.bias", ()))
    people = [each.subject for each in (*examples, *background.awake)]
    people += [day.subject for day in background.days]
    subjects = {*background.subjects, *map(subject_digest, people)}
    facts = {"epochs": epochs, "hypnograms": len(background.hypnograms)}
    facts |= {"pretrained": networks, "taught_nights": len(background.taught)}
    facts |= {"days": len(background.days), "awake_recordings": len(background.awake)}
    return Model(
        ModelSettings(
            name=recipe.name,
            classes=recipe.classes,
            encoders=encoders,
            imputer=recipe.imputer,
            imputer_settings=imputer_settings(recipe.imputer, recipe),
            subjects=tuple(sorted(subjects)),
            training=asdict(recipe) | facts,
            spectral_members=min(networks, spectral.MEMBERS)
            * any(e.spectral_share for e in encoders.values()),
            carries=True,
            defers=recipe.features == "standard",
            auxiliary_bound=_AUXILIARY_BOUND * (recipe.features == "standard"),
            begins_awake=True,
        )
    )


def _scored_epochs(examples: Sequence[Example], view: str) -> int:
    return sum(
        label is not None and state == "ok"
        for example in examples
        for track in example.tracks
        if track.view == view
        for label, state in zip(example.labels, track.states, strict=True)
    )

"""The whole stager's weights: encoders, imputer, classifier and calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hypnod.models import context, spectral
from hypnod.models.adaptation import Adaptation
from hypnod.models.calibration import Calibration, Chain, calibration_name, subset_name
from hypnod.models.classifier import EvidenceClassifier, NetworkClassifier, wakefulness
from hypnod.models.encoder import Encoder, EncoderSettings
from hypnod.models.features import trailing
from hypnod.models.multiview.arrays import Mask
from hypnod.models.multiview.layers import Initial, Weights, softmax, under
from hypnod.models.multiview.macf_network import MacfNetwork, MacfSettings
from hypnod.models.multiview.network import ImputerNetwork
from hypnod.models.multiview.rmae_network import RmaeNetwork, RmaeSettings
from hypnod.sensors.kinds import KINDS, VIEWS
from hypnod.sensors.signals import Floats
from hypnod.terms import STAGES, Label, View, stage_of

IMPUTERS: Mapping[str, tuple[type[Any], type[Any]]] = {
    "macf": (MacfNetwork, MacfSettings),
    "rmae": (RmaeNetwork, RmaeSettings),
}
IMPUTATIONS = 8


@dataclass(frozen=True)
class ModelSettings:
    """Everything in a model other than its weights. The defaults are those of bundle format 1."""

    name: str
    classes: tuple[Label, ...]
    encoders: dict[View, EncoderSettings]
    """For the views that the training data had. A model does not use sensors of another."""
    imputer: str = "macf"
    imputer_settings: dict[str, Any] = field(default_factory=dict)
    calibration: dict[str, Calibration] = field(default_factory=dict)
    """By `calibration_name`, or for exactly one set of views by `subset_name`."""
    adaptations: tuple[Adaptation, ...] = ()
    """Applied in order."""
    subjects: tuple[str, ...] = ()
    """A digest of each subject that took part, so that an evaluation can leave them out."""
    training: dict[str, Any] = field(default_factory=dict)
    """How it was made, for people to read."""
    spectral_members: int = 0
    carries: bool = False
    """Whether what a view had shown is carried on when the view is lost."""
    defers: bool = False
    """Whether N2, N3 and R are told apart by the EEG or EOG alone, whenever one is observed."""
    auxiliary_bound: float = 0.0
    """The most by which the other views may then move a logit. With 0, they count in full."""
    begins_awake: bool = False
    """Whether sleep has to be shown first, as `models.wake` describes."""


class Model:
    """Steps that epochs share run in double precision, so that batching changes no probability."""

    def __init__(self, settings: ModelSettings, arrays: Mapping[str, Floats] | None = None) -> None:
        self.settings, self.id = settings, settings.name
        self.weights = weights = Weights({})
        classes = len(settings.classes)
        if unknown := set(settings.encoders) - set(VIEWS):
            raise ValueError(f"it needs the view {min(unknown)}, which this hypnod does not have")
        self.views = tuple(view for view in VIEWS if view in settings.encoders)
        self._shows_stages = np.array([KINDS[view].shows_stages for view in self.views])
        self.encoders: dict[View, Encoder] = {}
        for view in self.views:
            own = settings.encoders[view]
            self.encoders[view] = Encoder(own, classes, weights / (own.borrows or view))
        self.dims = [encoder.dim for encoder in self.encoders.values()]
        for adaptation in settings.adaptations:
            adaptation.check(dict(zip(self.views, self.dims, strict=True)), classes)
        kind, kind_settings = IMPUTERS[settings.imputer]
        self.imputer: ImputerNetwork = kind(self.dims, kind_settings(**settings.imputer_settings))
        components = any(each.components for each in settings.encoders.values())
        self.classifier = (NetworkClassifier if components else EvidenceClassifier)(
            self.dims, classes
        )
        self.stages_of_classes = np.array(
            [[stage_of(c) == s for s in STAGES] for c in settings.classes], float
        )
        weights.update(initial := self._initial())
        if arrays is not None:
            if {k: a.shape for k, a in arrays.items()} != {k: a.shape for k, a in initial.items()}:
                raise ValueError("its weights do not fit its settings")
            weights.update({name: array.astype(np.float64) for name, array in arrays.items()})

    def _initial(self) -> Initial:
        classes, members = len(self.settings.classes), self.settings.spectral_members
        # Every epoch is imputed from the same antithetic pairs of noise. Results are then
        # repeatable, and a few samples are enough.
        half = np.random.default_rng(0).normal(size=(IMPUTATIONS // 2, 1, sum(self.dims)))
        initial = {
            "noise": np.concatenate([half, -half]) / np.sqrt((half**2).mean(0)),
            "prior": np.full(classes, 1 / classes),
            "transitions": np.full((classes, classes), 1 / classes),
            **under("imputer", self.imputer.initial()),
            **under("classifier", self.classifier.initial()),
            **under("spectral", spectral.shapes(members) if members else {}),
        }
        for view, encoder in self.encoders.items():
            initial |= under(encoder.settings.borrows or view, encoder.initial())
        return initial

    @property
    def chain(self) -> Chain:
        return Chain(self.weights["prior"], self.weights["transitions"])

    @property
    def stage_prior(self) -> Floats:
        prior: Floats = self.chain.prior @ self.stages_of_classes
        return prior

    def calibration_for(self, views: Sequence[View]) -> Calibration:
        """For observed views, in the model's order."""
        known = self.settings.calibration
        return known.get(subset_name(views)) or known.get(calibration_name(views)) or Calibration()

    @property
    def has_hindsight(self) -> bool:
        return any(each.hindsight for each in self.settings.calibration.values())

    def read_spectra(
        self, view: View, leads: Sequence[spectral.Lead], epochs: Sequence[int], frames: Floats
    ) -> Floats:
        """The spectral network's logits for the five stages."""
        population = self.encoders[view].weights["spectrum"]
        weights = self.weights / "spectral"
        return spectral.read(weights, self._single_spectral, population, leads, epochs, frames)

    @cached_property
    def _single_spectral(self) -> Weights:
        """Made at the first reading, so training must have set these weights by then."""
        return spectral.in_single_precision(self.weights / "spectral")

    def by_class(self, logits: Floats) -> Floats:
        """A stage's probability is shared evenly among its classes."""
        shared: Floats = (logits - np.log(self.stages_of_classes.sum(0))) @ self.stages_of_classes.T
        return shared

    def classify(self, codes: Sequence[Floats]) -> Floats:
        probabilities: Floats = softmax(self.classifier(self.weights / "classifier", codes))
        return probabilities

    def classify_alone(self, view: View, measured: Floats) -> Floats:
        """Class probabilities from windows' features alone, with no other view and no past."""
        encoder = self.encoders[view]
        kind = encoder.settings.features
        features = kind.extend(measured, kind.courses(measured)[:, None].repeat(trailing.EPOCHS, 1))
        x = encoder.standardise(features, features)
        codes = {each: np.zeros((len(x), other.dim)) for each, other in self.encoders.items()}
        return self.classify([*(codes | {view: encoder(x, context.begin(x))}).values()])

    @cached_property
    def uninformed(self) -> Floats:
        """What `classify_alone` gives for a window that says nothing."""
        return self.classify([np.zeros(dim) for dim in self.dims])

    def evidence(self, codes: Sequence[Floats], observed: Mask) -> Floats:
        """Class probabilities before calibration."""
        codes, observed = list(codes), observed.copy()
        for own, encoder in enumerate(self.encoders.values()):
            # A code from a view's own encoder stands in for it better than the flow's samples do.
            if encoder.settings.borrows:
                lender = self.views.index(encoder.settings.borrows)
                codes[lender] = np.where(observed[:, [lender]], codes[lender], codes[own])
                observed[:, lender] |= observed[:, own]
        if self.settings.auxiliary_bound:
            # `pipeline.auxiliary` adds what these views say, since that depends on their past.
            shown = observed[:, self._shows_stages].any(1, keepdims=True)
            observed &= self._shows_stages | ~shown
        return self.classify_incomplete(codes, observed)

    @cached_property
    def lightness(self) -> dict[View, Floats]:
        """For each view, the matrix from its code to what it says of W and N1 against N2."""
        reduction, matrices = wakefulness(len(self.settings.classes)), {}
        for view in self.views:
            codes = [reduction * (other == view) for other in self.views]
            logits = np.log(self.classify(codes) / self.uninformed)
            matrices[view] = logits - logits[:, [STAGES.index("N2")]]
        return matrices

    def classify_incomplete(self, codes: Sequence[Floats], observed: Mask) -> Floats:
        """The mean over imputations of what is missing."""
        noise = self.weights["noise"].repeat(len(observed), axis=1)
        completed = self.imputer.impute(self.weights / "imputer", codes, observed, noise)
        averaged: Floats = self.classify(self.deferred(completed, observed)).sum(0) / len(noise)
        return averaged

    def deferred(self, codes: Sequence[Floats], observed: Mask) -> Sequence[Floats]:
        """Beside an EEG or EOG, let the other views only tell W, N1 and deeper sleep apart.

        Their evidence on the other stages would make the result worse.
        """
        if not self.settings.defers:
            return codes
        shown = observed[:, self._shows_stages].any(1, keepdims=True)
        reduction = wakefulness(len(self.settings.classes))
        return [
            code if direct else np.where(shown, code @ reduction, code)
            for code, direct in zip(codes, self._shows_stages, strict=True)
        ]

"""A finished night, staged again with what its later epochs showed.

In each epoch's probabilities, the spectral network's live answer is exchanged for the one that it
gives looking both ways. What the rest of the model said is smoothed over the epochs around.
Whether a sleep period was under way is worked out both ways too, and any adaptation comes last.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self, TypeVar

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter

from hypnod.messages import StageMessage
from hypnod.models import two_way, wake
from hypnod.models.adaptation import log_of
from hypnod.models.calibration import Calibration, calibration_name
from hypnod.models.decision import decide
from hypnod.models.model import Model
from hypnod.models.multiview.layers import Weights, softmax, under
from hypnod.pipeline import notes as noted
from hypnod.pipeline.result import Result
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import Floats
from hypnod.terms import STAGES, observed_in

Staged = TypeVar("Staged", Result, StageMessage)
_NO_RULE = Calibration()
_RULES = TypeAdapter(dict[str, Calibration])


def neighbours(probabilities: Floats, network: Floats, reach: int) -> Floats:
    """(epochs, 3, stages, window): each epoch's rows, with those of `reach` epochs on either side.

    The rows are the log-probabilities, then the network's two from `two_way.read`. Past an end or
    a gap (NaN probabilities), the nearest epoch stands in. A lone gap takes its neighbours' mean.
    """
    # With one floor for all three, the network's part can be taken out of the probabilities.
    own = np.log(np.concatenate([probabilities[:, None], softmax(network)], axis=1) + 1e-3)
    own[np.isnan(probabilities[:, 0])] = np.nan
    own = np.pad(own, ((reach, reach), (0, 0), (0, 0)), constant_values=np.nan)
    own[1:-1] = np.where(np.isnan(own[1:-1]), (own[:-2] + own[2:]) / 2, own[1:-1])
    window = np.lib.stride_tricks.sliding_window_view(own, 2 * reach + 1, axis=0).copy()
    for step in range(1, reach + 1):
        for far, near in (reach + step, reach + step - 1), (reach - step, reach - step + 1):
            np.copyto(window[..., far], window[..., near], where=np.isnan(window[..., far]))
    return window


def combined(windows: Floats, calibration: Calibration, prior: Floats) -> Floats:
    """The probabilities from `neighbours`, for one epoch or for many."""
    logs, live, later = np.moveaxis(windows, -3, 0)
    weights = np.array(calibration.hindsight)
    exchanged = later[..., len(weights) // 2] - live @ weights
    logits = logs @ weights + calibration.network_share * exchanged
    return calibration.with_noise(softmax(logits), prior)


@dataclass(frozen=True)
class Hindsight:
    """The part of a model that hindsight needs.

    The store keeps it, since nights outlive bundles.
    """

    rules: dict[str, Calibration]
    weights: Weights
    """The stages' `prior`, and the `spectral` and `heart` networks where the model has them."""

    @classmethod
    def of(cls, model: Model) -> Self | None:
        if not model.has_hindsight:
            return None
        rules = {name: each for name, each in model.settings.calibration.items() if each.hindsight}
        arrays = under("spectral", (model.weights / "spectral").own())
        for encoder in model.encoders.values():
            arrays |= under("heart", (encoder.weights / "wake_hindsight").own())
        arrays["prior"] = model.stage_prior
        weights = Weights({name: array.astype(np.float32) for name, array in arrays.items()})
        return cls(rules, weights)

    def dump(self) -> bytes:
        rules = np.frombuffer(_RULES.dump_json(self.rules), np.uint8)
        return safetensors.numpy.save(self.weights.arrays | {"rules": rules})

    @classmethod
    def load(cls, blob: bytes) -> Self:
        arrays = safetensors.numpy.load(blob)
        return cls(_RULES.validate_json(arrays.pop("rules").tobytes()), Weights(arrays))

    def restage(self, results: Sequence[Staged], spectra: Mapping[int, bytes]) -> list[Staged]:
        """One night's live results, in order, with the `Result.spectrum` of each that has one."""
        if not results:
            return []
        first, prior = results[0].epoch, self.weights["prior"]
        spectra, notes = noted.split(spectra)
        # A night can go on under another model, which may leave spectra that this one cannot read.
        reads = any(rule.network_share for rule in self.rules.values())
        answers = two_way.read(self.weights / "spectral", spectra) if reads else {}
        live = np.full((results[-1].epoch - first + 1, len(STAGES)), np.nan)
        network = np.zeros((len(live), 2, len(STAGES)))
        rules: dict[int, Calibration] = {}
        by_head = set()
        for result in results:
            if result.probabilities:
                views = observed_in(result.views)
                rules[result.epoch] = own = self.rules.get(calibration_name(views), _NO_RULE)
                if any(KINDS[view].shows_stages for view in views if view in KINDS):
                    by_head.add(result.epoch)
                shares = np.array([result.probabilities[stage] for stage in STAGES])
                if result.epoch in notes:
                    shares = notes[result.epoch]["probabilities"]
                live[result.epoch - first] = own.without_noise(shares, prior)
                network[result.epoch - first] = answers.get(result.epoch, 0)
        reach = len(next(iter(self.rules.values())).hindsight or ()) // 2
        windows, gaps = neighbours(live, network, reach), np.isnan(live[:, 0])
        log_odds = self._sleep_log_odds({n: notes[n] for n in rules if n in notes})

        @cache
        def by_rule(rule: Calibration) -> Floats:
            return combined(windows, rule, prior)

        def restaged(result: Staged) -> Staged:
            at = result.epoch - first
            lone = gaps[at] and gaps[max(at - 2, 0) : at + 3].sum() == 1 and at < len(gaps) - 1
            like = result.epoch - 1 if lone else result.epoch
            own = rules.get(like, _NO_RULE)
            if not own.hindsight:
                return result
            shares = by_rule(own)[at]
            if like in log_odds:
                shares = wake.with_wake(shares, log_odds[like])
                if like not in by_head:
                    shares = wake.softened(shares, len(log_odds))
            if like in notes and (correction := notes[like]["correction"]).any():
                noiseless = own.without_noise(shares, prior)
                shares = own.with_noise(softmax(log_of(noiseless) + correction), prior)
            said = decide(shares.tolist(), own)
            sure = said["stage"] == result.stage and said["confidence"] >= (own.reliable_from or 0)
            said["reliable"] = result.reliable and sure
            if isinstance(result, Result):
                return replace(result, **said, by_class=None)
            return result.model_copy(update=said)

        return [restaged(result) for result in results]

    def _sleep_log_odds(self, notes: Mapping[int, np.void]) -> dict[int, float]:
        """By epoch, the log odds that a sleep period was under way, if the model estimates them."""
        epochs = np.array([n for n, each in notes.items() if not np.isnan(each["evidence"])], int)
        rows = np.array([notes[n] for n in epochs.tolist()], noted.NOTES)
        evidence, by_heart = rows["evidence"].astype(float), rows["by_heart"]
        if by_heart.any() and (self.weights / "heart").own():
            heard = ~np.isnan(rows["heart"][:, 0])
            live = rows["heart"][heard].T.astype(float)
            again = wake.heart_in_hindsight(self.weights / "heart", epochs[heard], *live)
            evidence[by_heart] = again[by_heart[heard]]
        return dict(zip(epochs.tolist(), wake.both_ways(evidence, by_heart).tolist(), strict=True))


def in_hindsight(results: Sequence[Result], model: Model) -> list[Result]:
    """Restage a night that the model has just staged. A model without hindsight changes nothing."""
    spectra = {result.epoch: result.spectrum for result in results if result.spectrum}
    hindsight = Hindsight.of(model)
    return hindsight.restage(results, spectra) if hindsight else list(results)

"""Which sensors a bed uses, by Linearized Active Search with an oracle that needs no labels.

Every sensor passes the quality check in every epoch, but an unselected one gets features only
when it is probed. Two sensors are similar if their probes suggested the same stages. The oracle
rejects a lead that is much more contaminated than another of its view.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hypnod.config.selection import SelectionSettings
from hypnod.models.calibration import normalised
from hypnod.models.multiview.las import Las, SearchSettings
from hypnod.pipeline.night import Selection
from hypnod.pipeline.reading import Reading
from hypnod.pipeline.result import RankedSensor
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import Floats
from hypnod.terms import View

PROBES_KEPT = 8
# To replace a working sensor, another must have been probed this often and score this much more.
PROBES_TO_CHALLENGE = 4
MARGIN_FACTOR, MARGIN = 1.3, 0.02
# EEG and EOG leads need a wider margin, since one can be more confident and no more accurate.
HEAD_MARGIN_FACTOR = 2.0
QUERIES_PER_PLACE = 4
HEALTH_HALF_LIFE_EPOCHS, HEALTHY = 10, 0.8
# A CUSUM test on a lead's contamination above its view's least, in log odds. Windows of two sound
# leads differ by up to the tolerance. The bounded step keeps one movement from deciding.
TOLERANCE, _LARGEST_STEP = 0.9, 2.0
_SUSPECT, _REJECTED, _CEILING = 0.5, 3.0, 6.0
_SEARCH = SearchSettings(eta=0.8, alpha=0.1)


@dataclass(frozen=True, slots=True)
class FeatureRequest:
    """The readings of an epoch that need features, and at a probe probabilities too."""

    readings: list[Reading]
    probe: bool

    @property
    def met(self) -> bool:
        return all(
            (r.probabilities if self.probe else r.features) is not None for r in self.readings
        )


@dataclass(frozen=True, slots=True)
class Choice:
    examined: list[Reading]
    """The working sensors that were selected or probed."""
    used: list[Reading]
    ranking: tuple[RankedSensor, ...]


class Selector:
    """Chooses the sensors to use.

    For each epoch, fulfil `request` until it is met, and then `choose`.
    """

    def __init__(self, settings: SelectionSettings, prior: Floats) -> None:
        self._settings = settings
        self._prior = prior
        self._probe_every = max(1, settings.every_epochs // 2)

    def request(
        self,
        selection: Selection,
        epoch: int,
        readings: Sequence[Reading],
        after: int | None = None,
    ) -> FeatureRequest:
        """The selected sensors, or all that work if it is time to probe them.

        With `after`, this is a forecast for when the epochs up to that one have been taken in.
        """
        working = _working(readings)
        if (
            epoch % self._probe_every == 0
            or _suspect(selection, working)
            or self._must_choose(selection, epoch, working, after)
        ):
            return FeatureRequest(working, probe=True)
        selected = selection.selected
        return FeatureRequest([r for r in working if r.name in selected], probe=False)

    def must_change(self, selection: Selection, readings: Sequence[Reading]) -> bool:
        """Whether a selected sensor has failed, or an unselected one should be used."""
        selected, sound = selection.selected, _sound(selection, _working(readings))
        kept = [reading for reading in sound if reading.name in selected]
        if len(kept) == len(sound):
            return len(kept) < len(selected)
        if any(map(_shows_stages, sound)) and not any(map(_shows_stages, kept)):
            return True
        return len(kept) < len(selected) or len(kept) < len(self._within_budget(sound))

    def choose(self, selection: Selection, epoch: int, readings: Sequence[Reading]) -> Choice:
        """Take in one epoch, whose readings are in order of preference, and reselect if due."""
        request = self.request(selection, epoch, readings)
        working = _working(readings)
        self._note_health(selection, readings, working)
        if working and request.probe:
            self._note_probe(selection, working)
        if self._must_choose(selection, epoch, working):
            selection.ranking = self._rank(selection, readings, _sound(selection, working))
            selection.chosen_at = epoch
        selected = selection.selected
        return Choice(
            request.readings,
            [reading for reading in working if reading.name in selected],
            selection.ranking,
        )

    def _note_probe(self, selection: Selection, working: list[Reading]) -> None:
        probe = {r.name: r.probabilities.tolist() for r in working if r.probabilities is not None}
        selection.probes = [*selection.probes[1 - PROBES_KEPT :], probe]
        for reading in working:
            levels = [other.contamination for other in working if other.view == reading.view]
            if len(levels) > 1:
                step = min(reading.contamination - min(levels) - TOLERANCE, _LARGEST_STEP)
                total = max(selection.level(reading.name) + step, 0.0)
                # A rejected lead needs several clean probes to come back.
                rejected = step > 0 and total >= _REJECTED
                selection.contamination[reading.name] = _CEILING if rejected else total

    def _must_choose(
        self, selection: Selection, epoch: int, working: list[Reading], after: int | None = None
    ) -> bool:
        every, last = self._settings.every_epochs, selection.chosen_at if after is None else after
        is_time = last is None or epoch // every > last // every
        return is_time or self.must_change(selection, working)

    def _within_budget(self, best_first: Sequence[Reading]) -> list[Reading]:
        taken: dict[View | None, int] = {}
        chosen = []
        for reading in best_first:
            taken[reading.view] = place = taken.get(reading.view, 0) + 1
            if place <= self._settings.per_view:
                chosen.append(reading)
        return chosen[: self._settings.max_sensors]

    @staticmethod
    def _note_health(
        selection: Selection, readings: Sequence[Reading], working: list[Reading]
    ) -> None:
        keep = 0.5 ** (1 / HEALTH_HALF_LIFE_EPOCHS)
        for reading in readings:
            before = selection.health.get(reading.name, 1.0)
            selection.health[reading.name] = keep * before + (1 - keep) * (reading in working)

    def _rank(
        self, selection: Selection, readings: Sequence[Reading], working: list[Reading]
    ) -> tuple[RankedSensor, ...]:
        selected = selection.selected

        def precedence(reading: Reading) -> tuple[bool, ...]:
            """A sort key for the sensors that stay selected unless the probes favour others.

            Ties keep the order of preference.
            """
            unhealthy = selection.health[reading.name] < HEALTHY
            return not _shows_stages(reading), reading.name not in selected, unhealthy

        holders = self._within_budget(sorted(working, key=precedence))
        scores = self._search(selection, readings, working, holders) if working else {}

        def claim(reading: Reading) -> float:
            if reading in holders:
                factor = HEAD_MARGIN_FACTOR if _shows_stages(reading) else MARGIN_FACTOR
                return scores[reading.name] * factor + MARGIN
            probed = sum(reading.name in probe for probe in selection.probes)
            # A contaminated lead can be confident of a wrong stage, which the score would reward.
            levels = [selection.level(each.name) for each in holders if each.view == reading.view]
            as_clean = not levels or selection.level(reading.name) <= max(levels)
            return scores[reading.name] if probed >= PROBES_TO_CHALLENGE and as_clean else -1

        chosen = self._within_budget(sorted(working, key=claim, reverse=True))
        ranking = [
            RankedSensor(r.name, r.view or "", round(scores.get(r.name, 0.0), 3), r in chosen)
            for r in readings
        ]
        return tuple(sorted(ranking, key=lambda sensor: -sensor.score))

    def _search(
        self,
        selection: Selection,
        readings: Sequence[Reading],
        working: list[Reading],
        holders: list[Reading],
    ) -> dict[str, float]:
        """The working sensors' scores.

        LAS picks the sensors to evaluate, and estimates the rest.
        """
        probed = np.array(
            [[probe.get(r.name, self._prior) for probe in selection.probes] for r in readings]
        )
        search = Las(_points(readings, probed), _SEARCH)
        held = [readings.index(holder) for holder in holders]

        def ask(index: int) -> None:
            reading = readings[index]
            if reading not in working:
                search.label(index, 0.0)
                return
            beside = [i for i in held if readings[i].view != reading.view]
            others = [readings.index(each) for each in working if each is not reading]
            gain = informativeness(probed[index], probed[beside], probed[others], self._prior)
            search.label(index, gain * selection.health[reading.name])

        for index in held:
            ask(index)
        for _ in range(min(len(readings) - len(held), QUERIES_PER_PLACE * len(held))):
            ask(search.query())
        return {r.name: float(search.f[readings.index(r)]) for r in working}


def _shows_stages(reading: Reading) -> bool:
    return KINDS[reading.kind].shows_stages


def _working(readings: Sequence[Reading]) -> list[Reading]:
    return [reading for reading in readings if reading.tells_of_sleep]


def _suspect(selection: Selection, working: list[Reading]) -> bool:
    """Whether a selected sensor is on the way to being rejected. Probing settles that sooner."""
    if not selection.contamination:
        return False
    clear = _sound(selection, working, _SUSPECT)
    return any(r not in clear and r.name in selection.selected for r in working)


def _sound(selection: Selection, working: list[Reading], limit: float = _REJECTED) -> list[Reading]:
    """The working sensors, without contaminated ones that a clean, healthy sensor can replace."""
    if not selection.contamination:
        return working
    clean = [reading for reading in working if selection.level(reading.name) < limit]
    covered = {r.view for r in clean if selection.health.get(r.name, 1.0) >= HEALTHY}
    return [reading for reading in working if reading in clean or reading.view not in covered]


def _points(readings: Sequence[Reading], probed: Floats) -> Floats:
    """Rows whose dot products are Bhattacharyya coefficients, weakened between views."""
    roots = np.sqrt(probed / probed.shape[1]).reshape(len(readings), -1)
    alike = np.array([[0.04 + (a.view == b.view) for b in readings] for a in readings])
    points: Floats = np.linalg.cholesky(alike * (roots @ roots.T) + 1e-9 * np.eye(len(readings)))
    return points


def informativeness(own: Floats, chosen: Floats, others: Floats, prior: Floats) -> float:
    """From 0 to 1: how far a sensor's (probes, classes) move the posterior of those chosen.

    A noisy lead is sure of wake and moves it far, so this is weighed by its agreement with the
    rest of the bed.
    """
    before = normalised(prior * (chosen / prior).prod(axis=0) + 1e-9)
    after = normalised(before * own / prior + 1e-9)
    divergence = (after * np.log(after / before)).sum(axis=1)
    agreement = np.sqrt(own * others.mean(axis=0)).sum(axis=1) if len(others) else 1.0
    return float((-np.expm1(-2 * divergence) * agreement**2).mean())

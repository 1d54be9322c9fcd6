"""Windows to results. Each step runs once over a whole batch, of any mix of beds and epochs."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import numpy as np
from safetensors import SafetensorError

from hypnod.config.selection import SelectionSettings
from hypnod.models import wake
from hypnod.models.model import Model
from hypnod.pipeline.belief import believe
from hypnod.pipeline.encoding import encode
from hypnod.pipeline.job import Job
from hypnod.pipeline.night import NightState
from hypnod.pipeline.reading import Reading
from hypnod.pipeline.result import Result
from hypnod.pipeline.selection import Choice, FeatureRequest, Selector
from hypnod.sensors.kinds import KINDS, VIEWS
from hypnod.sensors.signals import Floats
from hypnod.terms import View, ViewState


class Stager:
    def __init__(self, model: Model, settings: SelectionSettings) -> None:
        self.model = model
        self.selection = settings
        self.selector = Selector(settings, model.uninformed)

    def new_night(self) -> NightState:
        return NightState(self.model.id, self.model.chain.prior)

    def resume(self, blob: bytes) -> NightState:
        """A dumped night, or a fresh one if the dump is damaged or another model's."""
        try:
            night = NightState.load(blob)
        except (SafetensorError, KeyError, ValueError):
            return self.new_night()
        return night if night.model == self.model.id else self.new_night()

    def decide(self, jobs: Sequence[Job]) -> list[Result]:
        if not jobs:
            return []
        choices = self._select(jobs)
        codes: dict[View, Floats] = {}
        signs: dict[Reading, wake.SleepSigns] = {}
        for view in self.model.views:
            codes[view], own = self._encode(view, jobs, choices)
            signs |= own
        observed = np.column_stack([~np.isnan(code[:, 0]) for code in codes.values()])
        evidence = self.model.evidence([*codes.values()], observed)
        views = [
            {view: code[at] for (view, code), seen in zip(codes.items(), row, strict=True) if seen}
            for at, row in enumerate(observed.tolist())
        ]
        rows = zip(jobs, choices, views, evidence, strict=True)
        return [self._conclude(*row, signs) for row in rows]

    def _select(self, jobs: Sequence[Job]) -> list[Choice]:
        choices = []
        for index, job in enumerate(jobs):
            while not self._request(job).met:
                self._examine([*self._forecast(jobs[index:])])
            choices.append(self.selector.choose(job.night.selection, job.epoch, self._known(job)))
        return choices

    def _known(self, job: Job) -> list[Reading]:
        return [reading for reading in job.readings if reading.view in self.model.views]

    def _request(self, job: Job, after: int | None = None) -> FeatureRequest:
        return self.selector.request(job.night.selection, job.epoch, self._known(job), after)

    def _forecast(self, jobs: Sequence[Job]) -> Iterator[FeatureRequest]:
        """What each night's next job needs, and its later ones unless the choice changes.

        Requests are cheaper to fulfil in one batch. A night whose selection is about to change gets
        only its next request.
        """
        previous: dict[NightState, int] = {}
        changing = set()
        for job in jobs:
            night = job.night
            after, previous[night] = previous.get(night), job.epoch
            if after is None and self.selector.must_change(night.selection, self._known(job)):
                changing.add(night)
            if after is None or night not in changing:
                yield self._request(job, after)

    def _examine(self, requests: Sequence[FeatureRequest]) -> None:
        """Give readings their features and, at a probe, probabilities."""
        for view, encoder in self.model.encoders.items():
            own = [(r, each.probe) for each in requests for r in each.readings if r.view == view]
            if not own:
                continue
            new = [(r, r.series) for r, _ in own if r.features is None and r.series is not None]
            rows = encoder.settings.features.measure([series for _, series in new])
            for (reading, _), row in zip(new, rows, strict=True):
                reading.features = row
            if probed := [
                reading for reading, probe in own if probe and reading.probabilities is None
            ]:
                rows = _features(probed)
                found = self.model.classify_alone(view, rows), encoder.contamination(rows).tolist()
                for reading, alone, level in zip(probed, *found, strict=True):
                    reading.probabilities, reading.contamination = alone, level

    def _encode(
        self, view: View, jobs: Sequence[Job], choices: Sequence[Choice]
    ) -> tuple[Floats, dict[Reading, wake.SleepSigns]]:
        """Each job's code, and the signs of each of the view's sensors in use.

        A code is the mean over those sensors, or NaN if there is none.
        """
        found = [(at, r) for at, c in enumerate(choices) for r in c.examined if r.view == view]
        used = [reading in choices[at].used for at, reading in found]
        rows = [at for (at, _), is_used in zip(found, used, strict=True) if is_used]
        total = np.zeros((len(jobs), self.model.encoders[view].dim))
        signs = {}
        if found:
            codes, own = encode(self.model, view, [(jobs[at], r) for at, r in found], used)
            np.add.at(total, rows, codes)
            signs = dict(zip(compress((r for _, r in found), used), own, strict=True))
        counts = np.bincount(rows, minlength=len(jobs))[:, None]
        return np.where(counts, total / counts.clip(1), np.nan), signs

    def _conclude(
        self,
        job: Job,
        choice: Choice,
        observed: dict[View, Floats],
        evidence: Floats,
        signs: Mapping[Reading, wake.SleepSigns],
    ) -> Result:
        sensors = {reading.name: reading.state for reading in job.readings}
        attached = {reading.view for reading in job.readings}
        views: dict[View, ViewState] = {
            view: "missing" for view in VIEWS if view in attached or not KINDS[view].optional
        }
        if not observed:
            return Result(job.epoch, None, None, False, None, None, views, sensors, choice.ranking)
        for view in views.keys() & self.model.views:
            views[view] = "observed" if view in observed else "imputed"
        best = next(iter(observed))
        used = sorted(choice.used, key=lambda reading: reading.view != best)
        belief = believe(self.model, job, observed, evidence, [signs[each] for each in used])
        typical = all(reading.typical for reading in used if reading.view == best)
        return Result(
            epoch=job.epoch,
            reliable=typical and belief.confident,
            typical=typical,
            views=views,
            sensors=sensors,
            ranking=choice.ranking,
            by_class=tuple(belief.by_class.tolist()),
            codes=observed,
            spectrum=(used[0].spectrum or b"") + belief.notes,
            **belief.said,
        )


def _features(readings: Sequence[Reading]) -> Floats:
    return np.array([reading.features for reading in readings], dtype=np.float64)

"""A night's figures over a period, and what limits them, whatever form they are shown in."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, replace
from typing import Any, Final

import numpy as np

from hypnod.formats.scorings import Scoring
from hypnod.reports import limits, sleep, statistics
from hypnod.reports.alignment import aligned
from hypnod.reports.breathing import breathing_figures
from hypnod.reports.draws import WITH_EEG, WITHOUT_EEG, Codes, Mask, draw_hypnograms
from hypnod.reports.epochs import Stages
from hypnod.reports.figures import Figure, Figures, name_of, ranges_of, unknown, values_of
from hypnod.reports.night import Night
from hypnod.reports.period import Period, period_of
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S, GROUPS

_NOTABLE_GAP_MIN: Final = 5
_NOTABLE_SHARE: Final = 0.05


@dataclass(frozen=True, slots=True)
class Comparison:
    scoring: Scoring
    stages: Stages
    """The scorer's, on the night's epochs."""
    figures: Figures
    agreement: statistics.Agreement


@dataclass(frozen=True, slots=True)
class Report:
    night: Night
    period: Period
    figures: Figures
    signals: statistics.SignalFigures | None
    scorer: Comparison | None
    limits: tuple[str, ...]
    """The notes that a reader must not miss, the most serious first. `notes` includes them."""
    notes: tuple[str, ...]

    @property
    def file_stem(self) -> str:
        return self.night.file_stem

    @property
    def checked_epochs(self) -> int:
        return sum(bool(epoch.checked_by) for epoch in self.night.epochs[self.period.part])

    def as_json(self) -> dict[str, Any]:
        night, epochs = self.night, self.period.epochs
        limits_s = {"from": epochs.start * EPOCH_S, "to": epochs.stop * EPOCH_S}
        described: dict[str, Any] = {
            "name": night.name,
            "format": night.format,
            "model": night.model,
            "automatic": night.automatic,
            "hindsight": night.hindsight,
            **{f"{name}_s": time_s for name, time_s in limits_s.items()},
            **{name: night.iso_time(time_s) for name, time_s in limits_s.items()},
            **values_of(self.figures),
            "sleep_outside_period_min": limits.sleep_outside_min(night, epochs),
            "ranges": ranges_of(self.figures),
            "remarks": {key: each.remark for key, each in self.figures.items() if each.remark},
            "label_min": self._label_min(),
            **(asdict(self.signals) if self.signals else {}),
            "checked_percent": statistics.percent(self.checked_epochs, len(epochs)),
            "checked_by": night.answers.reviewers,
        }
        if scorer := self.scorer:
            source = {"format": scorer.scoring.format, "automatic": scorer.scoring.automatic}
            described["scorer"] = source | values_of(scorer.figures)
            described["agreement"] = asdict(scorer.agreement)
        return described | {"notes": list(self.notes)}

    def _label_min(self) -> dict[str, float] | None:
        counts = Counter(self.night.labels[self.period.part])
        if not self.night.results or not any(counts):
            return None
        return {label: counts[label] * sleep.EPOCH_MIN for label in GROUPS}


def report_on(
    night: Night,
    start: str | None = None,
    end: str | None = None,
    scoring: Scoring | None = None,
    scoring_start: str | None = None,
) -> Report:
    """`start`, `end` and `scoring_start` are times as the user wrote them."""
    scored: Stages = ()
    if scoring:
        night, scored = aligned(night, scoring, scoring_start)
    period = period_of(night, start, end)
    scorer = None
    if scoring:
        # Agreement is measured on hypnod's own best guesses. Applying a review's corrections, or
        # leaving out the doubtful epochs, would overstate it.
        agreement = statistics.agreement(scored[period.part], night.said[period.part])
        scorer = Comparison(scoring, scored, _counted(scored[period.part]), agreement)
    signals = None
    if night.results:
        figures = _estimated(night, period)
        signals = statistics.signal_figures(night, period.epochs)
        notes = [*_reasons(figures), *_gaps(night, period, figures)]
    elif night.automatic:
        counted = _counted(night.stages[period.part])
        figures = {key: replace(figure, range=None) for key, figure in counted.items()}
        notes = ["the figures have no ranges, since the file has only its stages"]
    else:
        figures, notes = _counted(night.stages[period.part]), []
    gravest = limits.limits_of(night, period)
    notes = [*night.notes, *period.notes, *gravest, *notes]
    return Report(night, period, figures, signals, scorer, tuple(gravest), tuple(notes))


def evidence_of(night: Night, epochs: range | list[int]) -> tuple[Floats, Mask]:
    """Each epoch's probabilities, and whether an EEG or a person gave them.

    They are NaN without a signal, also where hindsight has bridged the epoch.
    """
    has_eeg = np.array([night.epochs[n].basis in ("eeg", "person", "program") for n in epochs])
    return night.probabilities[epochs], has_eeg


def _counted(stages: Stages) -> Figures:
    """The figures of a file's stages, which are taken as they stand."""
    figures = sleep.counted(stages)
    if "sleep" not in stages:
        return figures
    staged = np.array([stage != "sleep" for stage in stages])
    return sleep.without_unseen_stages(figures, stages, staged, limits.FILE_LACKS_STAGES)


def _estimated(night: Night, period: Period) -> Figures:
    epochs, stages = night.epochs[period.part], night.stages[period.part]
    probabilities, has_eeg = evidence_of(night, period.epochs)
    certain = np.array([epoch.basis == "person" for epoch in epochs])
    draws: Codes = np.ascontiguousarray(draw_hypnograms(probabilities, has_eeg))
    draws[:, certain] = sleep.codes_of(stages)[:, certain]
    if certain.all():
        figures = sleep.counted(stages)
    else:
        sizes = WITH_EEG if has_eeg.mean() >= 0.5 else WITHOUT_EEG
        # No brief awakening is missed in the epochs that a person has scored.
        sizes = replace(sizes, awakenings=sizes.awakenings * (1 - float(certain.mean())))
        measured = tuple(
            None if epoch.basis in (None, "neighbours") else epoch.stage or "W" for epoch in epochs
        )
        # An epoch in a brief loss of the EEG keeps its stage, because the epochs around it have the
        # EEG.
        staged = has_eeg | np.array([stage not in (None, "W", "sleep") for stage in stages])
        why = "Stages cannot be told for the time without an EEG" if has_eeg.any() else sleep.NO_EEG
        figures = sleep.without_unsupported(
            sleep.with_ranges(stages, draws, sizes), measured, staged, why
        )
    if limits.has_only_oxygen(night):
        figures |= {k: unknown(limits.OXIMETER_ALONE) for k, f in figures.items() if f.why_unknown}
    if signals := limits.body_signals(night, period.epochs):
        estimates = (key for key, figure in figures.items() if figure.width)
        figures |= {k: replace(figures[k], remark=f"from {signals} alone") for k in estimates}
    return figures | breathing_figures(night, period.epochs, draws, figures)


def _reasons(figures: Figures) -> list[str]:
    """Why each null figure is null."""
    names: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for key, figure in figures.items():
        if figure.why_unknown:
            names[figure.why_unknown][name_of(key)] = None
    notes = [f"{why}. Unknown: {', '.join(each)}" for why, each in names.items()]
    if figures["rem_latency_min"] == Figure(None):
        what = "lasting REM sleep" if figures["total_sleep_min"].value else "sleep"
        notes.append(f"no {what} was found, so there is no latency to it")
    return notes


def _gaps(night: Night, period: Period, figures: Figures) -> list[str]:
    """Notes on the time that the totals leave out, and on the time staged without a signal."""
    epochs = night.epochs[period.part]
    gap_min = sum(epoch.basis is None for epoch in epochs) * sleep.EPOCH_MIN
    unsure_min = sum(bool(e.basis) and not e.stage for e in epochs) * sleep.EPOCH_MIN
    bridged_min = sum(epoch.basis == "neighbours" for epoch in epochs) * sleep.EPOCH_MIN
    notes = []
    if not figures["total_sleep_min"].why_unknown:
        neither = "count as neither sleep nor wake; the ranges allow for both"
        if gap_min >= _NOTABLE_GAP_MIN:
            notes.append(f"{gap_min:g} min without usable signal {neither}")
        if unsure_min >= _NOTABLE_GAP_MIN:
            notes.append(f"{unsure_min:g} min in which hypnod was unsure {neither}")
    if bridged_min >= min(_NOTABLE_GAP_MIN, _NOTABLE_SHARE * len(epochs) * sleep.EPOCH_MIN):
        notes.append(f"{bridged_min:g} min without usable signal took their neighbours' stages")
    return notes

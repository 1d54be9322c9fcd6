"""What a report says, whatever form it is shown in."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hypnod.errors import HypnodError, option
from hypnod.formats.scorings import Scoring
from hypnod.formats.scorings.scoring import on_grid
from hypnod.reports import sleep, statistics
from hypnod.reports.breathing import breathing_figures
from hypnod.reports.draws import WITH_EEG, WITHOUT_EEG, Mask, draw_hypnograms
from hypnod.reports.figures import Figure, Figures, name_of, ranges_of, values_of
from hypnod.reports.hypnogram import Hypnogram, Stages, stages_of
from hypnod.reports.period import Period, moment_s, period_of
from hypnod.reports.stored import of_store
from hypnod.reports.stray import without_stray_signal
from hypnod.sensors.kinds import DIRECT_VIEWS
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S, GROUPS, STAGES, observed_in

_NOTABLE_GAP_MIN, _NOTABLE_SHARE = 5, 0.05


@dataclass(frozen=True, slots=True)
class Comparison:
    scoring: Scoring
    stages: Stages
    """The scorer's, on the night's epochs."""
    figures: Figures
    agreement: statistics.Agreement


@dataclass(frozen=True, slots=True)
class Report:
    night: Hypnogram
    period: Period
    figures: Figures
    label_min: dict[str, float] | None
    signals: statistics.SignalFigures | None
    scorer: Comparison | None
    notes: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.night.name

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
            "ranges": ranges_of(self.figures),
            "label_min": self.label_min,
            **(asdict(self.signals) if self.signals else {}),
        }
        if scorer := self.scorer:
            source = {
                "format": scorer.scoring.format,
                "automatic": scorer.scoring.automatic,
            }
            described["scorer"] = source | values_of(scorer.figures)
            described["agreement"] = asdict(scorer.agreement)
        return described | {"notes": list(self.notes)}


def figures_of(state_dir: Path, night_id: str) -> dict[str, Any]:
    """What `hypnod report --json` prints for a stored night."""
    return report_on(of_store(state_dir, night_id)).as_json()


def report_on(
    night: Hypnogram,
    start: str | None = None,
    end: str | None = None,
    scoring: Scoring | None = None,
    scoring_start: str | None = None,
) -> Report:
    """`start`, `end` and `scoring_start` are times as the user wrote them."""
    night = without_stray_signal(night)
    scored: Stages = ()
    if scoring:
        night, scored = _aligned(night, scoring, _lead_s(night, scoring, scoring_start))
    period = period_of(night, start, end)
    part = slice(period.epochs.start, period.epochs.stop)
    stages = night.stages[part]
    scorer = None
    if scoring:
        agreement = statistics.agreement(scored[part], stages)
        scorer = Comparison(scoring, scored, sleep.counted(scored[part]), agreement)
    notes = (*night.notes, *period.notes)
    if not night.results:
        figures = sleep.counted(stages)
        if night.automatic:
            figures = {key: Figure(figure.value) for key, figure in figures.items()}
            notes += ("the figures have no ranges, since the file has only its stages",)
        return Report(night, period, figures, None, None, scorer, notes)

    probabilities, has_eeg = evidence_of(night, period.epochs)
    draws = draw_hypnograms(probabilities, has_eeg)
    sizes = WITH_EEG if has_eeg.mean() >= 0.5 else WITHOUT_EEG
    gaps = np.isnan(probabilities[:, 0])
    measured = tuple(None if gap else stage for stage, gap in zip(stages, gaps, strict=True))
    figures = sleep.told(sleep.with_ranges(stages, draws, sizes), measured, has_eeg)
    figures |= breathing_figures(night, period.epochs, draws, figures)
    signals = statistics.signal_figures(night, period.epochs)
    notes += _reasons(figures)
    bridged_min = (measured.count(None) - stages.count(None)) * sleep.EPOCH_MIN
    if bridged_min >= min(_NOTABLE_GAP_MIN, _NOTABLE_SHARE * len(stages) * sleep.EPOCH_MIN):
        notes += (f"{bridged_min:g} min without usable signal took their neighbours' stages",)
    return Report(night, period, figures, _label_min(night, period), signals, scorer, notes)


def evidence_of(night: Hypnogram, epochs: Sequence[int]) -> tuple[Floats, Mask]:
    """Each epoch's probabilities, and whether an EEG or its like gave them.

    They are NaN without a signal, also where hindsight has bridged the epoch.
    """
    probabilities = np.full((len(epochs), len(STAGES)), np.nan)
    has_eeg = np.zeros(len(epochs), bool)
    for place, result in enumerate(map(night.results.get, epochs)):
        if result and result.probabilities and (observed := observed_in(result.views)):
            probabilities[place] = [result.probabilities.get(stage, 0) for stage in STAGES]
            has_eeg[place] = not DIRECT_VIEWS.isdisjoint(observed)
    return probabilities, has_eeg


def _label_min(night: Hypnogram, period: Period) -> dict[str, float] | None:
    counts = Counter(night.results[n].label for n in period.epochs if n in night.results)
    return {label: counts[label] * sleep.EPOCH_MIN for label in GROUPS} if any(counts) else None


def _reasons(figures: Figures) -> tuple[str, ...]:
    """Why each null figure is null, and what the totals leave out."""
    unknown: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for key, figure in figures.items():
        if figure.why_unknown:
            unknown[figure.why_unknown][name_of(key)] = None
    notes = [f"{why}. Unknown: {', '.join(names)}" for why, names in unknown.items()]
    gap_min, total = figures["unscored_min"].value or 0, figures["total_sleep_min"]
    if gap_min >= _NOTABLE_GAP_MIN and not total.why_unknown:
        notes.append(
            f"{gap_min:g} min without usable signal count as neither sleep nor wake;"
            " the ranges allow for both"
        )
    if figures["rem_latency_min"] == Figure(None):
        what = "lasting REM sleep" if total.value else "sleep"
        notes.append(f"no {what} was found, so there is no latency to it")
    return tuple(notes)


def _aligned(night: Hypnogram, scoring: Scoring, lead_s: float) -> tuple[Hypnogram, Stages]:
    """The night with the scoring's notes and any lights marks that it lacks, and those stages."""
    notes = [f"scoring: {note}" for note in scoring.notes]
    if abs(lead_s) >= 1:
        side = "after" if lead_s > 0 else "before"
        notes.append(f"the scoring starts {abs(lead_s) / 60:.1f} min {side} the first epoch")
    night = replace(night, notes=(*night.notes, *notes))
    if night.lights_off_s is None and scoring.lights_off_s is not None:
        night = replace(night, lights_off_s=scoring.lights_off_s + lead_s)
    if night.lights_on_s is None and scoring.lights_on_s is not None:
        night = replace(night, lights_on_s=scoring.lights_on_s + lead_s)
    return night, stages_of(on_grid(scoring.spans, lead_s, len(night.stages)))


def _lead_s(night: Hypnogram, scoring: Scoring, scoring_start: str | None) -> float:
    def placed_at(lead_s: float) -> float:
        # A stored night may be any part of what was scored; a recording must fit its length.
        placed = replace(scoring, start=None, offset_s=lead_s)
        return lead_s if night.bed else placed.lead_s(None, night.duration_s)

    if scoring_start is not None:
        return placed_at(moment_s(night, scoring_start, option("scoring_start")))
    try:
        return scoring.lead_s(night.start, night.duration_s)
    except HypnodError as error:
        placed_at(0)  # If this fails too, the start is not the cause.
        advice = f"if both start together, add {option('scoring_start')} 0s"
        raise HypnodError(f"{error}; {advice}") from error

"""How the sensors did, and how far hypnod agrees with a scorer."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hypnod.models.agreement import kappa
from hypnod.reports.epochs import Stages
from hypnod.reports.night import Night
from hypnod.sensors.kinds import USUAL_VIEWS
from hypnod.terms import STAGES, Stage, View, observed_in


@dataclass(frozen=True, slots=True)
class SignalFigures:
    """Uptime is a share of all epochs; the others are shares of those staged from a signal."""

    sensor_uptime_percent: dict[str, float | None]
    imputed_percent: float | None
    imputed_percent_by_view: dict[View, float | None]
    unreliable_percent: float | None


@dataclass(frozen=True, slots=True)
class Agreement:
    """Agreement with a scorer, over the epochs to which both gave a stage."""

    epochs: int
    accuracy_percent: float | None
    kappa: float | None
    confusion: dict[Stage, dict[Stage, int]]
    """By the scorer's stage, then by hypnod's."""


def percent(part: int, whole: int) -> float | None:
    return round(100 * part / whole, 2) if whole else None


def signal_figures(night: Night, epochs: range) -> SignalFigures:
    results = [night.results[number] for number in epochs if number in night.results]
    # An epoch that hindsight bridged has a stage, but no signal of its own.
    staged = [result for result in results if result.stage and observed_in(result.views)]
    sensors = dict.fromkeys(name for result in results for name in result.sensors)
    had = (view for result in results for view, state in result.views.items() if state != "missing")
    views = dict.fromkeys([*USUAL_VIEWS, *had])

    def share(facts: Iterable[bool]) -> float | None:
        return percent(sum(facts), len(staged))

    return SignalFigures(
        sensor_uptime_percent={
            name: percent(sum(result.sensors.get(name) == "ok" for result in results), len(epochs))
            for name in sensors
        },
        imputed_percent=share("imputed" in result.views.values() for result in staged),
        imputed_percent_by_view={
            view: share(result.views.get(view) == "imputed" for result in staged) for view in views
        },
        unreliable_percent=share(not result.reliable for result in staged),
    )


def agreement(scorer: Stages, staged: Stages) -> Agreement:
    pairs = Counter(zip(scorer, staged, strict=True))
    confusion = {row: {column: pairs[row, column] for column in STAGES} for row in STAGES}
    counts = np.array([list(row.values()) for row in confusion.values()], float)
    total = int(counts.sum())
    # Kappa is undefined if both gave a single stage throughout.
    beyond_chance = round(float(kappa(counts)), 3) if counts.diagonal().max() < total else None
    return Agreement(total, percent(int(counts.trace()), total), beyond_chance, confusion)

"""An ended night for the page, as its report has it, and the list of a bed's nights."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

from hypnod.reports.stays import stays_of, without_stubs
from hypnod.store.nights import Store, StoredNight

_LISTED: Final = ("id", "bed", "start", "end", "lights_off", "lights_on", "simulated", "epochs")
_FIGURES: Final = ("time_in_bed_min", "total_sleep_min", "unscored_min")


def account_of(state_dir: Path, night_id: str) -> dict[str, Any]:
    """Its stages are restaged in hindsight, joined over dropouts and corrected by any review."""
    # A daemon whose page shows no ended night does not load the reports.
    from hypnod.reports.report import report_on
    from hypnod.reports.stored import of_store

    night = of_store(state_dir, night_id)
    report, epochs = report_on(night), []
    for number, epoch in enumerate(night.epochs):
        result = night.results.get(number)
        if result is None and not epoch.stage:
            continue
        epochs.append(
            {
                "epoch": number,
                "stage": epoch.stage,
                "label": epoch.label,
                "checked_by": epoch.checked_by,
                "reliable": epoch.basis == "person" or bool(result and result.reliable),
                "probabilities": result and result.probabilities,
                "views": result.views if result else {},
                "vitals": result and result.vitals,
            }
        )
    return {
        "start": night.start,
        "simulated": night.simulated,
        "figures": {key: report.figures[key].value for key in _FIGURES},
        "limits": report.limits,
        "epochs": epochs,
    }


class NightLists:
    """Telling a stub from a night reads its epochs, so that is done again only after a change."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[Sequence[StoredNight], dict[str, dict[str, Any]]]] = {}

    def of(self, store: Store, bed: str) -> list[dict[str, Any]]:
        nights = store.nights(bed)
        version = [night if night.end else replace(night, epochs=0) for night in nights]
        if bed not in self._known or self._known[bed][0] != version:
            self._known[bed] = version, _stays_by_part(store, bed)
        stays = self._known[bed][1]
        return [
            {key: getattr(night, key) for key in _LISTED} | {"stay": stays.get(night.id)}
            for night in nights
        ]


def _stays_by_part(store: Store, bed: str) -> dict[str, dict[str, Any]]:
    """The sleeper's night that each stored night is part of. A stub is part of none."""
    return {
        part.id: {
            "id": stay.id,
            "start": stay.start,
            "end": stay.parts[-1].end,
            "lights_off": stay.parts[0].lights_off,
            "lights_on": stay.parts[-1].lights_on,
            "epochs": stay.epochs,
        }
        for stay in without_stubs(store, stays_of(store, bed))
        for part in stay.parts
    }

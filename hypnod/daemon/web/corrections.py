"""Corrects the time in bed of a night that has ended."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from hypnod.daemon.marks import corrected
from hypnod.errors import HypnodError
from hypnod.reports.stays import stays_of
from hypnod.store.database import transaction
from hypnod.store.nights import Mark, open_store


def correct_ended(state_dir: Path, night_id: str, marks: Mapping[Mark, datetime | None]) -> None:
    """In a night that dropouts have split, the marks belong to its first part and its last."""
    with open_store(state_dir, write=True) as store, transaction(store.connection):
        night = store.night(night_id)
        stays = (stay.parts for stay in stays_of(store, night.bed))
        parts = next((parts for parts in stays if night in parts), (night,))
        first, last = parts[0], parts[-1]
        if last.end is None:
            raise HypnodError("the signal has returned, so correct the night that is open")
        whole = corrected(replace(first, end=last.end, lights_on=last.lights_on), marks, last.end)
        store.set_mark(first.id, "lights_off", whole.lights_off)
        store.set_mark(last.id, "lights_on", whole.lights_on)

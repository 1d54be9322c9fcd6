"""Corrects the time in bed of a night that has ended, for the page and for `hypnod night`.

Dropouts may have split a sleeper's night into several stored parts. Whichever part is named,
lights-off is stored with the first part and lights-on with the last.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from hypnod.daemon.marks import corrected
from hypnod.errors import HypnodError
from hypnod.reports.stays import stays_of
from hypnod.store.database import transaction
from hypnod.store.nights import Mark, Store, StoredNight, open_store


def parts_of(store: Store, night: StoredNight) -> tuple[StoredNight, ...]:
    """All parts of the sleeper's night that this stored night belongs to, in order."""
    stays = (stay.parts for stay in stays_of(store, night.bed))
    return next((parts for parts in stays if night in parts), (night,))


def correct_ended(
    state_dir: Path, night_id: str, marks: Mapping[Mark, datetime | None]
) -> StoredNight:
    """Store the marks, and return the whole night as one, under the id of its first part."""
    with open_store(state_dir, write=True) as store, transaction(store.connection):
        parts = parts_of(store, store.night(night_id))
        first, last = parts[0], parts[-1]
        if last.end is None:
            raise HypnodError("the signal has returned, so correct the night that is open")
        whole = corrected(replace(first, end=last.end, lights_on=last.lights_on), marks, last.end)
        store.set_mark(first.id, "lights_off", whole.lights_off)
        store.set_mark(last.id, "lights_on", whole.lights_on)
    return whole

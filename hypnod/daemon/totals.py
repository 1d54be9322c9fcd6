"""Retains the totals of a bed's last night, for Home Assistant."""

import logging
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Final

from hypnod.daemon.listeners import BedHandle, Listener
from hypnod.errors import HypnodError
from hypnod.messages import BedStatus, NightReply, NightSummary, Published
from hypnod.store.nights import open_store

LOOK_EVERY_S: Final = 30
# This query's result changes whenever the totals may, but not with each epoch of an open night.
_STATE: Final = """
    SELECT id, end_s, ended_by, lights_off_s, lights_on_s,
        iif(end_s IS NULL, EXISTS (SELECT 1 FROM epochs WHERE night = key), written_s),
        (SELECT group_concat(answer) FROM answers WHERE night = key)
    FROM nights WHERE bed = ? ORDER BY key DESC LIMIT 16
"""

# One bed at a time: a whole ward asks at once when the daemon starts.
_thread: Final = ThreadPoolExecutor(1, "totals")
log = logging.getLogger(__name__)


def listen(bed: BedHandle) -> Listener | None:
    return Totals(bed) if bed.home_assistant else None


class Totals(Listener):
    """Keeps the retained totals equal to the report.

    An ended night still changes: it may resume after a dropout, take a late buffer, be reviewed or
    get other lights marks. Other processes make some of those changes, so the store is polled.
    """

    def __init__(self, bed: BedHandle) -> None:
        self._bed = bed
        self._open: str | None = None
        self._due_s = -math.inf
        self._state: int | None = None
        self._retained = ""

    def on_message(self, message: Published) -> None:
        if isinstance(message, NightReply):
            self._look()
        elif isinstance(message, BedStatus) and message.state != "offline":
            if self._open not in (None, message.night):
                self._look()
            self._open = message.night

    def on_tick(self, now_s: float) -> None:
        if now_s >= self._due_s:
            self._due_s = now_s + LOOK_EVERY_S
            self._look()

    def _look(self) -> None:
        self._bed.when_done(_thread.submit(self._changed_totals), self._publish)

    def _changed_totals(self) -> str | None:
        """The new payload, or None if the bed's nights are as they were. It runs on `_thread`."""
        bed = self._bed
        with open_store(bed.state_dir) as store:
            state = hash(tuple(store.connection.execute(_STATE, (bed.name,))))
        if state == self._state:
            return None
        summary = last_night(bed.state_dir, bed.name)
        self._state = state
        return summary.model_dump_json() if summary else ""

    def _publish(self, payload: str | None) -> None:
        if payload not in (None, self._retained):
            self._retained = payload or ""
            self._bed.retain(self._bed.topics.summary(self._bed.name), self._retained)


def last_night(state_dir: Path, bed: str) -> NightSummary | None:
    # A daemon without Home Assistant does not load the reports.
    from hypnod.reports.report import report_on
    from hypnod.reports.stored import last_ended, of_stay

    with open_store(state_dir) as store:
        if (stay := last_ended(store, bed)) is None:
            return None
        whose = {"bed": bed, "night": stay.id, "simulated": stay.parts[0].simulated}
        try:
            return NightSummary.model_validate(report_on(of_stay(store, stay)).as_json() | whose)
        except HypnodError:
            # Publishing nothing would leave an older night's totals in its place.
            log.warning("%s has no totals: `hypnod report` says why", stay.id)
            return NightSummary.model_validate(whose)

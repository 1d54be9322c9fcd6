"""Retains the totals of a bed's last night, for Home Assistant."""

import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Final

from hypnod.daemon.listeners import BedHandle, Listener
from hypnod.errors import HypnodError
from hypnod.messages import BedStatus, NightSummary, Published
from hypnod.store.nights import open_store

# One bed at a time: a whole ward asks at once when the daemon starts.
_thread: Final = ThreadPoolExecutor(1, "totals")
log = logging.getLogger(__name__)


def listen(bed: BedHandle) -> Listener | None:
    return Totals(bed) if bed.home_assistant else None


class Totals(Listener):
    def __init__(self, bed: BedHandle) -> None:
        self._bed = bed
        self._started = False
        self._open: str | None = None

    def on_message(self, message: Published) -> None:
        if not isinstance(message, BedStatus) or message.state == "offline":
            return
        if not self._started or self._open not in (None, message.night):
            job = _thread.submit(last_night, self._bed.state_dir, self._bed.name)
            self._bed.when_done(job, self._publish)
        self._started, self._open = True, message.night

    def _publish(self, summary: NightSummary | None) -> None:
        bed = self._bed
        if summary:
            bed.retain(bed.topics.summary(bed.name), summary.model_dump_json())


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

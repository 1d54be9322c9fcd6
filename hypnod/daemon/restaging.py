"""Restages a night in hindsight as soon as it ends, so that its first report is quick too."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Final

from hypnod.daemon.listeners import BedHandle, Listener
from hypnod.errors import HypnodError
from hypnod.messages import BedStatus, Published, StageMessage
from hypnod.store.nights import open_store
from hypnod.store.restaged import LEAST_KEPT_EPOCHS, DamagedModelError, in_hindsight

_thread: Final = ThreadPoolExecutor(1, "restaging")
# When a whole ward ends at once, the other nights are left to their first report.
_places: Final = threading.Semaphore(16)


def listen(bed: BedHandle) -> Listener:
    return Restaging(bed)


class Restaging(Listener):
    def __init__(self, bed: BedHandle) -> None:
        self._bed = bed
        self._long_night: str | None = None

    def on_message(self, message: Published) -> None:
        if isinstance(message, StageMessage) and message.epoch + 1 >= LEAST_KEPT_EPOCHS:
            self._long_night = message.night
        elif isinstance(message, BedStatus) and self._long_night not in (None, message.night):
            night, self._long_night = self._long_night, None
            if night and message.state != "offline" and _places.acquire(blocking=False):
                job = _thread.submit(_restage, self._bed.state_dir, night)
                job.add_done_callback(lambda _: _places.release())
                self._bed.when_done(job, lambda _: None)


def _restage(state_dir: Path, night_id: str) -> None:
    # The night's report will name any fault, and the night may have been deleted meanwhile.
    with suppress(HypnodError, DamagedModelError), open_store(state_dir) as store:
        in_hindsight(store, store.night(night_id))

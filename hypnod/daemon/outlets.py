"""A bed's results as LSL streams, stamped with the time of the signal that they describe."""

import functools
import math
import os
import resource
import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Final

from hypnod.daemon.listeners import BedHandle, Listener
from hypnod.errors import HypnodError
from hypnod.messages import Event, NowMessage, Published, StageMessage
from hypnod.sources.extras import import_pylsl
from hypnod.sources.lsl import OWN_SOURCE_ID
from hypnod.terms import STAGES

SPARE_FILES: Final = 256
"""No outlet is opened unless this many file descriptors are left, for the store and for sockets."""

faults: Final[dict[str, str]] = {}
"""By bed, why one of its outlets could not be opened."""


def listen(bed: BedHandle) -> Listener | None:
    return Results(bed) if bed.settings.lsl_out else None


@functools.cache
def _lasting_outlet(
    title: str, kind: str, form: str, source_id: str, labels: tuple[str, ...]
) -> Any:
    """An outlet that is never destroyed, even at exit. A restarted bed gets the same one.

    liblsl (1.17 and 1.18) frees a connection while it loops over them to destroy an outlet, and
    crashes if a consumer is just coming or going. No call tells whether one is.
    """
    pylsl = import_pylsl()
    _require_spare_files()
    info = pylsl.StreamInfo(title, kind, len(labels), pylsl.IRREGULAR_RATE, form, source_id)
    info.set_channel_labels(list(labels))
    return type("LastingOutlet", (pylsl.StreamOutlet,), {"__del__": lambda _: None})(info)


def _require_spare_files() -> None:
    """An outlet takes about nine descriptors, so raise the soft limit as far as it goes."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS reports no hard limit, and refuses that as a soft one.
    limit = max(soft, 10_240) if hard == resource.RLIM_INFINITY else hard
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
    if len(os.listdir("/dev/fd")) + SPARE_FILES > limit:  # noqa: PTH208
        raise HypnodError(
            f"the limit of {limit} open files is too low for this many outlets: raise it with "
            "`ulimit -n`, or LimitNOFILE in the systemd unit"
        )


class _Outlet:
    """An LSL outlet, which is inactive if the bed has no `lsl_out` or LSL is not installed."""

    def __init__(
        self, bed: BedHandle, name: str, kind: str, form: str, labels: Sequence[str]
    ) -> None:
        self._outlet: Any = None
        if not bed.settings.lsl_out:
            return
        # With the same source_id, a recorder goes on across a restart of the daemon.
        source_id = f"{OWN_SOURCE_ID}{bed.topics.prefix}/{bed.name}/{name}"
        try:
            self._pylsl = import_pylsl()
            title = f"hypnod-{bed.name}-{name}"
            self._outlet = _lasting_outlet(title, kind, form, source_id, tuple(labels))
        except (HypnodError, RuntimeError) as error:
            faults[bed.name] = f"lsl_out: {error}"

    def send(self, values: Sequence[object], unix_s: float) -> None:
        if self._outlet:
            self._outlet.push_sample(values, unix_s - time.time() + self._pylsl.local_clock())


class NowOutlet(_Outlet):
    def __init__(self, bed: BedHandle) -> None:
        labels = ("cue", "valid_for_s", "arousal", "asleep", *(f"p_{stage}" for stage in STAGES))
        super().__init__(bed, "now", "SleepNow", "double64", labels)

    def push(self, message: NowMessage, sampled_s: float) -> None:
        if self._outlet:
            shares = ((message.probabilities or {}).get(stage) for stage in STAGES)
            valid_s = message.valid_until.timestamp() - sampled_s
            values = (message.cue, valid_s, message.arousal, message.asleep, *shares)
            self.send([math.nan if each is None else float(each) for each in values], sampled_s)


class Results(Listener):
    def __init__(self, bed: BedHandle) -> None:
        self._bed = bed
        self._stages = _Outlet(bed, "stage", "SleepStage", "string", ("stage", "label", "json"))
        self._events = _Outlet(bed, "event", "Markers", "string", ("kind", "json"))

    def on_tick(self, now_s: float) -> None:
        self._bed.trouble("lsl_out", faults.get(self._bed.name))

    def close(self) -> None:
        faults.pop(self._bed.name, None)

    def on_message(self, message: Published) -> None:
        if isinstance(message, StageMessage):
            values = [message.stage or "", message.label or "", message.model_dump_json()]
            self._stages.send(values, self._sampled_s(message.night, message.start))
        elif isinstance(message, Event):
            values = [message.kind, message.model_dump_json()]
            self._events.send(values, self._sampled_s(message.night, message.since))

    def _sampled_s(self, night_id: str, when: datetime) -> float:
        """A night's own times count samples, and so drift from the daemon's clock."""
        night = self._bed.night
        if night and night.id == night_id:
            return self._bed.time_of((when - night.start).total_seconds())
        return when.timestamp()

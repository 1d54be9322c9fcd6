"""Publishes a bed's `now`. The arrival of samples drives it, so that it waits for no timer."""

import asyncio
import logging
import math
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Final

from hypnod.config.now import NowSettings
from hypnod.daemon.listeners import BedHandle, Listener
from hypnod.daemon.logs import log_fault
from hypnod.daemon.outlets import NowOutlet
from hypnod.messages import NowMessage
from hypnod.pipeline import arousal
from hypnod.pipeline.now import NEEDS_S, CueGate, Moment, Observation, observe
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import Block
from hypnod.sensors.timing.clock import length_s
from hypnod.store.nights import at

LATE_S: Final = 2.0
"""Signal that is older is not current, and a message outlives its period by this much."""
LONGEST_VALID_S: Final = 5.0
# A sensor that is further behind the others is not waited for.
_BEHIND_S: Final = 1.5

# Apart from staging, so that neither waits in the other's queue.
_thread: Final = ThreadPoolExecutor(1, "now")
log = logging.getLogger(__name__)


def listen(bed: BedHandle) -> Listener | None:
    return Now(bed, bed.settings.now) if bed.settings.now else None


class Now(Listener):
    kinds = tuple(kind.name for kind in KINDS.values() if kind.view)
    keeps_s = NEEDS_S

    def __init__(self, bed: BedHandle, settings: NowSettings) -> None:
        self._bed, self._settings = bed, settings
        self._valid_s = min(settings.every_s + LATE_S, LONGEST_VALID_S)
        self._outlet = NowOutlet(bed)
        self._task: asyncio.Task[None] | None = None
        self._begin(None)

    def _begin(self, night: str | None) -> None:
        self._night = night
        self._gate = CueGate(self._settings)
        self._reach_s: dict[str, float] = {}
        self._eeg: set[str] = set()
        self._due_s = self._end_s = 0.0
        self._decided_s = self._published_s = -math.inf

    def on_block(self, block: Block, now_s: float) -> None:
        self._follow_night(now_s)
        sensor = block.sensor
        reach_s = max(block.start_s + length_s(block), self._reach_s.get(sensor.name, 0))
        self._reach_s[sensor.name] = reach_s
        if sensor.kind == arousal.KIND:
            self._eeg.add(sensor.name)
        if self._task or not self._night or reach_s < self._due_s:
            return
        sending = {name for name, s in self._reach_s.items() if s >= block.start_s - _BEHIND_S}
        end_s = min(self._reach_s[name] for name in sending & self._eeg or sending)
        sampled_s = min(self._bed.time_of(end_s), now_s)
        # During a backlog, publish once per period of real time, not of signal time.
        if end_s < self._due_s or (
            now_s - sampled_s > LATE_S and now_s - self._decided_s < self._settings.every_s
        ):
            return
        every_s = self._settings.every_s
        self._due_s = (math.floor(end_s / every_s + 1e-3) + 1) * every_s - 1e-3
        self._decided_s = now_s
        self._task = asyncio.create_task(self._decide(end_s, sampled_s))

    def on_tick(self, now_s: float) -> None:
        self._follow_night(now_s)
        every_s = self._settings.every_s
        if (
            self._night
            and not self._task
            and now_s - self._decided_s >= every_s + 1
            and now_s - self._published_s >= every_s - 0.5
        ):
            self._publish_unknown(now_s)

    def close(self) -> None:
        self._publish_unknown(time.time())
        self._begin(None)

    def _follow_night(self, now_s: float) -> None:
        night = self._bed.night.id if self._bed.night else None
        if night != self._night:
            self._publish_unknown(now_s)
            self._begin(night)

    async def _decide(self, end_s: float, sampled_s: float) -> None:
        bed, gate = self._bed, self._gate
        try:
            self._follow_night(time.time())
            if gate is self._gate:
                moment = Moment(end_s, bed.recent(NEEDS_S, end_s, self.kinds), gate.last_s)
                (seen,) = await asyncio.wrap_future(
                    _thread.submit(observe, bed.monitor(), [moment])
                )
                self._follow_night(time.time())
                if gate is self._gate:
                    self._publish_result(seen, sampled_s)
        except Exception:
            log_fault(log, bed.name, "now")
        finally:
            self._task = None

    def _publish_result(self, seen: Observation, sampled_s: float) -> None:
        result, current = seen.result, time.time() - sampled_s <= LATE_S
        self._end_s = seen.end_s
        self._publish(
            sampled_s,
            label=result.label,
            probabilities=result.probabilities,
            asleep=result.asleep,
            arousal=seen.arousal,
            cue=self._gate.allows(seen) and current,
        )

    def _publish_unknown(self, now_s: float) -> None:
        if self._night:
            self._publish(
                now_s, label=None, probabilities=None, asleep=None, arousal=None, cue=False
            )

    def _publish(self, sampled_s: float, **fields: object) -> None:
        message = NowMessage.model_validate(
            {
                "bed": self._bed.name,
                "night": self._night,
                "simulated": any(s.type == "simulated" for s in self._bed.settings.sources),
                "end_s": round(self._end_s, 3),
                "valid_until": at(sampled_s + self._valid_s),
                **fields,
            }
        )
        self._published_s = time.time()
        self._bed.publish(self._bed.topics.now(self._bed.name), message.model_dump_json())
        self._outlet.push(message, sampled_s)

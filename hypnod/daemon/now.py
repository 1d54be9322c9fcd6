"""Publishes a bed's `now`. The arrival of samples drives it, so that it waits for no timer."""

import math
import time
from typing import Final

import numpy as np
from numpy.typing import NDArray

from hypnod.config.now import NowSettings
from hypnod.daemon.listeners import BedHandle, Listener
from hypnod.daemon.outlets import NowOutlet
from hypnod.messages import NowMessage
from hypnod.pipeline import arousal
from hypnod.pipeline.now import NEEDS_S, CueGate, Observation, Snapshot, observe
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import Block
from hypnod.sensors.windowing import window_order
from hypnod.store.nights import at

LATE_S: Final = 2.0
"""Older signal is not current. A message also stays valid for this long after its period."""
LONGEST_VALID_S: Final = 5.0
# `now` does not wait for a sensor that lags the others by more than this.
_BEHIND_S: Final = 1.5
_KINDS: Final = tuple(kind.name for kind in KINDS.values() if kind.view)


def listen(bed: BedHandle) -> Listener | None:
    return Now(bed, bed.settings.now) if bed.settings.now else None


class Now(Listener):
    def __init__(self, bed: BedHandle, settings: NowSettings) -> None:
        self._bed, self._settings = bed, settings
        self._valid_s = min(settings.every_s + LATE_S, LONGEST_VALID_S)
        self._outlet = NowOutlet(bed)
        self._begin(None)

    def _begin(self, night: str | None) -> None:
        self._night = night
        self._gate = CueGate(self._settings)
        self._read: dict[str, Block] = {}
        self._due_s = self._end_s = 0.0
        self._decided_s = self._published_s = -math.inf

    def on_signal(self, now_s: float) -> None:
        self._follow_night(now_s)
        sensors = self._bed.sensors(_KINDS)
        if not (self._night and sensors):
            return
        furthest = max(sensors, key=lambda sensor: sensor.end_s)
        sending = [s for s in sensors if s.end_s >= furthest.end_s - furthest.block_s - _BEHIND_S]
        eeg = [sensor for sensor in sending if sensor.sensor.kind == arousal.KIND]
        end_s = min(sensor.end_s for sensor in eeg or sending)
        sampled_s = min(self._bed.time_of(end_s), now_s)
        # During a backlog, publish once per period of real time, not of signal time.
        if end_s < self._due_s or (
            now_s - sampled_s > LATE_S and now_s - self._decided_s < self._settings.every_s
        ):
            return
        every_s = self._settings.every_s
        self._due_s = (math.floor(end_s / every_s + 1e-3) + 1) * every_s - 1e-3
        self._decided_s = now_s
        began_s = time.monotonic()
        moment = Snapshot(end_s, self._read_until(end_s), self._gate.last_s)
        (seen,) = observe(self._bed.monitor(), [moment])
        self._publish_result(seen, sampled_s, now_s + time.monotonic() - began_s)

    def on_tick(self, now_s: float) -> None:
        self._follow_night(now_s)
        every_s = self._settings.every_s
        if (
            self._night
            and now_s - self._decided_s >= every_s + 1
            and now_s - self._published_s >= every_s - 0.5
        ):
            self._publish_unknown(now_s)

    def close(self) -> None:
        self._publish_unknown(time.time())
        self._begin(None)

    def _read_until(self, end_s: float) -> list[Block]:
        """Reading a minute of short blocks takes milliseconds, so only what is new is read."""
        start_s, blocks = end_s - NEEDS_S, {}
        for timing in self._bed.sensors(_KINDS):
            name, rate_hz = timing.sensor.name, timing.sensor.rate_hz
            before, kept = self._read.get(name), np.empty(0, np.float32)
            if rate_hz and before and before.sensor == timing.sensor and not timing.senders.fork:
                kept = _still_valid(before, start_s, rate_hz)
            from_s = start_s + (len(kept) / rate_hz if rate_hz else 0)
            if new := self._bed.read(name, from_s, end_s):
                samples = (
                    np.concatenate([kept, new.samples], dtype=np.float32)
                    if len(kept)
                    else new.samples
                )
                blocks[name] = Block(new.sensor, start_s, samples)
        self._read = blocks
        return sorted(blocks.values(), key=window_order)

    def _follow_night(self, now_s: float) -> None:
        night = self._bed.night.id if self._bed.night else None
        if night != self._night:
            self._publish_unknown(now_s)
            self._begin(night)

    def _publish_result(self, seen: Observation, sampled_s: float, now_s: float) -> None:
        result, current = seen.result, now_s - sampled_s <= LATE_S
        self._published_s = now_s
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
            self._published_s = now_s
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
        self._bed.publish(self._bed.topics.now(self._bed.name), message.model_dump_json())
        self._outlet.push(message, sampled_s)


def _still_valid(before: Block, start_s: float, rate_hz: float) -> NDArray[np.float32]:
    """Its samples from a later start up to its first gap, which may have been filled since."""
    skipped = round(start_s * rate_hz) - round(before.start_s * rate_hz)
    samples = np.asarray(before.samples[skipped:] if skipped > 0 else (), np.float32)
    return samples[: np.flatnonzero(np.isnan(samples)).min(initial=len(samples))]

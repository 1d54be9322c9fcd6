"""A recording, played at any speed or followed while it is being written."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Final

import numpy as np

from hypnod.config.sources import ReplaySettings
from hypnod.errors import HypnodError
from hypnod.formats.recordings import Recording, locate, open_recording
from hypnod.sensors.intake import Delivery
from hypnod.sensors.signals import Block
from hypnod.sources.playing import as_strap, paced, step_for, steps_of
from hypnod.sources.source import Deliveries, Reconnecting, Source, Wiring
from hypnod.terms import EPOCH_S

WRITER_PAUSE_S: Final = 120.0
"""Clinical systems write in bursts, so a followed file is not silent until this has passed."""
_LOOK_EVERY_S: Final = 1.0


def open_replay(settings: ReplaySettings, wiring: Wiring) -> Source:
    return Follow(settings.path, wiring) if settings.follow else Replay(settings, wiring)


class Replay(Source):
    played = True
    beside_devices = False

    def __init__(self, settings: ReplaySettings, wiring: Wiring) -> None:
        self._settings, self._wiring = settings, wiring
        self._fingerprint = ""

    def identity(self) -> str:
        if not self._fingerprint:
            self._fingerprint = _open(self._settings.path, self._wiring).fingerprint()
        return self._fingerprint

    def check(self) -> list[str]:
        recording = _open(self._settings.path, self._wiring)
        if recording.duration_s < EPOCH_S:
            raise HypnodError(
                f"{recording.path}: {recording.duration_s:g} s is less than one {EPOCH_S} s epoch"
            )
        return list(recording.notes)

    async def deliveries(self, from_s: float = 0) -> Deliveries:
        path, speed = self._settings.path, self._settings.speed
        with _hiding_path(path):
            recording = await asyncio.to_thread(_open, path, self._wiring)
            steps = steps_of(recording, step_for(speed), from_s, others=self._wiring.record)
            if self.beside_devices:
                steps = as_strap(steps)
            async for step in paced(steps, speed, from_s):
                yield step


class Follow(Reconnecting):
    def __init__(self, path: Path, wiring: Wiring) -> None:
        self._path, self._wiring = path, wiring
        self._starts: set[datetime | None] = set()
        self.read_s = 0.0

    def identity(self) -> str:
        if not self._starts:
            with suppress(HypnodError):
                self._starts = {_open(self._path, self._wiring).start}
        return f"{self._path} {self._starts}"

    def check(self) -> list[str]:
        try:
            with _hiding_path(self._path):
                return list(_open(self._path, self._wiring).montage.notes)
        except HypnodError as error:
            return [f"waiting for {error}"]

    async def connection(self) -> Deliveries:
        with _hiding_path(self._path):
            while True:
                recording = await asyncio.to_thread(_open, self._path, self._wiring)
                if recording.duration_s < self.read_s or self._starts - {recording.start}:
                    # The next sleeper's recording has taken the file's name.
                    yield Delivery((), ends_night=True)
                    self.read_s = 0
                self._starts = {recording.start}
                if recording.duration_s > self.read_s:
                    steps = _gaps_as_missing(recording, self.read_s, self._wiring.record)
                    async for step in paced(steps, math.inf):
                        self.read_s = step.until_s
                        # The file's end is the present, and what lies before it a backlog.
                        yield replace(step, age_s=recording.duration_s - step.until_s)
                await asyncio.sleep(_LOOK_EVERY_S)


def _gaps_as_missing(recording: Recording, from_s: float, others: bool) -> Iterator[Delivery]:
    """A file's gap is certain, and must not be mistaken for a jump of a device's clock."""
    for step in as_strap(steps_of(recording, EPOCH_S, from_s, others=others)):
        missing = (
            Block(sensor, from_s, np.full(round((step.until_s - from_s) * sensor.rate_hz), np.nan))
            for sensor in recording.sensors
            if sensor.rate_hz
        )
        yield step if step.blocks else replace(step, blocks=tuple(missing))
        from_s = step.until_s


def _open(path: Path, wiring: Wiring) -> Recording:
    return open_recording(path, sensors=wiring.sensors, units=wiring.units, shared=wiring.shared)


@contextmanager
def _hiding_path(path: Path) -> Iterator[None]:
    """A file's name may be a patient's, and these errors are logged."""
    try:
        yield
    except HypnodError as error:
        cause = str(error).removeprefix(f"{locate(path)}: ")
        raise HypnodError(f"the recording: {cause}") from None

"""What beds hand to the staging thread, and the order in which they get their turn."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from hypnod.daemon.metrics import BedFigures
from hypnod.formats.recorder import Recorder
from hypnod.pipeline.events import EventDetector
from hypnod.pipeline.monitor import Monitor
from hypnod.pipeline.result import RankedSensor
from hypnod.sensors.signals import Epoch
from hypnod.store.changes import Checkpoint, KeptEpoch
from hypnod.store.nights import Night

BATCH: Final = 64
"""Larger batches save little per epoch, and delay the first result."""
GATHER_S: Final = 0.4
"""Batches that are not full begin at least this far apart."""


@dataclass(slots=True, eq=False)
class NightRun:
    """What is remembered of a night from one batch to the next."""

    night: Night
    figures: BedFigures
    recording: Path | None
    zero_s: float | None
    """The Unix time of its first sample by our clock, or None for a night that is played."""
    next_epoch: int
    # The rest is changed on the staging thread only.
    checkpoint: Checkpoint
    monitor: Monitor | None = None
    """Made from the checkpoint when it is needed."""
    events: EventDetector = field(default_factory=EventDetector)
    context_due: int = 0
    """The epoch from which a context is next to be kept with the signals."""
    ranking: tuple[RankedSensor, ...] | None = None
    recorder: Recorder | None = None
    advised: set[str] = field(default_factory=set)
    """The sensors for which a wrong unit has been logged."""


@dataclass(slots=True, eq=False)
class NightWork:
    """One night's share of a batch."""

    run: NightRun
    night: Night
    zero_s: float | None
    closed: list[Epoch] = field(default_factory=list)
    closed_s: list[float] = field(default_factory=list)
    late: list[Epoch] = field(default_factory=list)
    """What has come for epochs after they closed."""
    kept: Sequence[KeptEpoch] = ()
    """The stored epochs that `late` may change, and all after them."""
    followed_s: float = 0.0


class Waiting:
    """The beds that have something to stage or store, with the number of epochs of each."""

    def __init__(self) -> None:
        self.beds: dict[str, int] = {}
        self.epochs = 0
        self._filled = asyncio.Event()
        self._staged_s = float("-inf")

    def put(self, bed: str, epochs: int = 0) -> None:
        self.beds[bed] = self.beds.get(bed, 0) + epochs
        self.epochs += epochs
        self._filled.set()

    def is_full(self, bed: str) -> bool:
        """A bed that has enough waiting leaves the rest of its signal in the journal."""
        epochs = self.beds.get(bed, 0)
        return epochs >= BATCH or (epochs > 0 and self.epochs >= 2 * BATCH)

    async def take(self, timeout_s: float) -> list[str]:
        """The beds of the next batch, or none if the time passes first. Backlogs come last."""
        if not self.beds:
            await self._sleep(timeout_s)
        # An epoch alone costs several times as much as one in a batch.
        gathered_s = self._staged_s + GATHER_S
        while 0 < self.epochs < BATCH and time.monotonic() < gathered_s:
            await self._sleep(gathered_s - time.monotonic())
        taken, epochs = [], 0
        for bed in sorted(self.beds, key=lambda bed: min(self.beds[bed], 2)):
            if epochs >= BATCH:
                break
            taken.append(bed)
            epochs += self.beds.pop(bed)
        self.epochs -= epochs
        if epochs:
            self._staged_s = time.monotonic()
        return taken

    async def _sleep(self, timeout_s: float) -> None:
        self._filled.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._filled.wait()

"""Plays files and simulations at a chosen speed."""

import asyncio
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from itertools import islice
from typing import Final

import numpy as np

from hypnod.errors import HypnodError
from hypnod.formats.recordings import Recording
from hypnod.sensors.intake import Delivery
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import OTHER, Block
from hypnod.sources.source import Deliveries, Source
from hypnod.terms import EPOCH_S

_STEPS_S: Final = (1, 2, 5, 10, EPOCH_S)
_DELIVERIES_PER_S: Final = 10


def step_for(speed: float) -> int:
    """The seconds of signal in a delivery: 1 in real time, and more at higher speeds."""
    return next((s for s in _STEPS_S if speed <= s * _DELIVERIES_PER_S), EPOCH_S)


def steps_of(
    recording: Recording, step_s: int, from_s: float = 0, *, others: bool = False
) -> Iterator[Delivery]:
    """A delivery for each step, also in a gap. With `others`, also the channels of no kind."""
    blocks = recording.blocks(
        chunk_s=step_s, start_s=from_s, use=[*KINDS, OTHER] if others else KINDS
    )
    waiting = next(blocks, None)
    batch = [Block(sensor, from_s, np.empty(0)) for sensor in recording.sensors]
    for step in range(int(from_s // step_s), math.ceil(recording.duration_s / step_s)):
        until_s = min((step + 1) * step_s, recording.duration_s)
        while waiting and waiting.start_s < until_s:
            batch.append(waiting)
            waiting = next(blocks, None)
        yield Delivery(tuple(batch), in_order=True, until_s=until_s)
        batch = []


def as_strap(steps: Iterator[Delivery]) -> Iterator[Delivery]:
    """Beats as a chest strap sends them: each block opens with the beat that closed the last."""
    last_s: list[float] = []
    for delivery in steps:
        blocks = [block for block in delivery.blocks if block.sensor.rate_hz]
        for block in delivery.blocks:
            if block.sensor.rate_hz is None and len(block.samples):
                beats_s = block.start_s + block.samples
                beats_s = np.unique([*(s for s in last_s if beats_s[0] - s < EPOCH_S), *beats_s])
                last_s = [beats_s[-1]]
                if len(beats_s) > 1:
                    blocks.append(Block(block.sensor, float(beats_s[0]), beats_s - beats_s[0]))
        yield replace(delivery, blocks=tuple(blocks))


async def paced(steps: Iterator[Delivery], speed: float, from_s: float = 0) -> Deliveries:
    """Yield each step when it ends, or later if the consumer is slow. None is skipped."""
    began_s = time.monotonic()
    at_once = EPOCH_S // step_for(speed)
    while batch := await asyncio.to_thread(list, islice(steps, at_once)):
        for delivery in batch:
            await asyncio.sleep(began_s + (delivery.until_s - from_s) / speed - time.monotonic())
            yield delivery


class Ensemble(Source):
    """Played sources of one bed, kept in step so that none is ever late."""

    played = True

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources

    def identity(self) -> str:
        return " ".join(source.identity() for source in self._sources)

    def check(self) -> list[str]:
        return [note for source in self._sources for note in source.check()]

    async def deliveries(self, from_s: float = 0) -> Deliveries:
        async with AsyncExitStack() as stack:
            until_s = {
                await stack.enter_async_context(aclosing(source.deliveries(from_s))): from_s
                for source in self._sources
            }
            owners: dict[str, Deliveries] = {}
            end_s = from_s
            while until_s:
                slowest = min(until_s, key=until_s.__getitem__)
                delivery = await anext(slowest, Delivery(()))
                for name in (block.sensor.name for block in delivery.blocks):
                    if owners.setdefault(name, slowest) is not slowest:
                        raise HypnodError(f"two of the bed's sources have a sensor named {name}")
                if delivery.until_s:
                    until_s[slowest], end_s = delivery.until_s, max(end_s, delivery.until_s)
                else:
                    del until_s[slowest]
                yield replace(delivery, until_s=min(until_s.values(), default=end_s))

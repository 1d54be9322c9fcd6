"""A bed's sources as epochs or deliveries, without a daemon."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

import numpy as np
from pydantic import TypeAdapter

from hypnod.config.sources import Limits, SourceSettings
from hypnod.sensors.windowing import Windower, whole_epochs
from hypnod.sources import open_sources

FAST = 1e9


def sources_of(*settings, sensors=None, units=None, limits=None):
    parsed = TypeAdapter(list[SourceSettings]).validate_python(settings)
    return open_sources(parsed, sensors or {}, units or {}, Limits(**limits or {}))


def play(sources, from_s=0):
    """The epochs of a bed with one source that ends, from a time that begins one."""
    windower, epochs = Windower(number=whole_epochs(from_s)), []

    async def gather():
        (source,) = sources.pulled
        async for delivery in source.deliveries(from_s):
            for block in delivery.blocks:
                windower.add(block)
            while windower.number < whole_epochs(delivery.until_s):
                epochs.append(windower.close())

    # While a browser is open, Playwright's event loop occupies the calling thread.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, gather()).result()
    return epochs


def listen(source, scene):
    """Run `scene(heard, until)` while the source's deliveries gather in `heard`."""
    heard = []

    async def gather():
        async with aclosing(source.deliveries()) as deliveries:
            async for delivery in deliveries:
                heard.append(delivery)

    async def main():
        task = asyncio.create_task(gather())

        async def until(condition):
            async with asyncio.timeout(90):
                while not condition():
                    done, _ = await asyncio.wait([task], timeout=0.02)
                    assert not done, task.result()

        try:
            await scene(heard, until)
        finally:
            task.cancel()
            await asyncio.wait([task])

    asyncio.run(main())
    return heard


def samples_in(deliveries, name):
    blocks = [block for delivery in deliveries for block in delivery.blocks]
    return np.concatenate([[], *(block.samples for block in blocks if block.sensor.name == name)])


def assert_same_epochs(found, expected):
    expected = list(expected)
    assert [epoch.number for epoch in found] == [epoch.number for epoch in expected]
    for ours, theirs in zip(found, expected, strict=True):
        for window, other in zip(ours.windows, theirs.windows, strict=True):
            assert window.sensor.name == other.sensor.name
            assert window.sensor.kind == other.sensor.kind
            np.testing.assert_array_equal(window.samples, other.samples)

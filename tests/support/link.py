"""The daemon's connection to a broker, without the rest of the daemon."""

import asyncio
from contextlib import asynccontextmanager

from hypnod.config.mqtt import MqttSettings
from hypnod.daemon.mqtt.link import Link
from hypnod.daemon.mqtt.receiver import Receiver
from hypnod.messages import Topics
from tests.support.processes import wait_until


async def until(condition):
    await asyncio.to_thread(wait_until, condition)


class Disk:
    """Takes messages, and has them stored when it is told to."""

    def __init__(self):
        self.heard, self.commit = [], asyncio.Future()
        self.receiver = Receiver(lambda _, data, *__: self.heard.append(data), self.stored)
        self.receiver.listen(Topics(), {}, to_any_bed=True)

    def stored(self, urgent=False):
        return self.commit

    async def sync(self):
        commit, self.commit = self.commit, asyncio.Future()
        commit.set_result(None)
        await asyncio.sleep(0)


@asynccontextmanager
async def linked(port, disk=None, deliver=lambda _: asyncio.Event().wait(), **mqtt):
    receiver = (disk or Disk()).receiver
    names = {"client_id": "test", "status_topic": "hypnod/status", "model": "test-0"}
    link = Link(MqttSettings(port=port, **mqtt), receiver, **names, packet_bytes=2**23)
    link.listen(receiver.filters)
    running = asyncio.create_task(link.run(deliver))
    try:
        await until(lambda: link.connection)
        yield link
    finally:
        running.cancel()
        await asyncio.wait([running])

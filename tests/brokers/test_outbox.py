"""The order in which the outbox is published."""

import asyncio

from hypnod.daemon.metrics import Metrics
from hypnod.daemon.mqtt.outbox import Outbox
from hypnod.daemon.mqtt.publisher import Outcome
from hypnod.daemon.worker import Worker
from hypnod.store.changes import Change, Outgoing
from hypnod.store.shards import Shard


class Doubting:
    """A publisher that puts off its first message, as it does after losing a connection."""

    def __init__(self):
        self.topics, self.has_doubted = [], False

    def send(self, message):
        outcome = asyncio.Future()
        outcome.set_result(Outcome.DELIVERED if self.has_doubted else Outcome.DEFERRED)
        if self.has_doubted:
            self.topics.append(message.topic)
        else:
            self.on_trial_end()
        self.has_doubted = True
        return outcome


def test_a_revision_does_not_overtake_a_stage_that_is_put_off(tmp_path):
    publisher = Doubting()
    sent = [("a", "stage"), ("a", "revision"), ("b", "revision")]

    async def main():
        async with Worker(tmp_path, Shard()) as worker:
            messages = [Outgoing(f"hypnod/{bed}/{kind}", "{}", kind) for bed, kind in sent]
            await worker.call(worker.writer.commit, [Change("a", messages)])
            outbox = Outbox(worker, Metrics("test"))
            delivering = asyncio.create_task(outbox.deliver(publisher))
            await asyncio.wait_for(outbox.emptied(), 30)
            delivering.cancel()

    asyncio.run(main())
    assert publisher.topics == ["hypnod/b/revision", "hypnod/a/stage", "hypnod/a/revision"]

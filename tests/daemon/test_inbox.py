"""What a bed may send, and whose turn it is."""

import pytest

from hypnod.config.sources import Limits
from hypnod.daemon.clock import Moment
from hypnod.daemon.inbox import MAX_REPEATS, QOS_0_BYTES, STEP_BYTES, TURN_BYTES, Inbox
from hypnod.daemon.stager import BATCH
from hypnod.messages import Topics
from tests.support.rig import at_once, signal


class Sender:
    def __init__(self, memory_bytes=256e6, **limits):
        self.now_s = 0.0
        self.inbox = Inbox(Topics(), "id", memory_bytes, lambda: Moment(self.now_s, 0))
        for bed in ("bed-1", "bed-2"):
            self.inbox.open(bed, Limits(**limits), is_urgent=False)

    def send(self, payloads, topic="bed-1/signal/C3", packet_id=1):
        for payload in payloads:
            self.inbox.receive(f"hypnod/{topic}", payload, False, False, packet_id)
        return self

    def admitted(self, bed="bed-1"):
        count = 0
        while messages := self.inbox.take().messages:
            count += sum(message.kind != "refused" for message in messages.get(bed, ()))
        return count


def distinct(count):
    return [b"%d" % number for number in range(count)]


def test_a_burst_is_allowed_and_the_rate_refills_it():
    sender = Sender(burst_mb=2)
    assert sender.send(distinct(1500)).admitted() == 1000
    sender.now_s = 0.5
    assert 450 < sender.send(distinct(1500)).admitted() <= 500


def test_a_loop_is_refused_at_once_and_costs_its_bed_nothing_else():
    sender = Sender(burst_mb=2)
    assert sender.send([b"one", b"other"] * 5000).admitted() == 2 * (MAX_REPEATS + 1)
    assert sender.send(distinct(900)).admitted() == 900


def test_the_same_reading_once_a_second_is_no_loop():
    sender = Sender()
    for sender.now_s in range(100):
        sender.send([b"97"])
    assert sender.admitted() == 100


def test_commands_have_an_allowance_of_their_own():
    sender = Sender(burst_mb=2)
    sender.send(distinct(1500)).admitted()
    assert sender.send([b"new"] * 1000, "bed-1/night").admitted() == 100


def test_what_waits_is_bounded():
    sender = Sender(burst_mb=2).send([bytes(1_999_000)])
    sender.now_s = 10
    assert sender.send(distinct(2)).admitted() == 2
    assert sender.send(distinct(1)).admitted() == 1


@pytest.mark.parametrize(("packet_id", "admitted"), [(0, 1), (1, 2)])
def test_less_may_wait_at_qos_0(packet_id, admitted):
    sender = Sender(payload_mb=100).send([bytes(QOS_0_BYTES + 1)])
    assert sender.send([b"1"], packet_id=packet_id).admitted() == admitted


def test_a_full_memory_refuses_only_the_bed_that_fills_it():
    sender = Sender(memory_bytes=100_000).send(distinct(100))
    assert sender.send(distinct(3), "bed-2/signal/C3").inbox.waiting("bed-1") < 60
    assert sender.admitted("bed-2") == 3


def test_a_step_takes_only_a_part_of_one_beds_backlog():
    sender = Sender().send(distinct(10_000)).send(distinct(1), "bed-2/signal/C3")
    batch = sender.inbox.take()
    assert [len(messages) for messages in batch.messages.values()] == [-(-TURN_BYTES // 2000), 1]
    assert list(batch.unfinished) == ["bed-1"]


def test_a_step_is_bounded_and_the_beds_that_it_leaves_come_first_in_the_next():
    sender, beds = Sender(), [f"bed-{number}" for number in range(5)]
    for bed in beds:
        sender.inbox.open(bed, Limits(), is_urgent=False)
        sender.send([bytes(STEP_BYTES // 3 + 1)], f"{bed}/signal/C3")
    first = sender.inbox.take()
    assert ([*first.messages], [*first.unfinished]) == (beds[:3], beds[3:])
    assert [*sender.send([b"1"], "bed-0/signal/C3").inbox.take().messages] == [*beds[3:], "bed-0"]


def test_a_backlog_of_epochs_delays_no_other_bed(rig_of):
    rig = rig_of(time_s=9000, beds={name: {"sources": [{"type": "mqtt"}]} for name in "ab"})
    for bed, epochs in (("a", 3 * BATCH), ("b", 1)):
        seconds = (signal(0, 30, names=["Flow"], clock=30 * n) for n in range(epochs))
        sent = [(0, f"{bed}/Flow", payload) for epoch in seconds for *_, payload in epoch]
        rig.hear(at_once(sent, 0))
    rig.turn()
    rig.time_s += 2.5
    rig.turn()
    topics = [message.topic for message in rig.published if message.topic.endswith("/stage")]
    assert len(topics) == 3 * BATCH + 1
    assert topics.index("hypnod/b/stage") == 0

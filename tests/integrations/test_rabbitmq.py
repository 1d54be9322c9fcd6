"""The daemon with RabbitMQ's MQTT plugin. Run it with `make test-rabbitmq`."""

import asyncio

from tests.support.daemon import Daemon
from tests.support.device import MQTT_BED, Device
from tests.support.link import Disk, linked, until
from tests.support.processes import wait_until
from tests.support.shipped import PASSWORD, logged_in


def account(folder, user="hypnod"):
    (folder / "password").write_text(PASSWORD)
    return {"username": user, "password_file": folder / "password"}


def test_a_bed_without_permission_stops_no_other_and_a_dotted_one_gets_signals(tmp_path, rabbitmq):
    beds = dict.fromkeys(["locked", "open", "ward.3"], MQTT_BED)
    with (
        logged_in(rabbitmq, "anyone") as subscriber,
        Daemon(tmp_path, rabbitmq.port, beds, mqtt=account(tmp_path)) as daemon,
    ):
        wait_until(lambda: subscriber.last("open/status"))
        for bed in beds:
            Device(subscriber, bed).send(range(3))
        for bed in "open", "ward/3":
            wait_until(lambda bed=bed: {m["epoch"] for m in subscriber.stages(bed)} >= {0, 1, 2})
        wait_until(lambda: daemon.metric("hypnod_refused_messages_total") >= 2)
        assert daemon.metric("hypnod_outbox_messages") >= 3
    assert not subscriber.stages("locked")
    assert "refuses messages on hypnod/locked/" in daemon.log
    assert "turns the dots" in daemon.log


def test_a_refused_daemon_status_is_named(tmp_path, rabbitmq):
    mqtt = account(tmp_path, "no-status")
    with Daemon(tmp_path, rabbitmq.port, {"open": MQTT_BED}, mqtt=mqtt) as daemon:
        wait_until(lambda: "no connection" in daemon.log)
    assert "at a message on hypnod/status" in daemon.log


def test_a_refused_subscription_is_named_and_the_others_hold(tmp_path, rabbitmq, caplog):
    async def main(device):
        disk = Disk()
        disk.receiver.filters.insert(0, "secret/raw")
        async with linked(rabbitmq.port, disk, **account(tmp_path)):
            device.publish("a/signal/II", "x")
            await until(lambda: disk.heard)

    with logged_in(rabbitmq, "anyone") as device:
        asyncio.run(main(device))
    assert "refuses a subscription to secret/raw" in caplog.text

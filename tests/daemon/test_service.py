"""The daemon under a service manager, and over long times."""

import sqlite3
import sys
import time
from contextlib import closing
from datetime import timedelta

from hypnod.store.nights import open_store
from tests.support.daemon import Daemon
from tests.support.device import MQTT_BED, Device
from tests.support.manager import Manager
from tests.support.nights import START, store_night
from tests.support.processes import HYPNOD, wait_until
from tests.support.subscriber import Subscriber

# The real daemon, whose first batch of epochs never returns.
STUCK = """
import sys, threading
from hypnod.cli import main
from hypnod.daemon import stager

def stuck(*arguments):
    print("stuck", file=sys.stderr, flush=True)
    threading.Event().wait()

stager.analyse_batch = stuck
main()
"""


def test_a_stuck_pipeline_starves_the_watchdog_and_loses_no_signal(mosquitto, tmp_path):
    beds = {"flood": MQTT_BED, "calm": MQTT_BED}
    with Manager(watchdog_s=0.2) as manager, Subscriber(mosquitto.port) as subscriber:
        daemon = Daemon(tmp_path, mosquitto.port, beds, env=manager.env)
        daemon.command[:3] = [sys.executable, "-c", STUCK]
        with daemon:
            wait_until(lambda: subscriber.last("status"))
            flood = Device(subscriber, "flood", ago_s=7000)
            flood.send([0])
            wait_until(lambda: "stuck" in daemon.log)
            assert daemon.get("/healthz")[0] == 200
            fed = manager.heard.count("WATCHDOG=1")
            Device(subscriber, "calm").send([0])
            flood.send(range(1, 200))
            # Not a wait for anything: it is five of the watchdog's timeouts.
            time.sleep(1)
            assert manager.heard.count("WATCHDOG=1") == fed > 0

            # Nothing has been acknowledged meanwhile, so the broker still has it.
            daemon.kill()
            daemon.command[:3] = HYPNOD
            daemon.start()
            wait_until(lambda: len(subscriber.stages("flood")) >= 200 and subscriber.stages("calm"))
            wait_until(lambda: manager.heard.count("WATCHDOG=1") > fed)
            wait_until(lambda: daemon.metric("hypnod_journal_bytes") == 0)
    stages = subscriber.stages("flood")[:200]
    assert [(m["epoch"], m["sensors"]) for m in stages] == [
        (n, {"C4-M1": "ok"}) for n in range(200)
    ]


def test_retention_deletes_old_nights_only_and_logs_suit_the_journal(mosquitto, tmp_path):
    daemon = Daemon(tmp_path, mosquitto.port, {"bed-1": MQTT_BED}, retention_days=7)
    old = store_night(daemon.state_dir, ["W"])
    with closing(sqlite3.connect(daemon.state_dir / "hypnod.db")) as connection, connection:
        connection.execute("UPDATE nights SET written_s = written_s - 8 * 86400")
    # Its stamps are older still, but it has only just been staged.
    backlog = store_night(daemon.state_dir, ["W"], start=START - timedelta(days=400))
    daemon.log_file.touch()
    stream = daemon.log_file.stat()
    daemon.env["JOURNAL_STREAM"] = f"{stream.st_dev}:{stream.st_ino}"

    with daemon:
        wait_until(lambda: f"<6>night {old} is deleted after 7 days\n" in daemon.log)

    with open_store(daemon.state_dir) as store:
        assert [night.id for night in store.nights()] == [backlog]


def test_two_daemons_for_one_bed_both_name_the_fault_until_one_stops(mosquitto, tmp_path):
    def alerts(daemon):
        return daemon.metric("hypnod_bed_alerts", bed="shared")

    with Daemon(tmp_path / "first", mosquitto.port, {"shared": MQTT_BED, "own": MQTT_BED}) as first:
        wait_until(lambda: first.metric("hypnod_broker_connected"))
        with Daemon(tmp_path / "second", mosquitto.port, {"shared": MQTT_BED}) as second:
            wait_until(lambda: alerts(first) and alerts(second))
            assert all("shared: another hypnod" in daemon.log for daemon in (first, second))
            assert not first.metric("hypnod_bed_alerts", bed="own")
            assert second.stop() == 0
        wait_until(lambda: not alerts(first))

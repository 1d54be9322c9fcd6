"""A daemon's LSL outlets through reloads and a stop."""

import json
import os
import re
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.support.daemon import Daemon
from tests.support.lsl import confined_lsl
from tests.support.processes import free_port, wait_until

BED = {"sources": [{"type": "simulated"}], "now": {"every_s": 1}, "lsl_out": True}


def stream(bed, name):
    return confined_lsl().resolve_byprop("name", f"hypnod-{bed}-{name}", timeout=60)[0]


def half_connected(found):
    """A consumer that has not yet said what it wants."""
    port = int(re.search(r"<v4data_port>(\d+)", found.as_xml())[1])
    return socket.create_connection(("127.0.0.1", port))


def confine_to_one_core(pid):
    """A thread that is woken then overtakes its waker, which is what liblsl's race needs."""
    core = max(os.sched_getaffinity(pid))
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), {core})


def reload(daemon, beds):
    def count():
        assert daemon.process.poll() is None
        return daemon.metric("hypnod_config_reloads_total", result="ok")

    before = count()
    daemon.configure(beds=beds)
    daemon.reload()
    wait_until(lambda: count() > before)


@pytest.fixture
def daemon(tmp_path):
    """Consumers are half way into each of bed a's outlets."""
    confined_lsl()
    with (
        Daemon(tmp_path, free_port(), {"a": BED, "b": BED}, mqtt={"embedded": True}) as daemon,
        ExitStack() as consumers,
    ):
        wait_until(lambda: "ready" in daemon.log)
        for name in "now", "stage", "event":
            found = stream("a", name)
            for _ in range(5):
                consumers.enter_context(half_connected(found))
        confine_to_one_core(daemon.process.pid)
        yield daemon


def test_a_stop_is_clean_while_consumers_connect(daemon):
    assert daemon.stop() == 0


def test_a_bed_that_is_removed_and_returns_keeps_its_consumers(daemon):
    # Without recovery, an inlet raises as soon as its outlet is gone.
    now = confined_lsl().StreamInlet(stream("a", "now"), recover=False)
    now.open_stream(60)
    reload(daemon, {"b": BED})
    returned_s = confined_lsl().local_clock()
    reload(daemon, {"a": BED, "b": BED})
    wait_until(lambda: any(stamp_s > returned_s for stamp_s in now.pull_chunk()[1]))
    assert daemon.stop() == 0


@pytest.mark.parametrize(("limit", "health"), [("-Sn", "ok"), ("-n", "degraded")])
def test_outlets_take_the_files_that_they_may_and_leave_some(tmp_path, limit, health):
    confined_lsl()
    beds = {name: BED | {"sources": [{"type": "mqtt"}]} for name in "abc"}
    daemon = Daemon(tmp_path, free_port(), beds, mqtt={"embedded": True})
    daemon.command = ["sh", "-c", f'ulimit {limit} 300 && exec "$@"', "sh", *daemon.command]
    with daemon:
        wait_until(lambda: "ready" in daemon.log and daemon.metric("hypnod_broker_connected"))
        assert json.loads(daemon.get("/healthz")[1])["status"] == health
        if health == "degraded":
            wait_until(lambda: "c: lsl_out: the limit of 300 open files" in daemon.log)

"""A store of the last release: opened by this one, and beside a daemon of that one."""

import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

from hypnod.daemon.commands import delete_night, list_nights
from hypnod.errors import HypnodError
from hypnod.sensors.signals import Block, Sensor
from hypnod.sources.payloads import encode
from hypnod.store.database import FILE_NAME, LOCK_NAME, VERSION
from hypnod.store.nights import open_store
from tests.support.rig import UNIX, Rig, at_once

HOLD_A_LOCK = """
import fcntl, sys
file = open(sys.argv[1], "w")
fcntl.lockf(file, fcntl.LOCK_EX, 1, 12345)
print(flush=True)
input()
"""


@pytest.fixture
def state_dir(tmp_path):
    """Its second night began at 60 s, lacks 100 to 110 s, and has 135 to 160 s in its journal."""
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        connection.executescript(Path(__file__).with_name("format-2.sql").read_text())
    return tmp_path


def flow(from_s, to_s):
    return np.sin(np.arange(10 * from_s, 10 * to_s) * 0.15).round(3)


def sent(from_s, to_s):
    blocks = (Block(Sensor("Flow", "resp", 10), s, flow(s, s + 1)) for s in range(from_s, to_s))
    return [(block.start_s + 1.05, "Flow", encode(block, UNIX)) for block in blocks]


def version(state_dir):
    with closing(sqlite3.connect(state_dir / FILE_NAME)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


@contextmanager
def older_daemon(state_dir):
    command = [sys.executable, "-c", HOLD_A_LOCK, state_dir / LOCK_NAME]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield
        process.communicate(b"\n")


def test_its_open_night_goes_on_with_its_journal_and_still_takes_late_signal(state_dir):
    with open_store(state_dir) as store:
        before = {night.id: store.stages(night.id) for night in store.nights()}
    with closing(Rig(state_dir, time_s=165)) as rig:
        rig.kill().hear(at_once([*sent(100, 110), *sent(160, 166)], 166), sent(166, 185))
        first, second = rig.nights
        assert rig.stored(0) == before[first.id]
        assert [message["epoch"] for message in rig.on("stage")] == [2, 3]
        assert 1 in [message["epoch"] for message in rig.on("revision")]
        marks_s = [mark.timestamp() - UNIX for mark in (second.lights_off, second.lights_on)]
        assert marks_s == pytest.approx([70, 160], abs=0.1)
        samples = rig.bed.nights.open.samples.read("Flow", 0, 120).samples
        np.testing.assert_array_equal(samples, flow(60, 180).astype("f4"))
        execute = rig.writer.store.connection.execute
        tables = ("journal", "signals", "beds", "checkpoints")
        assert not any(execute(f"SELECT 1 FROM {table}").fetchall() for table in tables)
    assert version(state_dir) == VERSION


def test_a_reader_leaves_it_as_it_is(state_dir):
    assert [line.split()[1] for line in list_nights(state_dir)] == ["2", "2"]
    assert version(state_dir) == 2


def test_it_is_not_upgraded_under_its_own_daemon(state_dir):
    night = list_nights(state_dir)[-1].split()[0]
    with older_daemon(state_dir), pytest.raises(HypnodError, match="an older hypnod is running"):
        delete_night(state_dir, night, None)
    assert version(state_dir) == 2
    delete_night(state_dir, night, None)
    assert len(list_nights(state_dir)) == 1

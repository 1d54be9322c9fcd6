"""Stores that are damaged, emptied, read-only or on a full disk, and copies of good ones."""

import os
import resource
import sqlite3
import stat
import subprocess
from contextlib import closing
from datetime import timedelta

import pytest

from hypnod.errors import HypnodError
from hypnod.store.changes import Change
from hypnod.store.copies import back_up, damage_alert
from hypnod.store.database import FILE_NAME, LOCK_NAME
from hypnod.store.nights import StoredNight, open_store
from hypnod.store.shards import Shard
from hypnod.store.writer import StoreWriter
from tests.support.nights import START, store_night
from tests.support.processes import HYPNOD
from tests.support.rig import Rig, signal

EPOCHS = 100


@pytest.fixture
def path(tmp_path):
    """Of a store with three nights, on which a daemon has run."""
    for day in range(3):
        store_night(tmp_path, ["N2"] * EPOCHS, start=START + timedelta(days=day))
    (tmp_path / LOCK_NAME).touch()
    return tmp_path / FILE_NAME


def epochs_in(state_dir):
    with open_store(state_dir) as store:
        return [len(store.stages(night.id)) for night in store.nights()]


def page_of(path, table):
    with closing(sqlite3.connect(path)) as connection:
        select = "SELECT rootpage FROM sqlite_master WHERE name = ?"
        return connection.execute(select, (table,)).fetchone()[0]


def overwrite(path, page):
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


DAMAGE = {
    "its last 4 kB": (lambda path: os.truncate(path, path.stat().st_size - 4096), 3 * EPOCHS - 12),
    "a part of a page": (
        lambda path: os.truncate(path, path.stat().st_size - 5000),
        3 * EPOCHS - 20,
    ),
    "a page of epochs": (
        lambda path: overwrite(path, path.stat().st_size // 4096 - 20),
        3 * EPOCHS - 12,
    ),
    "its list of nights": (lambda path: overwrite(path, page_of(path, "nights")), 3 * EPOCHS),
    "its header": (lambda path: overwrite(path, 1), 0),
    "everything": (lambda path: os.truncate(path, 0), 0),
}


@pytest.mark.parametrize("loss", DAMAGE)
def test_a_damaged_store_is_set_aside_and_what_can_be_read_is_carried_over(path, loss):
    damage, least = DAMAGE[loss]
    damage(path)
    before = path.read_bytes()

    with closing(StoreWriter(path.parent, Shard())) as writer:
        writer.commit([Change("bed-2", night=StoredNight("bed-2/1", "bed-2", START))])
        assert writer.failure is None
        assert writer.store.connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        starts = [night.start for night in writer.store.nights("bed-1")]

    (aside,) = path.parent.glob(f"{FILE_NAME}.damaged-*")
    assert aside.read_bytes() == before
    assert sum(epochs_in(path.parent)) >= least
    assert starts == [START + timedelta(days=day) for day in (2, 1, 0) if least]
    assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    assert aside.name in damage_alert(path.parent)
    aside.unlink()
    assert damage_alert(path.parent) is None


def test_a_first_start_and_a_good_store_raise_no_alert(path):
    for state_dir in (path.parent, path.parent / "new"):
        StoreWriter(state_dir, Shard()).close()
        assert damage_alert(state_dir) is None


@pytest.mark.parametrize("lose", [os.unlink, lambda path: os.truncate(path, 0)])
def test_a_store_that_is_lost_under_a_running_daemon_is_noticed(path, lose):
    with closing(StoreWriter(path.parent, Shard())) as writer:
        lose(path)
        writer.commit([Change("bed-2", night=StoredNight("bed-2/1", "bed-2", START))])
    assert damage_alert(path.parent)
    assert epochs_in(path.parent) == [0]


def test_a_reader_changes_nothing_of_a_damaged_store_and_says_what_it_is(path, caplog):
    os.truncate(path, path.stat().st_size - 4096)
    before = path.read_bytes()
    assert sum(epochs_in(path.parent)) >= 3 * EPOCHS - 12
    assert (path.read_bytes(), "is damaged" in caplog.text) == (before, True)
    os.truncate(path, 0)
    with pytest.raises(HypnodError, match="emptied"):
        epochs_in(path.parent)
    assert path.read_bytes() == b""


@pytest.mark.parametrize("crashed", [False, True])
def test_a_store_on_a_full_disk_is_read(path, tmp_path_factory, crashed):
    copy = tmp_path_factory.mktemp("copy")
    with closing(StoreWriter(path.parent, Shard())) as writer:
        writer.commit([Change("bed-2", night=StoredNight("bed-2/in-the-log", "bed-2", START))])
        for name in (FILE_NAME, f"{FILE_NAME}-wal")[: 1 + crashed]:
            (copy / name).write_bytes(path.with_name(name).read_bytes())
    listed = subprocess.run(
        [*HYPNOD, "night", "list", "--state-dir", copy],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
        capture_output=True,
        check=False,
    )
    assert (listed.stderr, listed.stdout.count(b"\n")) == (b"", 3 + crashed)


def test_a_read_only_store_is_read_and_staging_goes_on(path, monkeypatch):
    # The superuser may write to anything.
    monkeypatch.setattr(os, "access", lambda *_: False)
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    assert epochs_in(path.parent) == [EPOCHS] * 3
    with closing(StoreWriter(path.parent, Shard())) as writer:
        assert len(writer.history("bed-1", 0).nights) == 3
        writer.commit([Change("bed-2", night=StoredNight("bed-2/1", "bed-2", START))])
        assert "read-only" in writer.failure
        assert {file: file.read_bytes() for file in path.parent.iterdir()} == before
        monkeypatch.undo()
    assert epochs_in(path.parent) == [0, *[EPOCHS] * 3]


def test_the_log_of_a_store_that_cannot_be_written_is_still_staged(tmp_path, monkeypatch):
    with closing(Rig(tmp_path)) as rig:
        rig.hear(signal(0, 20)).kill(
            0.1, lambda: monkeypatch.setattr(os, "access", lambda *_: False)
        )
        rig.hear(signal(20, 30)).wait_until(32)
        assert rig.writer.failure
        assert [set(message["sensors"].values()) for message in rig.on("stage")] == [{"ok"}]


def test_a_backup_is_of_one_moment_private_and_a_store_itself(path, tmp_path_factory):
    copy = tmp_path_factory.mktemp("restored") / FILE_NAME
    with open_store(path.parent) as store:
        written = []

        def write_meanwhile(statement):
            if "FROM epochs" in statement:
                written.append(store_night(path.parent, ["W"], bed="bed-2"))

        store.connection.set_trace_callback(write_meanwhile)
        assert back_up(store.connection, path.parent, copy) == 3
        with pytest.raises(HypnodError, match="a part of the store"):
            back_up(store.connection, path.parent, path)

    assert written
    assert (stat.S_IMODE(copy.stat().st_mode), [*copy.parent.iterdir()]) == (0o600, [copy])
    with open_store(copy.parent) as restored:
        assert restored.connection.execute("SELECT count(*) FROM epochs").fetchone() == (
            3 * EPOCHS,
        )

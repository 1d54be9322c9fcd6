import hashlib
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypnod.errors import HypnodError
from hypnod.store import writer as writer_module
from hypnod.store.changes import Change, Outgoing
from hypnod.store.database import FILE_NAME, VERSION
from hypnod.store.nights import StoredNight, open_store, recording_path
from hypnod.store.shards import Shard
from hypnod.store.writer import StoreWriter
from tests.support.nights import START, store_night
from tests.support.rig import UNIX, Rig, signal

NIGHT = StoredNight("bed-1/2026-03-01T23:00:00Z", "bed-1", START)


def result(number, night=NIGHT):
    message = Outgoing(night.bed, str(number), "stage", night=night.id)
    return Change(night.bed, [message], night, (number, str(number)))


def refuse_writes(writer, refuse=True):
    writer.store.connection.execute(f"PRAGMA query_only = {refuse}")


def payloads(messages):
    return [int(message.payload) for message in messages]


def test_only_acknowledged_messages_leave_the_outbox(tmp_path):
    with closing(StoreWriter(tmp_path, Shard())) as writer:
        writer.commit(map(result, range(5)))
        writer.acknowledge(writer.unsent(4)[:2])
        assert writer.store.connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)

    with closing(StoreWriter(tmp_path, Shard())) as writer:
        assert writer.depth == 3
        assert payloads(writer.unsent(10)) == [2, 3, 4]
        history = writer.history("bed-1", 0)
        assert history.nights[0].epochs == 5
        writer.commit([Change("bed-1", night=replace(NIGHT, end=START))])
        assert writer.history("bed-1", 0).undelivered


@given(st.lists(st.sampled_from(["commit", "commit", "fill", "free", "send", "ack"]), max_size=40))
def test_whenever_the_disk_fills_each_result_goes_once_in_order(tmp_path_factory, steps):
    count, flying, delivered = 0, [], []
    with closing(StoreWriter(tmp_path_factory.mktemp("state"), Shard())) as writer:
        for step in [*steps, "free", "commit", *(["send", "ack"] * 22)]:
            if step == "commit":
                writer.commit([result(count)])
                count += 1
            elif step == "send":
                flying = flying or writer.unsent(2)
            elif step == "ack":
                writer.acknowledge(flying)
                flying, delivered = [], delivered + payloads(flying)
            else:
                refuse_writes(writer, step == "fill")
            assert writer.depth == count - len(delivered)
        assert delivered == list(range(count))
        assert writer.store.payloads(NIGHT.id) == [str(number) for number in range(count)]


@pytest.mark.parametrize("disk_is_full", [False, True])
def test_a_deferred_topic_holds_up_no_other_and_keeps_its_order(tmp_path, disk_is_full):
    other = StoredNight("bed-2/1", "bed-2", START)
    with closing(StoreWriter(tmp_path, Shard())) as writer:
        refuse_writes(writer, disk_is_full)
        writer.commit(result(number, (NIGHT, other)[number % 2]) for number in range(6))
        writer.defer("bed-1")
        sent = writer.unsent(10)
        assert payloads(sent) == [1, 3, 5]
        writer.acknowledge(sent)
        assert (writer.unsent(10), writer.depth) == ([], 3)
        refuse_writes(writer, False)
        writer.retry()
        assert payloads(writer.unsent(10)) == [0, 2, 4]


def test_what_is_held_for_a_full_disk_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(writer_module, "MAX_HELD", 3)
    with closing(StoreWriter(tmp_path, Shard())) as writer:
        refuse_writes(writer)
        writer.commit(map(result, range(5)))
        assert (writer.forgotten, payloads(writer.unsent(10))) == (2, [2, 3, 4])
        refuse_writes(writer, False)
        writer.commit(())
        assert (writer.failure, writer.store.payloads(NIGHT.id)) == (None, ["2", "3", "4"])


def test_a_store_that_cannot_be_opened_yet_is_opened_later(tmp_path):
    earlier = store_night(tmp_path, ["W", "W"], start=START - timedelta(days=1), end=None)
    # As on a full disk, SQLite cannot make its log.
    (obstacle := tmp_path / f"{FILE_NAME}-wal").mkdir()
    with closing(StoreWriter(tmp_path, Shard())) as writer:
        begun = Change("bed-1", night=NIGHT, begins=True)
        writer.commit([begun, result(0)])
        assert writer.failure
        assert payloads(writer.unsent(10)) == [0]
        obstacle.rmdir()
        writer.commit(())
        assert writer.store.payloads(NIGHT.id) == ["0"]
        assert writer.store.night(earlier).end == START - timedelta(days=1, seconds=-60)


def test_shards_share_a_store_and_deliver_their_own_beds(tmp_path):
    beds, shards = [f"bed-{n}" for n in range(10)], [Shard(0, 2), Shard(1, 2)]
    with closing(StoreWriter(tmp_path, Shard())) as writer:
        writer.commit(result(0, StoredNight(f"{bed}/1", bed, START)) for bed in beds)

    for shard in shards:
        with closing(StoreWriter(tmp_path, shard)) as writer:
            messages = writer.unsent(100)
            assert [message.topic for message in messages] == list(filter(shard.has, beds))
            writer.acknowledge(messages)


@pytest.mark.parametrize("parts", [["1/3", "2/3", "3/3"], ["0/3", "1/3", "2/3"], ["1/1"]])
def test_shards_have_each_bed_once(parts):
    shards = [Shard.parse(part) for part in parts]

    assert all(sum(shard.has(f"bed-{n}") for shard in shards) == 1 for n in range(300))
    assert all(sum(shard.has(f"bed-{n}") for n in range(300)) > 75 for shard in shards)


@pytest.mark.parametrize("part", ["3/2", "0/0", "1", "-1/2", "a/b"])
def test_a_shard_that_cannot_be_is_refused(part):
    with pytest.raises(HypnodError, match="i from 1 to n"):
        Shard.parse(part)


def test_a_deleted_night_leaves_no_trace_and_takes_no_other(tmp_path):
    twin = replace(NIGHT, id=f"{NIGHT.id}-2")
    files = [recording_path(tmp_path, night.id) for night in (NIGHT, twin)]
    with closing(StoreWriter(tmp_path, Shard())) as writer:
        writer.commit([result(123456789), result(5, twin)])
        files[0].parent.mkdir(parents=True)
        for path in files:
            path.touch()
        with open_store(tmp_path) as store:
            store.delete(NIGHT.id)
            assert store.overwrite_deleted()
            assert [night.id for night in store.nights()] == [twin.id]
            with pytest.raises(HypnodError, match="no night"):
                store.delete(NIGHT.id)

        assert payloads(writer.unsent(10)) == [5]
        assert [path.exists() for path in files] == [False, True]
        assert not any(b"123456789" in path.read_bytes() for path in tmp_path.glob("hypnod.db*"))


def test_a_newer_schema_is_refused_untouched(tmp_path):
    store_night(tmp_path, ["W"])
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        connection.execute(f"PRAGMA user_version = {VERSION + 1}")
    before = (tmp_path / FILE_NAME).read_bytes()

    with pytest.raises(HypnodError, match=f"schema version {VERSION + 1}.*upgrade"):
        StoreWriter(tmp_path, Shard())
    assert (tmp_path / FILE_NAME).read_bytes() == before


def test_an_absent_store_is_named(tmp_path):
    with pytest.raises(HypnodError, match="no store at"), open_store(tmp_path):
        pass


def test_nights_are_listed_by_arrival_whatever_their_clocks_said(tmp_path):
    ids = [store_night(tmp_path, ["W"], start=START - timedelta(hours=h)) for h in (0, 3)]
    with open_store(tmp_path) as store:
        assert [night.id for night in store.nights("bed-1")] == ids[::-1]


def test_a_store_of_format_1_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        connection.executescript(Path(__file__).with_name("format-1.sql").read_text())
    with open_store(tmp_path) as store:
        (night,) = store.nights()
        stages = {message.epoch: message.stage for message in store.stages(night.id)}
    assert (night.id, night.lights_off) == (NIGHT.id, START + timedelta(seconds=30))
    assert stages == {0: "W", 1: None, 3: "N2"}


def test_a_store_of_format_1_goes_on_with_its_open_night_and_its_outbox(tmp_path):
    start_s, sources = UNIX - 120, hashlib.sha256(b"[True]").hexdigest()
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        connection.executescript(Path(__file__).with_name("format-1.sql").read_text())
        connection.executescript(
            f"UPDATE nights SET end_s = NULL, start_s = {start_s};"
            f"INSERT INTO checkpoints VALUES ('bed-1', 1, '{sources}', 4, {start_s}, x'', 0);"
            "INSERT INTO outbox SELECT NULL, 0, 1, 'hypnod/bed-1/stage', message, 'stage', NULL"
            " FROM epochs WHERE number = 3"
        )
    with closing(Rig(tmp_path)) as rig:
        rig.hear(signal(0, 30)).wait_until(32)
        assert [message["id"] for message in rig.on("stage")] == [f"{NIGHT.id}/{n}" for n in (3, 4)]
        assert [message.epoch for message in rig.stored() if message.stage] == [0, 3, 4]
        assert "hypnod/bed-1/stage" in rig.writer.store.retained_topics(NIGHT.id)
        assert rig.writer.store.connection.execute("PRAGMA user_version").fetchone() == (3,)

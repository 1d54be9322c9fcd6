"""The signal log by itself."""

import os
import resource
from contextlib import closing

import pytest

from hypnod.store import log as log_module
from hypnod.store.log import HEADER_BYTES, SignalLog
from hypnod.store.shards import Shard

BODIES = [bytes([number + 1]) * (5 + number) for number in range(6)]


def fill(log, bodies=BODIES):
    """Two beds take turns. Returns each record's address and size."""
    last, extents = [0, 0], []
    for number, body in enumerate(bodies):
        last[number % 2] = log.append(number % 2, last[number % 2], 1, body)
        extents.append((last[number % 2], HEADER_BYTES + len(body)))
    return extents


def test_a_log_that_is_cut_at_any_byte_gives_whole_records_only_and_reuses_no_address(tmp_path):
    with closing(SignalLog(tmp_path, Shard())) as log:
        extents = fill(log)
        log.sync()
    (path,) = (tmp_path / "log").iterdir()
    content = path.read_bytes()
    for length in range(len(content) + 1):
        whole = [
            b for b, (at, size) in zip(BODIES, extents, strict=True) if at % 2**32 + size <= length
        ]
        for rest in (b"", bytes(len(content) - length)):
            path.write_bytes(content[:length] + rest)
            with closing(SignalLog(tmp_path, Shard())) as log:
                assert [record.body for record in log.records({}) if record.body] == whole
                assert list(filter(None, (log.read(*extent) for extent in extents))) == whole
                assert log.append(0, 0, 1, b"") > extents[-1][0] + extents[-1][1]


def test_erasing_overwrites_one_beds_records_and_leaves_the_rest_readable(tmp_path, monkeypatch):
    monkeypatch.setattr(log_module, "SEGMENT_BYTES", 80)
    with closing(SignalLog(tmp_path, Shard())) as log:
        extents = fill(log)
        log.sync()
        log.erase(0, extents[4][0], keep={extents[2][0]})
        left = [None if number in (0, 4) else body for number, body in enumerate(BODIES)]
        assert [log.read(*extent) for extent in extents] == left
        assert [record.body for record in log.records({})] == left
    content = b"".join(path.read_bytes() for path in (tmp_path / "log").iterdir())
    assert [body in content for body in BODIES] == [body is not None for body in left]


def test_on_a_full_disk_the_tail_is_read_from_memory_and_written_later(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with closing(SignalLog(tmp_path, Shard())) as log:
        extents = fill(log)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                log.sync()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert [log.read(*extent) for extent in extents] == BODIES
        log.sync()
    assert [record.body for record in SignalLog(tmp_path, None).records({})] == BODIES


def test_what_waits_for_the_disk_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(log_module, "SEGMENT_BYTES", 80)
    log = SignalLog(tmp_path, Shard())
    extents = fill(log)
    assert log.tidy(0, memory_bytes=150) > 0
    assert log.unsynced_bytes <= 150
    assert [log.read(*extents[0]), log.read(*extents[-1])] == [None, BODIES[-1]]


def test_shards_remove_their_own_segments_and_those_of_an_earlier_division(tmp_path):
    def written_by(shard):
        log = SignalLog(tmp_path, shard)
        fill(log)
        log.sync()
        log.tidy(0, 1e6)
        log.tidy(log_module.SEGMENT_S, 1e6)
        return log

    def shards_on_disk():
        return sorted(name[11:-4] for name in os.listdir(tmp_path / "log"))  # noqa: PTH208

    written_by(Shard()).close()
    with closing(written_by(Shard(1, 2))), closing(written_by(Shard(0, 2))) as log:
        log.remove_before(log.end, of_others=False)
        assert shards_on_disk() == ["1-of-1", "2-of-2"]
        log.remove_before(log.end, of_others=True)
        assert shards_on_disk() == ["2-of-2"]

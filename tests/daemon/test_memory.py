"""What the daemon has freed leaves its process."""

import platform

import psutil
import pytest

from hypnod.daemon.memory import release_free_memory


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_memory_that_is_freed_between_live_objects_is_given_back():
    parts = [b"x" * size for _ in range(1000) for size in (60_000, 60_000, 60_000, 5_000)]
    kept = parts[3::4]
    del parts
    before = psutil.Process().memory_info().rss
    release_free_memory()
    assert before - psutil.Process().memory_info().rss > 50e6
    assert all(part == b"x" * 5_000 for part in kept)

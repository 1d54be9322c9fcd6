"""Real programs on loopback."""

import atexit
import functools
import itertools
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress

import pytest

HYPNOD = [sys.executable, "-m", "hypnod"]
# The system never picks these itself: its own range starts at 32768 on Linux, and higher elsewhere.
PORT_BLOCKS = range(10_000, 32_000, 500)


def program(name):
    """The path of an installed program; without it the test is skipped."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    if path is None:
        pytest.skip(f"needs {name}")
    return path


def free_port(count=1):
    """The first of `count` ports in a row, free for both TCP and UDP.

    A port stays unbound for seconds while its program starts or restarts. So each process takes
    its ports in turn from a block of its own, and no other test can be given one meanwhile.
    """
    block, turns = _own_block()
    for first in itertools.islice(turns, len(block)):
        if all(port in block and _is_free(port) for port in range(first, first + count)):
            for _ in range(count - 1):
                next(turns)
            return first
    raise RuntimeError(f"{block} has no {count} free ports in a row")


@functools.cache
def _own_block():
    """A process claims a block by keeping its first port bound until it ends."""
    claim = socket.socket()
    atexit.register(claim.close)
    for first in PORT_BLOCKS:
        with suppress(OSError):
            claim.bind(("127.0.0.1", first))
            block = range(first + 1, first + PORT_BLOCKS.step)
            return block, itertools.cycle(block)
    raise RuntimeError("every block of ports is taken")


def _is_free(port):
    with suppress(OSError), socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        tcp.bind(("127.0.0.1", port))
        udp.bind(("127.0.0.1", port))
        return True
    return False


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, timeout_s=90):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s"
        time.sleep(0.05)
    return value


def hypnod(*arguments, **options):
    """Run the command to its end."""
    command = [*HYPNOD, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)

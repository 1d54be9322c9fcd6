"""Real programs on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import time

import pytest

HYPNOD = [sys.executable, "-m", "hypnod"]


def program(name):
    """The path of an installed program; without it the test is skipped."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    if path is None:
        pytest.skip(f"needs {name}")
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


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

"""A Dask scheduler and its workers, as processes on loopback, and tasks for them."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from hypnod.errors import HypnodError
from tests.support.processes import free_port, listening, wait_until


@contextmanager
def cluster(folder, workers):
    """The scheduler's address, and the processes: the scheduler, then the workers."""
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["dask_worker", address, "--no-nanny", "--nthreads", "1"]
    environment = os.environ | {
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "DASK_TEMPORARY_DIRECTORY": str(folder),
    }
    processes = []
    try:
        for name, *arguments in [["dask_scheduler", "--port", str(port)], *[worker] * workers]:
            command = [sys.executable, "-m", f"distributed.cli.{name}", *arguments, *common]
            processes.append(subprocess.Popen(command, cwd=folder, env=environment))
        wait_until(lambda: listening(port))
        yield address, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def square(folder, item):
    """Refuses a negative number. Its process dies on 13, and the first time that it meets 3."""
    if item < 0:
        raise HypnodError(f"{item} is negative")
    if item == 13 or (item == 3 and not (folder / "died").exists()):
        (folder / "died").touch()
        os._exit(1)
    return item * item


def stall(folder, item):
    (folder / f"{os.getpid()}.pid").touch()
    wait_until(lambda: False)

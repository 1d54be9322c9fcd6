import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil
import pytest

from hypnod.errors import HypnodError
from hypnod.workers import WorkerLostError, Workers
from tests.support.cluster import cluster, square, stall
from tests.support.processes import free_port, wait_until


def test_a_failure_stops_no_other_item(tmp_path):
    task = partial(square, tmp_path)
    outcomes = [str(outcome) for _, outcome in Workers().as_finished(task, [2, -1, 4])]
    assert outcomes == ["4", "-1 is negative", "16"]
    with pytest.raises(HypnodError, match="-1 is negative"):
        Workers().map(task, [2, -1, 4])


def test_a_process_that_dies_loses_nothing_but_an_item_that_always_kills(tmp_path):
    outcomes = dict(Workers(jobs=2).as_finished(partial(square, tmp_path), [13, 3, -1, 4, 5]))
    assert isinstance(outcomes.pop(0), WorkerLostError)
    assert str(outcomes.pop(2)) == "-1 is negative"
    assert outcomes == {1: 9, 3: 16, 4: 25}


def test_processes_end_when_their_parent_is_killed(tmp_path):
    script = (
        "import functools, pathlib, sys; from hypnod.workers import Workers;"
        "from tests.support.cluster import stall;"
        "Workers(2).map(functools.partial(stall, pathlib.Path(sys.argv[1])), [1, 2])"
    )
    command = [sys.executable, "-c", script, tmp_path]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as parent:
        wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
        parent.kill()

    def ended(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(ended(int(path.stem)) for path in tmp_path.glob("*.pid")), 45)


def test_a_cluster_survives_a_lost_worker_and_reports_a_lost_scheduler(tmp_path, monkeypatch):
    with cluster(tmp_path, workers=2) as (address, processes), ThreadPoolExecutor() as thread:
        workers = Workers(scheduler=address)
        assert workers.map(partial(square, tmp_path), range(8)) == [n * n for n in range(8)]
        wait_until(lambda: [process.poll() for process in processes].count(1) == 1)

        with monkeypatch.context() as patched:
            patched.setattr("hypnod.workers.VERSION", "99")
            with pytest.raises(HypnodError, match="needs hypnod 99"):
                workers.map(abs, [1])

        stalled = thread.submit(workers.map, partial(stall, tmp_path), [1])
        wait_until(lambda: list(tmp_path.glob("*.pid")))
        processes[0].kill()
        with pytest.raises(HypnodError, match="lost the Dask scheduler"):
            stalled.result()


def test_an_absent_scheduler_is_named(monkeypatch):
    monkeypatch.setattr("hypnod.workers.CONNECT_S", 0.2)
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(HypnodError, match=f"no Dask scheduler answers at {address}"):
        Workers(scheduler=address).map(abs, [1])

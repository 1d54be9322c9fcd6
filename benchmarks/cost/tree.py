"""Runs one version of hypnod in processes of its own, and says what each run cost."""

import os
import resource
import subprocess
import sys
import tempfile
import time
import urllib.request
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.cost import inputs
from tests.support.daemon import Daemon
from tests.support.processes import HYPNOD, free_port
from tests.support.reviewing import reviewing

_CALLS = Path(__file__).with_name("calls.py")


class Cost(NamedTuple):
    cpu_s: float
    peak_mb: float


def _peak_mb(process):
    """The figure that `wait` gives would include this process's, which a child inherits."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return max([0, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))]) / 1024


def _cpu_s(process):
    """With that of its children, as far as they have ended."""
    return sum(psutil.Process(process.pid).cpu_times()[:4])


def _children_cpu_s():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class Tree:
    """The source in `root`. What its commands write goes into `scratch`."""

    def __init__(self, root, scratch):
        self._scratch = scratch
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        self._env = os.environ | threads | {"PYTHONPATH": str(root), "PYTHONSAFEPATH": "1"}
        subprocess.run([sys.executable, "-m", "compileall", "-q", root / "hypnod"], check=True)

    def _folder(self):
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def _run(self, command):
        """Its cost, and what it printed."""
        folder, before_s, peak_mb = self._folder(), _children_cpu_s(), 0
        with (folder / "out").open("w+") as out, (folder / "errors").open("w+") as errors:
            process = subprocess.Popen(
                list(map(str, command)), cwd=folder, env=self._env, stdout=out, stderr=errors
            )
            while process.poll() is None:
                peak_mb = max(peak_mb, _peak_mb(process))
                time.sleep(0.01)
        if process.returncode:
            raise RuntimeError((folder / "errors").read_text())
        return Cost(_children_cpu_s() - before_s, peak_mb), (folder / "out").read_text()

    def command(self, *arguments):
        return self._run([*HYPNOD, *arguments])[0]

    def call(self, name, path, runs):
        cost, printed = self._run([sys.executable, _CALLS, name, path, runs])
        return cost._replace(cpu_s=float(printed))

    def review(self, path):
        """Until it prints the link to its screen."""
        with reviewing(path, "-o", self._folder() / "review.csv", env=self._env) as (process, _):
            return Cost(_cpu_s(process), _peak_mb(process))

    def _daemon(self, source, **settings):
        beds = {inputs.BED: {"sources": [source]}}
        mqtt = {"embedded": True}
        return Daemon(self._folder(), free_port(), beds, env=self._env, mqtt=mqtt, **settings)

    @cached_property
    def _replayed(self):
        """A store in this version's own format."""
        hour = inputs.recording(self._scratch, 1)
        with self._daemon({"type": "replay", "path": hour, "speed": 1e6}) as daemon:
            assert daemon.wait() == 0
        return daemon.state_dir

    def store(self, nights, hours):
        """A new store's folder, and the id of its last night."""
        state_dir = self._folder() / "state"
        return state_dir, inputs.store(self._replayed, state_dir, nights, hours)

    def page(self, hours, names):
        """The daemon's cost for each of these files of one stored night, fetched in turn."""
        state_dir, night = self.store(1, hours)
        opener, costs = urllib.request.build_opener(urllib.request.ProxyHandler({})), []
        with self._daemon({"type": "mqtt"}, state_dir=state_dir) as daemon:
            daemon.state_dir = state_dir
            headers = {"Authorization": f"Bearer {daemon.key}"} if daemon.key else {}
            for name in names:
                url = f"http://127.0.0.1:{daemon.http_port}/api/nights/{night}/{name}"
                before_s = _cpu_s(daemon.process)
                with opener.open(urllib.request.Request(url, headers=headers)) as response:
                    response.read()
                costs.append(Cost(_cpu_s(daemon.process) - before_s, _peak_mb(daemon.process)))
        return costs

"""One bed under this checkout and under the release before it, with the same libraries."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.excerpts import DATA
from benchmarks.output import table
from hypnod.models.bundle import load_model
from tests.support.broker import Mosquitto
from tests.support.daemon import Daemon
from tests.support.processes import HYPNOD, wait_until
from tests.support.subscriber import Subscriber

RELEASED = "71adcfb"
CHECKOUT = Path(__file__).resolve().parents[1]
STARTS = 3
EPOCHS = 100
# The release's own benchmark, which `benchmarks.cost` still follows.
_ITS_EPOCH = """
from benchmarks.cost import *
threadpool_limits(1)
print(ward_s(Stager(load_model(), SelectionSettings()), three_view_excerpts(20), 1, 100))
"""


def unpack(folder):
    archive = folder.with_suffix(".tar")
    subprocess.run(["git", "archive", "-o", archive, RELEASED], cwd=CHECKOUT, check=True)
    shutil.unpack_archive(archive, folder)
    return folder


def peak_mb(process, until=lambda: False):
    """A child's own figure would include this process's, which it inherits when it is forked."""
    peak = 0
    while process.poll() is None:
        last = until()
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))])
        if last:
            break
        time.sleep(0.02)
    return peak / 1024


def _daemon(tree, scratch, port, source):
    """With a bed of a new name, so that no retained stage passes for its own."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    env = {"PYTHONPATH": str(tree), "PYTHONSAFEPATH": "1"}
    return Daemon(folder, port, {folder.name: {"sources": [source]}}, env=env), folder.name


def _replay(tree, scratch, heard, recording):
    """The seconds from the launch to the first stage, and the peak memory."""
    source = {"type": "replay", "path": recording, "speed": 3000}
    daemon, bed = _daemon(tree, scratch, heard.port, source)
    started = time.perf_counter()
    daemon.launch()
    early_mb = peak_mb(daemon.process, lambda: heard.stages(bed))
    first_s = time.perf_counter() - started
    peak = max(early_mb, peak_mb(daemon.process))
    assert len(heard.stages(bed)) >= EPOCHS, daemon.log
    return first_s, peak


def _live_mb(tree, scratch, heard, recording):
    daemon, bed = _daemon(tree, scratch, heard.port, {"type": "mqtt"})
    with daemon:
        wait_until(lambda: heard.last(f"{bed}/status"))
        options = ["--bed", bed, "--port", str(heard.port), "--speed", "600"]
        subprocess.run([*HYPNOD, "send", recording, *options], check=True, capture_output=True)
        wait_until(lambda: len(heard.stages(bed)) >= EPOCHS)
        return peak_mb(daemon.process, lambda: True)


def _epoch_s(old, epoch_s_with):
    """The release's CPU for an epoch, this checkout's, and that for the release's work alone."""
    env = os.environ | {"HYPNOD_DATA": str(DATA)}
    then = float(subprocess.check_output([sys.executable, "-c", _ITS_EPOCH], cwd=old, env=env))
    now = epoch_s_with(load_model())
    with patch("hypnod.pipeline.monitor.ANALYSERS", ()):
        return then, now, epoch_s_with(load_model(old / "hypnod/models/shipped"))


def compare(recording, epoch_s_with):
    """`recording` has an hour of three sensors. `epoch_s_with` times an epoch with a model."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        trees = old, _ = unpack(scratch / "released"), CHECKOUT
        then_ms, now_ms, alike_ms = 1e3 * np.median(
            [_epoch_s(old, epoch_s_with) for _ in range(STARTS)], axis=0
        )
        with Mosquitto(scratch / "broker") as broker, Subscriber(broker.port) as heard:
            # These come first, so that the timed starts find the bytecode written.
            live = [_live_mb(tree, scratch, heard, recording) for tree in trees]
            runs = [[_replay(t, scratch, heard, recording) for t in trees] for _ in range(STARTS)]
    first, replaying = (
        [statistics.median(run[tree][figure] for run in runs) for tree in (0, 1)]
        for figure in (0, 1)
    )
    rows = {
        "peak MB, one bed over MQTT": live,
        "peak MB, one bed replaying": replaying,
        "seconds to the first stage of a replay": first,
        "ms of CPU for an epoch of one bed alone": [then_ms, now_ms],
        "the same, with its bundle and no vitals or apnoea": [then_ms, alike_ms],
    }
    header = ("measure", RELEASED, "now", "ratio")
    table(header, ([what, then, now, now / then] for what, (then, now) in rows.items()), digits=2)

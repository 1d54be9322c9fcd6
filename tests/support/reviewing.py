"""A short night with one pause in its breathing, and `hypnod review` as a process."""

import subprocess
from contextlib import contextmanager

from tests.support.breathing import RATE_HZ, breathing
from tests.support.eeg import eeg_channel
from tests.support.processes import HYPNOD
from tests.support.recordings import channel, wave, write_edf

EPOCHS = 20
PAUSE_S = 400


def write_night(path):
    seconds = EPOCHS * 30
    flow = channel("Airflow", breathing(seconds, (PAUSE_S, 20, 0.02)), rate_hz=RATE_HZ, unit="")
    chin = channel("EMG chin", wave(seconds, 200, size=5), rate_hz=200)
    return write_edf(path, eeg_channel("C4-M1", seconds), flow, chin)


@contextmanager
def reviewing(*arguments, env=None):
    """Gives the process and the link that it printed."""
    command = [*HYPNOD, "review", "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield process, next(line.strip() for line in process.stdout if "http://" in line)
        finally:
            process.kill()

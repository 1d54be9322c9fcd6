"""Times one call from Python, without its imports, and prints the seconds of CPU.

    python benchmarks/cost/calls.py stage night.edf 5

It is a script, so that it can run under any commit of hypnod, and with a memory of its own.
"""

import statistics
import sys
import time
import warnings
from functools import partial


def stage(path, hindsight=False):
    import hypnod

    return partial(hypnod.stage, path, hindsight=hindsight)


def yasa(path):
    import mne
    from yasa import SleepStaging

    warnings.simplefilter("ignore")
    mne.set_log_level("error")

    def call():
        raw = mne.io.read_raw_edf(path, preload=True)
        SleepStaging(raw, eeg_name=raw.ch_names[0]).predict()

    return call


def push(path):
    """A second of each signal at a time, so that every epoch is staged alone."""
    import edfio

    from hypnod import Monitor

    night = edfio.read_edf(path)

    def call():
        monitor = Monitor()
        for minute_s in range(0, round(night.duration), 60):
            minute = [s.get_data_slice(minute_s, minute_s + 60) for s in night.signals]
            for blocks in zip(*(samples.reshape(60, -1) for samples in minute), strict=True):
                for signal, block in zip(night.signals, blocks, strict=True):
                    unit = signal.physical_dimension
                    monitor.push(signal.label, block, rate_hz=len(block), unit=unit)

    return call


CALLS = {"stage": stage, "hindsight": partial(stage, hindsight=True), "yasa": yasa, "push": push}


def main(name, path, runs):
    """The median leaves out the first of several runs, which also loads a model."""
    call, times = CALLS[name](path), []
    for _ in range(int(runs)):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    print(statistics.median(times))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Real people who are not asleep in a sleep laboratory, staged as the daemon would stage them."""

from dataclasses import replace

import numpy as np
from scipy.signal import butter, sosfiltfilt

from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.pipeline.hindsight import in_hindsight
from hypnod.pipeline.monitor import Monitor
from hypnod.reports.night import Night
from hypnod.reports.report import report_on
from hypnod.sensors.signals import Epoch
from hypnod.terms import EPOCH_S
from hypnod.training.data.beats import STRAP, epochs_of_beats
from hypnod.training.data.days import EVENING_S


def beat_epochs(beats_s):
    return epochs_of_beats(beats_s, int(beats_s[-1] // EPOCH_S))


def recorded_epochs(path, *kinds):
    return list(epochs_of(open_recording(path), kinds))


def labelled_sleep(results):
    return np.array([result.label not in (None, "W", "unsure") for result in results])


def figures_of(results, model):
    """The report's figures, in hindsight."""
    later = in_hindsight(results, model)
    night = Night("day", tuple(r.stage for r in later), None, results=dict(enumerate(later)))
    return report_on(night).figures


def staged_day(path, model):
    """A day's live results, and the arrays of its file."""
    with np.load(path) as stored:
        arrays = dict(stored)
    return Monitor(model).analyse(beat_epochs(arrays["beat_s"].astype(float))), arrays


def evening_and_bed(results, arrays):
    """Of a day with a diary: the epochs with beats before 22:00, and those in bed."""
    middles_s = (np.arange(len(results)) + 0.5) * EPOCH_S
    with_beats = np.array([result.sensors[STRAP.name] == "ok" for result in results])
    ((start_s, end_s),) = arrays["in_bed_s"]
    early = middles_s + arrays["start_clock_s"] < EVENING_S
    return with_beats & early, with_beats & (middles_s >= start_s) & (middles_s < end_s)


def possible_sleep_min(arrays):
    """From the actigraph's total to an hour over the diary's time in bed."""
    return arrays["watch_sleep_min"].sum(), np.ptp(arrays["in_bed_s"]) / 60 + 60


def halved_and_low_passed(epochs):
    """As a weaker amplifier with a low-pass filter at 30 Hz would have recorded them."""

    def filtered(window):
        sections = butter(4, 30, fs=window.sensor.rate_hz, output="sos")
        samples = sosfiltfilt(sections, np.nan_to_num(window.samples)) / 2
        return replace(window, samples=np.where(np.isnan(window.samples), np.nan, samples))

    return [Epoch(epoch.number, tuple(map(filtered, epoch.windows))) for epoch in epochs]


def beside(epochs, others):
    """With the sensors of another recording, which is repeated for as long as is needed."""
    return [Epoch(e.number, e.windows + others[e.number % len(others)].windows) for e in epochs]

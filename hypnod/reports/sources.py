"""The hypnogram of a scoring or a recording."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from hypnod.errors import HypnodError
from hypnod.formats.recordings import Recording
from hypnod.formats.scorings import Scoring
from hypnod.formats.starts import has_clock
from hypnod.formats.wfdb import frame_rate_hz
from hypnod.models.model import Model
from hypnod.pipeline.hindsight import in_hindsight
from hypnod.pipeline.monitor import Monitor
from hypnod.pipeline.recording import stage_recording
from hypnod.reports.hypnogram import Hypnogram, stages_of
from hypnod.reports.inspection import States, sensor_notes, too_short
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.windowing import whole_epochs


def of_scoring(scoring: Scoring, name: str) -> Hypnogram:
    return Hypnogram(
        name,
        stages_of(scoring.labels),
        scoring.start,
        scoring.lights_off_s,
        scoring.lights_on_s,
        offset_s=scoring.offset_s or 0,
        automatic=scoring.automatic,
        format=scoring.format,
        notes=scoring.notes,
    )


def check_stageable(recording: Recording, use: Collection[str]) -> None:
    recording.require(use)
    if not whole_epochs(recording.duration_s):
        raise HypnodError(f"{recording.path}: {too_short(recording)}")


def of_recording(
    recording: Recording, model: Model, use: Collection[str], *, hindsight: bool
) -> Hypnogram:
    check_stageable(recording, use)
    staged = stage_recording(recording, Monitor(model), use=use)
    notes = list(recording.notes)
    notes += [
        f"{sensor.name} gives no stages, as the model {model.id} has no {view} view"
        for sensor in recording.sensors
        if sensor.kind in use and (view := KINDS[sensor.kind].view) and view not in model.views
    ]
    if hindsight and not model.has_hindsight:
        notes.append(f"the model {model.id} has no hindsight, so these are its live stages")
    if hindsight := hindsight and model.has_hindsight:
        staged = iter(in_hindsight([*staged], model))
    # The spectrograms would take as much memory as all else.
    results = [replace(result, spectrum=None) for result in staged]
    states: States = defaultdict(Counter)
    for result in results:
        for name, state in result.sensors.items():
            states[name][state] += 1
    notes += sensor_notes(recording, states)
    return Hypnogram(
        recording.name,
        tuple(result.stage for result in results),
        recording.start if recording.start and has_clock(recording.start) else None,
        format=recording.format,
        model=model.id,
        hindsight=hindsight,
        results=dict(enumerate(results)),
        notes=tuple(notes),
    )


def with_marks(night: Hypnogram, recording: Recording) -> Hypnogram:
    """The night with its recording's lights marks, and the rate at which WFDB counts samples."""
    off_s, on_s = recording.lights
    rate_hz = frame_rate_hz(recording.path)
    return replace(night, lights_off_s=off_s, lights_on_s=on_s, rate_hz=rate_hz)

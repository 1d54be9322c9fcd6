"""The night of a scoring or a recording."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from hypnod.errors import HypnodError
from hypnod.formats.answers import Answers
from hypnod.formats.recordings import Recording
from hypnod.formats.scorings import Scoring, review_table
from hypnod.formats.starts import has_clock
from hypnod.formats.wfdb import frame_rate_hz
from hypnod.models.model import Model
from hypnod.pipeline.hindsight import in_hindsight
from hypnod.pipeline.monitor import Monitor
from hypnod.pipeline.recording import stage_recording
from hypnod.pipeline.result import Result
from hypnod.reports.epochs import stages_in
from hypnod.reports.inspection import States, sensor_notes, too_short
from hypnod.reports.night import Night
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.windowing import whole_epochs


def of_scoring(scoring: Scoring, name: str) -> Night:
    """A scoring as a night.

    If it is a review, the stages that no person gave count as a program's.
    """
    return Night(
        name,
        stages_in(scoring, 0, len(scoring.labels)),
        scoring.start,
        scoring.lights_off_s,
        scoring.lights_on_s,
        offset_s=scoring.offset_s or 0,
        answers=scoring.answers or Answers(),
        automatic=scoring.automatic or scoring.answers is not None,
        format=scoring.format,
        notes=scoring.notes,
    )


def of_recording(
    recording: Recording,
    model: Model,
    use: Collection[str],
    *,
    hindsight: bool,
    with_review: bool = True,
) -> Night:
    """An oximeter alone gives a night without stages, which still has its oxygen figures.

    `with_review` applies the review that lies beside the recording, if there is one.
    """
    if "spo2" not in {sensor.kind for sensor in recording.sensors}.intersection(use):
        recording.require(use)
    results, notes = results_of(recording, model, use, hindsight=hindsight)
    off_s, on_s = recording.lights
    night = Night(
        recording.name,
        tuple(result.stage for result in results),
        recording.start if recording.start and has_clock(recording.start) else None,
        lights_off_s=off_s,
        lights_on_s=on_s,
        results=dict(enumerate(results)),
        found_events=tuple(episode for result in results for episode in result.episodes),
        notes=notes,
        model=model.id,
        hindsight=hindsight and model.has_hindsight,
        format=recording.format,
        rate_hz=frame_rate_hz(recording.path),
        recording=recording,
    )
    if not (with_review and (path := review_table.beside(recording.path)).exists()):
        return night
    try:
        return night.reviewed(review_table.read(path, night.start, len(night.said)).answers)
    except HypnodError as error:
        return replace(night, notes=(*night.notes, f"the review is not applied: {error}"))


def results_of(
    recording: Recording, model: Model, use: Collection[str], *, hindsight: bool
) -> tuple[list[Result], tuple[str, ...]]:
    """A result for each epoch, and warnings about the recording or its sensors."""
    if not whole_epochs(recording.duration_s):
        raise HypnodError(f"{recording.path}: {too_short(recording)}")
    staged = stage_recording(recording, Monitor(model), use=use)
    notes = list(recording.notes)
    notes += [
        f"{sensor.name} gives no stages, as the model {model.id} has no {view} view"
        for sensor in recording.sensors
        if sensor.kind in use and (view := KINDS[sensor.kind].view) and view not in model.views
    ]
    if hindsight and model.has_hindsight:
        staged = iter(in_hindsight([*staged], model))
    elif hindsight:
        notes.append(f"the model {model.id} has no hindsight, so these are its live stages")
    # The spectrograms are dropped, since they take as much memory as all the rest.
    results = [replace(result, spectrum=None) for result in staged]
    states: States = defaultdict(Counter)
    for result in results:
        for name, state in result.sensors.items():
            states[name][state] += 1
    return results, (*notes, *sensor_notes(recording, states))
